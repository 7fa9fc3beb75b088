"""Cutting data down to what a panel can show, so that drawing time does not follow duration."""

import numpy as np
from numpy.typing import ArrayLike

from tracemill.core.arrays import Array
from tracemill.numerics.subsample import run_means

LOG_POINTS = 1200
"""Points along a logarithmic frequency axis: about one for each pixel."""


def stride(count: int, most: int) -> slice:
    """Every nth of `count` items, at most `most` in all. A lazy variable reads only those."""
    return slice(None, None, max(-(-count // most), 1))


def highest(values: Array, most: int) -> Array:
    """Where the `most` highest finite values lie, in their own order."""
    order = np.argsort(-np.nan_to_num(values, nan=-np.inf), kind="stable")
    return np.sort(order[np.isfinite(values[order])][:most])


def finite(values: ArrayLike) -> Array:
    """The finite values, flat."""
    flat = np.ravel(values)
    return flat[np.isfinite(flat)]


def mean_of_finite(values: Array, axis: int) -> Array:
    """The mean without NaN, and NaN where nothing is left."""
    known = np.isfinite(values)
    count = known.sum(axis)
    return np.where(known, values, 0).sum(axis) / np.where(count > 0, count, np.nan)


def median_of_finite(rows: Array, otherwise: float = 0.0) -> Array:
    """Each row's median without NaN, and `otherwise` where nothing is left."""
    return np.array([np.median(row) if len(row) else otherwise for row in map(finite, rows)], float)


def value_range(values: ArrayLike, tail: float = 0.01) -> tuple[float, float]:
    """An interval that holds all but `tail` of the values at each end, and is never empty."""
    flat = np.ravel(values)
    # An odd step, which seldom falls in with the length of a row.
    known = finite(flat[:: len(flat) // 20_000 | 1] if tail else flat).astype(np.float64)
    if not len(known):
        return 0.0, 1.0
    low, high = np.quantile(known, [tail, 1 - tail])
    if low == high:
        low, high = known.min(), known.max()
    pad = 0.0 if high > low else abs(low) / 10 or 1.0
    return float(low - pad), float(high + pad)


def padded(limits: tuple[float, float], share: float = 0.05) -> tuple[float, float]:
    low, high = limits
    return low - share * (high - low), high + share * (high - low)


def symmetric_range(values: ArrayLike, tail: float = 0.0) -> tuple[float, float]:
    reach = max(map(abs, value_range(values, tail)))
    return -reach, reach


def log_thinned(frequency: Array, values: Array) -> tuple[Array, Array]:
    """Without 0 Hz, and with the bins that would share a pixel averaged along the last axis."""
    values, frequency = values[..., frequency > 0], frequency[frequency > 0]
    edges = np.geomspace(frequency[0], frequency[-1], LOG_POINTS)
    firsts = np.unique(np.searchsorted(frequency, edges[:-1]).clip(max=len(frequency) - 1))
    return run_means(frequency, firsts), run_means(values, firsts)


def extremes(time: Array, values: Array, bins: int) -> tuple[Array, Array, Array]:
    """The start, minimum and maximum of at most `bins` runs of `values`, shaped (time, ...)."""
    firsts = np.arange(len(time))[stride(len(time), bins)]
    return time[firsts], np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)


def decibels(power: Array) -> Array:
    """NaN where there is no power."""
    return 10 * np.log10(np.where(power > 0, power, np.nan))
