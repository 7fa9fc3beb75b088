"""Reading a session's facts. This runs in a worker, so planning imports no reader."""

from collections import Counter
from itertools import pairwise

from tracemill.io.annotations.spikes import read_snippets, read_spikes
from tracemill.io.read_session import analysed, read_session
from tracemill.settings.channels import ChannelSettings
from tracemill.settings.sheet import Row
from tracemill.study.session_info import SessionInfo


def read_facts(rows: list[Row], settings: ChannelSettings) -> SessionInfo:
    recording = read_session(rows, settings).recording
    listed = any(row.spikes or row.spike_counts for row in rows)
    has_spikes = listed or read_spikes(rows, recording) is not None
    if recording is None:
        snippets = read_snippets(rows)
        if snippets is None:
            return SessionInfo("spike times", has_spikes=has_spikes)
        count, _, channels = snippets.waveforms.shape
        return SessionInfo(
            "snippets",
            "spikes",
            snippets.rate_hz,
            channels,
            unit=snippets.unit,
            has_spikes=has_spikes,
            has_snippets=True,
            notes=[f"{count:,} waveforms with no trace."],
        )
    gaps_s = [
        after.start_s - before.start_s - before.n_samples / recording.rate_hz
        for before, after in pairwise(recording.segments)
        if before.take == after.take
    ]
    return SessionInfo(
        recording.format,
        recording.kind,
        recording.rate_hz,
        len(analysed(recording).channels),
        recording.n_samples,
        len(recording.segments),
        recording.unit,
        dict(Counter(channel.role for channel in recording.channels)),
        len(gaps_s),
        max(gaps_s, default=0.0),
        has_spikes,
        notes=list(recording.notes),
    )
