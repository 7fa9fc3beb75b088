"""Cutting a session's trials or recordings into the examples that are measured and classified."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.core.recording import Recording
from tracemill.core.variables import quantity, text
from tracemill.decoding.evaluation.confounds import CERTAIN_SHARE, explained_rank
from tracemill.decoding.features.trials import Intervals, choose_intervals
from tracemill.errors import NotApplicable
from tracemill.numerics.subsample import stratified_subsample
from tracemill.settings.steps.classify import ClassifySettings
from tracemill.spectral.windows import MIN_SAMPLES

Rows = NDArray[np.int64]

LONG_WINDOWS, LONG_S = 20, 40.0
"""Trials beyond both of these lengths are states that last, so they are cut into windows."""

FEW_TRIALS = 5
"""With fewer trials in a class, a model learns more from their windows."""

ALIKE = 0.75
"""Examples whose lengths lie within this ratio are cut to one length, which then tells nothing."""

MAX_VALUES = 1 << 23
"""A whole trial with more samples than this, over all channels, is measured in pieces."""

TRIAL_ALLOWANCE = 3
"""Trials may exceed the budget this many times, since each tells more than one more window."""

SPIKE_CLOCK_HZ = 1000.0
"""The grid of examples in a session that has spikes and no trace."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows of `spans` are (segment, start, stop) in samples; `dataset` describes each example."""

    spans: Rows
    dataset: xr.Dataset
    notes: list[str] = field(default_factory=list)

    @property
    def lengths(self) -> Rows:
        return self.spans[:, 2] - self.spans[:, 1]


def choose_examples(
    recording: Recording | None,
    events: xr.Dataset,
    settings: ClassifySettings,
    at_most: int,
    shortest_window_s: float = 0.0,
) -> Examples:
    """Trials, recordings or windows. Beyond `at_most`, windows are spread out evenly."""
    intervals = choose_intervals(events, settings)
    if recording is None:
        events = _one_endless_segment(intervals)
    rate_hz = recording.rate_hz if recording else SPIKE_CLOCK_HZ
    pieces = _within_segments(intervals, events, rate_hz)
    if not len(pieces):
        raise NotApplicable(f"No trial or recording holds the {MIN_SAMPLES} samples needed.")
    usual_s = np.ptp(settings.trial_s) if settings.trial_s and not intervals.rigid else None
    window_s = settings.window_s or usual_s or max(_default_window_s(rate_hz), shortest_window_s)
    window = max(round(window_s * rate_hz), MIN_SAMPLES)
    windowed = _wants_windows(pieces, intervals, settings, window, rate_hz)
    notes = []
    if not windowed and settings.examples == "auto" and (fair := _fair_length(pieces, intervals)):
        windowed, window = True, fair
        notes.append(
            f"Length would give the class away, so windows of {fair / rate_hz:.3g} s are used."
        )
    n_channels = len(recording.primary) if recording else 1
    if windowed:
        edges = np.array([segment.edge for segment in recording.segments] if recording else [0])
        rows = _windows(_settled(pieces, events, edges, rate_hz, window), window, settings.overlap)
    else:
        rows = _wholes(pieces, max(MAX_VALUES // n_channels, window))
    if not len(rows):
        raise NotApplicable(
            f"No trial or recording is as long as one window of {window_s:g} s. "
            "Lower classify.window_s."
        )
    notes += _lost_trials(intervals, rows)
    limit = at_most if windowed else TRIAL_ALLOWANCE * at_most
    if len(rows) > limit:
        notes.append(f"{limit} of {len(rows)} examples were measured, spread evenly in each class.")
        rows = rows[stratified_subsample(intervals.label[rows[:, 0]], limit)]
    rows = np.concatenate([rows, _unlabelled_windows(rows, intervals, events, rate_hz, at_most)])
    rows = rows[np.lexsort((rows[:, 2], rows[:, 1]))]
    kind = "windows" if windowed else "trials" if intervals.origin == "events" else "recordings"
    dataset = _describe(rows, intervals, events.assign(file=_files(recording, events)), rate_hz)
    return Examples(rows[:, 1:], dataset.assign_attrs(examples=kind), notes)


def _default_window_s(rate_hz: float) -> float:
    """It follows from the rate alone, and steps between the usual rates, so that sessions pool."""
    if rate_hz > 3500:
        return 0.5
    return max(2.0, 2.0 ** round(np.log2(64 / rate_hz)))


def _one_endless_segment(intervals: Intervals) -> xr.Dataset:
    if intervals.origin != "events":
        raise NotApplicable("There is no trace, and no events to count spikes in.")
    values: dict[str, object] = dict.fromkeys(("label", "group", "fold", "source"), "")
    values |= {"segment_start": min(intervals.start_s.min(), 0.0), "take": 0}
    values |= {"segment_stop": intervals.stop_s.max() + 1, "source_rate_hz": np.nan}
    return xr.Dataset({name: ("segment", [value]) for name, value in values.items()})


def _segment_lengths(events: xr.Dataset, rate_hz: float) -> Rows:
    seconds = events["segment_stop"].values - events["segment_start"].values
    return np.rint(seconds * rate_hz).astype(np.int64)


def _within_segments(intervals: Intervals, events: xr.Dataset, rate_hz: float) -> Rows:
    """Rows of (interval, segment, start, stop): the parts of each interval that were recorded."""
    starts, lengths = events["segment_start"].values, _segment_lengths(events, rate_hz)
    takes, half = events["take"].values, 0.5 / rate_hz
    rows = []
    for index, (start_s, stop_s) in enumerate(
        zip(intervals.start_s, intervals.stop_s, strict=True)
    ):
        wanted = round((stop_s - start_s) * rate_hz)
        first = max(int(np.searchsorted(starts, start_s + half, "right")) - 1, 0)
        for segment in range(first, int(np.searchsorted(starts, stop_s - half))):
            begin = round((start_s - starts[segment]) * rate_hz)
            start, stop = max(begin, 0), min(begin + wanted, lengths[segment])
            enough = max(wanted if intervals.rigid else 0, MIN_SAMPLES)
            # Files follow each other on the clock, but an event never runs on into the next one.
            if stop - start >= enough and takes[segment] == takes[first]:
                rows.append((index, segment, start, stop))
    return np.array(rows, np.int64).reshape(-1, 4)


def _wants_windows(
    pieces: Rows,
    intervals: Intervals,
    settings: ClassifySettings,
    window: int,
    rate_hz: float,
) -> bool:
    if settings.examples != "auto" or settings.window_s:
        return settings.examples != "whole"
    _, first, owner = np.unique(
        intervals.trial[pieces[:, 0]], return_index=True, return_inverse=True
    )
    lengths = pieces[:, 3] - pieces[:, 2]
    if intervals.rigid or np.median(lengths) < 2 * window:
        return False
    per_class = Counter(intervals.label[pieces[first, 0]].tolist())
    if len(per_class) > 1:
        del per_class[""]
    long = np.median(np.bincount(owner, lengths)) > max(LONG_WINDOWS * window, LONG_S * rate_hz)
    return bool(long or np.median(list(per_class.values())) < FEW_TRIALS)


def _fair_length(pieces: Rows, intervals: Intervals) -> int:
    """A window that fits every class, if the classes can be told by their lengths; else 0."""
    labels = intervals.label[pieces[:, 0]]
    lengths, labels = (pieces[:, 3] - pieces[:, 2])[labels != ""], labels[labels != ""]
    if explained_rank(lengths, labels) < CERTAIN_SHARE or lengths.min() >= ALIKE * lengths.max():
        return 0
    usual = min(np.median(lengths[labels == label]) for label in np.unique(labels))
    return int(lengths[lengths >= usual / 2].min())


def _settled(
    pieces: Rows,
    events: xr.Dataset,
    edges: Rows,
    rate_hz: float,
    window: int,
) -> Rows:
    """The pieces without the filters' transients, where a window still fits."""
    segment = pieces[:, 1]
    inner = pieces.copy()
    inner[:, 2] = np.maximum(pieces[:, 2], edges[segment])
    inner[:, 3] = np.minimum(pieces[:, 3], (_segment_lengths(events, rate_hz) - edges)[segment])
    return np.where((inner[:, 3] - inner[:, 2] >= window)[:, None], inner, pieces)


def _windows(pieces: Rows, window: int, overlap: float = 0.0) -> Rows:
    step = max(round(window * (1 - overlap)), 1)
    counts = np.maximum((pieces[:, 3] - pieces[:, 2] - window) // step + 1, 0)
    return _cut(pieces, counts, np.full_like(counts, step), np.full_like(counts, window))


def _cut(pieces: Rows, counts: Rows, steps: Rows, lengths: Rows) -> Rows:
    """`counts` stretches of each piece, with its own step and length."""
    owner = np.repeat(np.arange(len(pieces)), counts)
    rows = pieces[owner]
    rows[:, 2] += steps[owner] * (np.arange(len(rows)) - (np.cumsum(counts) - counts)[owner])
    rows[:, 3] = rows[:, 2] + lengths[owner]
    return rows


def _wholes(pieces: Rows, longest: int) -> Rows:
    lengths = pieces[:, 3] - pieces[:, 2]
    if lengths.min() >= ALIKE * lengths.max():
        pieces = np.column_stack([pieces[:, :3], pieces[:, 2] + lengths.min()])
    lengths = pieces[:, 3] - pieces[:, 2]
    counts = -(-lengths // longest)
    return _cut(pieces, counts, lengths // counts, lengths // counts)


def _unlabelled_windows(
    rows: Rows, intervals: Intervals, events: xr.Dataset, rate_hz: float, at_most: int
) -> Rows:
    """Windows as long as the trials, over recordings with no event. Their interval is -1."""
    takes = events["take"].values
    idle = np.flatnonzero(~np.isin(takes, takes[rows[:, 1]]))
    if intervals.origin != "events" or not len(idle):
        return rows[:0]
    lengths = _segment_lengths(events, rate_hz)[idle]
    pieces = np.column_stack([np.full_like(idle, -1), idle, np.zeros_like(idle), lengths])
    windows = _windows(pieces, int(np.median(rows[:, 3] - rows[:, 2])))
    return windows[:: len(windows) // at_most + 1]


def _lost_trials(intervals: Intervals, rows: Rows) -> list[str]:
    total, kept = len(set(intervals.trial)), len(set(intervals.trial[rows[:, 0]]))
    if kept == total:
        return []
    name = "trials" if intervals.origin == "events" else "recordings"
    return [f"{total - kept} of {total} {name} were left out: too short, or not wholly recorded."]


def _files(recording: Recording | None, events: xr.Dataset) -> xr.Variable:
    """Each segment's file. Takes share one if they are its sweeps or stored trials.

    The names come from `events`, since the processed signal keeps none.
    """
    named = zip(recording.segments, events["source"].values, strict=True) if recording else ()
    keys = [(segment.row, source or segment.take) for segment, source in named]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return xr.Variable("segment", [numbers[key] for key in keys] or [0])


def _describe(rows: Rows, intervals: Intervals, events: xr.Dataset, rate_hz: float) -> xr.Dataset:
    interval, segment, start, stop = rows.T
    of = {name: events[name].values[segment] for name in events if "segment" in events[name].dims}
    idle, known = interval < 0, np.maximum(interval, 0)
    trial = np.where(idle, intervals.trial.max() + 1 + of["take"], intervals.trial[known])
    seconds = np.bincount(intervals.trial, intervals.stop_s - intervals.start_s)
    dim = "example"
    variables = {
        "start": quantity(dim, of["segment_start"] + start / rate_hz, "s", "start of the example"),
        "stop": quantity(dim, of["segment_start"] + stop / rate_hz, "s", "end of the example"),
        "label": text(dim, np.where(idle, "", intervals.label[known]), "class, if known"),
        "recording_label": text(dim, of["label"], "the sheet's label of the recording"),
        "group": text(dim, of["group"], "group kept together"),
        "given_fold": text(dim, of["fold"], "the sheet's fold"),
        "file": quantity(dim, of["file"], "1", "index of the file"),
        "take": quantity(dim, of["take"], "1", "file, sweep or stored trial"),
        "trial": quantity(dim, trial, "1", "trial or recording that the example is part of"),
        "trial_length": quantity(
            dim, np.where(idle, np.nan, seconds[intervals.trial[known]]), "s", "its full length"
        ),
        "source": text(dim, of["source"], "file name"),
        "source_rate_hz": quantity(dim, of["source_rate_hz"], "Hz", "sampling rate of the file"),
    }
    return xr.Dataset(coords=variables, attrs={"labels_from": intervals.origin})
