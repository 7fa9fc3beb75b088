"""What sorting and the measuring of units both start from."""

from tracemill.core.recording import Recording
from tracemill.core.spike_trains import Snippets, SpikeTrains
from tracemill.io.annotations.spikes import read_snippets, read_spikes
from tracemill.io.read_session import analysed, read_session
from tracemill.pipeline.job import Job
from tracemill.signal.rereference import with_bad_channels


def spike_inputs(
    job: Job,
) -> tuple[Recording | None, Recording | Snippets | None, SpikeTrains | None]:
    """The whole recording, the channels or snippets that hold the spikes, and any given spikes."""
    recording = read_session(job.rows, job.settings.channels).recording
    bad = job.settings.preprocess.bad_channels
    source = with_bad_channels(analysed(recording), bad) if recording else read_snippets(job.rows)
    return recording, source, read_spikes(job.rows, recording)
