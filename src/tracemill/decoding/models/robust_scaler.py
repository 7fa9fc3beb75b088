"""Standard scores that neither an artefact nor a missing channel can upset."""

from dataclasses import dataclass

import numpy as np

from tracemill.core.arrays import Floats32, Mask

QUANTILE_ROWS = 200
"""Rows that the median and spread are taken from."""

REACH = 2.0
"""Values are compressed by tanh beyond about this many robust standard deviations."""

CONSTANT = 1e-6
"""A feature whose spread is a smaller share of its median varies only by float32 rounding."""


@dataclass(frozen=True, eq=False)
class Scaler:
    """Compresses each feature's tails, then standardises it. Missing values count as the median."""

    median: Floats32
    slope: Floats32
    mean: Floats32
    gain: Floats32

    def __call__(self, values: Floats32) -> Floats32:
        scores = _compress(values, self.median, self.slope)
        scores -= self.mean
        scores *= self.gain
        return scores


def standardise(values: Floats32, *, overwrite: bool = False) -> tuple[Scaler, Floats32]:
    """The scaler of these rows, and their scores: mean 0, and variance 1 unless constant."""
    # Drawn at random, since every nth row could hold one class alone.
    rows = np.random.default_rng(0).permutation(len(values))[:QUANTILE_ROWS]
    ordered = np.ascontiguousarray(values[rows].T)
    ordered.sort()
    last = np.maximum(len(rows) - 1 - np.isnan(ordered).sum(axis=1), 0)
    places = np.rint(last[:, None] * np.array([0.16, 0.5, 0.84])).astype(np.intp)
    low, median, high = np.nan_to_num(np.take_along_axis(ordered, places, axis=1)).T.copy()
    spread, least = (high - low) / 2, CONSTANT * np.abs(median)
    # A count that is mostly zero has no spread between its quantiles.
    narrow = spread <= least
    spread[narrow] = np.fmax.reduce(np.abs(values[:, narrow] - median[narrow]), axis=0) / REACH
    slope = _inverse(REACH * spread, spread > least)
    scores = _compress(values, median, slope, values if overwrite else None)
    mean = scores.mean(axis=0)
    scores -= mean
    deviation = np.sqrt(np.einsum("ef,ef->f", scores, scores) / len(scores))
    gain = _inverse(deviation, deviation > 0)
    scores *= gain
    return Scaler(median, slope, mean, gain), scores


def _inverse(values: Floats32, varies: Mask) -> Floats32:
    return np.divide(1, values, out=np.zeros_like(values), where=varies)


def _compress(
    values: Floats32, median: Floats32, slope: Floats32, out: Floats32 | None = None
) -> Floats32:
    scores = np.subtract(values, median, out=out, order="C")
    scores *= slope
    scores[np.isnan(scores)] = 0
    return np.tanh(scores, out=scores)
