"""Wavelet amplitude over frequency and time."""

from tracemill.study.job import Job
from tracemill.study.step import CLEANING, Step, needs_trace

STEP = Step(reads=("signal", CLEANING, "events"), settings=("scalogram",), skip=needs_trace)


def main(job: Job) -> object:
    from tracemill.spectral.scalogram import compute_scalogram
    from tracemill.study.inputs import required_signal

    return compute_scalogram(
        required_signal(job), job.settings.scalogram, job.open("events"), threads=job.threads
    )
