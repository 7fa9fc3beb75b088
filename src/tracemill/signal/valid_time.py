"""The valid time that an analysis honours, whether or not its recording was preprocessed."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from tracemill.core.arrays import Array, Floats, Mask
from tracemill.core.epochs import Epochs
from tracemill.core.intervals import Intervals
from tracemill.core.marks import marks_bad
from tracemill.core.recording import Recording, Segment
from tracemill.dsp.fill_gaps import LONE_SAMPLES, bridge_lone, missing_runs
from tracemill.numerics.chunks import iter_chunks

CONTEXT = LONE_SAMPLES + 1
"""Samples beyond a stretch that tell whether a run at its end is a lone one."""


def with_valid_time(recording: Recording, events: xr.Dataset | None = None) -> Recording:
    """The recording less the time that `events`, or else its own, mark as bad.

    A raw one is also searched for missing samples. Lone ones are bridged, and longer runs are
    listed as their channel's own exclusions.
    """
    marked = Intervals() if recording.exclusion == "none" else _marked(recording, events)
    if recording.exclusion and not marked:
        return recording
    lone, lost = (Intervals(), {}) if recording.exclusion else _missing(recording)
    excluded, segments = recording.excluded | marked, recording.segments
    if excluded or lone:
        mend = partial(_load, recording.rate_hz, excluded, bool(lone))
        segments = tuple(replace(each, load=partial(mend, each)) for each in segments)
    return replace(
        recording,
        channels=tuple(
            replace(channel, excluded=channel.excluded | lost[index]) if index in lost else channel
            for index, channel in enumerate(recording.channels)
        ),
        segments=segments,
        excluded=excluded,
        bridged=recording.bridged | lone,
        exclusion=recording.exclusion or "marked",
    )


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


def _marked(recording: Recording, events: xr.Dataset | None) -> Intervals:
    """Whole samples under `BAD_` annotations, but for those that preprocessing has dealt with."""
    if events is None:
        rows = [(event.label, event.onset_s, event.duration_s) for event in recording.events]
    else:
        columns = (events[name].values.tolist() for name in ("trial_type", "onset", "duration"))
        rows = list(zip(*columns, strict=True))
    labels = np.array(list({row[0] for row in rows}), str)
    bad = set(labels[marks_bad(labels)].tolist())
    if bad and events is not None:
        asked = {name.strip().lower() for name in Epochs.of(events).settings.events}
        bad = {label for label in bad if label.lower() not in asked}
    if not bad:
        return Intervals()
    start_s, length_s = np.array([row[1:] for row in rows if row[0] in bad], np.float64).T
    stop_s = start_s + np.nan_to_num(length_s)
    if recording.exclusion:
        owns = (channel.excluded for channel in recording.channels)
        known = Intervals.union([recording.excluded, recording.bridged, *owns])
        new = (recording.valid() - known).overlap_s(start_s, stop_s) * recording.rate_hz > 1
        start_s, stop_s = start_s[new], stop_s[new]
    return Intervals.of(*span_times_s(recording, recording.spans_within(start_s, stop_s)[1]))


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
        channel, start, stop = missing_runs(~np.isfinite(chunk.stored).T)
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
    rate_hz: float, excluded: Intervals, bridge: bool, segment: Segment, start: int, stop: int
) -> Array:
    first, last = max(start - CONTEXT, 0), min(stop + CONTEXT, segment.n_samples)
    stored = segment.load(first, last)
    values = stored.astype(np.result_type(stored.dtype, np.float32))
    blank = excluded.contains(segment.start_s + (np.arange(first, last) + 0.5) / rate_hz)
    if bridge and not _is_whole(values):
        bridge_lone(values.T)
    values[blank] = np.nan
    return values[start - first : stop - first]
