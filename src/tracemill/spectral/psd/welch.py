"""The one pass that averages windows' spectra, and hands on what other measures need of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tracemill.core.arrays import Floats, Floats32, Indices, Mask
from tracemill.core.recording import Recording
from tracemill.dsp.periodogram import squared_modulus
from tracemill.numerics.chunks import parallel_map
from tracemill.spectral.psd_estimators import Estimator, cache_blocks
from tracemill.spectral.windows import Batch, Windows, iter_batches

MIN_BATCH = 8
"""Overlapping windows are read this many at a time at least, so few samples are read twice."""


@dataclass(frozen=True, eq=False)
class Details:
    """What one batch of windows, numbered `rows`, gives beyond the average.

    `mean` (window, frequency) is the density averaged over the primary channels, `density`
    (channel, window, frequency) that of the detail channels, and `coefficients`
    (channel, taper, window, frequency) the FFT of the paired channels. `band_power`
    (channel, window, band) is in proportion to each band's power. Missing windows are NaN.
    """

    rows: slice
    mean: Floats32
    density: Floats32
    coefficients: NDArray[np.complex64]
    band_power: Floats32


@dataclass(frozen=True, eq=False)
class Listener:
    """Who takes the `Details` of each batch, in order, and of which channels (by index).

    `bands` (frequency, band) weighs the frequencies of each band, if their power is wanted.
    """

    take: Callable[[Details], None]
    primary: Indices
    detail: Indices
    paired: Indices
    bands: Floats32 | None


def average_spectra(
    recording: Recording,
    windows: Windows,
    estimator: Estimator,
    threads: int = 1,
    listener: Listener | None = None,
) -> tuple[Floats, NDArray[np.int64]]:
    """Mean density (channel, frequency) in unit²/Hz, and how many windows each channel used.

    A window with a missing sample is left out for that channel alone.
    """
    total = np.zeros((len(recording.channels), len(estimator.scale)))
    used = np.zeros(len(total), np.int64)
    work = partial(_transform, estimator, listener)
    batches = iter_batches(recording, windows, MIN_BATCH)
    for sums, counts, details in parallel_map(work, batches, threads):
        total += sums
        used += counts
        if listener and details:
            listener.take(details)
    return total * estimator.scale / np.where(used, used, np.nan)[:, None], used


def _transform(
    estimator: Estimator, listener: Listener | None, batch: Batch
) -> tuple[Floats32, NDArray[np.int64], Details | None]:
    samples = batch.samples()
    n_channels, n_windows, _ = samples.shape
    sums = np.zeros((n_channels, len(estimator.scale)), np.float32)
    clean = np.empty((n_channels, n_windows), bool)
    collector = _Collector(listener, estimator, batch.rows, n_channels) if listener else None
    for channels, windows in cache_blocks(*samples.shape):
        for taper, spectra in enumerate(estimator.coefficients(samples[channels, windows])):
            if collector:
                collector.add_coefficients(channels, taper, windows, spectra)
            if taper == 0:
                power = squared_modulus(spectra)
            else:
                power += squared_modulus(spectra)
        finite = clean[channels, windows] = np.isfinite(power[..., 0])
        if not finite.all():
            power[~finite] = 0
        sums[channels] += np.ones(power.shape[1], np.float32) @ power
        if collector:
            collector.add_power(channels, windows, power)
    return sums, clean.sum(axis=1), collector.finish(clean) if collector else None


class _Collector:
    """Gathers one batch's `Details` from its cache-sized blocks."""

    def __init__(self, listener: Listener, estimator: Estimator, rows: slice, n_channels: int):
        shape = (rows.stop - rows.start, len(estimator.scale))
        n_bands = 0 if listener.bands is None else listener.bands.shape[1]
        self.listener = listener
        self.scale = estimator.scale.astype(np.float32)
        self.weights = np.zeros(n_channels, np.float32)
        self.weights[listener.primary] = 1
        self.details = Details(
            rows,
            np.zeros(shape, np.float32),
            np.empty((len(listener.detail), *shape), np.float32),
            np.empty((len(listener.paired), len(estimator.tapers), *shape), np.complex64),
            np.empty((n_channels, shape[0], n_bands), np.float32),
        )
        self.detail_slot = {channel: slot for slot, channel in enumerate(listener.detail.tolist())}
        self.paired_slot = {channel: slot for slot, channel in enumerate(listener.paired.tolist())}

    def add_coefficients(
        self, channels: slice, taper: int, windows: slice, spectra: NDArray[np.complex64]
    ) -> None:
        for row, channel in enumerate(range(channels.start, channels.stop)):
            if channel in self.paired_slot:
                self.details.coefficients[self.paired_slot[channel], taper, windows] = spectra[row]

    def add_power(self, channels: slice, windows: slice, power: Floats32) -> None:
        if self.listener.bands is not None:
            self.details.band_power[channels, windows] = power @ self.listener.bands
        summed = np.dot(self.weights[channels], power.reshape(len(power), -1))
        self.details.mean[windows] += summed.reshape(power.shape[1:])
        for row, channel in enumerate(range(channels.start, channels.stop)):
            if channel in self.detail_slot:
                self.details.density[self.detail_slot[channel], windows] = power[row]

    def finish(self, clean: Mask) -> Details:
        present = self.weights @ clean
        self.details.mean[:] *= self.scale
        self.details.mean[:] /= np.where(present, present, np.float32(np.nan))[:, None]
        self.details.density[:] *= self.scale
        self.details.density[~clean[self.listener.detail]] = np.nan
        self.details.band_power[~clean] = np.nan
        return self.details
