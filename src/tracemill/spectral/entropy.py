"""Spectral entropy and band power of fixed windows, for each channel and band."""

from typing import Any

import numpy as np
import scipy.fft
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from tracemill.core.arrays import Floats32, Indices
from tracemill.core.recording import Recording
from tracemill.core.variables import metric, quantity, squared, text
from tracemill.dsp.periodogram import density_scale, hann, squared_modulus, tapered_fft
from tracemill.errors import InputError, NotApplicable
from tracemill.numerics.blas_threads import one_blas_thread
from tracemill.numerics.chunks import parallel_map
from tracemill.settings.steps.entropy import EntropySettings
from tracemill.spectral.bands import Bands, BandSums, beyond_nyquist, resolve_bands
from tracemill.spectral.channel_picks import channel_coordinates
from tracemill.spectral.psd_estimators import cache_blocks
from tracemill.spectral.windows import (
    MIN_SAMPLES,
    Batch,
    Windows,
    given_window,
    iter_batches,
    longest_window,
    part_length,
    round_window,
    settled_windows,
    window_labels,
)


@one_blas_thread()
def compute_entropy(
    recording: Recording,
    settings: EntropySettings | None = None,
    events: xr.Dataset | None = None,
    *,
    threads: int = 1,
) -> xr.Dataset:
    """Entropy (0 to 1) and power (unit²) shaped (window, channel, band), and of the whole spectrum.

    Both are NaN in a window with a missing sample, and entropy also in a flat one.
    """
    settings = settings or EntropySettings()
    rate_hz = recording.rate_hz
    if settings.window_s:
        length = given_window(settings.window_s, rate_hz, "entropy.window_s")
    else:
        length = round_window(rate_hz, longest_window(recording))
    n_fft = _checked_part(length, settings.averages, rate_hz)
    bands = resolve_bands(settings.bands, rate_hz, n_fft, "entropy", window=length)
    if not len(bands):
        raise NotApplicable(f"Periodograms of {n_fft} samples are too short for any band.")
    windows = settled_windows(recording, length, settings.overlap)
    taper_name = settings.taper or ("hann" if settings.averages > 1 else "none")
    bins = np.vstack([bands.bins(rate_hz, n_fft), [0, n_fft // 2 + 1]])
    measure = _Measure(n_fft, settings.averages, taper_name == "hann", bins)

    shape = (len(windows), len(recording.channels))
    in_bands, in_total = (
        np.empty((2, *shape, len(bands)), np.float32),
        np.empty((2, *shape), np.float32),
    )
    for rows, measured in parallel_map(measure, iter_batches(recording, windows), threads):
        in_bands[:, rows], in_total[:, rows] = measured[..., :-1], measured[..., -1]

    attrs: dict[str, Any] = {"window_s": length / rate_hz, "rate_hz": rate_hz, "taper": taper_name}
    if any(notes := [beyond_nyquist(settings.bands, rate_hz), windows.left_out(recording)]):
        attrs["notes"] = "\n".join(filter(None, notes))
    variables = _variables(recording, in_bands, in_total) | {
        "n_bins": quantity("band", bands.counts(rate_hz, n_fft), "1", "frequency bins in the band"),
        "n_total_bins": metric(n_fft // 2 + 1, "1", "frequency bins in the whole spectrum"),
        "n_averages": metric(settings.averages, "1", "periodograms averaged in each window"),
    }
    return xr.Dataset(variables, _coordinates(recording, windows, bands, events), attrs)


class _Measure:
    """Entropy and power of each window of a batch, within each of `bins`."""

    def __init__(self, n_fft: int, averages: int, tapered: bool, bins: Indices) -> None:
        self.n_fft, self.averages = n_fft, averages
        self.taper = hann(n_fft).astype(np.float32) if tapered else None
        self.sums = BandSums(bins, n_fft // 2 + 1)
        scale = density_scale(hann(n_fft) if tapered else np.ones(n_fft), n_fft) / averages
        # Entropy ignores a common factor, so only the bins at 0 Hz and Nyquist are scaled first.
        self.unpaired = np.flatnonzero(scale < scale[1])
        self.scale = float(scale[1])

    def __call__(self, batch: Batch) -> tuple[slice, Floats32]:
        """The batch's rows, and entropy and power shaped (2, window, channel, band)."""
        samples = batch.samples()
        shape = (*samples.shape[:2], len(self.sums.counts))
        power, weighted = np.empty(shape, np.float32), np.empty(shape, np.float32)
        for block in cache_blocks(*samples.shape):
            spectra = self._periodograms(samples[block])
            power[block], weighted[block] = self.sums(spectra), self.sums.of_p_log_p(spectra)
        entropy = self.sums.entropy(power, weighted)
        return batch.rows, np.stack([entropy, power * self.scale]).swapaxes(1, 2)

    def _periodograms(self, samples: Floats32) -> Floats32:
        if self.averages == 1:
            spectra = self._squared_fft(samples)
        else:
            parts = sliding_window_view(samples, self.n_fft, axis=-1)[:, :, :: self.n_fft // 2]
            spectra = self._squared_fft(parts[:, :, : self.averages]).sum(axis=2)
        spectra[..., self.unpaired] /= 2
        return spectra

    def _squared_fft(self, samples: Floats32) -> Floats32:
        if self.taper is not None:
            return squared_modulus(tapered_fft(samples, self.taper))
        # With no taper the mean lies in the first bin alone, which saves three passes. Taking the
        # first sample off still makes a flat window exactly zero.
        spectra = squared_modulus(scipy.fft.rfft(samples - samples[..., :1]))
        spectra[..., 0] *= 0
        return spectra


def _checked_part(length: int, averages: int, rate_hz: float) -> int:
    part = part_length(length, averages)
    if averages > 1 and part < MIN_SAMPLES:
        raise InputError(
            f"entropy.averages: {averages} periodograms do not fit a window of {length} samples. "
            f"Use fewer, or raise window_s to {(averages + 1) * MIN_SAMPLES / 2 / rate_hz:.3g}."
        )
    return part


def _variables(
    recording: Recording, in_bands: Floats32, in_total: Floats32
) -> dict[str, xr.Variable]:
    dims, unit = ("window", "channel", "band"), squared(recording.unit)
    variables = {
        "entropy": quantity(dims, in_bands[0], "1", "spectral entropy within the band"),
        "band_power": quantity(dims, in_bands[1], unit, "power in the band"),
        "total_entropy": quantity(dims[:2], in_total[0], "1", "entropy of the spectrum"),
        "total_power": quantity(dims[:2], in_total[1], unit, "power of the spectrum"),
        "n_windows": metric(len(in_total[0]), "1", "number of windows"),
    }
    totals = in_total[0][:, recording.primary]
    if np.isfinite(totals).any():
        mean = float(np.nanmean(totals, dtype=np.float64))
        variables["mean_entropy"] = metric(mean, "1", "mean entropy of the whole spectrum")
    return variables


def _coordinates(
    recording: Recording, windows: Windows, bands: Bands, events: xr.Dataset | None
) -> dict[str, xr.Variable]:
    start_s, stop_s = windows.times_s(recording)
    return {
        "window_start": quantity("window", start_s, "s", "time of the first sample"),
        "window_stop": quantity("window", stop_s, "s", "end of the last sample"),
        "segment": quantity("window", windows.segment, "1", "index of the segment"),
        "label": text("window", window_labels(windows, recording, events), "class"),
        **channel_coordinates(recording),
        **bands.coordinates(),
    }
