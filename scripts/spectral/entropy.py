"""Spectral entropy and power of each window, channel and band."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step

STEP = Step(settings=("entropy",))


def main(job: Job) -> object:
    from tracemill.pipeline.job_inputs import required_signal
    from tracemill.spectral.entropy import compute_entropy

    return compute_entropy(
        required_signal(job), job.settings.entropy, job.open("events"), threads=job.threads
    )
