"""PCA and ICA of the channels."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step

STEP = Step(
    settings=("seed", "components"),
    skip=lambda info: "One channel cannot be decomposed." if info.n_channels < 2 else None,
    read_if=lambda settings: bool(settings.components.remove),
)


def main(job: Job) -> object:
    from tracemill.components.compute import compute_components
    from tracemill.io.results.signal_file import open_signal

    job.require("signal")
    recording, settings = open_signal(job.inputs["signal"]), job.settings
    return compute_components(
        recording, settings.components, seed=settings.seed, threads=job.threads
    )
