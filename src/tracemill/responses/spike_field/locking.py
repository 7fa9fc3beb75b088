"""Locking in named bands: phase consistency, the preferred phase, and a test."""

import numpy as np
import xarray as xr
from scipy.special import fdtrc

from tracemill.core.arrays import Array, Floats, Floats32, Indices, Mask
from tracemill.core.variables import metric, quantity
from tracemill.dsp.periodogram import hann
from tracemill.errors import NotApplicable
from tracemill.spectral.bands import ROUNDING, Bands

Rows = tuple[Indices, Array]
"""For stretches of time in order: their spikes, and a complex sum over them for each band."""

MOST_BLOCKS, FEWEST_BLOCKS, BLOCK_ROWS = 30, 5, 2
"""Blocks hold equally many spikes, and on average at least this many half windows with any."""

FEWEST_SPIKES = 20

LOCKED_P = 0.01
"""The chance that a unit with no locking is said to have some, in any band or at any frequency."""


def resolved_bands(bands: Bands, frequency: Floats) -> tuple[Bands, Mask]:
    """The bands that hold a bin, and their bins. A rhythm on an edge belongs to both sides."""
    slack = ROUNDING * frequency[1]
    bins = frequency >= np.maximum(bands.low_hz, frequency[1])[:, None] - slack
    bins &= frequency <= bands.high_hz[:, None] + slack
    return bands.select(bins.any(axis=1)), bins[bins.any(axis=1)]


def analytic_taps(bands: Bands, rate_hz: float, reach: int) -> Floats32:
    """Filters (lag, 2 x band) that give each band's analytic signal at the middle of a row."""
    lag_s, taper = np.arange(-reach, reach + 1)[:, None] / rate_hz, hann(2 * reach + 2)[1:, None]
    centre, width = (bands.high_hz + bands.low_hz) / 2, bands.high_hz - bands.low_hz
    taps = taper * np.sinc(width * lag_s) * np.exp(-2j * np.pi * centre * lag_s)
    taps -= taper * taps.sum(axis=0) / taper.sum()
    return taps.astype(np.complex64).view(np.float32)


def locking_variables(units: list[tuple[list[Rows], list[Rows]]], bands: Bands) -> xr.Dataset:
    """Each unit has sums of its spikes' phases, and sums of the band-passed field at its spikes."""
    if not len(bands):
        raise NotApplicable("The field's rate and window resolve none of encoding.bands.")
    ppc, phase, p_value = np.full((3, len(units), len(bands)), np.nan)
    for unit, (phasors, contrasts) in enumerate(units):
        if blocks := _in_blocks(phasors):
            ppc[unit], phase[unit] = _consistency(*blocks)
        if blocks := _in_blocks(contrasts):
            p_value[unit] = _hotelling(blocks[1])
    dims, locked = ("unit", "band"), is_locked(p_value).any(axis=1)
    return xr.Dataset(
        {
            "ppc": quantity(dims, ppc, "1", "pairwise phase consistency"),
            "preferred_phase": quantity(dims, phase, "rad", "mean phase at spikes; 0 is the peak"),
            "locking_p_value": quantity(dims, p_value, "1", "p-value of locking to the band"),
            "n_locked_units": metric(int(locked.sum()), "1", "units that lock to a band"),
        },
        bands.coordinates(),
    )


def is_locked(p_value: Floats) -> Mask:
    """Which p-values (unit, band) pass once the number of bands is allowed for."""
    return p_value * p_value.shape[1] < LOCKED_P


def _in_blocks(parts: list[Rows]) -> Rows | None:
    """Neighbouring spikes share a burst or a cycle, and only whole blocks are independent."""
    counts, sums = map(np.concatenate, zip(*parts, strict=True))
    if counts.sum() < FEWEST_SPIKES:
        return None
    n_blocks = int(np.clip(np.count_nonzero(counts) // BLOCK_ROWS, 1, MOST_BLOCKS))
    block = np.minimum((np.cumsum(counts) - counts) * n_blocks // counts.sum(), n_blocks - 1)
    firsts = np.flatnonzero(np.diff(block, prepend=-1))
    return np.add.reduceat(counts, firsts), np.add.reduceat(sums.astype(complex), firsts)


def _consistency(counts: Indices, sums: Array) -> tuple[Floats, Floats]:
    """The mean cosine between the phases of spikes in different blocks, and the mean phase."""
    total, pairs = sums.sum(axis=0), counts.sum() ** 2 - np.sum(counts**2)
    cosines = np.abs(total) ** 2 - np.sum(np.abs(sums) ** 2, axis=0)
    known = np.where(total != 0, 1, np.nan)
    return known * cosines / (pairs or np.nan), known * np.angle(total)


def _hotelling(sums: Array) -> Floats:
    """For each band, the p-value of Hotelling's test that the blocks' sums have a mean of zero."""
    count, mean = len(sums), sums.mean(axis=0)
    if count < FEWEST_BLOCKS:
        return np.full(len(mean), np.nan)
    # The two moments of a complex number hold its 2 x 2 scatter matrix.
    spread, skew = np.sum(np.abs(sums - mean) ** 2, axis=0), np.sum((sums - mean) ** 2, axis=0)
    along = spread * np.abs(mean) ** 2 - (skew.conj() * mean**2).real
    with np.errstate(invalid="ignore", divide="ignore"):
        return fdtrc(2, count - 2, count * (count - 2) * along / (spread**2 - np.abs(skew) ** 2))
