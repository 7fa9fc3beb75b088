"""What every raw sample says about quality, gathered chunk by chunk into a table of bounded size.

Samples are judged in short windows. The table's rows are bins of whole windows within a segment.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.core.arrays import Array, Indices, Mask
from tracemill.core.recording import Recording, Samples, Scale
from tracemill.core.variables import quantity
from tracemill.numerics.chunks import Chunk

WINDOW_S = 0.25
"""A live electrode never holds one value for this long."""

FOLD = 32
"""Windows are a multiple of this many samples, so that narrow rows fold into long vectors."""

FEWEST_JUDGED = 16
"""Fewer samples than this, at a segment's end, may well be equal by chance."""

OVERVIEW_BINS = 600
MOST_BINS = 2048
"""Bins grow with the recording, so there are at most this many, plus one for each segment."""

FEWEST_CLIPPED = 3
"""A normalised file touches its limit once or twice without any clipping."""

PILE_UP = 4
"""A smooth peak spends up to 2.4 times as long on its top value as on the next; a clip, longer."""


@dataclass(frozen=True, eq=False)
class MeasuredWindows:
    """Windows of one length, each with its `segment` and `start`, in order of time.

    The other arrays are shaped (window, channel), and values are physical.
    `flat`, `missing` and `railed` (at the converter's limit) count samples. `piled` does so for
    the low and the high side, for samples that heap up on an extreme which is no known limit.
    """

    segment: Indices
    start: Indices
    length: int
    low: Samples
    high: Samples
    flat: NDArray[np.int64]
    missing: NDArray[np.int64]
    railed: NDArray[np.int64]
    piled: NDArray[np.int64]


class WindowStats:
    """The table, shaped (bin, channel). `measure` may run on any thread; `add` runs on one."""

    def __init__(self, recording: Recording) -> None:
        self.window = FOLD * math.ceil(WINDOW_S * recording.rate_hz / FOLD)
        self._bin = self.window * math.ceil(recording.n_samples / (MOST_BINS * self.window))
        lengths = np.array([segment.n_samples for segment in recording.segments])
        counts = -(-lengths // self._bin)
        self._first_bin = np.cumsum(counts) - counts
        self.segment = np.repeat(np.arange(len(lengths)), counts)
        offsets = (np.arange(counts.sum()) - self._first_bin[self.segment]) * self._bin
        self.n_samples = np.minimum(lengths[self.segment] - offsets, self._bin)
        self.start_s = recording.time_s(self.segment, offsets)
        self.stop_s = self.start_s + self.n_samples / recording.rate_hz
        shape = (len(self.segment), len(recording.channels))
        self.low, self.high = np.full((2, *shape), np.nan, np.float32)
        self.flat, self.missing, self.railed = np.zeros((3, *shape), np.int32)
        self.piled = np.zeros((2, *shape), np.int32)
        self.extremes = np.full((2, shape[1]), np.nan, np.float32)

    def measure(self, chunks: Sequence[Chunk]) -> list[MeasuredWindows]:
        """Judge chunks that start on whole windows. Like windows are judged all at once."""
        alike = defaultdict(list)
        for chunk in chunks:
            stored, scale = chunk.stored[chunk.core], chunk.scale
            limits = None if scale.limits is None else scale.limits.tobytes()
            coding = (stored.dtype, scale.gain.tobytes(), scale.offset.tobytes(), limits)
            whole = len(stored) - len(stored) % self.window
            for offset, part in ((0, stored[:whole]), (whole, stored[whole:])):
                if length := min(len(part), self.window):
                    alike[length, coding].append((chunk, chunk.span.start + offset, part))
        judged = []
        for (length, _), members in alike.items():
            owners, firsts, parts = zip(*members, strict=True)
            counts = np.array([len(part) // length for part in parts])
            segment = np.repeat([chunk.span.segment for chunk in owners], counts)
            start = np.repeat(firsts - (np.cumsum(counts) - counts) * length, counts)
            start += np.arange(len(start)) * length
            joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
            windows = np.ascontiguousarray(joined).reshape(len(start), length, -1)
            judged.append(self._judge(segment, start, windows, owners[0].scale))
        return judged

    def _judge(
        self,
        segment: Indices,
        start: Indices,
        windows: Array,
        scale: Scale,
    ) -> MeasuredWindows:
        length = windows.shape[1]
        ends = _reduce(np.minimum, windows), _reduce(np.maximum, windows)
        missing = np.zeros(ends[0].shape, np.int64)
        if windows.dtype.kind == "f" and not np.isfinite(ends).all():
            valid = np.isfinite(windows)
            missing += length - valid.sum(axis=1)
            windows = np.where(valid, windows, np.nan)
            ends = _reduce(np.fmin, windows), _reduce(np.fmax, windows)
        values = scale.apply(ends[0]), scale.apply(ends[1])
        low, high = np.minimum(*values), np.maximum(*values)
        constant = (ends[0] == ends[1]) & (length - missing >= FEWEST_JUDGED)
        flat = constant * (length - missing)
        railed, piled = np.zeros_like(missing), np.zeros((2, *missing.shape), np.int64)
        # Only a window that reaches the widest values so far can hold a pile that will count.
        widest = self.extremes
        lowest = np.fmin(widest[0], np.fmin.reduce(low))
        highest = np.fmax(widest[1], np.fmax.reduce(high))
        for side, (end, value) in enumerate(zip(ends, values, strict=True)):
            at_limit = _at_limit(end, scale, side)
            suspect = (at_limit | (value == lowest) | (value == highest)) & ~constant
            railed += flat * at_limit
            if suspect.any():
                window, channel = np.nonzero(suspect)
                count, heaped = _count_extreme(windows[window, :, channel], end[suspect], side)
                railed[suspect] += count * at_limit[suspect]
                physical_side = (scale.gain[channel] < 0) ^ side
                piled[physical_side, window, channel] = count * (heaped & ~at_limit[suspect])
        return MeasuredWindows(segment, start, length, low, high, flat, missing, railed, piled)

    def add(self, windows: MeasuredWindows) -> None:
        bins = self._first_bin[windows.segment] + windows.start // self._bin
        rows, firsts = np.unique(bins, return_index=True)

        def merge(how: np.ufunc, table: Array, new: Array) -> None:
            binned = new if len(firsts) == len(new) else how.reduceat(new, firsts)
            table[rows] = how(table[rows], binned)

        merge(np.fmin, self.low, windows.low)
        merge(np.fmax, self.high, windows.high)
        merge(np.add, self.flat, windows.flat)
        merge(np.add, self.missing, windows.missing)
        merge(np.add, self.railed, windows.railed)
        extremes = (
            np.fmin(self.extremes[0], np.fmin.reduce(windows.low)),
            np.fmax(self.extremes[1], np.fmax.reduce(windows.high)),
        )
        for side, reached in enumerate((windows.low, windows.high)):
            if (passed := extremes[side] != self.extremes[side]).any():
                self.piled[side, :, passed] = 0
            merge(np.add, self.piled[side], windows.piled[side] * (reached == extremes[side]))
        self.extremes = np.array(extremes)

    def describe_overview(self, unit: str) -> dict[str, xr.Variable]:
        """The raw extremes over time. Bins span a segment's end only if those are very many."""
        count = len(self.segment)
        firsts = np.arange(0, count, math.ceil(count / OVERVIEW_BINS))
        if len(joints := np.flatnonzero(np.diff(self.segment)) + 1) < OVERVIEW_BINS:
            firsts = np.union1d(firsts, joints)
        stops, dims = np.maximum.reduceat(self.stop_s, firsts), ("overview", "channel")
        return {
            "overview_start": quantity("overview", self.start_s[firsts], "s", "start of the bin"),
            "overview_stop": quantity("overview", stops, "s", "end of the bin"),
            "overview_min": quantity(dims, np.fmin.reduceat(self.low, firsts), unit, "raw minimum"),
            "overview_max": quantity(
                dims, np.fmax.reduceat(self.high, firsts), unit, "raw maximum"
            ),
        }


def _reduce(how: np.ufunc, windows: Array) -> Array:
    """Reduce (window, time, channel) over time. NumPy is quick only along long rows."""
    count, length, n_channels = windows.shape
    fold = math.gcd(length, FOLD) if n_channels > 1 and length > 2 * FOLD else 1
    if fold > 1:
        windows = how.reduce(windows.reshape(count, -1, fold * n_channels), axis=1)
    return how.reduce(windows.reshape(count, -1, n_channels), axis=1)


def _at_limit(end: Array, scale: Scale, side: int) -> Mask:
    if scale.limits is None:
        return np.zeros(end.shape, bool)
    return end == scale.limits[side]


def _count_extreme(rows: Array, extreme: Array, side: int) -> tuple[NDArray[np.int64], Mask]:
    """How many samples of each row equal its extreme, and whether they heap up there."""
    on_it = rows == extreme[:, None]
    count = on_it.sum(axis=1)
    count[count < FEWEST_CLIPPED] = 0
    heaped = count > 0
    if heaped.any():
        rows, on_it = rows[heaped], on_it[heaped]
        inward = np.fmax if side else np.fmin
        following = inward.reduce(np.where(on_it, np.nan, rows), axis=1)
        heaped[count > 0] = count[heaped] >= PILE_UP * (following == rows.T).sum(axis=0)
    return count, heaped
