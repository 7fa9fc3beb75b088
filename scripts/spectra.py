"""Spectra, band envelopes and coherence."""

from tracemill.study.job import Job
from tracemill.study.step import CLEANING, Step, needs_trace

STEP = Step(reads=("signal", CLEANING, "events"), settings=("spectra",), skip=needs_trace)


def main(job: Job) -> object:
    from tracemill.spectral.spectra import compute_spectra
    from tracemill.study.inputs import required_signal

    return compute_spectra(
        required_signal(job), job.settings.spectra, job.open("events"), threads=job.threads
    )
