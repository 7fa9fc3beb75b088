"""What drives each unit: the stimulus, the events and the field."""

from tracemill.errors import NotApplicable
from tracemill.study.job import Job
from tracemill.study.step import CLEANING, Step, needs_spikes

STEP = Step(
    reads=("spikes", "events", "signal", CLEANING),
    settings=("seed", "encoding"),
    sheet=("stimulus",),
    skip=needs_spikes,
)


def main(job: Job) -> object:
    from tracemill.encoding.analysis import compute_encoding
    from tracemill.io.stimulus import read_stimulus

    from tracemill.study.inputs import signal_of

    if (spikes := job.open("spikes")) is None:
        raise NotApplicable("The session gave no spikes.")
    field, settings = signal_of(job), job.settings
    stimulus, events = read_stimulus(job.rows, field), job.open("events")
    return compute_encoding(
        spikes, stimulus, settings.encoding, events, field, seed=settings.seed, threads=job.threads
    )
