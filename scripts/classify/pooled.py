"""Classify across sessions, leaving out whole sessions or groups."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step

STEP = Step(
    settings=("seed", "classify"),
    memory_mb=lambda info: 5 * info.n_segments,  # one for each session
)


def main(job: Job) -> object:
    from tracemill.decoding.across_sessions import evaluate_pooled

    opened = {name.removesuffix("/features"): job.open(name) for name in job.inputs}
    features = {session: dataset for session, dataset in opened.items() if dataset is not None}
    return evaluate_pooled(
        features, job.settings.classify, seed=job.settings.seed, threads=job.threads
    )
