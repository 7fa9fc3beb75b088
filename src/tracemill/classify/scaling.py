"""Standard scores that neither an artefact nor a missing channel can upset."""

from dataclasses import dataclass

import numpy as np

from tracemill.classify.table import Matrix

QUANTILE_ROWS = 200
"""Rows that the median and spread are taken from."""

REACH = 2.0
"""Values are compressed by tanh beyond about this many robust standard deviations."""

CONSTANT = 1e-6
"""A feature whose spread is a smaller share of its median varies only by float32 rounding."""


@dataclass(frozen=True, eq=False)
class Scaler:
    """Compresses each feature's tails, then standardises it. Missing values count as the median."""

    median: Matrix
    slope: Matrix
    mean: Matrix
    gain: Matrix

    def __call__(self, values: Matrix) -> Matrix:
        scores = _compress(values, self.median, self.slope)
        scores -= self.mean
        scores *= self.gain
        return scores


def standardise(values: Matrix) -> tuple[Scaler, Matrix]:
    """The scaler of these rows, and their scores: mean 0, and variance 1 unless constant."""
    # Drawn at random, since every nth row could hold one class alone.
    rows = np.random.default_rng(0).permutation(len(values))[:QUANTILE_ROWS]
    ordered = np.sort(np.ascontiguousarray(values[rows].T))
    last = np.maximum(len(rows) - 1 - np.isnan(ordered).sum(axis=1), 0)
    places = np.rint(last[:, None] * np.array([0.16, 0.5, 0.84])).astype(np.intp)
    low, median, high = np.nan_to_num(np.take_along_axis(ordered, places, axis=1)).T.copy()
    spread, least = (high - low) / 2, CONSTANT * np.abs(median)
    # A count that is mostly zero has no spread between its quantiles.
    narrow = spread <= least
    spread[narrow] = np.fmax.reduce(np.abs(values[:, narrow] - median[narrow]), axis=0) / REACH
    slope = 1 / np.where(spread > least, REACH * spread, np.float32(np.inf))
    scores = _compress(values, median, slope)
    mean = scores.mean(axis=0)
    scores -= mean
    deviation = np.sqrt(np.einsum("ef,ef->f", scores, scores) / len(scores))
    gain = 1 / np.where(deviation > 0, deviation, np.float32(np.inf))
    scores *= gain
    return Scaler(median, slope, mean, gain), scores


def _compress(values: Matrix, median: Matrix, slope: Matrix) -> Matrix:
    scores = np.subtract(values, median, order="C")
    scores *= slope
    scores[np.isnan(scores)] = 0
    return np.tanh(scores, out=scores)
