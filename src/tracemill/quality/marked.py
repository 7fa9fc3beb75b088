"""The time that events take out: what is marked as bad, and stimulation to blank."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from tracemill.core.marks import is_named, marks_bad, marks_joint
from tracemill.core.recording import Recording
from tracemill.errors import InputError
from tracemill.messages import suggestion
from tracemill.quality.bad_intervals import ALL_CHANNELS, Cause, Rows, make_rows, stacked
from tracemill.settings.artefacts import ArtefactsSettings
from tracemill.spelling import label_key

CHANNEL_COLUMNS = ("channel", "channels", "ch_names")
MARKED = "BAD"


class Mark(NamedTuple):
    """An event that is `BAD`, or is to be blanked and has its type's key. No `channels` is all."""

    onset_s: float
    duration_s: float
    label: str
    channels: str


def marks_in(events: xr.Dataset, settings: ArtefactsSettings) -> list[Mark]:
    """All that the quality check takes from the events.

    A bad mark that is named for blanking is blanked, and stays a mark only if it has a duration.
    """
    types = events["trial_type"].values.astype(str)
    joints = marks_joint(types)
    bad = marks_bad(types) | joints
    blanked = is_named(types, settings.blank.events if settings.blank else ())
    cells = next((events[name].values for name in CHANNEL_COLUMNS if name in events), None)
    onset_s, duration_s = events["onset"].values, events["duration"].values * (bad & ~joints)
    return [
        Mark(
            float(onset_s[row]),
            float(duration_s[row]),
            MARKED,
            "" if cells is None else _as_name(cells[row]),
        )
        for row in np.flatnonzero(bad & ((duration_s > 0) | ~blanked))
    ] + [Mark(float(onset_s[row]), 0.0, label_key(types[row]), "") for row in blanked.nonzero()[0]]


def unblanked(marks: Sequence[Mark], settings: ArtefactsSettings) -> list[str]:
    """The names in `blank.events` that no event has."""
    found = {mark.label for mark in marks}
    names = settings.blank.events if settings.blank else ()
    return [name for name in names if label_key(name) not in found]


def marked_rows(recording: Recording, marks: Sequence[Mark], settings: ArtefactsSettings) -> Rows:
    """A mark with no duration is a joint, and takes the sample on each side of it."""
    found, sample_s = [], 1 / recording.rate_hz
    for cell in {mark.channels for mark in marks if mark.label == MARKED}:
        own = [mark[:2] for mark in marks if mark[2:] == (MARKED, cell)]
        onset_s, duration_s = np.array(own).T
        joint = duration_s < sample_s
        # Where two files meet there is a joint already.
        new = ~joint | (recording.locate(onset_s)[1] > 0)
        ends_s = onset_s - sample_s * joint, onset_s + np.maximum(duration_s, sample_s)
        segment, start, stop = recording.spans_within(ends_s[0][new], ends_s[1][new])[1].T
        found += [
            make_rows(segment, start, stop, channel, Cause.marked)
            for channel in marked_channels(recording, cell)
        ]
    if settings.blank:
        onset_s = np.array([mark.onset_s for mark in marks if mark.label != MARKED])
        first_s, last_s = (onset_s + ms / 1000 for ms in settings.blank.window_ms)
        # The window is widened to whole samples, or at a low rate it could miss the pulse.
        segment, start, stop = recording.spans_within(first_s - sample_s / 2, last_s + sample_s)[
            1
        ].T
        found.append(make_rows(segment, start, stop, ALL_CHANNELS, Cause.blank))
    return stacked(found)


def _as_name(cell: str | float) -> str:
    return str(cell) if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:g}"


def marked_channels(recording: Recording, cell: str) -> list[int]:
    """The channels that a mark names, with commas between them, less any that are dropped.

    A processed recording no longer knows those, so it refuses no name.
    """
    if _plain(cell) in ("", "all"):
        return [ALL_CHANNELS]
    known = {_plain(name): index for index, name in enumerate(recording.names)}
    stored = {_plain(channel.name) for channel in recording.stored_channels}
    names = [cell] if _plain(cell) in known else cell.replace(";", ",").split(",")
    for name in names:
        if _plain(name) not in {*known, *stored} and not recording.exclusion:
            raise InputError(
                f"An event marks the channel '{name.strip()}' as bad, and the recording has no "
                f"such channel. {suggestion(name, recording.names)}"
            )
    return [known[_plain(name)] for name in names if _plain(name) in known]


def _plain(name: str) -> str:
    return name.strip().lower().rstrip(".")
