"""A session's rows as one recording: files one after another, or side by side as channels."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tracemill.core.events import same_clock
from tracemill.core.recording import Recording, Segment
from tracemill.core.session import Session
from tracemill.errors import InputError
from tracemill.io.assemble.channel_roles import ANALYSED
from tracemill.io.assemble.probes import with_probe
from tracemill.io.assemble.retime import at_rate, clipped, end_of, retimed
from tracemill.io.assemble.row_offsets import SNIPPET_LAYOUT, recordings_of
from tracemill.io.assemble.stack_channels import joined_segments
from tracemill.io.discovery.file_sets import recordings_in
from tracemill.io.limits import MAX_SEGMENTS, refuse_past
from tracemill.io.read_file import open_file, selecting
from tracemill.settings.base import explain
from tracemill.settings.channels import ChannelSettings
from tracemill.settings.sheet import Row, split_reference
from tracemill.settings.vocabulary import UNKNOWN_UNIT

FIGURE = re.compile(r"(?<= )\d+(?:\.\d+)?(?= )")
MOST_NOTES = 12
NEARLY_LOWEST = 1.02
"""Among rates this near the lowest the median is taken, since one file may be badly stamped."""


def read_recording(path: str | Path, **columns: Any) -> Recording:
    """Open a file or a folder lazily, with all its channels. `columns` are those of the sheet."""
    try:
        rows = [Row(path=str(Path(path).expanduser().absolute()), **columns)]
    except ValidationError as error:
        raise InputError(" ".join(explain(error))) from None
    recording = read_session(rows).recording
    if recording is None:
        raise InputError(f"{path} holds snippets and no trace. Open it with `read_snippets`.")
    return recording


def read_session(rows: Sequence[Row], settings: ChannelSettings | None = None) -> Session:
    """The rows' files on one clock, with channels of every role and the probe's positions."""
    traces = [group for group in recordings_of(rows) if _has_trace(rows[group[0]])]
    if not traces:
        return Session()
    settings = settings or ChannelSettings()
    files = []
    for group in traces:
        opened = [_open_row(rows[index], index=group[0], settings=settings) for index in group]
        files.append(opened[0] if len(opened) == 1 else _side_by_side(opened))
    recording = with_probe(_finished(_one_after_another(files)), rows)
    return Session({recording.name: recording})


def analysed(recording: Recording) -> Recording:
    """Only the neural, EOG and ECG channels."""
    return recording.select([i for i, c in enumerate(recording.channels) if c.role in ANALYSED])


def _has_trace(row: Row) -> bool:
    return bool(row.path) and row.layout != SNIPPET_LAYOUT


def _open_row(row: Row, index: int, settings: ChannelSettings) -> Recording:
    """A row's file, or every recording in its folder."""
    path, selected = split_reference(row.path or "")
    row = selecting(row, path, selected)
    paths = recordings_in(path) if path.is_dir() else [path]
    if not paths:
        raise InputError(f"{path} holds no recording in a known format. Name the files themselves.")
    opened = _one_after_another([open_file(file, row, settings) for file in paths])
    if not index:
        return opened
    return replace(opened, segments=tuple(replace(s, row=index) for s in opened.segments))


def _common_rate(files: Sequence[Recording]) -> list[Recording]:
    """Bring files to the lowest of their rates. Rates that differ like two clocks are one rate."""
    rates = [file.rate_hz for file in files]
    if len(set(rates)) == 1:
        return list(files)
    from tracemill.dsp.resample import resampled

    rate_hz = statistics.median_low(rate for rate in rates if rate <= min(rates) * NEARLY_LOWEST)
    near = {rate for rate in rates if same_clock(rate, rate_hz)}
    notes = []
    if len(near) > 1:
        notes.append(f"Rates from {min(near):.7g} to {max(near):.7g} Hz count as {rate_hz:.7g} Hz.")
    if others := sorted({f"{rate:.7g}" for rate in rates if rate not in near}):
        notes.append(f"Files at {', '.join(others[:5])} Hz are resampled to {rate_hz:.7g} Hz.")
    result = []
    for file in files:
        if file.rate_hz not in near:
            file = resampled(file, rate_hz)
        elif file.rate_hz != rate_hz:
            segments = tuple(replace(s, source_rate_hz=file.rate_hz) for s in file.segments)
            file = at_rate(replace(file, segments=segments), rate_hz)
        result.append(replace(file, notes=(*notes, *file.notes)))
    return result


def _side_by_side(files: Sequence[Recording]) -> Recording:
    files = _common_rate(files)
    first = files[0]
    for file in files:
        if [s.n_samples for s in file.segments] != [s.n_samples for s in first.segments]:
            raise InputError(
                f"{_name(file)} and {_name(first)} are channels of one recording, but have "
                f"{file.n_samples:,} and {first.n_samples:,} samples in {len(file.segments)} and "
                f"{len(first.segments)} segments. Check their `rate_hz` and `layout`."
            )
    return replace(
        first,
        channels=tuple(channel for file in files for channel in file.channels),
        segments=joined_segments(files),
        stored_channels=tuple(channel for file in files for channel in file.stored_channels),
        events=tuple(dict.fromkeys(event for file in files for event in file.events)),
        triggers=tuple(trigger for file in files for trigger in file.triggers),
        notes=tuple(note for file in files for note in file.notes),
    )


def _one_after_another(files: Sequence[Recording]) -> Recording:
    if len(files) == 1:
        return files[0]
    files = _common_rate(_common_channels(files))
    segments: list[Segment] = []
    placed = []
    for file in files:
        last = segments[-1] if segments else None
        file = retimed(file, shift_s=end_of(last, file.rate_hz) if last else 0.0)
        first_take = last.take + 1 if last else 0
        segments += [replace(s, take=first_take + s.take) for s in file.segments]
        refuse_past(MAX_SEGMENTS, len(segments), "segments", "The session", "Split it.")
        within = file.segments[0].start_s, end_of(file.segments[-1], file.rate_hz)
        placed.append(replace(file, events=tuple(clipped(file.events, *within))))
    slowest = min(files, key=lambda file: file.segments[0].source_rate_hz or file.rate_hz)
    return replace(
        files[0],
        segments=tuple(segments),
        events=tuple(event for file in placed for event in file.events),
        triggers=tuple(trigger for file in placed for trigger in file.triggers),
        kind=slowest.kind,
        format=", ".join(dict.fromkeys(file.format for file in files)),
        notes=tuple(note for file in files for note in file.notes),
    )


def _common_channels(files: Sequence[Recording]) -> list[Recording]:
    """Match channels by name. One that is not analysed may be missing from some files."""
    first = files[0]
    if all(file.channels == first.channels for file in files):
        return list(files)
    counts = Counter(name for file in files for name in file.names)
    for file in files:
        for channel in file.channels:
            if counts[channel.name] < len(files) and channel.role in ANALYSED:
                other = next(other for other in files if channel.name not in other.names)
                raise InputError(
                    f"{_name(file)} has the channel '{channel.name}' and {_name(other)} has not. "
                    "Leave it out with `channels: {drop: ...}`, or use separate sessions."
                )
    shared = [channel for channel in first.channels if counts[channel.name] == len(files)]
    result = []
    for file in files:
        places = {name: index for index, name in enumerate(file.names)}
        file = file.select([places[channel.name] for channel in shared])
        for ours, theirs in zip(file.channels, shared, strict=True):
            if ours.unit != theirs.unit and theirs.role in ANALYSED:
                raise InputError(
                    f"The unit of '{ours.name}' is {ours.unit} in {_name(file)} and {theirs.unit} "
                    f"in {_name(first)}. Fill `unit` and `gain` so that they agree."
                )
        result.append(file)
    return result


def _finished(recording: Recording) -> Recording:
    """Make sure that something is analysed, and say what the user should know."""
    channels, notes = recording.channels, _condensed(recording.notes)
    if not any(channel.role in ANALYSED for channel in channels):
        # Sensors that were recorded alone are the signal.
        analogue = any(channel.role != "digital" for channel in channels)
        channels = tuple(
            c if analogue and c.role == "digital" else replace(c, role="neural") for c in channels
        )
    wanted = [channel for channel in channels if channel.role in ANALYSED]
    if unknown := [channel.name for channel in wanted if channel.unit == UNKNOWN_UNIT]:
        which = (
            "The unit" if len(unknown) == len(wanted) else f"The unit of {', '.join(unknown[:8])}"
        )
        notes.append(f"{which} is unknown, so values are kept as stored. `unit` can give it.")
    return replace(recording, channels=channels, notes=tuple(notes))


def _condensed(notes: Sequence[str]) -> list[str]:
    """Of notes that differ only in their numbers, the one with the largest stands for all."""
    alike = defaultdict(set)
    for note in notes:
        alike[FIGURE.sub("", note)].add(note)
    kept = [
        max(group, key=lambda note: [float(figure) for figure in FIGURE.findall(note)])
        + (" Other files give smaller figures." if len(group) > 1 else "")
        for group in alike.values()
    ]
    rest = [f"There are {len(kept) - MOST_NOTES} more notes."] if len(kept) > MOST_NOTES else []
    return kept[:MOST_NOTES] + rest


def _name(file: Recording) -> str:
    return file.segments[0].source
