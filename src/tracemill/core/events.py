"""A session's events and the labels of its segments, on one clock: the Dataset of `events.nc`."""

from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.core.recording import Event, Recording
from tracemill.core.variables import metric, quantity, text
from tracemill.errors import InputError

CLOCK_TOLERANCE = 1e-3
"""Rates this close, relatively, are one nominal rate as two clocks measured it."""


def same_clock(rate_hz: float, other_hz: float) -> bool:
    return abs(rate_hz / other_hz - 1) <= CLOCK_TOLERANCE


def timeline(
    recording: Recording | None,
    *,
    events: Iterable[Event] | None = None,
    labels: Sequence[object] | None = None,
    groups: Sequence[object] | None = None,
    folds: Sequence[object] | None = None,
) -> xr.Dataset:
    """Events in time order, and each segment's times, label, group and fold.

    `events` default to the recording's own. `labels`, `groups` and `folds` have one entry for each
    take: each file, sweep or stored trial. Times are seconds from the session's first sample.
    """
    segments = recording.segments if recording else ()
    rate_hz = recording.rate_hz if recording else 1.0
    if events is None:
        events = recording.events if recording else ()
    ordered = sorted(events, key=lambda event: event.onset_s)
    takes = np.array([segment.take for segment in segments], np.int64)
    starts = np.array([segment.start_s for segment in segments], np.float64)
    stops = starts + np.array([segment.n_samples for segment in segments]) / rate_hz
    stated = [segment.source_rate_hz or rate_hz for segment in segments]
    rates = np.array(
        [rate_hz if same_clock(rate, rate_hz) else rate for rate in stated], np.float64
    )
    label = _by_segment("labels", labels, takes)
    return xr.Dataset(
        {
            "onset": quantity("event", [float(e.onset_s) for e in ordered], "s", "event onset"),
            "duration": quantity(
                "event", [float(e.duration_s) for e in ordered], "s", "event duration"
            ),
            "trial_type": text("event", [event.label for event in ordered], "event label"),
            "segment_start": quantity("segment", starts, "s", "time of the first sample"),
            "segment_stop": quantity("segment", stops, "s", "end of the last sample"),
            "label": text("segment", label, "class of the segment"),
            "group": text("segment", _by_segment("groups", groups, takes), "group kept together"),
            "fold": text("segment", _by_segment("folds", folds, takes), "given fold"),
            "take": quantity("segment", takes, "1", "file, sweep or stored trial"),
            "source": text("segment", [segment.source for segment in segments], "file name"),
            "source_rate_hz": quantity("segment", rates, "Hz", "sampling rate of the file"),
            "n_events": metric(len(ordered), "1", "number of events"),
            "n_segments": metric(len(segments), "1", "number of gap-free segments"),
            "n_labels": metric(len(set(label) - {""}), "1", "number of segment labels"),
        }
    )


def labelled_intervals(
    events: xr.Dataset,
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.str_]]:
    """The start (s), stop (s) and label of each stretch that belongs to a class.

    These are the labelled segments if they have at least two labels, else the events that have a
    duration, else the segments of the single label.
    """
    labels = events["label"].values.astype(str)
    labelled = labels != ""
    lasting = events["duration"].values > 0
    if len(set(labels[labelled])) < 2 and lasting.any():
        onsets = events["onset"].values[lasting]
        stops = onsets + events["duration"].values[lasting]
        return onsets, stops, events["trial_type"].values.astype(str)[lasting]
    starts, stops = events["segment_start"].values, events["segment_stop"].values
    return starts[labelled], stops[labelled], labels[labelled]


def _by_segment(name: str, values: Sequence[object] | None, takes: NDArray[np.int64]) -> list[str]:
    if values is None:
        return [""] * len(takes)
    distinct, owner = np.unique(takes, return_inverse=True)
    if len(values) != len(distinct):
        raise InputError(
            f"There are {len(values)} {name} for {len(distinct)} takes. "
            "Give one for each file, sweep or stored trial."
        )
    words = ["" if value is None else str(value) for value in values]
    return [words[index] for index in owner]
