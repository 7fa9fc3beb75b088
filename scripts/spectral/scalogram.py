"""Wavelet amplitude over frequency and time."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step

STEP = Step(settings=("scalogram",))


def main(job: Job) -> object:
    from tracemill.pipeline.job_inputs import required_signal
    from tracemill.spectral.scalogram import compute_scalogram

    return compute_scalogram(
        required_signal(job), job.settings.scalogram, job.open("events"), threads=job.threads
    )
