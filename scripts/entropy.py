"""Spectral entropy and power of each window, channel and band."""

from tracemill.study.job import Job
from tracemill.study.step import CLEANING, Step, needs_trace

STEP = Step(reads=("signal", CLEANING, "events"), settings=("entropy",), skip=needs_trace)


def main(job: Job) -> object:
    from tracemill.spectral.entropy import compute_entropy
    from tracemill.study.inputs import required_signal

    return compute_entropy(
        required_signal(job), job.settings.entropy, job.open("events"), threads=job.threads
    )
