"""The valid time that an analysis honours, whether or not its recording was preprocessed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import xarray as xr

from tracemill.core.arrays import Array, Floats, Mask
from tracemill.core.events import timeline
from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording, Segment
from tracemill.dsp.fill_gaps import bridge_lone, runs
from tracemill.dsp.fill_missing import LONE_SAMPLES
from tracemill.errors import NotApplicable
from tracemill.numerics.chunks import iter_chunks
from tracemill.quality.bad_intervals import ALL_CHANNELS, as_intervals
from tracemill.quality.marked import Mark, marked_channels, marked_rows, marks_in
from tracemill.settings.artefacts import ArtefactsSettings

CONTEXT = LONE_SAMPLES + 1
"""Samples beyond a stretch that tell whether a run at its end is a lone one."""


def for_analysis(
    recording: Recording, events: xr.Dataset | None = None, *, search: bool = True
) -> Recording:
    """The recording less the time that `events`, or else its own, mark as bad.

    With `search`, a raw one is also searched for missing samples. Lone ones are bridged, and longer
    runs are listed as their channel's own exclusions.
    """
    marked = {} if recording.exclusion == "none" else _marked(recording, events)
    if recording.exclusion and not marked:
        return recording
    lone, lost = _missing(recording) if search and not recording.exclusion else (Intervals(), {})
    excluded = recording.excluded | marked.pop(ALL_CHANNELS, Intervals())
    channels, segments = list(recording.channels), recording.segments
    for index, own in [*marked.items(), *lost.items()]:
        channels[index] = replace(channels[index], excluded=channels[index].excluded | own)
    if excluded or marked or lone:
        mend = partial(_load, recording.rate_hz, excluded, marked, bool(lone))
        segments = tuple(replace(each, load=partial(mend, each)) for each in segments)
    return replace(
        recording,
        channels=tuple(channels),
        segments=segments,
        excluded=excluded,
        bridged=recording.bridged | lone,
        exclusion=recording.exclusion or "marked",
    )


def searching_if_needed(
    analyse: Callable[[Recording], xr.Dataset],
    is_whole: Callable[[xr.Dataset], bool],
    recording: Recording,
    events: xr.Dataset | None = None,
) -> xr.Dataset:
    """For an analysis that is little slower than the search for missing samples: try it first."""
    if not recording.exclusion:
        with suppress(NotApplicable):
            if is_whole(result := analyse(for_analysis(recording, events, search=False))):
                return result
    return analyse(for_analysis(recording, events))


def unexcluded(recording: Recording) -> Recording:
    """The recording with all its time counted, from which defaults are chosen so sessions pool."""
    return replace(recording, excluded=Intervals())


def touches(intervals: Intervals, start_s: Floats, stop_s: Floats, rate_hz: float) -> Mask:
    """Whether a sample between each start and its stop lies in `intervals`."""
    if not intervals:
        return np.zeros(len(start_s), bool)
    return intervals.overlap_s(start_s, stop_s) * rate_hz >= 0.5


def own_touches(recording: Recording, start_s: Floats, stop_s: Floats) -> Mask:
    """Whether each stretch touches a channel's own exclusions, shaped (channel, stretch)."""
    owns = (channel.excluded for channel in recording.channels)
    return np.stack([touches(own, start_s, stop_s, recording.rate_hz) for own in owns])


def span_times_s(recording: Recording, spans: Array) -> tuple[Floats, Floats]:
    """The start and the end of each row of (segment, start, stop)."""
    return recording.time_s(spans[:, 0], spans[:, 1]), recording.time_s(spans[:, 0], spans[:, 2])


def _marked(recording: Recording, events: xr.Dataset | None) -> dict[int, Intervals]:
    """The time under `BAD_` annotations by channel, but for what preprocessing has dealt with."""
    if events is None and not recording.events:
        return {}
    marks = marks_in(timeline(recording) if events is None else events, ArtefactsSettings())
    if recording.exclusion:
        marks = list(_unheeded(recording, marks))
    rows = marked_rows(recording, marks, ArtefactsSettings())
    return {
        channel: as_intervals(rows[rows["channel"] == channel], recording)
        for channel in np.unique(rows["channel"]).tolist()
    }


def _unheeded(recording: Recording, marks: Sequence[Mark]) -> Iterator[Mark]:
    """The marks whose time still counts, on any of the channels that they name."""
    for cell in {mark.channels for mark in marks}:
        own = [mark for mark in marks if mark.channels == cell]
        start_s, length_s = np.array([mark[:2] for mark in own]).T
        valid, new = recording.valid() - recording.bridged, np.zeros(len(own), bool)
        for index in marked_channels(recording, cell):
            kept = valid if index == ALL_CHANNELS else valid - recording.channels[index].excluded
            new |= kept.overlap_s(start_s, start_s + length_s) * recording.rate_hz > CONTEXT
        yield from compress(own, new)


def _missing(recording: Recording) -> tuple[Intervals, dict[int, Intervals]]:
    """The lone runs of missing samples in any channel, and the longer ones by channel."""
    floating = [
        span
        for span, segment in zip(recording.spans(), recording.segments, strict=True)
        if span.stop and segment.load(0, 1).dtype.kind == "f"
    ]
    lone, lost = [], defaultdict(list)
    for chunk in iter_chunks(recording, margin=CONTEXT, spans=floating):
        if _is_whole(chunk.stored):
            continue
        channel, start, stop = runs(~np.isfinite(chunk.stored))
        long = stop - start > LONE_SAMPLES
        samples = np.clip([start, stop], chunk.core.start, chunk.core.stop) - chunk.lead
        ends_s = recording.time_s(chunk.span.segment, chunk.span.start + samples)
        lone.append(Intervals.of(*ends_s[:, ~long]))
        for index in np.unique(channel[long]).tolist():
            lost[index].append(Intervals.of(*ends_s[:, long & (channel == index)]))
    return Intervals.union(lone), {index: Intervals.union(parts) for index, parts in lost.items()}


def _is_whole(stored: Array) -> bool:
    """One dot product is the quickest look. Where it overflows, the slower one follows."""
    flat = stored.ravel("K")
    with np.errstate(all="ignore"):
        return bool(np.isfinite(flat @ flat))


def _load(
    rate_hz: float,
    excluded: Intervals,
    own: Mapping[int, Intervals],
    bridge: bool,
    segment: Segment,
    start: int,
    stop: int,
) -> Array:
    first, last = max(start - CONTEXT, 0), min(stop + CONTEXT, segment.n_samples)
    stored = segment.load(first, last)
    values = stored.astype(np.result_type(stored.dtype, np.float32))
    time_s = segment.start_s + (np.arange(first, last) + 0.5) / rate_hz
    if bridge and not _is_whole(values):
        bridge_lone(values.T)
    values[excluded.contains(time_s)] = np.nan
    for channel, marked in own.items():
        values[marked.contains(time_s), channel] = np.nan
    return values[start - first : stop - first]
