"""The features step: cut a session into examples, and measure each one on its own samples."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import xarray as xr

from tracemill.core.arrays import Array, Floats32, Indices
from tracemill.core.events import timeline
from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording
from tracemill.core.results import with_notes
from tracemill.core.variables import metric, quantity, squared, text
from tracemill.decoding.features.band_features import (
    ENVELOPE_BINS,
    WAVEFORM_BINS,
    Filterbank,
    centre,
    design_filterbank,
    spectral_measures,
    waveform_measures,
)
from tracemill.decoding.features.blank_alike import Blanks, blanks_alike
from tracemill.decoding.features.definitions import CATALOGUE
from tracemill.decoding.features.entropy_features import EntropyPlan, entropy_measures, plan_entropy
from tracemill.decoding.features.examples import Examples, choose_examples
from tracemill.decoding.features.spike_rates import CountedUnits
from tracemill.decoding.fingerprints import FINGERPRINTS, fingerprint_variables, fingerprints
from tracemill.decoding.trial_tags import with_trial_tags
from tracemill.errors import NotApplicable
from tracemill.numerics.blas_threads import one_blas_thread
from tracemill.numerics.chunks import parallel_map
from tracemill.numerics.subsample import subsample_linspace
from tracemill.settings.steps.classify import ClassifySettings
from tracemill.settings.steps.features import FeaturesSettings
from tracemill.signal.valid_time import for_analysis

MAX_SITES = 64
"""Covariance is taken over this many channels at most. Beyond it, time courses are left out."""

FEATURE_VALUES = 1 << 24
"""About this many values are stored at most (64 MB), by measuring fewer windows."""

BATCH_VALUES = 1 << 18

SMEARED_SAMPLES = 3
"""The main lobe of the filter that downsampling needs."""


@one_blas_thread()
def compute_features(
    recording: Recording | None,
    events: xr.Dataset | None = None,
    settings: FeaturesSettings | None = None,
    classify: ClassifySettings | None = None,
    entropy: xr.Dataset | None = None,
    spikes: xr.Dataset | None = None,
    *,
    threads: int = 1,
) -> xr.Dataset:
    """Features shaped (example, channel, ...), with each example's times, label and group.

    `entropy` gives the bands and the window of the entropy features, and `spikes` the units to
    count. Nothing is fitted here, so no example can learn from another.
    """
    sets = (settings or FeaturesSettings()).sets
    events = timeline(recording) if events is None else events
    recording = recording and for_analysis(recording, events)
    spikes = spikes if "spikes" in sets else None
    counted = CountedUnits.of(spikes) if spikes is not None and "spike_time" in spikes else None
    traced = recording.select(recording.primary) if recording and sets != ["spikes"] else None
    if traced is None and counted is None:
        raise NotApplicable("The session has no trace or spikes that the feature sets can measure.")
    entropy = entropy if entropy is not None and "entropy" in entropy else None
    examples = choose_examples(
        recording,
        events,
        classify or ClassifySettings(),
        _most_windows(traced, entropy),
        entropy.attrs["window_s"] if entropy is not None else 0.0,
        counted.excluded if counted else None,
    )
    bridged = recording.bridged if recording else Intervals()
    extents = [examples.dataset[name].values for name in ("start", "stop", "label")]
    features = with_trial_tags(examples.dataset, events, classify or ClassifySettings())
    features = features.assign_attrs(notes="\n".join(examples.notes))
    blanks = None
    if traced:
        blanks = blanks_alike(_with_smear(bridged, traced), *extents)
        traced = traced.select(examples.channels)
        features = _with_signal_features(features, traced, examples, blanks, entropy, sets, threads)
    if counted:
        unseen = counted.unseen | bridged
        alike = blanks_alike(unseen, *extents)
        features = counted.with_rates(features, alike or Blanks.within(unseen, *extents[:2]))
        blanks = blanks or alike
    width = sum(features[name][0].size for name in features.data_vars if name not in FINGERPRINTS)
    if not width:
        raise NotApplicable(f"The feature sets {', '.join(sets)} give nothing for this session.")
    features["n_examples"] = metric(features.sizes["example"], "1", "number of examples")
    features["n_features"] = metric(width, "1", "number of features of each example")
    features.attrs["example_s"] = float(np.median(features["stop"] - features["start"]))
    features.attrs["event_types"] = "\n".join(np.unique(events["trial_type"].values)[:50])
    blanked_s = blanks.total_s(len(examples.spans)) if blanks else np.zeros(1)
    note = "Moments that were blanked in some classes were blanked alike in all." * bool(blanks)
    return with_notes(features.assign(examples.usage(blanked_s)), [note])


def _with_smear(bridged: Intervals, recording: Recording) -> Intervals:
    """Filters carry the mark of a straight line into the samples beside it."""
    smear_s = min(recording.segments[0].edge, SMEARED_SAMPLES) / recording.rate_hz
    return Intervals.of(bridged.start_s - smear_s, bridged.stop_s + smear_s)


def _most_windows(recording: Recording | None, entropy: xr.Dataset | None) -> int:
    """How many windows fit the budget, from a rough count of each one's features."""
    n_channels = len(recording.channels) if recording else 1
    sites = min(n_channels, MAX_SITES)
    per_channel = (160 if n_channels <= MAX_SITES else 60) + 2 * (
        entropy.sizes["band"] if entropy is not None else 0
    )
    return max(FEATURE_VALUES // (n_channels * per_channel + 3 * sites * sites), 400)


def _with_signal_features(
    features: xr.Dataset,
    recording: Recording,
    examples: Examples,
    blanks: Blanks | None,
    entropy: xr.Dataset | None,
    sets: Collection[str],
    threads: int,
) -> xr.Dataset:
    rate_hz, n_channels = recording.rate_hz, len(recording.channels)
    sites = subsample_linspace(n_channels, MAX_SITES)
    bank = design_filterbank(rate_hz, int(np.median(examples.lengths)), sites)
    plan = plan_entropy(entropy, recording, examples.lengths)
    if n_channels > MAX_SITES:
        sets = set(sets) - {"envelope", "waveform"} or sets
    arrays = _measure(recording, examples, blanks, bank, plan, sets, threads)
    unit = recording.unit
    variables = {
        name: quantity(
            ("example", *feature.dims),
            arrays[name],
            feature.units.format(unit=unit, power=squared(unit)),
            feature.meaning,
        )
        for name, feature in CATALOGUE.items()
        if name in arrays and feature.set in sets and arrays[name].size
    }
    used = {dim for variable in variables.values() for dim in variable.dims}
    coordinates = _coordinates(recording, bank, plan)
    notes = [*examples.notes, *(plan.notes if "entropy" in sets else [])]
    return (
        features.assign(variables | fingerprint_variables(arrays))
        .assign_coords({name: c for name, c in coordinates.items() if c.dims[0] in used})
        .assign_attrs(rate_hz=rate_hz, unit=unit, entropy_window_s=plan.length / rate_hz)
        .assign_attrs(notes="\n".join(notes))
    )


def _measure(
    recording: Recording,
    examples: Examples,
    blanks: Blanks | None,
    bank: Filterbank,
    plan: EntropyPlan,
    sets: Collection[str],
    threads: int,
) -> dict[str, Floats32]:
    def work(item: tuple[Indices, list[Floats32]]) -> tuple[Any, dict[str, Array]]:
        rows, samples = item
        values = np.array([example.T for example in samples], order="C")
        measures = fingerprints(values, recording.names)
        if blanks:
            blanks.draw(values, rows, recording.rate_hz)
        batch = centre(values)
        measures |= spectral_measures(batch, bank, sets)
        if "waveform" in sets:
            measures |= waveform_measures(batch)
        if "entropy" in sets or "power" in sets:
            measures |= entropy_measures(batch, plan)
        return rows, measures

    arrays: dict[str, Floats32] = {}
    for rows, measures in parallel_map(work, _batches(recording, examples), threads):
        for name, values in measures.items():
            if name not in arrays:
                arrays[name] = np.full((len(examples.spans), *values.shape[1:]), np.nan, "f4")
            arrays[name][rows] = values
    return arrays


def _batches(recording: Recording, examples: Examples) -> Iterator[tuple[Indices, list[Floats32]]]:
    """Rows of equally long examples with their samples. Neighbours are read in one piece."""
    order = np.argsort(examples.lengths, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(examples.lengths[order])) + 1):
        size = max(BATCH_VALUES // (examples.lengths[alike[0]] * len(recording.channels)), 1)
        for rows in np.split(alike, range(size, len(alike), size)):
            spans = examples.spans[rows]
            apart = (np.diff(spans[:, 0]) != 0) | (spans[1:, 1] > spans[:-1, 2])
            samples = []
            for run in np.split(spans, np.flatnonzero(apart) + 1):
                first = int(run[0, 1])
                values = recording.segments[run[0, 0]].read(first, int(run[-1, 2]))
                samples += [values[start - first : stop - first] for _, start, stop in run]
            yield rows, samples


def _coordinates(
    recording: Recording, bank: Filterbank, plan: EntropyPlan
) -> dict[str, xr.Variable]:
    sites = np.array(recording.names)[bank.covariance_channels]
    first, second = np.triu_indices(len(sites), 1)
    return {
        "channel": text("channel", recording.names, "channel name"),
        "site": text("site", sites, "channel that covariance is taken over"),
        "pair_a": quantity("pair", first, "1", "index of the pair's first site"),
        "pair_b": quantity("pair", second, "1", "index of the pair's second site"),
        **plan.bands.coordinates(),
        **bank.bands.coordinates("fine_band"),
        **bank.covariance_bands.coordinates("octave"),
        **{
            dim: quantity(dim, np.arange(1, count + 1), "1", "equal part of the example")
            for dim, count in (("envelope_bin", ENVELOPE_BINS), ("waveform_bin", WAVEFORM_BINS))
        },
    }
