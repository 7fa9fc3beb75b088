"""A sort scored against known spikes and known waveforms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from tracemill.core.arrays import Indices, Times
from tracemill.spikes.metrics.correlograms import close_pairs
from tracemill.spikes.snippets import indices_by_unit

TOLERANCE_S = 0.0004
"""Two spikes match within this time, as in SpikeForest and SpikeInterface."""
OFFSET_BIN_S = 0.0001
OFFSET_BINS = 19
"""True times may mark a spike's onset, so a constant offset of up to 1.5 ms is allowed for."""
MIN_AGREEMENT = 0.1
"""Below this a true unit and a found one share only chance coincidences."""
COMPARED_SITES = 8
CANDIDATES = 8
"""With no true times, a true waveform is tried on this many units of a like footprint."""


@dataclass(frozen=True, eq=False)
class Match:
    """For each true unit: the index of its found `unit` (-1 if none), the spikes that they share,
    and by how much the found times follow the true ones."""

    unit: Indices
    hits: NDArray[np.int64]
    offset_s: Times


def match_units(
    true_trains: Sequence[Times], time_s: Times, unit: NDArray[np.integer], n_units: int
) -> Match:
    """Pair true and found units one to one, so that they agree on as many spikes as possible."""
    found = [time_s[index] for index in indices_by_unit(unit, n_units)]
    counts = np.array([len(train) for train in found])
    agreement = np.zeros((len(true_trains), n_units))
    offsets = np.zeros_like(agreement)
    for row, train in enumerate(true_trains):
        shared, offsets[row] = _coincidences(train, time_s, unit, n_units)
        shared = np.minimum(shared, np.minimum(counts, len(train)))
        agreement[row] = shared / np.maximum(counts + len(train) - shared, 1)
    size = len(true_trains)
    match = Match(np.full(size, -1), np.zeros(size, np.int64), np.full(size, np.nan))
    for row, column in zip(*linear_sum_assignment(agreement, maximize=True), strict=True):
        if agreement[row, column] >= MIN_AGREEMENT:
            match.unit[row], match.offset_s[row] = column, offsets[row, column]
            match.hits[row] = shared_spikes(true_trains[row] + offsets[row, column], found[column])
    return match


def shared_spikes(first: Times, second: Times) -> int:
    """The most spikes that two trains share when each spike is used once."""
    reach = TOLERANCE_S * (1 + 1e-6)
    low = np.searchsorted(second, first - reach)
    high = np.searchsorted(second, first + reach, "right")
    low, high = low[high > low], high[high > low]
    overlapping = np.flatnonzero(low[1:] < high[:-1])
    contested = np.union1d(overlapping, overlapping + 1)
    shared, free = len(low) - len(contested), 0
    for earliest, end in zip(low[contested].tolist(), high[contested].tolist(), strict=True):
        partner = max(earliest, free)
        if partner < end:
            shared, free = shared + 1, partner + 1
    return shared


def match_waveforms(true: NDArray[np.floating], templates: NDArray[np.floating]) -> Indices:
    """The template that each true waveform resembles most, one to one; -1 where none is left."""
    footprints = np.ptp(templates, axis=1)
    lengths = np.linalg.norm(footprints, axis=1)
    similarity = np.ptp(true, axis=1) @ footprints.T / np.where(lengths > 0, lengths, 1)
    misfit = np.full(similarity.shape, np.nan)
    for row, waveform in enumerate(true):
        for column in np.argsort(-similarity[row], kind="stable")[:CANDIDATES]:
            aligned, _ = align_waveform(waveform, templates[column])
            misfit[row, column] = _misfit(aligned, templates[column])
    unit = np.full(len(true), -1)
    rows, columns = linear_sum_assignment(np.nan_to_num(misfit, nan=4.0))
    unit[rows] = columns
    return unit


def align_waveform(
    true: NDArray[np.floating], template: NDArray[np.floating]
) -> tuple[NDArray[np.floating], float]:
    """A true waveform (time, channel) on the template's lags, and Pearson's r between the two.

    It is shifted by whole samples to fit best, and held at its end values beyond its ends.
    r is taken over the sites where it is largest.
    """
    length = len(template)
    sites = np.argsort(-np.ptp(true, axis=0), kind="stable")[:COMPARED_SITES]
    padded = np.pad(true, ((length - 1, length - 1), (0, 0)), "edge")
    target = template[:, sites] - template[:, sites].mean()
    fit = sum(
        np.correlate(padded[:, site], column) for site, column in zip(sites, target.T, strict=True)
    )
    start = int(np.argmax(fit))
    aligned = padded[start : start + length]
    centred = aligned[:, sites] - aligned[:, sites].mean()
    size = float(np.linalg.norm(centred.astype(float)) * np.linalg.norm(target.astype(float)))
    return aligned, float(np.vdot(centred.astype(float), target)) / size if size > 0 else np.nan


def _misfit(first: NDArray[np.floating], second: NDArray[np.floating]) -> float:
    """From 0 to 3: mostly a difference of shape, but size decides between equal shapes."""
    sizes = np.array([np.linalg.norm(waveform.astype(float)) for waveform in (first, second)])
    if not sizes.all():
        return 3.0
    cosine = np.vdot(first / sizes[0], second / sizes[1])
    return float(1 - cosine + 0.1 * np.tanh(np.log(sizes[0] / sizes[1]) ** 2))


def _coincidences(
    train: Times, time_s: Times, unit: NDArray[np.integer], n_units: int
) -> tuple[NDArray[np.int64], Times]:
    """For each found unit, the most coincidences with `train` at any offset, and that offset."""
    width = 2 * OFFSET_BINS + 1
    counts = np.zeros(n_units * width, np.int64)
    for partner, delay in close_pairs(train, time_s, OFFSET_BINS * OFFSET_BIN_S):
        cell = unit[partner] * width + np.rint(delay / OFFSET_BIN_S).astype(np.intp) + OFFSET_BINS
        counts += np.bincount(cell, minlength=len(counts))
    span = 2 * round(TOLERANCE_S / OFFSET_BIN_S) + 1
    windows = sliding_window_view(counts.reshape(n_units, width), span, axis=1)
    start = windows.sum(axis=2).argmax(axis=1)
    best = windows[np.arange(n_units), start]
    shared = best.sum(axis=1)
    centre = start + best @ np.arange(span) / np.maximum(shared, 1)
    return shared, (centre - OFFSET_BINS) * OFFSET_BIN_S
