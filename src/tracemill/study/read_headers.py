"""Reading a session's headers. This runs in a worker, so planning imports no reader."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name

from tracemill.core.recording import Recording
from tracemill.errors import InputError
from tracemill.io.annotations.spikes import read_snippets, read_spikes
from tracemill.io.discovery.file_sets import main_path, reader_of, recordings_in
from tracemill.io.discovery.formats import format_of
from tracemill.io.read_session import analysed, read_session
from tracemill.settings.config import Settings
from tracemill.settings.sheet import Row, split_reference
from tracemill.study.session_info import Derived, SessionInfo


def read_info(
    rows: list[Row], settings: Settings, files: dict[str, list[str]], derived: dict[str, Derived]
) -> SessionInfo:
    """`files` holds those of each topic, and `derived` what each step asks for."""
    session = read_session(rows, settings.channels)
    values = {
        step: resolve_name(function)(rows, session, settings.only(sections))
        for step, (function, sections) in derived.items()
    }
    readers = {topic: _readers(rows, topic, paths) for topic, paths in files.items()}
    return replace(_describe(rows, session.recording), readers=readers, derived=values)


def _readers(rows: list[Row], topic: str, files: list[str]) -> list[str]:
    """Those that the files' names call for, and those that open the traces or stimuli."""
    modules = {format_of(path, Row()).module for path in map(Path, files) if reader_of(path)}
    for row in rows:
        if reference := {"trace": row.path, "stimulus": row.stimulus}.get(topic):
            path = split_reference(reference)[0]
            for file in recordings_in(path) if path.is_dir() else [path]:
                with suppress(InputError):  # it is for the step that reads it to say so
                    modules.add(
                        format_of(main_path(file), row if topic == "trace" else Row()).module
                    )
    return sorted(modules)


def _describe(rows: list[Row], recording: Recording | None) -> SessionInfo:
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
