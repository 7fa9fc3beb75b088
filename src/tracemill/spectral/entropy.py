"""Spectral entropy and band power of fixed windows, for each channel and band."""


import numpy as np
import xarray as xr

from tracemill.errors import NotApplicable
from tracemill.quantities import metric, quantity, squared, text
from tracemill.recording import Recording
from tracemill.settings.entropy import EntropySettings
from tracemill.signal.periodogram import density_scale, tapered_fft
from tracemill.spectral.bands import band_entropy, band_power, resolve_bands
from tracemill.spectral.channels import channel_coordinates
from tracemill.spectral.windows import (
    iter_batches,
    longest_window,
    round_window,
    settled_windows,
    window_labels,
)


def compute_entropy(
    recording: Recording,
    settings: EntropySettings | None = None,
    events: xr.Dataset | None = None,
    *,
    threads: int = 1,
) -> xr.Dataset:
    """Entropy (0 to 1) and power (unit²) shaped (window, channel, band), and over all bands."""
    settings = settings or EntropySettings()
    rate_hz = recording.rate_hz
    length = round((settings.window_s or 0) * rate_hz) or round_window(
        rate_hz, longest_window(recording)
    )
    windows = settled_windows(recording, length, settings.overlap)
    bands = resolve_bands(settings.bands, rate_hz, length, "entropy.bands")
    if not len(bands):
        raise NotApplicable("The windows are too short for any band.")
    bins = np.vstack([bands.bins(rate_hz, length), [0, length // 2 + 1]])
    taper = np.ones(length)
    scale = density_scale(taper, rate_hz).astype(np.float32)
    entropy = np.empty((len(windows), len(recording.channels), len(bins)), np.float32)
    power = np.empty_like(entropy)
    for batch in iter_batches(recording, windows):
        psd = np.abs(tapered_fft(batch.samples(), taper)) ** 2 * scale
        entropy[batch.rows] = band_entropy(psd, bins).swapaxes(0, 1)
        power[batch.rows] = band_power(psd, bins, rate_hz / length).swapaxes(0, 1)
    start_s, stop_s = windows.times_s(recording)
    dims, unit = ("window", "channel", "band"), squared(recording.unit)
    return xr.Dataset(
        {
            "entropy": quantity(dims, entropy[..., :-1], "1", "spectral entropy within the band"),
            "band_power": quantity(dims, power[..., :-1], unit, "power in the band"),
            "total_entropy": quantity(dims[:2], entropy[..., -1], "1", "entropy of the spectrum"),
            "total_power": quantity(dims[:2], power[..., -1], unit, "power of the spectrum"),
            "n_bins": quantity("band", bands.counts(rate_hz, length), "1", "bins in the band"),
            "n_windows": metric(len(windows), "1", "number of windows"),
            "n_averages": metric(1, "1", "periodograms averaged in each window"),
            "mean_entropy": metric(float(np.nanmean(entropy[..., -1])), "1", "mean entropy"),
        },
        {
            "window_start": quantity("window", start_s, "s", "time of the first sample"),
            "window_stop": quantity("window", stop_s, "s", "end of the last sample"),
            "segment": quantity("window", windows.segment, "1", "index of the segment"),
            "label": text("window", window_labels(windows, recording, events), "class"),
            **channel_coordinates(recording),
            **bands.coordinates(),
        },
        {"window_s": length / rate_hz, "rate_hz": rate_hz},
    )
