"""The response of all the filtering that was applied, with its -3 dB points."""

import numpy as np
import xarray as xr

from tracemill.core.arrays import Floats
from tracemill.core.variables import quantity
from tracemill.dsp.filter_design import Filter
from tracemill.dsp.resample import Resampler

HALF_POWER = 0.5**0.5
FLOOR_DB = -160.0
"""Stands for a gain of zero. It lies below the resolution of float32."""


def describe_response(change: Resampler | None, filter_: Filter | None) -> dict[str, xr.Variable]:
    """The gain from the raw signal to the processed one. Empty where nothing was filtered."""
    if change is None and filter_ is None:
        return {}

    def gain(frequency_hz: Floats) -> Floats:
        total = np.ones(len(frequency_hz)) if change is None else change.gain(frequency_hz)
        if filter_ is None:
            return total
        alias_hz = frequency_hz - np.rint(frequency_hz / filter_.rate_hz) * filter_.rate_hz
        return total * filter_.gain(np.abs(alias_hz))

    frequency = _frequency_grid(change, filter_)
    gains = gain(frequency)
    passes = gains > HALF_POWER
    turns = np.flatnonzero(passes[1:] != passes[:-1])
    # Each crossing is refined on a fine grid between the two points that enclose it.
    fine = np.linspace(frequency[turns], frequency[turns + 1], 257, axis=1)
    nearest = np.abs(gain(fine.ravel()).reshape(fine.shape) - HALF_POWER).argmin(axis=1)
    gain_db = 20 * np.log10(np.maximum(gains, 10 ** (FLOOR_DB / 20)))
    return {
        "response_frequency": quantity("response_frequency", frequency, "Hz", "raw frequency"),
        "response_db": quantity("response_frequency", gain_db, "dB", "gain of all the filtering"),
        "cutoff_hz": quantity("cutoff", fine[np.arange(len(turns)), nearest], "Hz", "-3 dB point"),
    }


def _frequency_grid(change: Resampler | None, filter_: Filter | None) -> Floats:
    """Log-spaced up to the raw Nyquist frequency, and denser wherever the response turns."""
    landmarks = list(filter_.landmarks_hz) if filter_ else []
    top = filter_.rate_hz / 2 if filter_ else 0.0
    if change:
        landmarks.append(0.45 * min(change.from_hz, change.to_hz))
        top = change.from_hz / 2
    near = np.geomspace(1e-4, 0.2, 30)
    around = np.outer(landmarks, np.concatenate([1 - near, [1], 1 + near]))
    grid = np.union1d(np.geomspace(min(landmarks) / 30, top, 800), around)
    return grid[grid <= top]
