"""Spectra, band envelopes and coherence."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step

STEP = Step(settings=("spectra",))


def main(job: Job) -> object:
    from tracemill.pipeline.job_inputs import required_signal
    from tracemill.spectral.spectra import compute_spectra

    return compute_spectra(
        required_signal(job), job.settings.spectra, job.open("events"), threads=job.threads
    )
