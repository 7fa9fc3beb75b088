"""The events that decide valid time, picked out while planning so that no other label has a say."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from tracemill.core.events import timeline
from tracemill.core.recording import Event, Recording
from tracemill.core.session import Session
from tracemill.io.annotations.events import read_events
from tracemill.io.annotations.ttl import digital_events
from tracemill.quality.marked import marks_in
from tracemill.settings.artefacts import ArtefactsSettings
from tracemill.settings.sheet import Row


def read_marks(rows: Sequence[Row], session: Session, settings: Any) -> list[tuple]:
    """Bad time and stimulation in the files' own events and in the tables. Reads no sample."""
    if (recording := session.recording) is None:
        return []
    sources = [timeline(None, events=recording.events)]
    if any(row.events for row in rows):
        sources.append(read_events(rows, replace(recording, triggers=()), for_marks=True))
    return sorted({mark for events in sources for mark in marks_in(events, settings.artefacts)})


def with_pulses(
    marks: Sequence[Any], recording: Recording, settings: ArtefactsSettings
) -> xr.Dataset:
    """The marks as events, with those of the trigger lines if any are to be blanked."""
    events = [
        Event(onset, length, label, (("channel", name),)) for onset, length, label, name in marks
    ]
    pulses = digital_events(recording.triggers) if settings.blank else []
    return timeline(None, events=[*events, *pulses])
