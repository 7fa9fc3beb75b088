"""What drives each unit: the stimulus, the events and the field."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step

STEP = Step(settings=("seed", "channels", "encoding"), sheet=("trace", "stimulus"))


def main(job: Job) -> object:
    from tracemill.io.annotations.stimulus import read_stimulus
    from tracemill.io.read_session import read_session
    from tracemill.pipeline.job_inputs import signal_of
    from tracemill.responses.compute import compute_encoding

    spikes, events, field = job.require("spikes"), job.open("events"), signal_of(job)
    settings = job.settings
    stimulus = read_stimulus(job.rows, read_session(job.rows, settings.channels).recording)
    return compute_encoding(
        spikes, stimulus, settings.encoding, events, field, seed=settings.seed, threads=job.threads
    )
