"""The variables of `spikes.nc` that compare a sort with what is known to be true."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from tracemill.core.arrays import Floats, Indices, Mask
from tracemill.core.recording import Samples
from tracemill.core.spike_trains import SpikeTrains
from tracemill.core.variables import metric, quantity
from tracemill.dsp.sosfiltfilt import zero_phase
from tracemill.errors import InputError
from tracemill.spikes.metrics.ground_truth import align_waveform, match_units, match_waveforms
from tracemill.spikes.snippets import sparse_waveforms
from tracemill.spikes.sorter.preprocessing.bandpass import SpikeBand
from tracemill.spikes.units import Units


def true_spike_variables(
    units: Units, time_s: Floats, truth: SpikeTrains, noise: Mask
) -> dict[str, xr.Variable]:
    """Scores of every true unit. One that nothing matches scores 0."""
    labels = np.zeros(len(truth.time_s), np.int64) if truth.unit is None else truth.unit
    true = Units.of(labels, None)
    trains = [np.sort(truth.time_s[own]) for own in true.members]
    match = match_units(trains, time_s, units.index, len(units.ids))
    found = np.append(units.counts, 0)[match.unit]
    accuracy = match.hits / (true.counts + found - match.hits)
    spurious = np.setdiff1d(np.flatnonzero(~noise), match.unit)
    precision = match.hits / np.maximum(found, 1)
    return {
        **_pairing(true.ids, units, match.unit),
        "true_accuracy": quantity("true_unit", accuracy, "1", "Right / (right + missed + false)"),
        "true_precision": quantity("true_unit", precision, "1", "Right / found"),
        "true_recall": quantity("true_unit", match.hits / true.counts, "1", "Right / true"),
        "true_offset": quantity("true_unit", match.offset_s, "s", "Found less true time"),
        "accuracy": metric(accuracy.mean(), "1", "Mean accuracy over the true units"),
        "spikes_right": metric(match.hits.sum() / len(labels), "1", "Share of true spikes found"),
        "n_spurious": metric(len(spurious), "1", "Units, not noise, that match no true unit"),
    }


def true_waveform_variables(
    units: Units, scored: xr.Dataset, true_waveforms: ArrayLike, band: SpikeBand | None
) -> dict[str, xr.Variable]:
    """True waveforms beside the templates in `scored`, filtered by `band` if the templates were.

    They follow the true units' order where there is one for each; else they are paired by shape.
    """
    templates = scored["template"].to_numpy()
    true = _checked(true_waveforms, templates.shape[2])
    shown = [waveform if band is None else _filtered(waveform, band) for waveform in true]
    if scored.sizes.get("true_unit") == len(true):
        partners = scored["true_match"].to_numpy()
        matched = np.where(np.isin(partners, units.ids), np.searchsorted(units.ids, partners), -1)
        variables = {}
    elif "true_unit" in scored.sizes:
        raise InputError(
            f"There are {len(true)} true waveforms but {scored.sizes['true_unit']} true units. "
            "Give one waveform for each unit, in ascending order of unit."
        )
    else:
        matched = match_waveforms(np.array(shown), templates)
        variables = _pairing(np.arange(len(true)), units, matched)
    aligned = np.empty((len(true), *templates.shape[1:]), np.float32)
    correlation = np.full(len(true), np.nan)
    for row, (waveform, partner) in enumerate(zip(shown, matched, strict=True)):
        if partner >= 0:
            aligned[row], correlation[row] = align_waveform(waveform, templates[partner])
        else:
            peak = np.abs(waveform).max(axis=1).argmax()
            lags = np.arange(templates.shape[1]) - np.abs(scored["lag"].to_numpy()).argmin()
            aligned[row] = waveform.take(peak + lags, axis=0, mode="clip")
    unit = scored["template"].attrs["units"]
    return variables | {
        "true_waveform": sparse_waveforms("true_unit", aligned, unit, "True waveform"),
        "true_correlation": quantity("true_unit", correlation, "1", "r with the matching template"),
        "waveform_correlation": metric(
            np.nan_to_num(correlation).min(), "1", "Least r of a true waveform with its template"
        ),
    }


def _pairing(true_ids: NDArray[np.int64], units: Units, matched: Indices) -> dict[str, xr.Variable]:
    partners = np.append(units.ids, -1)[matched]
    return {
        "true_unit": quantity("true_unit", true_ids, "1", "True unit"),
        "true_match": quantity("true_unit", partners, "1", "The matching unit, or -1"),
    }


def _checked(true_waveforms: ArrayLike, n_channels: int) -> Samples:
    true = np.asarray(true_waveforms, np.float32)
    true = true[:, :, None] if true.ndim == 2 else true
    if true.ndim != 3 or true.shape[2] != n_channels or not (true.size and np.isfinite(true).all()):
        raise InputError(
            f"The true waveforms are shaped {true.shape}. Give finite values shaped "
            f"(unit, time, channel), with the recording's {n_channels} channels."
        )
    return true


def _filtered(waveform: Samples, band: SpikeBand) -> Samples:
    """The waveform as the band shows it, with as much of the filter's tails as it is long."""
    shown = np.flatnonzero(waveform.any(axis=0) & band.used)
    tail = min(len(waveform), band.margin)
    filtered = np.zeros((len(waveform) + 2 * tail, waveform.shape[1]), np.float32)
    padded = np.pad(waveform[:, shown], ((band.margin, band.margin), (0, 0)), "edge")
    start = band.margin - tail
    filtered[:, shown] = zero_phase(np.ascontiguousarray(padded), band.sos)[start:][: len(filtered)]
    return filtered
