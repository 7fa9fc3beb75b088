"""How far the tissue has moved along the probe, from where and how large the spikes are."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from tracemill.core.arrays import Floats, Floats32, Indices
from tracemill.spikes.sorter.detection.collect_waveforms import DetectedWaveforms, indices_by
from tracemill.spikes.sorter.preprocessing.neighbourhoods import NEAREST, Neighbourhoods
from tracemill.spikes.sorter.preprocessing.probe_geometry import centre_of_mass

FEWEST_ROWS, WIDEST_PITCH_UM = 6, 50.0
"""A probe shows drift only if it has this many rows of sites, this close together."""

BIN_S, BIN_SPIKES = 2.0, 150
"""A time bin is at least this long, and holds at least this many spikes."""

BLUR_UM, SIZE_STEP = 2.5, 0.35
"""The raster's resolution in depth, and in the logarithm of a spike's size."""

FURTHEST_UM = 100

JUMP_COST_PER_UM = 0.01
"""The correlation that a bin must gain for each µm that it moves away from the one before."""

STILL_UM, JUMP_UM = 3.0, 8.0
"""Drift over a range too small to change a waveform, and a step between bins that is sudden."""


@dataclass(frozen=True, eq=False)
class Drift:
    """The shift of the units towards larger depths, about its median."""

    time_s: Floats
    shift_um: Floats

    @property
    def matters(self) -> bool:
        return bool(np.ptp(self.shift_um) > STILL_UM)


def estimate_drift(
    waveforms: DetectedWaveforms, neighbourhoods: Neighbourhoods, whitening: Floats32
) -> Drift | None:
    """Rigid drift, by aligning the rasters of time bins. None if it cannot be seen."""
    if neighbourhoods.positions is None or len(waveforms) < 4 * BIN_SPIKES:
        return None
    rows = np.unique(neighbourhoods.positions[:, 1])
    if len(rows) < FEWEST_ROWS or np.median(np.diff(rows)) > WIDEST_PITCH_UM:
        return None
    bins = _time_bins(waveforms.time_s)
    if bins.max() < 3:
        return None
    depth, size = _locate(
        waveforms, neighbourhoods.patch, neighbourhoods.positions, np.linalg.inv(whitening)
    )
    shift = _register(_rasters(bins, depth, size, waveforms.weight))
    times = np.bincount(bins, waveforms.time_s) / np.bincount(bins)
    shift -= np.median(shift)
    # Tissue that jumps is never at the places in between, so the step is drawn upright.
    jumps = np.flatnonzero(np.abs(np.diff(shift)) > JUMP_UM)
    sides = np.stack([jumps, jumps + 1], axis=1).ravel()
    before = np.repeat(jumps + 1, 2)
    moments = 0.99 * (times[before - 1] + times[before]) / 2 + 0.01 * times[sides]
    return Drift(np.insert(times, before, moments), np.insert(shift, before, shift[sides]))


def _time_bins(time_s: Floats) -> Indices:
    ordered, starts = np.sort(time_s), [0]
    while True:
        stop = max(starts[-1] + BIN_SPIKES, np.searchsorted(ordered, ordered[starts[-1]] + BIN_S))
        if stop + BIN_SPIKES > len(ordered):
            return np.searchsorted(ordered[starts], time_s, "right") - 1
        starts.append(int(stop))


def _locate(
    waveforms: DetectedWaveforms, patch: Indices, positions: Floats, colouring: Floats32
) -> tuple[Floats, Floats]:
    """Each spike's depth and size, from its amplitudes on the channels around it."""
    depth, size = np.empty((2, len(waveforms)))
    for members in indices_by(waveforms.home):
        sites = patch[waveforms.home[members[0]]]
        white = waveforms.features[members, :, :6]
        shape = white[:, 0] / np.linalg.norm(white[:, 0], axis=1, keepdims=True)
        along = np.einsum("nsk,nk->ns", white, shape) @ colouring[np.ix_(sites[:NEAREST], sites)].T
        depth[members] = centre_of_mass(along, positions[sites[:NEAREST]])[:, 1]
        size[members] = np.linalg.norm(along, axis=1)
    return depth, size


def _rasters(bins: Indices, depth: Floats, size: Floats, weight: Floats) -> Floats32:
    """Blurred counts shaped (time bin, size, depth in µm), with room at the end for shifts."""
    level = np.clip(np.log(size / np.quantile(size, 0.05)) / SIZE_STEP, 0, 8)
    place = np.rint(depth - depth.min()).astype(np.intp)
    length = scipy.fft.next_fast_len(place.max() + 2 * FURTHEST_UM + 1, real=True)
    counts = np.zeros((bins.max() + 1, 10, length), np.float32)
    lower = level.astype(np.intp)
    np.add.at(counts, (bins, lower, place), weight * (1 - level + lower))
    np.add.at(counts, (bins, lower + 1, place), weight * (level - lower))
    cycles = scipy.fft.rfftfreq(length).astype(np.float32)
    blur = np.exp(-2 * (np.pi * BLUR_UM * cycles) ** 2)
    blurred = scipy.fft.irfft(scipy.fft.rfft(counts) * blur, length)
    # The root keeps a few fast units from outvoting the rest.
    rasters = np.sqrt(np.maximum(blurred, 0) + np.float32(0.05))
    rasters -= rasters.mean(axis=2, keepdims=True)
    return rasters / np.linalg.norm(rasters, axis=(1, 2), keepdims=True)


def _register(rasters: Floats32) -> Floats:
    """Align every bin to the middle one, then again and again to the mean of the others."""
    length = rasters.shape[2]
    spectra, cycles = scipy.fft.rfft(rasters), scipy.fft.rfftfreq(length)
    lags = np.arange(-FURTHEST_UM, FURTHEST_UM + 1)
    own = np.sum(np.abs(spectra) ** 2, axis=1)
    cross = np.einsum("tsf,sf->tf", spectra, spectra[len(spectra) // 2].conj())
    for _ in range(5):
        shift = _smoothest_path(scipy.fft.irfft(cross, length)[:, lags]) - FURTHEST_UM
        back = np.exp(2j * np.pi * shift[:, None] * cycles).astype(np.complex64)
        total = np.einsum("tsf,tf->sf", spectra, back)
        cross = (np.einsum("tsf,sf->tf", spectra, total.conj()) - own * back.conj()) / len(own)
    padded = np.pad(shift, 1, "edge")
    # Small steps are noise and are smoothed. A jump is real, and stays sharp.
    around = np.stack([padded[:-2], padded[2:]]) - shift
    return shift + np.sum(around * (np.abs(around) < STILL_UM), axis=0) / 3


def _smoothest_path(correlation: Floats) -> Floats:
    """For each row a column, between whole ones, that trades correlation against jumps."""
    columns = np.arange(correlation.shape[1])
    jumps = JUMP_COST_PER_UM * np.abs(columns[:, None] - columns)
    total, origins = correlation[0], []
    for row in correlation[1:]:
        options = total - jumps
        origins.append(options.argmax(axis=1))
        total = row + options[columns, origins[-1]]
    path = [total.argmax()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    near = np.clip(np.array(path[::-1])[:, None] + np.arange(-3, 4), 0, columns[-1])
    heights = np.take_along_axis(correlation, near, axis=1)
    heights = (heights - heights.min(axis=1, keepdims=True) + 1e-6) ** 4
    return np.sum(near * heights, axis=1) / heights.sum(axis=1)
