"""A session's events and labels, from its files, its tables and its sheet."""

from bisect import bisect_right
from collections.abc import Sequence

import xarray as xr

from tracemill.core.events import timeline
from tracemill.core.recording import Event, Recording
from tracemill.core.results import with_notes
from tracemill.errors import InputError
from tracemill.io.annotations.event_tables import read_event_table
from tracemill.io.annotations.label_tables import take_labels
from tracemill.io.annotations.stimulus import read_stimulus
from tracemill.io.annotations.ttl import digital_events
from tracemill.io.assemble.retime import clipped, end_of
from tracemill.io.assemble.row_offsets import distinct_rows, placements
from tracemill.settings.epochs import EpochsSettings
from tracemill.settings.sheet import Row, split_reference


def read_events(
    rows: Sequence[Row], recording: Recording | None, epochs: EpochsSettings | None = None
) -> xr.Dataset:
    """The Dataset of `events.nc`. A row's `events` table replaces that recording's own events."""
    tabled = distinct_rows(rows, "events")
    placed = placements(rows, recording or (read_stimulus(rows, None) if tabled else None))
    events, notes = [], []
    for index in tabled:
        path, selected = split_reference(rows[index].events or "")
        start_s, clock_ratio, segments = placed[index]
        listed = read_event_table(path, selected)
        moved = [event.retimed(clock_ratio, start_s) for event in listed]
        if recording and segments:
            inside = clipped(moved, start_s, end_of(segments[-1], recording.rate_hz))
            if moved and not inside:
                raise InputError(
                    f"No event of {path} lies within {segments[0].source}: the first is at "
                    f"{listed[0].onset_s:g} s. Give onsets in seconds from the first sample."
                )
            if len(inside) < len(moved):
                notes.append(
                    f"{len(moved) - len(inside)} events of {path.name} lie outside the recording "
                    "and are left out."
                )
            moved = inside
        events += moved
    if recording is None:
        return timeline(None, events=events, epochs=epochs)
    replaced = {segment.row for index in tabled for segment in placed[index].segments}
    events += _own_events(recording, replaced)
    labels, groups, folds = take_labels(rows, recording)
    dataset = timeline(
        recording, events=events, labels=labels, groups=groups, folds=folds, epochs=epochs
    )
    return with_notes(dataset, notes)


def _own_events(recording: Recording, replaced: set[int]) -> list[Event]:
    """Annotations, markers and digital edges, except in the rows that have a table."""
    if replaced >= {segment.row for segment in recording.segments}:
        return []
    events = [*recording.events, *digital_events(recording.triggers)]
    starts = recording.starts_s.tolist()
    return [
        event
        for event in events
        if recording.segments[max(bisect_right(starts, event.onset_s) - 1, 0)].row not in replaced
    ]
