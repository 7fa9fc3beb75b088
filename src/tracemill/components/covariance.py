"""Which channels can be decomposed, and their covariance and rank."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracemill.core.arrays import Floats, Indices
from tracemill.core.recording import Recording, Span
from tracemill.errors import NotApplicable
from tracemill.numerics.chunks import Chunk, chunk_length, iter_chunks, parallel_map
from tracemill.numerics.pca import BLOCK_VALUES, Pca, pca_from_covariance
from tracemill.numerics.subsample import subsample_spans

MOST_VALUES = 200_000_000
"""A pass reads at most this many values, spread over the recording: 52 min of 64 at 1 kHz."""

SCREENED_VALUES = 1 << 21
"""Values that are enough to see which channels are often missing."""

MOST_MISSING = 0.2
"""A channel's gaps cost every channel those samples, so one that lacks more than this stays out."""

MIN_SAMPLES = 3
"""Two samples always lie on one line."""

REFERENCED_SHARE = 1e-5
"""Channels that cancel to this share of their variance were average-referenced, then rounded."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """The mean and covariance of the channels at the indices `used`, from `count` samples."""

    used: Indices
    mean: Floats
    matrix: Floats
    count: int

    @cached_property
    def standardised(self) -> Pca:
        return pca_from_covariance(self.matrix, self.mean, standardise=True)

    @property
    def correlation(self) -> Floats:
        return self.matrix / np.outer(self.standardised.scale, self.standardised.scale)

    @cached_property
    def rank(self) -> int:
        """Directions that hold more than rounding, which grows with each channel's offset."""
        pca, width = self.standardised, len(self.used)
        rounding = (np.finfo(np.float32).eps * pca.axes * self.mean / pca.scale) ** 2
        rank = min(pca.rank, int(np.sum(pca.variance > rounding.sum(axis=1))))
        referenced = self.matrix.sum() < REFERENCED_SHARE * np.trace(self.matrix)
        return max(min(rank, width - int(referenced)), 1)


def pass_spans(recording: Recording) -> list[Span]:
    """The part of a recording that a pass reads, without filter transients."""
    most = MOST_VALUES // len(recording.channels)
    return subsample_spans(recording.settled_spans(), chunk_length(recording), most)


def channel_covariance(recording: Recording, threads: int = 1) -> Covariance:
    """Over the good neural channels that vary, and the samples in which none of them is missing."""
    present, origin = _screen(recording)
    chunks = iter_chunks(recording.select(present), spans=pass_spans(recording))
    count, sums, products = 0, np.zeros(len(present)), np.zeros((len(present), len(present)))
    for part in parallel_map(lambda chunk: _sums(chunk, origin), chunks, threads):
        count, sums, products = count + part[0], sums + part[1], products + part[2]
    if count < MIN_SAMPLES:
        raise NotApplicable(f"Fewer than {MIN_SAMPLES} samples have a value in every channel.")
    matrix = (products - np.outer(sums, sums) / count) / (count - 1)
    varies = np.diag(matrix) > 0
    _require_two(int(varies.sum()))
    mean = origin + sums / count
    return Covariance(present[varies], mean[varies], matrix[np.ix_(varies, varies)], count)


def _screen(recording: Recording) -> tuple[Indices, Floats]:
    """The channels that are mostly there, and one value of each: a flat one less it is zero."""
    primary = recording.primary
    _require_two(len(primary))
    most = SCREENED_VALUES // len(recording.channels) + 64
    spans = subsample_spans(recording.settled_spans(), most // 64, most)
    chunks = iter_chunks(recording.select(primary), spans=spans)
    values = np.concatenate([np.empty((0, len(primary)), "f4"), *(c.values() for c in chunks)])
    finite = np.isfinite(values)
    if not finite.any():
        raise NotApplicable("The signal holds only missing values.")
    present = np.flatnonzero(finite[finite.any(axis=1)].mean(axis=0) >= 1 - MOST_MISSING)
    _require_two(len(present))
    return primary[present], values[finite.argmax(axis=0)[present], present].astype(np.float64)


def _require_two(count: int) -> None:
    if count < 2:
        raise NotApplicable("Components need two good channels that are neither flat nor missing.")


def _sums(chunk: Chunk, origin: Floats) -> tuple[int, Floats, Floats]:
    """In float64, because the rank shows only in eigenvalues far below float32's precision."""
    values = chunk.values()
    count, sums, products = 0, np.zeros(len(origin)), np.zeros((len(origin), len(origin)))
    for block in np.array_split(values, -(-values.size // BLOCK_VALUES)):
        rows = (block if np.isfinite(block).all() else block[np.isfinite(block).all(1)]) - origin
        count += len(rows)
        sums += np.ones(len(rows)) @ rows
        products += rows.T @ rows
    return count, sums, products
