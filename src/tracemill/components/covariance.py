"""Which channels can be decomposed, and their covariance and rank."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracemill.components.missing_channels import RIDGE, fill_in, fit_incomplete, worth_completing
from tracemill.core.arrays import Floats, Indices
from tracemill.core.recording import Recording, Samples, Span
from tracemill.core.usage import too_little_left
from tracemill.errors import NotApplicable
from tracemill.numerics.chunks import Chunk, chunk_length, iter_chunks, parallel_map
from tracemill.numerics.pca import BLOCK_VALUES, Pca, pca_from_covariance
from tracemill.numerics.subsample import subsample_spans

MOST_VALUES = 200_000_000
"""A pass reads at most this many values, spread over the recording: 52 min of 64 at 1 kHz."""

SCREENED_VALUES = 1 << 21
"""Values that are enough to see which channels are often missing."""

MOST_MISSING = 0.2
"""A channel that lacks more than this stays out: too much of it would have to be estimated."""

COMPLETING_PIECES = 1024
"""Missing values are estimated from this many pieces, since neighbouring samples add little."""

MIN_SAMPLES = 3
"""Two samples always lie on one line."""

REFERENCED_SHARE = 1e-5
"""Channels that cancel to this share of their variance were average-referenced, then rounded."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """The mean and covariance of the channels at the indices `used`, from `count` samples.

    With `completes`, samples that lack a few channels were completed rather than dropped.
    """

    used: Indices
    mean: Floats
    matrix: Floats
    count: int
    completes: bool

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
        estimating = 10 * RIDGE * self.completes
        rank = min(pca.rank, int(np.sum(pca.variance > rounding.sum(axis=1) + estimating)))
        referenced = self.matrix.sum() < REFERENCED_SHARE * np.trace(self.matrix)
        return max(min(rank, width - int(referenced)), 1)


def pass_spans(recording: Recording) -> list[Span]:
    """The part of a recording that a pass reads, without filter transients."""
    most = MOST_VALUES // len(recording.channels)
    return subsample_spans(recording.settled_spans(), chunk_length(recording), most)


def channel_covariance(recording: Recording, threads: int = 1) -> Covariance:
    """Over the good neural channels that vary, and the samples that have or can be given all."""
    present, origin, completes = _screen(recording)
    precision = None
    if completes:
        values = _sample(recording, present, COMPLETING_PIECES)
        varies = np.fmax.reduce(values) > np.fmin.reduce(values)
        _require_two(int(varies.sum()))
        present, (origin, precision) = present[varies], fit_incomplete(values[:, varies])
    chunks = iter_chunks(recording.select(present), spans=pass_spans(recording))
    count, sums, products = 0, np.zeros(len(present)), np.zeros((len(present), len(present)))
    for part in parallel_map(lambda chunk: _sums(chunk, origin, precision), chunks, threads):
        count, sums, products = count + part[0], sums + part[1], products + part[2]
    if count < MIN_SAMPLES <= recording.n_samples:
        raise too_little_left(f"fewer than {MIN_SAMPLES} samples have a value in every channel")
    if count < MIN_SAMPLES:
        raise NotApplicable(f"The recording has fewer than {MIN_SAMPLES} samples.")
    matrix = (products - np.outer(sums, sums) / count) / (count - 1)
    varies = np.diag(matrix) > 0
    _require_two(int(varies.sum()))
    mean = origin + sums / count
    matrix = matrix[np.ix_(varies, varies)]
    return Covariance(present[varies], mean[varies], matrix, count, completes)


def _sample(recording: Recording, channels: Indices, pieces: int) -> Samples:
    most = SCREENED_VALUES // len(recording.channels) + pieces
    spans = subsample_spans(recording.settled_spans(), most // pieces, most)
    chunks = iter_chunks(recording.select(channels), spans=spans)
    return np.concatenate([np.empty((0, len(channels)), "f4"), *(c.values() for c in chunks)])


def _screen(recording: Recording) -> tuple[Indices, Floats, bool]:
    """The channels that are mostly there, one value of each, and whether to complete samples.

    A flat channel less its value is zero.
    """
    primary = recording.primary
    _require_two(len(primary))
    values = _sample(recording, primary, 64)
    finite = np.isfinite(values)
    if not finite.any():
        raise too_little_left("the signal holds only missing values")
    present = np.flatnonzero(finite[finite.any(axis=1)].mean(axis=0) >= 1 - MOST_MISSING)
    if len(present) < 2:
        raise too_little_left(f"no two channels have {1 - MOST_MISSING:.0%} of the samples")
    origin = values[finite.argmax(axis=0)[present], present].astype(np.float64)
    return primary[present], origin, worth_completing(~finite[:, present])


def _require_two(count: int) -> None:
    if count < 2:
        raise NotApplicable("Components need two good channels that are neither flat nor missing.")


def _sums(chunk: Chunk, origin: Floats, precision: Floats | None) -> tuple[int, Floats, Floats]:
    """In float64, because the rank shows only in eigenvalues far below float32's precision."""
    values = chunk.values()
    count, sums, products = 0, np.zeros(len(origin)), np.zeros((len(origin), len(origin)))
    if precision is not None:
        products += fill_in(values, origin, precision)
    for block in np.array_split(values, -(-values.size // BLOCK_VALUES)):
        rows = (block if np.isfinite(block).all() else block[np.isfinite(block).all(1)]) - origin
        count += len(rows)
        sums += np.ones(len(rows)) @ rows
        products += rows.T @ rows
    return count, sums, products
