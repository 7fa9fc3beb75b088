"""Drift too slow for a window to resolve, which would leak into all of its bands."""

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from tracemill.core.arrays import Array, Floats, Floats32, Mask
from tracemill.dsp.periodogram import squared_modulus, tapered_fft
from tracemill.spectral.windows import Windows

ORDER = 3
"""A cubic follows drift of ten windows a cycle, and takes under a fifth of the second bin."""

LOW_BINS, FEWEST_SAMPLES = 12, 16
"""A ramp is recognised in this many of the lowest bins, and not in shorter windows than this."""

FLAGRANT, NOTABLE = 20, 0.25
"""A ramp with the first times the other power in those bins is drift: even a random walk's rarely
has that much. One under the second may be a mere part of a rhythm in the lowest bands."""

PERSISTENCE, PERSISTENCE_Z = 0.35, 4.0
"""Notable slopes whose signs correlate this much, and this surely, with those one or two windows
later are drift too. Those of white, pink and brown noise do not correlate."""

MOST_GAIN = 2.0
"""The first bin is nearly all trend, and is not restored."""


class Detrender:
    """Periodograms under `taper`, less a cubic where a window drifts. Others are untouched."""

    def __init__(self, taper: Floats, wanted: bool) -> None:
        length = len(taper)
        self.taper, self.possible = taper, wanted and length >= FEWEST_SAMPLES
        shapes = np.linalg.qr(np.vander(np.linspace(-1, 1, length), ORDER + 1, True))[0].T[1:]
        spectra = scipy.fft.rfft(shapes * taper)
        self.shapes = shapes.astype(np.float32)
        kept = 1 - np.sum(np.abs(spectra) ** 2, axis=0) / (taper @ taper)
        self.gain = (1 / np.maximum(kept, 1 / MOST_GAIN)).astype(np.float32)
        self.low = slice(1, min(LOW_BINS, length // 2) + 1)
        low = np.ascontiguousarray(spectra[:2, self.low]).view(np.float64)
        self.ramp_and_bend = np.linalg.qr(low.T)[0].astype(np.float32)

    def power(
        self, windows: Array, spectra: NDArray[np.complex64], drifting: Mask | bool
    ) -> tuple[Floats32, Floats]:
        """The squared moduli of the `spectra` of `windows` (..., time), and their slopes.

        A window is detrended if `drifting` says so, or if its own ramp is flagrant. A slope is
        ±2 if it is that, ±1 if it is notable, and else 0.
        """
        power = squared_modulus(spectra)
        if not self.possible:
            return power, np.zeros(power.shape[:-1])
        low = spectra[..., self.low].view(np.float32)
        fitted = low @ self.ramp_and_bend
        ramp, rest = fitted[..., 0], np.abs(np.vecdot(low, low) - np.vecdot(fitted, fitted))
        flagrant = ramp**2 > FLAGRANT * rest
        chosen = flagrant | drifting
        if chosen.any():
            rows = windows[chosen]
            rows -= rows[:, :1].copy()
            rows -= rows @ self.shapes.T @ self.shapes
            # The gain restores what the cubic takes from noise in the lowest bins.
            power[chosen] = squared_modulus(tapered_fft(rows, self.taper)) * self.gain
        return power, np.where(ramp**2 > NOTABLE * rest, np.sign(ramp) * (1 + flagrant), 0)


def drifting_channels(slopes: Array, windows: Windows) -> Mask:
    """Whose `slopes` (window, channel) are mostly flagrant, or foretell those that follow."""
    length, drifting = windows.length, np.mean(np.abs(slopes) > 1, axis=0) > 0.5
    place = windows.start + windows.segment * (windows.start.max() + 4 * length)
    # Overlapping pairs would repeat each other's evidence.
    first = np.unique(place // length, return_index=True)[1]
    # Signs alone, so that a few blinks or pops decide nothing.
    signs = np.sign(slopes).astype(np.int8)
    for lag in (1, 2):
        later = np.minimum(np.searchsorted(place, place[first] + lag * length), len(place) - 1)
        paired = (place[later] - place[first]) // length == lag
        agree = signs[first[paired]] * signs[later[paired]]
        balance, count = np.abs(agree.sum(axis=0)), np.count_nonzero(agree, axis=0)
        drifting |= balance > np.maximum(PERSISTENCE * count, PERSISTENCE_Z * np.sqrt(count))
    return drifting
