"""The covariance, filters and input-output model of every unit, as variables."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tracemill.core.arrays import Floats, Floats32, Indices
from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording, Span
from tracemill.core.variables import metric, quantity
from tracemill.errors import NotApplicable
from tracemill.numerics.chunks import parallel_map
from tracemill.numerics.subsample import subsample_centres
from tracemill.responses.receptive_fields.held_out import HeldOut, held_out_time
from tracemill.responses.receptive_fields.lagged_stimulus import coarsened, observed_frames
from tracemill.responses.receptive_fields.limits import CROPPED_UNITS, ModelPlan, averaged_spikes
from tracemill.responses.receptive_fields.ln_model import FEWEST_HITS, Setup, fit_unit
from tracemill.responses.receptive_fields.nonlinearity import DRIVE, PLANE
from tracemill.responses.receptive_fields.sta import triggered_average
from tracemill.responses.receptive_fields.stc import draw_shifts
from tracemill.responses.receptive_fields.stimulus_covariance import sample_prior

WINDOW = ("filter_lag", "filter_feature")

VARIABLES = {
    "model_spikes": ((), "1", "spikes behind the covariance and the model"),
    "filter_feature_index": (("filter_feature",), "1", "which feature this is, counted from 0"),
    "sta_whitened": (WINDOW, "1", "whitened average, at unit length"),
    "sta_significant": ((), "1", "1 if the average passes the test with shifted spikes"),
    "stc_eigenvalue": (("rank",), "1", "variance before spikes over the stimulus's own"),
    "stc_null_low": ((), "1", "lower bound of the eigenvalues with shifted spikes"),
    "stc_null_high": ((), "1", "upper bound of the eigenvalues with shifted spikes"),
    "n_excitatory": ((), "1", "eigenvalues above the upper bound"),
    "n_suppressive": ((), "1", "eigenvalues below the lower bound"),
    "excitatory_filter": (("filter", *WINDOW), "1", "filters from the largest eigenvalue down"),
    "suppressive_filter": (("filter", *WINDOW), "1", "filters from the smallest eigenvalue up"),
    "ensemble": (("point", "component"), "1", "spikes on the first two excitatory filters, in SD"),
    "model_filter": (("model_axis", *WINDOW), "1", "the model's filters"),
    "prior_density": (("drive",), "1", "density of all windows along the first filter"),
    "spike_density": (("drive",), "1", "density of the windows before spikes"),
    "nonlinearity": (("drive",), "Hz", "firing rate along the first filter"),
    "nonlinearity_2d": (("drive_1", "drive_2"), "Hz", "firing rate along both filters"),
    "bits_per_spike": ((), "bit", "held-out information with one filter"),
    "bits_per_spike_2d": ((), "bit", "held-out information with two filters"),
}

Fit = dict[str, ArrayLike]


def model_variables(
    stimulus: Recording,
    trains: Sequence[Floats],
    observed: Intervals,
    plan: ModelPlan,
    *,
    seed: int,
    threads: int,
) -> xr.Dataset:
    """Every variable has `unit` first, and is NaN for a unit with too few spikes."""
    coarse = coarsened(stimulus, plan.lags.factor)
    spans = observed_frames(coarse, observed)
    if not spans:
        raise NotApplicable("The stimulus is too short to estimate its own covariance.")
    held_out = held_out_time(
        stimulus, observed_frames(stimulus, observed), plan.lags.count * plan.lags.factor
    )
    fits: list[Fit] = [{} for _ in trains]
    for features, units in _groups(coarse, trains, spans, held_out, plan, threads):
        selected = len(features) < len(coarse.channels)
        setup = _setup(coarse.select(features), spans, held_out, plan, selected, seed)
        for unit, fit in zip(units, _fit(setup, [trains[u] for u in units], threads), strict=True):
            fits[unit] = fit and {**fit, "filter_feature_index": features}
    if not any(fits):
        raise NotApplicable(f"No unit has spikes in {FEWEST_HITS} frames of the fitted time.")
    result = _assemble(fits, plan.lags.seconds(stimulus.rate_hz))
    if "stc_eigenvalue" not in result:
        result.attrs["skipped_stc"] = (
            "No unit has twice as many spikes as a window has values. Shorten encoding.before_s."
        )
    result["stimulus_repeats"] = metric(held_out.repeats, "1", "showings of a frame, on average")
    return result.assign_attrs(shifts=plan.shifts)


def _groups(
    stimulus: Recording,
    trains: Sequence[Floats],
    spans: Sequence[Span],
    held_out: HeldOut,
    plan: ModelPlan,
    threads: int,
) -> Iterator[tuple[Indices, list[int]]]:
    """Sets of features, each with the units to model on it."""
    n_features = len(stimulus.channels)
    if plan.n_features == n_features:
        yield np.arange(n_features), list(range(len(trains)))
        return
    most = averaged_spikes(len(trains), plan.lags.count * n_features)
    fitted = [train[~held_out(train)] for train in trains]
    fitted = [train[subsample_centres(len(train), most)] for train in fitted]
    energy = triggered_average(stimulus, fitted, plan.lags.count, spans, threads=threads).energy
    for unit in np.argsort(-energy.max(axis=1), kind="stable")[:CROPPED_UNITS]:
        yield np.sort(np.argsort(-energy[unit], kind="stable")[: plan.n_features]), [int(unit)]


def _setup(
    stimulus: Recording,
    spans: Sequence[Span],
    held_out: HeldOut,
    plan: ModelPlan,
    selected: bool,
    seed: int,
) -> Setup:
    rng = np.random.default_rng(seed)
    prior = sample_prior(stimulus, plan.lags.count, spans)
    held = held_out(prior.windows.time_s)
    # At random, since every n-th window could keep step with a periodic stimulus.
    drawn = rng.random(len(held), np.float32) * len(held) < plan.prior_windows
    sample = np.flatnonzero(drawn & ~held), np.flatnonzero(drawn & held)
    return Setup(prior, held, sample, draw_shifts(plan.shifts, rng), plan.most_hits, selected)


def _fit(setup: Setup, trains: Sequence[Floats], threads: int) -> Iterator[Fit]:
    """Threads share out the units, or a single unit's shifts."""
    across, within = (threads, 1) if len(trains) > 1 else (1, threads)
    return parallel_map(lambda train: fit_unit(setup, train, within), trains, across)


def _stacked(fits: Sequence[Mapping[str, ArrayLike]], name: str) -> Floats32:
    """Each unit's array in a corner of one that is large enough for all, and otherwise NaN."""
    arrays = {unit: np.asarray(fit[name]) for unit, fit in enumerate(fits) if name in fit}
    shape = np.max([array.shape for array in arrays.values()], axis=0).astype(int)
    whole = np.full((len(fits), *shape), np.nan, np.float32)
    for unit, array in arrays.items():
        corner = tuple(slice(size) for size in array.shape)
        whole[unit, ...][corner] = array
    return whole


def _assemble(fits: Sequence[Fit], lag_s: Floats) -> xr.Dataset:
    result = xr.Dataset(
        {
            name: quantity(("unit", *dims), _stacked(fits, name), units, meaning)
            for name, (dims, units, meaning) in VARIABLES.items()
            if any(name in fit for fit in fits)
        }
    )
    axes = {
        "filter_lag": (lag_s, "s", "time from the spike"),
        "rank": (np.arange(result.sizes.get("rank", 0)), "1", "rank of the eigenvalue"),
        "drive": (DRIVE, "1", "stimulus along the first filter, in its SD"),
        "drive_1": (PLANE, "1", "stimulus along the first filter, in its SD"),
        "drive_2": (PLANE, "1", "stimulus along the second filter, in its SD"),
    }
    result = result.assign_coords({d: quantity(d, *axes[d]) for d in axes if d in result.dims})
    tests = ("sta_significant", "n_excitatory", "n_suppressive")
    driven = sum(any(fit.get(name, 0) for name in tests) for fit in fits)
    result["n_driven_units"] = metric(driven, "1", "units with a significant filter")
    scores = [result[name].values for name in result.data_vars if str(name).startswith("bits")]
    if np.isfinite(scores).any():
        best = float(np.nanmax(scores))
        result["best_bits_per_spike"] = metric(best, "bit", "the best model's held-out score")
    return result
