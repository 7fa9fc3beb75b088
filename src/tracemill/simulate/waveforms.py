"""Probe layouts, and the extracellular waveforms of cells that lie near them."""

import numpy as np
from numpy.typing import ArrayLike

from tracemill.core.arrays import Floats, Floats32

HALF_WINDOW_S = 0.0025
"""A waveform runs this long either side of its trough, by when it has died away."""
REACH_UM = 25.0
"""The distance in the probe's plane at which a cell's amplitude has halved."""
PITCH_UM = 20.0


def site_positions(n_channels: int) -> Floats:
    """(x, y) in µm of sites in two columns; four of them make a square tetrode."""
    row, column = np.divmod(np.arange(n_channels), 2)
    return PITCH_UM * np.column_stack([column, row])


def spike_shape(rate_hz: float, width_ms: float = 0.15, rebound: float = 0.3) -> Floats:
    """A trough of depth 1 at the middle sample, with SD `width_ms`, and a slower rebound."""
    half = round(HALF_WINDOW_S * rate_hz)
    lag = np.arange(-half, half + 1) / rate_hz * 1000 / width_ms
    rise = np.maximum(lag, 0) / 3.5
    shape = rebound * rise**3 * np.exp(3 * (1 - rise)) - np.exp(-0.5 * lag**2)
    return shape / -shape.min()


def cell_waveforms(
    sites_um: Floats,
    cells_um: ArrayLike,
    amplitudes_uv: ArrayLike,
    rate_hz: float,
    rng: np.random.Generator,
) -> Floats32:
    """Waveforms (unit, time, channel) in µV, each with its given depth on its nearest site."""
    distance = np.linalg.norm(np.asarray(cells_um)[:, None] - sites_um, axis=2)
    footprint = 1 / (1 + (distance / REACH_UM) ** 3) * np.exp(-((distance / (4 * REACH_UM)) ** 2))
    footprint /= footprint.max(axis=1, keepdims=True)
    footprint[footprint < 0.005] = 0  # far under the noise, and quicker to leave out
    footprint *= np.asarray(amplitudes_uv)[:, None]
    waveforms = np.empty((len(footprint), len(spike_shape(rate_hz)), len(sites_um)), np.float32)
    for waveform, depths in zip(waveforms, footprint, strict=True):
        shape = spike_shape(rate_hz, rng.uniform(0.1, 0.18), rng.uniform(0.15, 0.45))
        waveform[:] = np.outer(shape, depths)
    return waveforms


def scattered_cells(sites_um: Floats, n_units: int, rng: np.random.Generator) -> Floats:
    """(x, y) in µm of cells spread along the probe, on alternate sides so that few coincide."""
    low, high = sites_um.min(axis=0) - PITCH_UM / 2, sites_um.max(axis=0) + PITCH_UM / 2
    across = (np.arange(n_units) % 2 * 2 + rng.random(n_units)) / 3
    along = (np.arange(n_units) + rng.random(n_units)) / max(n_units, 1)
    return low + (high - low) * np.column_stack([across, along])
