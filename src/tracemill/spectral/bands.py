"""Frequency bands, and the power and entropy of spectra within them.

A band holds the bins with low <= frequency < high. The bin at 0 Hz, which only says that the mean
was removed, lies in no band, and the bin at Nyquist lies in the band that reaches it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.errors import InputError
from tracemill.quantities import quantity, text
from tracemill.settings.bands import BandGrid

MIN_BINS = 2
"""Entropy is divided by the log of the number of bins, which is 0 for one bin."""

ROUNDING = 1e-6
"""Share of a bin or of a band by which an edge may miss through rounding alone."""


@dataclass(frozen=True, eq=False)
class Bands:
    """Named bands. One that was cut at Nyquist keeps its name, so sessions pool by name."""

    names: tuple[str, ...]
    low_hz: NDArray[np.float64]
    high_hz: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.names)

    def select(self, keep: NDArray[np.bool_]) -> "Bands":
        names = tuple(name for name, kept in zip(self.names, keep, strict=True) if kept)
        return Bands(names, self.low_hz[keep], self.high_hz[keep])

    def bins(self, rate_hz: float, n_fft: int) -> NDArray[np.intp]:
        """Each band's first bin and the one after its last, shaped (band, 2)."""
        edges = np.column_stack([self.low_hz, self.high_hz]) * (n_fft / rate_hz)
        bins = np.ceil(edges - ROUNDING).astype(np.intp)
        bins[edges[:, 1] >= n_fft / 2 - ROUNDING, 1] = n_fft // 2 + 1
        return np.clip(bins, 1, n_fft // 2 + 1)

    def counts(self, rate_hz: float, n_fft: int) -> NDArray[np.intp]:
        """The number of bins in each band."""
        return np.diff(self.bins(rate_hz, n_fft))[:, 0]

    def coordinates(self, dim: str = "band") -> dict[str, xr.Variable]:
        return {
            dim: text(dim, self.names, "frequency band"),
            f"{dim}_low_hz": quantity(dim, self.low_hz, "Hz", "lower edge, included"),
            f"{dim}_high_hz": quantity(dim, self.high_hz, "Hz", "upper edge, cut at Nyquist"),
        }


def named_bands(edges_hz: Mapping[str, tuple[float, float]], rate_hz: float) -> Bands:
    """Those of the bands that start below Nyquist, cut there."""
    low, high = np.array(list(edges_hz.values()), np.float64).reshape(-1, 2).T
    return Bands(tuple(edges_hz), low, np.minimum(high, rate_hz / 2)).select(low < rate_hz / 2)


def default_bands(
    rate_hz: float, n_fft: int, per_octave: float = 1, max_bands: int | None = None
) -> Bands:
    """Bands with edges at 2^(k / per_octave) Hz, whatever the rate.

    They run from the lowest that is two bins wide in an FFT of `n_fft` samples up to Nyquist.
    With `max_bands`, the highest are kept.
    """
    # The slack keeps the same lowest band for rates that differ only by a clock's error.
    lowest_hz = 0.99 * MIN_BINS * rate_hz / n_fft / (2 ** (1 / per_octave) - 1)
    first, last = np.ceil(np.log2([lowest_hz, rate_hz / 2]) * per_octave)
    bands = _adjoining(2 ** (np.arange(first, last + 1) / per_octave), rate_hz)
    bands = bands.select(bands.counts(rate_hz, n_fft) >= MIN_BINS)
    return bands.select(np.arange(len(bands)) >= len(bands) - (max_bands or len(bands)))


def resolve_bands(
    choice: BandGrid | Mapping[str, tuple[float, float]] | None,
    rate_hz: float,
    n_fft: int,
    setting: str = "bands",
) -> Bands:
    """The bands that a setting asks for, cut at Nyquist. `setting` names it in errors."""
    if choice is None:
        return default_bands(rate_hz, n_fft)
    if isinstance(choice, BandGrid):
        bands = _adjoining(_grid_edges(choice, rate_hz, n_fft, setting), rate_hz)
    else:
        bands = named_bands(choice, rate_hz)
    if not len(bands):
        raise InputError(
            f"{setting}: no band lies between the resolution of {rate_hz / n_fft:.3g} Hz and the "
            f"Nyquist frequency of {rate_hz / 2:g} Hz. Choose bands in that range."
        )
    return bands


def _grid_edges(grid: BandGrid, rate_hz: float, n_fft: int, setting: str) -> NDArray[np.float64]:
    stop_hz = grid.stop_hz or np.inf
    top_hz = min(stop_hz, rate_hz / 2)
    if grid.width_hz:
        start_hz = grid.start_hz or 0.0
        count = np.ceil((top_hz - start_hz) / grid.width_hz - ROUNDING)
        if count > max(n_fft, 1 << 16):
            raise InputError(f"{setting}: width_hz gives {count:.0f} bands. Make it larger.")
        return np.minimum(start_hz + grid.width_hz * np.arange(count + 1), stop_hz)
    per_octave = grid.per_octave or 1
    start_hz = grid.start_hz or default_bands(rate_hz, n_fft, per_octave).low_hz.min(initial=top_hz)
    count = np.ceil(np.log2(top_hz / start_hz) * per_octave - ROUNDING)
    return np.minimum(start_hz * 2 ** (np.arange(count + 1) / per_octave), stop_hz)


def _adjoining(edges_hz: NDArray[np.float64], rate_hz: float) -> Bands:
    for digits in range(3, 17):
        shown = [_rounded(edge, digits) for edge in edges_hz]
        if len(set(shown)) == len(shown):
            break
    names = (f"{low}-{high} Hz" for low, high in pairwise(shown))
    return named_bands(dict(zip(names, pairwise(edges_hz), strict=True)), rate_hz)


def _rounded(hertz: float, digits: int) -> str:
    return f"{hertz:.0f}" if hertz >= 10**digits else f"{hertz:.{digits}g}"


def band_sums(values: NDArray[Any], bins: NDArray[np.intp]) -> NDArray[Any]:
    """Sums of `values` (..., frequency) over each band's `bins`, shaped (..., band)."""
    index = np.arange(values.shape[-1])[:, None]
    members = ((index >= bins[:, 0]) & (index < bins[:, 1])).astype(values.dtype)
    sums = values.reshape(-1, values.shape[-1]) @ members
    return sums.reshape(*values.shape[:-1], len(bins))


def band_power(psd: NDArray[Any], bins: NDArray[np.intp], bin_width_hz: float) -> NDArray[Any]:
    """The integral of `psd` (..., frequency) over each band, in unit², shaped (..., band)."""
    return band_sums(psd, bins) * float(bin_width_hz)


def band_entropy(psd: NDArray[Any], bins: NDArray[np.intp]) -> NDArray[Any]:
    """Shannon entropy of `psd` (..., frequency) within each band over the log of its bin count.

    Shaped (..., band), from 0 to 1. NaN where a band has no power or under two bins.
    """
    counts = np.diff(bins)[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        # The smallest float only keeps 0 x log(0) at 0: it is no floor on the power.
        weighted = np.log(psd + np.finfo(psd.dtype).tiny)
        weighted *= psd
        power = band_sums(psd, bins)
        nats = np.log(power) - band_sums(weighted, bins) / power
        most = np.where(counts >= MIN_BINS, np.log(counts), np.nan).astype(psd.dtype)
        return np.clip(nats / most, 0, 1)
