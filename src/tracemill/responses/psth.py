"""Rasters and peri-stimulus time histograms for each label."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.core.arrays import Floats, Floats32, Indices
from tracemill.core.epochs import Epochs
from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording
from tracemill.core.usage import too_little_left, trials_used
from tracemill.core.variables import metric, quantity, text
from tracemill.errors import InputError, NotApplicable
from tracemill.numerics.subsample import subsample_centres
from tracemill.responses.receptive_fields.lagged_stimulus import ONSET_SLACK
from tracemill.responses.unit_picks import UnitTrains
from tracemill.settings.steps.encoding import EncodingSettings
from tracemill.signal.reject_epochs import acceptable

BINS, MOST_BINS = 50, 2000
MOST_LABELS, MOST_TRIALS = 64, 5000
RASTER_TRIALS, RASTER_SPIKES = 300, 1_000_000
"""Trials in a raster, and spikes in all the rasters: more than figures can show."""

LEAST_SEEN = 0.5
"""A trial counts in a bin if at least this share of the bin is valid."""


def psth_variables(
    units: UnitTrains,
    events: xr.Dataset | None,
    field: Recording | None,
    observed: Intervals | None,
    settings: EncodingSettings,
) -> xr.Dataset:
    """Rates count only the valid part of each trial, and are NaN where no trial has any.

    With no `observed` time, every trial counts in full.
    """
    if events is None:
        raise NotApplicable("The session has no events.")
    listed = Epochs.of(events, window_s=settings.psth_window_s).time_locked()
    if not len(listed):
        raise NotApplicable("The session has no events or trials.")
    kept = acceptable(listed, field)
    # Files follow each other on the session's clock, but one is no baseline for the next.
    if observed is None:
        endless = np.where(listed.from_event[:, None], [-np.inf, np.inf], listed.limits_s)
        listed, observed = replace(listed, limits_s=endless), ~Intervals()
    edges = _bin_edges(listed, settings)
    valid = {own: observed - own for own in dict.fromkeys(units.left_out)}
    window = _clipped(listed, edges[[0, -1]]).T
    if not (offered_s := observed.overlap_s(*window)).any():
        raise NotApplicable("No event or trial falls within the recording.")
    used_s = {own: time.overlap_s(*window) * kept for own, time in valid.items()}
    found = listed[np.flatnonzero(np.any(list(used_s.values()), axis=0))]
    if not len(found):
        raise too_little_left("every trial is rejected or lies in time that is left out")
    trials = found[_balanced(found.condition, MOST_TRIALS)]
    labels, owner, sizes = np.unique(trials.condition, return_inverse=True, return_counts=True)
    rate, error = np.empty((2, len(units.ids), len(labels), len(edges) - 1), np.float32)
    for own, time in valid.items():
        rows = [unit for unit, left_out in enumerate(units.left_out) if left_out is own]
        trains = [units.trains[unit] for unit in rows]
        rate[rows], error[rows] = _rates(trains, trials, edges, time, owner)
    dims = ("unit", "label", "psth_time")
    result = xr.Dataset(
        {
            "psth": quantity(dims, rate, "Hz", "mean firing rate"),
            "psth_error": quantity(dims, error, "Hz", "its standard error over trials"),
            "label_trials": quantity("label", sizes, "1", "trials averaged"),
            "n_trials": metric(len(trials.condition), "1", "trials in the PSTHs"),
            **_rasters(units, trials[_balanced(trials.condition, RASTER_TRIALS)], edges),
            **trials_used(listed.condition, offered_s, [used_s[own] for own in units.left_out]),
        },
        {
            "label": text("label", labels, "label of the trials"),
            "psth_time": quantity(
                "psth_time", (edges[1:] + edges[:-1]) / 2, "s", "time from onset"
            ),
        },
        {"psth_start_s": edges[0], "psth_stop_s": edges[-1], "psth_bin_s": edges[1] - edges[0]},
    )
    if len(trials.condition) < len(found.condition):
        result.attrs["notes"] = (
            f"PSTHs use {len(trials.condition):,} of {len(found.condition):,} trials, "
            f"from the {len(labels)} most frequent labels."
        )
    return result


def _clipped(trials: Epochs, lag_s: Floats) -> Floats:
    """The times (trial, lag) that lie these lags from each onset, within the trial's limits."""
    return np.clip(trials.onset_s[:, None] + lag_s, *trials.limits_s.T[:, :, None])


def _bin_edges(trials: Epochs, settings: EncodingSettings) -> Floats:
    after_s = max(float(np.median(trials.duration_s)), trials.marker_s)
    has_baseline = (trials.limits_s[:, 0] < trials.onset_s).any()
    start_s, stop_s = trials.settings.window_s or (-after_s / 4 if has_baseline else 0.0, after_s)
    bin_s = settings.psth_bin_s or (stop_s - start_s) / BINS
    if trials.settings.window_s is None:
        start_s = round(start_s / bin_s) * bin_s
    count = max(round((stop_s - start_s) / bin_s), 1)
    if count > MOST_BINS:
        raise InputError(
            f"encoding.psth_bin_s gives {count:,} bins. Raise it to "
            f"{(stop_s - start_s) / MOST_BINS:.2g} or more, or shorten encoding.psth_window_s."
        )
    return start_s + bin_s * np.arange(count + 1)


def _balanced(labels: NDArray[np.str_], most: int) -> Indices:
    """About `most` trials at most, grouped by label: all of a rare label, some of the rest."""
    names, sizes = np.unique(labels, return_counts=True)
    frequent = np.argsort(-sizes, kind="stable")[:MOST_LABELS]
    chosen = {}
    for left, index in zip(range(len(frequent), 0, -1), frequent[::-1], strict=True):
        chosen[index] = np.flatnonzero(labels == names[index])[
            subsample_centres(sizes[index], most // left)
        ]
        most -= len(chosen[index])
    return np.concatenate([chosen[index] for index in sorted(chosen)])


def _aligned(train: Floats, trials: Epochs, edges: Floats) -> tuple[Indices, Floats]:
    """The trial of each spike in the window, and its time from that trial's onset."""
    window = _clipped(trials, edges[[0, -1]])
    first, last = np.searchsorted(train, window - ONSET_SLACK * (edges[1] - edges[0])).T
    trial = np.repeat(np.arange(len(first)), last - first)
    spike = np.arange(len(trial)) + (last - np.cumsum(last - first))[trial]
    return trial, train[spike] - trials.onset_s[trial]


def _rates(
    trains: list[Floats], trials: Epochs, edges: Floats, valid: Intervals, owner: Indices
) -> tuple[Floats32, Floats32]:
    """The mean over trials and its standard error, in the `valid` time of each bin."""
    ends = _clipped(trials, edges)
    seen = valid.overlap_s(ends[:, :-1], ends[:, 1:])
    seen[seen < LEAST_SEEN * (edges[1] - edges[0])] = np.nan
    n_bins, n_labels = seen.shape[1], owner.max() + 1
    cell = (owner[:, None] * n_bins + np.arange(n_bins)).ravel()
    counted = np.bincount(cell, np.isfinite(seen).ravel())
    per_second = np.nan_to_num(1 / seen.ravel())
    sums = np.zeros((2, len(trains), n_labels * n_bins))
    for unit, train in enumerate(trains):
        trial, time_s = _aligned(train, trials, edges)
        bins = ((time_s - edges[0]) / (edges[1] - edges[0]) + ONSET_SLACK).astype(int)
        slots = trial * n_bins + np.clip(bins, 0, n_bins - 1)
        firsts = np.flatnonzero(np.diff(slots, prepend=-1))
        rates = np.diff(firsts, append=len(slots)) * per_second[slots[firsts]]
        for power in (1, 2):
            sums[power - 1, unit] = np.bincount(cell[slots[firsts]], rates**power, len(counted))
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = sums[0] / counted
        error = np.sqrt(np.maximum(sums[1] / counted - mean**2, 0) / (counted - 1))
    shape = (len(trains), n_labels, n_bins)
    return mean.reshape(shape).astype(np.float32), error.reshape(shape).astype(np.float32)


def _rasters(units: UnitTrains, trials: Epochs, edges: Floats) -> dict[str, xr.Variable]:
    parts = []
    for unit, train in zip(units.ids, units.trains, strict=True):
        trial, time_s = _aligned(train, trials, edges)
        shown = subsample_centres(len(trial), RASTER_SPIKES // len(units.ids))
        parts.append((np.full(len(shown), unit), trial[shown], time_s[shown]))
    unit_of, trial_of, time_of = map(np.concatenate, zip(*parts, strict=True))
    return {
        "trial_onset": quantity("trial", trials.onset_s, "s", "onset of the raster's trial"),
        "trial_label": text("trial", trials.condition, "label of the raster's trial"),
        "raster_unit": quantity("raster_spike", unit_of, "1", "the spike's unit"),
        "raster_trial": quantity("raster_spike", trial_of.astype("i4"), "1", "index along trial"),
        "raster_time": quantity("raster_spike", time_of.astype("f4"), "s", "time from onset"),
    }
