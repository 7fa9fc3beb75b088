"""Time bins made of cells, the equal stretches over which a filter bank gives mean power."""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from tracemill.core.arrays import Array, Floats32, Mask
from tracemill.core.recording import Recording, Span
from tracemill.dsp.overlap_save import Stack
from tracemill.numerics.time_bins import group_in_time, sum_runs

LARGEST_CELL = 128
"""Margins are whole cells, and missing samples spoil whole cells, so cells are kept short."""

CELLS_IN_SPAN = 16
"""A span's last cell reaches beyond its end, so it has to be a small part of the span."""


def bin_length(spans: Sequence[Span], n_bins: int) -> int:
    """Samples in a bin, for at most `n_bins` whole ones: a number with many small factors."""
    total = sum(span.stop - span.start for span in spans)
    return scipy.fft.next_fast_len(-(-total // n_bins), real=True)


def cell_length(bin_samples: int, span_samples: float) -> int:
    """The divisor of `bin_samples` that is nearest the best cell for spans of this length."""
    best = min(LARGEST_CELL, max(span_samples / CELLS_IN_SPAN, 4))
    small = np.flatnonzero(bin_samples % np.arange(1, int(bin_samples**0.5) + 1) == 0) + 1
    divisors = np.concatenate([small, bin_samples // small])
    return int(divisors[np.argmin(np.abs(np.log(divisors / best)))])


def cell_shares(stack: Stack, missing: Mask | None, cell: int) -> Floats32:
    """The share of each cell's samples that are real, shaped (channel, piece x cell)."""
    if missing is None:
        real = np.clip(stack.lengths()[:, None] - np.arange(0, stack.core, cell), 0, cell)[None]
    else:
        present = ~missing & (np.arange(stack.core) < stack.lengths()[:, None])
        real = present.reshape(*present.shape[:2], -1, cell).sum(axis=-1)
    shares = (real / cell).astype(np.float32).reshape(len(real), -1)
    return np.broadcast_to(shares, (stack.channels.stop - stack.channels.start, shares.shape[1]))


class CellBins:
    """Bins of `length` samples from the start of each span (one for each segment).

    A span's last bin may be shorter. If that makes over `at_most` bins, neighbours are pooled.
    """

    def __init__(
        self, recording: Recording, spans: Sequence[Span], length: int, at_most: int | None = None
    ) -> None:
        segment, start, stop = np.array(spans, np.int64).T
        counts = -((start - stop) // length)
        self.length = length
        self.cell = cell_length(length, float(np.mean(stop - start)))
        self._firsts = dict(zip(segment.tolist(), np.cumsum(counts) - counts, strict=True))
        owner = np.repeat(np.arange(len(spans)), counts)
        # Each bin's samples, counted from the start of its span, and that span's length.
        self.begin = (np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]) * length
        self.span_length = (stop - start)[owner]
        self.end = np.minimum(self.begin + length, self.span_length)
        origin_s = recording.time_s(segment, start)[owner]
        start_s, stop_s = (origin_s + at / recording.rate_hz for at in (self.begin, self.end))
        self.bins = group_in_time(owner, start_s, stop_s, at_most or len(owner))

    def sums(self, stack: Stack, values: Array) -> tuple[slice, Array]:
        """The bins that a stack touches, and `values` (..., piece x cell) summed within them."""
        offsets = np.minimum(np.arange(0, stack.core, self.cell), stack.lengths()[:, None] - 1)
        offsets += np.array([[piece.start - piece.within.start] for piece in stack.pieces])
        firsts = np.array([[self._firsts[piece.within.segment]] for piece in stack.pieces])
        index = self.bins.index[firsts + offsets // self.length].ravel()
        return slice(index[0], index[-1] + 1), sum_runs(values, index)

    def near_ends(self, distance: float) -> Mask:
        """Which bins lie mostly within `distance` samples of their span's ends."""
        clear = np.minimum(self.end, self.span_length - distance) - np.maximum(self.begin, distance)
        return sum_runs(2 * np.maximum(clear, 0) - (self.end - self.begin), self.bins.index) < 0
