"""The raw recording with the quality check's decisions applied as it is read, before any filter."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from tracemill.core.arrays import Array, Mask
from tracemill.core.recording import Recording, Segment
from tracemill.dsp.fill_gaps import bridge_lone
from tracemill.dsp.fill_missing import LONE_SAMPLES
from tracemill.errors import InputError
from tracemill.quality.bad_intervals import ALL_CHANNELS, as_intervals
from tracemill.quality.dataset import stored_rows, stored_table
from tracemill.quality.detect.extents import OFFSET
from tracemill.quality.detect.pulse_tails import TAIL, without_tails

ANCHOR_S = 0.001
"""A bridge joins the means of up to this much on each side, so that noise does not tilt it."""


def for_filtering(recording: Recording, quality: xr.Dataset) -> Recording:
    """For the field: brief faults are bridged by a line and stay valid, and the others are NaN."""
    return _repaired(recording, quality, "channel_bad", bridges=True)


def for_sorting(recording: Recording, quality: xr.Dataset) -> Recording:
    """For the spike band: every fault is NaN and out of valid time, however brief."""
    return _repaired(recording, quality, "channel_bad_spikes", bridges=False)


def with_valid_time(recording: Recording, rows: Array, bridged: Mask) -> Recording:
    """`recording` with these rows out of its valid time, or noted as bridged."""
    lost = rows[~bridged]
    lanes = {
        channel: as_intervals(lost[lost["channel"] == channel], recording)
        for channel in np.unique(lost["channel"]).tolist()
    }
    channels = tuple(
        replace(channel, excluded=channel.excluded | lanes[index]) if index in lanes else channel
        for index, channel in enumerate(recording.channels)
    )
    return replace(
        recording,
        channels=channels,
        excluded=recording.excluded | lanes.get(ALL_CHANNELS, recording.excluded),
        bridged=as_intervals(rows[bridged], recording),
    )


def _repaired(recording: Recording, quality: xr.Dataset, verdict: str, bridges: bool) -> Recording:
    if quality["channel"].values.tolist() != recording.names:
        raise InputError("The quality check was made on other channels. Assess this recording.")
    recording = without_tails(recording, stored_table(quality, "tail", TAIL), in_field=bridges)
    rows, bridged = stored_rows(quality)
    bridged &= bridges
    offsets, has_lone = (
        stored_table(quality, "offset", OFFSET),
        bool(quality["missing_share"].any()),
    )
    anchor = max(round(ANCHOR_S * recording.rate_hz), 1)
    segments = list(recording.segments)
    touched = range(len(segments)) if has_lone else np.unique(rows["segment"]).tolist()
    for index in touched:
        own, steps = (
            slice(*np.searchsorted(table["segment"], [index, index + 1]))
            for table in (rows, offsets)
        )
        repair = _Repair(segments[index], rows[own], bridged[own], offsets[steps], has_lone, anchor)
        segments[index] = replace(segments[index], load=repair.load)
    marked = zip(recording.channels, quality[verdict].values.tolist(), strict=True)
    channels = tuple(replace(channel, bad=bool(bad)) for channel, bad in marked)
    repaired = replace(
        recording, channels=channels, segments=tuple(segments), exclusion=quality.attrs["exclude"]
    )
    return with_valid_time(repaired, rows, bridged)


@dataclass(frozen=True, eq=False)
class _Repair:
    """One segment's loader. `rows` and `offsets` are its own, in order of time."""

    segment: Segment
    rows: Array
    bridged: Mask
    offsets: Array
    has_lone: bool
    anchor: int

    def load(self, start: int, stop: int) -> Array:
        hit = (self.rows["start"] < stop) & (self.rows["stop"] > start)
        steps = self.offsets[self.offsets["sample"] < stop + self.anchor]
        if not (hit.any() or len(steps) or self.has_lone):
            return self.segment.load(start, stop)
        lines = self.rows[hit & self.bridged]
        reach = max(self.anchor, LONE_SAMPLES + 1)
        first = max(lines["start"].min(initial=start) - reach, 0)
        last = min(lines["stop"].max(initial=stop) + reach, self.segment.n_samples)
        stored = self.segment.load(first, last)
        values = stored.astype(np.result_type(stored.dtype, np.float32), order="C")
        if self.has_lone:
            bridge_lone(values.T)
        self._level(values, first, last)
        for _, low, high, channel, *_ in self.rows[hit].tolist():
            values[max(low - first, 0) : high - first, _columns(channel)] = np.nan
        for _, low, high, channel, *_ in lines.tolist():
            _draw_line(values[:, _columns(channel)], low - first, high - first, self.anchor)
        return values[start - first : stop - first]

    def _level(self, values: Array, first: int, last: int) -> None:
        """Take out the offsets that steps have left."""
        steps = self.offsets[self.offsets["sample"] < last]
        sizes = steps["size"] / self.segment.scale.gain[steps["channel"]]
        past = steps["sample"] <= first
        if past.any():
            values -= np.bincount(steps["channel"][past], sizes[past], values.shape[1]).astype(
                values.dtype
            )
        for step, size in zip(steps[~past], sizes[~past], strict=True):
            values[step["sample"] - first :, step["channel"]] -= size


def _columns(channel: int) -> slice:
    return slice(None) if channel == ALL_CHANNELS else slice(channel, channel + 1)


def _draw_line(values: Array, start: int, stop: int, anchor: int) -> None:
    """From the level before `start` to that after `stop`. Where one is unknown, the other holds."""
    count = min(max((stop - start) // 2, 1), anchor)
    sides = values[max(start - count, 0) : start], values[stop : stop + count]
    with np.errstate(invalid="ignore"):
        before, after = (np.nansum(side, axis=0) / np.isfinite(side).sum(axis=0) for side in sides)
    before, after = (
        np.where(np.isnan(before), after, before),
        np.where(np.isnan(after), before, after),
    )
    share = (np.arange(stop - start) + (count + 1) / 2) / (stop - start + count)
    values[start:stop] = before + share[:, None] * (after - before)
