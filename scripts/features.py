"""Cut the session into examples, and measure what the classifiers read."""

from tracemill.settings.classify import EXAMPLE_FIELDS
from tracemill.study.job import Job
from tracemill.study.step import CLEANING, Step

STEP = Step(
    reads=("signal", CLEANING, "entropy", "spikes", "events"),
    settings=("features", *(f"classify.{name}" for name in EXAMPLE_FIELDS)),
)


def main(job: Job) -> object:
    from tracemill.classify.features import compute_features
    from tracemill.study.inputs import signal_of

    return compute_features(
        signal_of(job),
        job.open("events"),
        job.settings.features,
        job.settings.classify,
        job.open("entropy"),
        job.open("spikes"),
        threads=job.threads,
    )
