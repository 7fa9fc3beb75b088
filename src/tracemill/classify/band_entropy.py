"""Each example's spectral entropy, in the bands and windows of the entropy step.

The windows are laid inside the example and not taken from `entropy.nc`, whose own would straddle
neighbouring trials. They all have one length, because entropy depends on the number of bins.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tracemill.classify.filterbank import FLOOR, Centred
from tracemill.signal.periodogram import density_scale, tapered_fft
from tracemill.spectral.bands import MIN_BINS, Bands, band_entropy, band_power, default_bands
from tracemill.spectral.windows import round_window

SHORT_SHARE = 0.02
"""This share of the examples may be too short for a window before the window is shortened."""


@dataclass(frozen=True, eq=False)
class EntropyPlan:
    """Windows of `length` samples, and the bands that they resolve."""

    rate_hz: float
    length: int
    bands: Bands
    notes: list[str]


def plan_entropy(
    entropy: xr.Dataset | None, rate_hz: float, lengths: NDArray[np.int64]
) -> EntropyPlan:
    """Follow the entropy step's Dataset, if there is one, for examples of these `lengths`."""
    fits = int(np.quantile(lengths, SHORT_SHARE, method="lower"))
    if entropy is None:
        length = min(round_window(rate_hz, fits), fits)
        return EntropyPlan(rate_hz, length, default_bands(rate_hz, length), [])
    asked = round(entropy.attrs["window_s"] * rate_hz)
    length = min(asked, fits)
    names = tuple(entropy["band"].values.astype(str))
    bands = Bands(names, entropy["band_low_hz"].values, entropy["band_high_hz"].values)
    resolved = bands.counts(rate_hz, length) >= MIN_BINS
    notes = []
    if length < asked:
        notes.append(
            f"Entropy features use windows of {length / rate_hz:.3g} s in place of "
            f"{asked / rate_hz:.3g} s, to fit the examples; {resolved.sum()} of {len(bands)} "
            "bands are wide enough for them."
        )
    return EntropyPlan(rate_hz, length, bands.select(resolved), notes)


def entropy_measures(batch: Centred, plan: EntropyPlan) -> dict[str, NDArray[Any]]:
    """Means over windows that cover each example. Nothing for examples shorter than a window."""
    n_samples, length = batch.values.shape[-1], plan.length
    if n_samples < length:
        return {}
    starts = np.linspace(0, n_samples - length, -(-n_samples // length)).astype(np.intp)
    windows = sliding_window_view(batch.values, length, axis=-1)[:, :, starts]
    taper = np.ones(length)
    spectra = tapered_fft(windows, taper)
    psd = np.square(spectra.real) + np.square(spectra.imag)
    psd *= density_scale(taper, plan.rate_hz).astype(np.float32)
    bins = np.vstack([plan.bands.bins(plan.rate_hz, length), [0, length // 2 + 1]])
    each = band_entropy(psd, bins)
    with np.errstate(invalid="ignore"):  # Digital silence has no entropy, and is left out.
        entropy = np.nansum(each, axis=2) / np.isfinite(each).sum(axis=2, dtype=np.float32)
    power = band_power(psd.mean(axis=2), bins[:-1], plan.rate_hz / length)
    return {
        "entropy": entropy[..., :-1],
        "total_entropy": entropy[..., -1],
        "entropy_band_power": np.log10(power + FLOOR) + batch.log_power[..., None],
    }
