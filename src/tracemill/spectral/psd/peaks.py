"""Peaks of a spectrum, placed between its bins."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from tracemill.core.arrays import Array, Floats, Indices

MIN_PROMINENCE = 1.5
"""A peak stands this many times above the octave on either side, however well it is measured."""

TROUGH_STEPS = 6

FALSE_PEAK_RATE = 0.01
"""The chance that a smooth spectrum shows a peak through the estimate's noise alone."""


def peak_frequency(psd: Array, bin_width_hz: float, independent: ArrayLike) -> Floats:
    """The frequency of the highest true peak of each `psd` (..., frequency), else NaN.

    A true peak is a local maximum that stands above the octave on either side, by more than a mean
    of `independent` estimates would by chance. So the top of a 1/f slope is no peak. Each octave's
    geometric mean finds lines in a noisy spectrum, and its trough finds bumps on a steep one.
    """
    level = _log(psd)
    count = level.shape[-1]
    if count < 4:
        return np.full(level.shape[:-1], np.nan)
    freedom = 2 * np.maximum(np.asarray(independent, np.float64), 1)[..., None]
    rare = FALSE_PEAK_RATE / count
    high, middle, low = (np.log(chdtri(freedom, tail)) for tail in (rare, 0.5, 1 - rare))
    inner, least = level[..., 2:-1], np.log(MIN_PROMINENCE)
    stands = inner - _higher_mean(level) > np.maximum(high - middle, least)
    stands |= inner - _higher_trough(level) > np.maximum(high - low, least)
    stands &= (inner >= level[..., 1:-2]) & (inner >= level[..., 3:])
    best = np.argmax(np.where(stands, inner, -np.inf), axis=-1) + 2
    return np.where(stands.any(axis=-1), _refined(level, best) * bin_width_hz, np.nan)


def _higher_mean(level: Floats) -> Floats:
    """For the bins 2 to the last but one, the larger of the means an octave down and up."""
    last = level.shape[-1] - 1
    index = np.arange(2, last)
    below, above = index // 2, np.minimum(2 * index, last)
    running = np.cumsum(level, axis=-1)
    left = (running[..., 1:-2] - running[..., below - 1]) / (index - below)
    right = (running[..., above] - running[..., 2:-1]) / (above - index)
    return np.maximum(left, right)


def _higher_trough(level: Floats) -> Floats:
    """Likewise the larger of the two minima, each sought in a few steps."""
    last = level.shape[-1] - 1
    steps = 2 ** np.linspace(0, 1, TROUGH_STEPS + 1)[1:, None]
    sides = (np.rint(np.arange(2, last) * ratio).astype(np.intp) for ratio in (1 / steps, steps))
    left, right = (level[..., np.minimum(side, last)].min(axis=-2) for side in sides)
    return np.maximum(left, right)


def band_peaks(psd: Array, bins: Indices, bin_width_hz: float) -> Array:
    """The frequency of the largest density in each band, shaped (..., band). NaN with no power."""
    peaks = np.full((*psd.shape[:-1], len(bins)), np.nan)
    for band, (first, last) in enumerate(bins):
        inside = psd[..., first:last]
        found = (first + np.argmax(inside, axis=-1)) * bin_width_hz
        peaks[..., band] = np.where(inside.max(axis=-1) > 0, found, np.nan)
    return peaks


def _log(psd: Array) -> Floats:
    """The log of the density over its maximum, ending where float32 spectra have no digits left."""
    with np.errstate(invalid="ignore"):
        relative = psd.astype(np.float64) / psd.max(axis=-1, keepdims=True)
    return np.log(np.maximum(relative, float(np.finfo(np.float32).eps) ** 2))


def _refined(level: Floats, index: Indices) -> Floats:
    """The top of the parabola through the bin at `index` and its neighbours."""
    around = np.take_along_axis(level, index[..., None] + np.arange(-1, 2), axis=-1)
    before, at, after = np.moveaxis(around, -1, 0)
    bend = before - 2 * at + after
    return index + (before - after) / (2 * np.where(bend < 0, bend, -np.inf))
