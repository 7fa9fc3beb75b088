"""PCA and ICA of the channels."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step, needs_trace
from tracemill.study.session_info import SessionInfo


def skip(facts: SessionInfo) -> str | None:
    alone = "One channel cannot be decomposed." if facts.n_channels < 2 else None
    return needs_trace(facts) or alone


STEP = Step(reads=("signal",), settings=("seed", "components"), skip=skip)


def main(job: Job) -> object:
    from tracemill.components.compute import compute_components
    from tracemill.pipeline.job_inputs import required_signal

    return compute_components(
        required_signal(job), job.settings.components, seed=job.settings.seed, threads=job.threads
    )
