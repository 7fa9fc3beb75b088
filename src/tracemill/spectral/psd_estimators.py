"""Welch and multitaper estimates of windows' spectra, and how uncertain their mean is."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from tracemill.core.arrays import Array, Floats, Floats32
from tracemill.dsp.periodogram import density_scale, hann, tapered_fft
from tracemill.errors import InputError
from tracemill.settings.steps.spectra import SpectraSettings
from tracemill.spectral.windows import Windows

BLOCK_VALUES = 1 << 17
"""Samples transformed at once: few enough for the L2 cache, enough to outweigh the calls."""


@dataclass(frozen=True, eq=False)
class Estimator:
    """`tapers` shaped (taper, time), of equal energy, and an FFT of `n_fft` samples."""

    tapers: Floats32
    n_fft: int
    rate_hz: float

    @classmethod
    def from_settings(
        cls, settings: SpectraSettings, length: int, n_fft: int, rate_hz: float
    ) -> "Estimator":
        if settings.method == "welch":
            return cls(hann(length)[None].astype(np.float32), n_fft, rate_hz)
        if 2 * settings.time_bandwidth >= length:
            raise InputError(
                f"spectra.time_bandwidth: {settings.time_bandwidth:g} needs windows of over "
                f"{2 * settings.time_bandwidth:g} samples, and these have {length}. Lower it."
            )
        from scipy.signal.windows import dpss  # slow to import, and rarely needed

        count = int(2 * settings.time_bandwidth) - 1
        tapers = dpss(length, settings.time_bandwidth, count, norm=2).reshape(count, length)
        return cls((tapers * np.sqrt(length)).astype(np.float32), n_fft, rate_hz)

    @cached_property
    def frequency_hz(self) -> Floats:
        return np.arange(self.n_fft // 2 + 1) * self.rate_hz / self.n_fft

    @cached_property
    def scale(self) -> Floats:
        """The factor from `squared_modulus`, summed over the tapers, to density in unit²/Hz."""
        return density_scale(self.tapers[0], self.rate_hz, self.n_fft) / len(self.tapers)

    def coefficients(self, samples: Array) -> Iterator[NDArray[np.complex64]]:
        """The FFT of `samples` (..., time) under each taper in turn."""
        return (tapered_fft(samples, taper, self.n_fft) for taper in self.tapers)

    def worth(self, windows: Windows) -> float:
        """How many independent periodograms each of these windows adds to their mean.

        Overlapping windows repeat each other by the squared inner products of their tapers.
        """
        tapers = self.tapers / np.linalg.norm(self.tapers[0].astype(np.float64))
        place = np.sort(windows.start + windows.segment * (windows.start.max() + windows.length))
        repeated = 0.0
        for step in range(1, len(place)):
            lags = place[step:] - place[:-step]
            lags, counts = np.unique(lags[lags < windows.length], return_counts=True)
            if not len(lags):
                break
            for lag, count in zip(lags, counts, strict=True):
                products = tapers[:, lag:] @ tapers[:, : windows.length - lag].T
                repeated += count * np.sum(products**2) / len(tapers)
        return len(tapers) / (1 + 2 * repeated / len(windows))

    def independent(self, windows: Windows, used: Array) -> Floats:
        """Independent periodograms in a mean over `used` of the windows."""
        return np.maximum(used * self.worth(windows), np.minimum(used, 1) * len(self.tapers))

    def confidence_band(
        self, psd: Array, independent: Array, confidence: float
    ) -> tuple[Array, Array]:
        """Chi-square limits for `psd` (..., frequency), a mean of `independent` (...) estimates."""
        # The coefficients at 0 Hz and at Nyquist are real, so they have half the freedom.
        freedom = np.where(independent > 0, independent, np.nan)[..., None] * [1, 2]
        paired = (self.scale > self.scale[0]).astype(np.intp)
        lower, upper = (
            psd * (freedom / chdtri(freedom, tail)).astype(psd.dtype)[..., paired]
            for tail in ((1 - confidence) / 2, (1 + confidence) / 2)
        )
        return lower, upper


def to_phasors(values: NDArray[np.complex64], size: Floats32) -> NDArray[np.complex64]:
    """`values` scaled in place to modulus 1, spoiling their moduli `size`. A zero stays zero."""
    size += np.finfo(np.float32).tiny
    values *= np.reciprocal(size, out=size)
    return values


def cache_blocks(n_channels: int, n_windows: int, length: int) -> Iterator[tuple[slice, slice]]:
    """Slices of channels and windows whose samples and spectra stay in the cache together."""
    rows = max(BLOCK_VALUES // length, 8)
    width = max(rows // n_windows, 1)
    for channel in range(0, n_channels, width):
        for window in range(0, n_windows, rows):
            yield slice(channel, min(channel + width, n_channels)), slice(window, window + rows)
