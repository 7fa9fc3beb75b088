"""Cut the session into examples, and measure what the classifiers read."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step
from tracemill.settings.steps.classify import EXAMPLE_FIELDS

STEP = Step(settings=("features", *(f"classify.{name}" for name in EXAMPLE_FIELDS)))


def main(job: Job) -> object:
    from tracemill.decoding.features.compute import compute_features
    from tracemill.pipeline.job_inputs import signal_of

    return compute_features(
        signal_of(job),
        job.open("events"),
        job.settings.features,
        job.settings.classify,
        job.open("entropy"),
        job.open("spikes"),
        threads=job.threads,
    )
