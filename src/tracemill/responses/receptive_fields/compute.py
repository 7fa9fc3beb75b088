"""The part of `encoding.nc` that needs a stimulus: the average, and the models built beside it."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording
from tracemill.core.variables import metric, quantity, text
from tracemill.errors import NotApplicable
from tracemill.numerics.subsample import subsample_centres
from tracemill.responses.receptive_fields.lagged_stimulus import coarsened, observed_frames
from tracemill.responses.receptive_fields.limits import (
    CROPPED_UNITS,
    Lags,
    ModelPlan,
    average_lags,
    averaged_spikes,
    plan_model,
)
from tracemill.responses.receptive_fields.model_variables import model_variables
from tracemill.responses.receptive_fields.sta import Average, triggered_average
from tracemill.responses.unit_picks import UnitTrains
from tracemill.settings.steps.encoding import EncodingSettings


def stimulus_variables(
    units: UnitTrains,
    stimulus: Recording | None,
    observed: Intervals,
    settings: EncodingSettings,
    *,
    seed: int,
    threads: int,
) -> xr.Dataset:
    """`observed` is the time in which spikes could be seen."""
    if stimulus is None or not stimulus.n_samples:
        raise NotApplicable("The session has no stimulus.")
    n_units, n_features = len(units.ids), len(stimulus.channels)
    lags = average_lags(stimulus, n_units, settings.before_s)
    coarse = coarsened(stimulus, lags.factor)
    most = settings.max_spikes or averaged_spikes(n_units, lags.count * n_features)
    trains = [
        train if len(train) <= most else train[subsample_centres(len(train), most)]
        for train in units.trains
    ]
    average = triggered_average(
        coarse, trains, lags.count, observed_frames(coarse, observed), threads=threads
    )
    if not average.counts.any():
        raise NotApplicable(_no_overlap(stimulus, observed, lags))
    result = _average_variables(average, stimulus, lags)
    notes = []
    if any(len(train) > most for train in units.trains):
        notes.append(f"Each average uses up to {most:,} spikes. encoding.max_spikes sets this.")
    plan = plan_model(lags, n_features, average.counts, settings)
    try:
        model = model_variables(stimulus, units.trains, observed, plan, seed=seed, threads=threads)
        result = result.merge(model, combine_attrs="no_conflicts")
        notes += _reductions(stimulus, lags, plan, n_units)
    except NotApplicable as reason:
        result.attrs["skipped_model"] = str(reason)
    return result.assign_attrs(notes="\n".join(notes))


def _average_variables(average: Average, stimulus: Recording, lags: Lags) -> xr.Dataset:
    lag_s, unit, dims = lags.seconds(stimulus.rate_hz), stimulus.unit, ("unit", "lag", "feature")
    spread = np.where(average.stimulus_sd > 0, average.stimulus_sd, np.inf)
    size = np.array([np.abs((sta - average.stimulus_mean) / spread).max(1) for sta in average.mean])
    peak_s = np.where(average.counts > 0, lag_s[size.argmax(axis=1)], np.nan)
    strongest = np.argmax(np.where(average.counts > 0, average.energy.max(axis=1), -1))
    result = xr.Dataset(
        {
            "sta": quantity(dims, average.mean.astype("f4"), unit, "spike-triggered average"),
            "sta_error": quantity(dims, average.error.astype("f4"), unit, "its standard error"),
            "sta_spikes": quantity("unit", average.counts.astype(int), "1", "spikes averaged"),
            "sta_peak_lag": quantity("unit", peak_s, "s", "lag of the average's largest extreme"),
            "stimulus_mean": quantity("feature", average.stimulus_mean, unit, "stimulus mean"),
            "stimulus_sd": quantity("feature", average.stimulus_sd, unit, "stimulus SD"),
            "peak_lag_s": metric(peak_s[strongest], "s", "peak of the best-driven unit's average"),
        },
        {
            "lag": quantity("lag", lag_s, "s", "time from the spike"),
            "feature": text("feature", stimulus.names, "feature of the stimulus"),
        },
        {"before_s": float(-lag_s[0]), "stimulus_rate_hz": stimulus.rate_hz},
    )
    if unit == "mixed":
        own = [channel.unit for channel in stimulus.channels]
        result.coords["feature_unit"] = text("feature", own, "unit of the feature")
    return result


def _no_overlap(stimulus: Recording, observed: Intervals, lags: Lags) -> str:
    last = len(stimulus.segments) - 1
    stop_s = stimulus.time_s(last, stimulus.segments[last].n_samples)
    return (
        f"No spike follows {-lags.seconds(stimulus.rate_hz)[0]:g} s of unbroken stimulus. The "
        f"stimulus runs from {stimulus.segments[0].start_s:g} to {stop_s:g} s, and the spikes from "
        f"{observed.start_s[0]:g} to {observed.stop_s[-1]:g} s. Check stimulus_start_s, "
        "stimulus_rate_hz and encoding.before_s."
    )


def _reductions(stimulus: Recording, lags: Lags, plan: ModelPlan, n_units: int) -> Iterator[str]:
    if lags.factor > 1:
        yield f"The stimulus was averaged in steps of {lags.factor / stimulus.rate_hz:.3g} s."
    if plan.lags.factor > lags.factor:
        yield (
            f"Filters have steps of {plan.lags.factor / stimulus.rate_hz:.3g} s. For finer ones, "
            "shorten encoding.before_s or raise encoding.max_dimensions."
        )
    if plan.n_features < len(stimulus.channels):
        whose = f"the {CROPPED_UNITS} best-driven units" if n_units > CROPPED_UNITS else "each unit"
        yield (
            f"Filters were fitted for {whose}, on the {plan.n_features} features with its largest "
            "average. For more, raise encoding.max_dimensions."
        )
