"""The way to units from each kind of input: a trace, stored snippets, or times alone."""

from dataclasses import dataclass, field, replace

import numpy as np

from tracemill.core.recording import Recording, Samples
from tracemill.core.spike_trains import Snippets, SpikeTrains
from tracemill.errors import InputError, NotApplicable
from tracemill.settings.steps.spikes import SpikesSettings
from tracemill.settings.vocabulary import UNKNOWN_UNIT
from tracemill.spikes.kmeans.pca_kmeans import fit_clusters, sort_classic
from tracemill.spikes.snippets import Indices, SpikeSamples
from tracemill.spikes.sorter.preprocessing.bandpass import SpikeBand, spike_band
from tracemill.spikes.sorter.result import Sorting
from tracemill.spikes.sorter.sort import sort
from tracemill.spikes.units import Clock, Units
from tracemill.spikes.waveforms import (
    Shapes,
    mean_waveforms,
    stored_shapes,
    trace_shapes,
    unfiltered_templates,
)

MOVING_UM = 10.0


@dataclass(frozen=True, eq=False)
class SortOutcome:
    """Units, with whatever their source could add.

    `names`, `rate_hz` and `unit` describe the channels of `shapes`. `unfiltered` holds the
    templates to show in place of the filtered ones. `attrs` go to the Dataset.
    """

    units: Units
    attrs: dict[str, str | float]
    shapes: Shapes | None = None
    names: list[str] = field(default_factory=list)
    rate_hz: float = np.nan
    unit: str = UNKNOWN_UNIT
    band: SpikeBand | None = None
    places: SpikeSamples | None = None
    sorting: Sorting | None = None
    unfiltered: Samples | None = None

    @property
    def moving(self) -> bool:
        """Whether the sorter followed the units over a distance that changes their waveforms."""
        drift_um = np.empty(0) if self.sorting is None else self.sorting.drift_um
        return bool(drift_um.size and (np.ptp(drift_um, axis=0) > MOVING_UM).any())


def find_units(
    source: Recording | Snippets | None,
    given: SpikeTrains | None,
    settings: SpikesSettings,
    *,
    seed: int,
    threads: int,
) -> SortOutcome:
    """Choose the route by what there is."""
    if given is not None:
        _check(given)
    if isinstance(source, Snippets):
        return _from_snippets(source, given, settings, seed)
    try:
        band = _band(source, given, settings)
    except NotApplicable as reason:
        if given is None:
            raise
        return _from_times(given, source, str(reason))
    if given is None and settings.method == "matching":
        return _by_matching(band, settings, seed, threads)
    return _from_trace(band, given, settings, seed, threads)


def _check(given: SpikeTrains) -> None:
    if not np.isfinite(given.time_s).all() or (np.diff(given.time_s) < 0).any():
        raise InputError("The given spike times must be finite and in ascending order.")
    if given.unit is not None and len(given.unit) != len(given.time_s):
        raise InputError(f"{len(given.time_s)} spike times came with {len(given.unit)} units.")


def _band(
    recording: Recording | None, given: SpikeTrains | None, settings: SpikesSettings
) -> SpikeBand:
    if recording is None:
        raise NotApplicable("There is no trace.")
    if given is not None and recording.kind == "field" and settings.method != "classic":
        raise NotApplicable("The trace is a field potential.")
    band = spike_band(recording, settings)
    if not band.used.any():
        raise NotApplicable("No channel is fit for sorting: each is flat, bad or not neural.")
    if given is not None and not (recording.locate(given.time_s)[0] >= 0).any():
        raise NotApplicable("No given spike lies within the trace.")
    return band


def _from_times(given: SpikeTrains, recording: Recording | None, reason: str) -> SortOutcome:
    labels = np.zeros(len(given.time_s), np.int64) if given.unit is None else given.unit
    units = Units.of(labels, Clock.of(given.time_s, recording), renumber=False)
    return SortOutcome(units, {"method": "given", "skipped_waveforms": reason})


def _from_snippets(
    stored: Snippets, given: SpikeTrains | None, settings: SpikesSettings, seed: int
) -> SortOutcome:
    count, _, n_channels = stored.waveforms.shape
    if not stored.waveforms.size:
        raise NotApplicable("There are no snippets.")
    if given is not None and len(given.time_s) != count:
        raise InputError(
            f"There are {count} snippets but {len(given.time_s)} spike times. Give one for each."
        )
    waveforms = np.nan_to_num(stored.waveforms.astype(np.float32), copy=False, posinf=0, neginf=0)
    waveforms -= np.median(waveforms[:: count // 1000 + 1], axis=(0, 1))
    clock = None if given is None else Clock.of(given.time_s, None)
    attrs: dict[str, str | float] = {"method": "classic", "rate_hz": stored.rate_hz}
    if given is not None and given.unit is not None:
        units, attrs["method"] = Units.of(given.unit, clock, renumber=False), "given"
    else:
        clusters = fit_clusters(waveforms, stored.rate_hz, settings, seed)
        units = Units.of(clusters.unit[clusters.nearest(waveforms)], clock, renumber=True)
    if clock is None:
        attrs["skipped_timing"] = "The snippets have no times."
    shapes = stored_shapes(waveforms, units.index, len(units.ids))
    names = [f"ch{index}" for index in range(n_channels)]
    return SortOutcome(units, attrs, shapes, names, stored.rate_hz, stored.unit)


def _by_matching(band: SpikeBand, settings: SpikesSettings, seed: int, threads: int) -> SortOutcome:
    recording = band.recording
    sorting = sort(recording, settings, seed=seed, threads=threads)
    places = SpikeSamples(sorting.segment, sorting.sample)
    clock = Clock.of(sorting.time_s, recording)
    units = Units(np.arange(len(sorting.template)), sorting.unit, clock)
    lags = np.rint(sorting.lag_s * recording.rate_hz).astype(np.intp)
    shapes = trace_shapes(
        band, places, units.index, sorting.template, lags, sorting.amplitude, threads=threads
    )
    notes = list(sorting.notes)
    if settings.n_units or settings.n_components:
        notes.append("n_units and n_components were not used: they belong to method: classic.")
    return replace(_traced(band, places, units, shapes, "matching", notes), sorting=sorting)


def _from_trace(
    band: SpikeBand, given: SpikeTrains | None, settings: SpikesSettings, seed: int, threads: int
) -> SortOutcome:
    recording = band.recording
    lags = _window(settings, recording.rate_hz)
    places, given, notes = (None, None, []) if given is None else _located(given, recording)
    if places is not None and given is not None and given.unit is not None:
        method, labels = "given", given.unit
    else:
        method = "classic"
        places, labels = sort_classic(band, places, lags, settings, seed=seed, threads=threads)
    time_s = recording.time_s(*places) if given is None else given.time_s
    units = Units.of(labels, Clock.of(time_s, recording), renumber=method == "classic")
    template = mean_waveforms(band, places, units.index, len(units.ids), lags, threads=threads)
    shapes = trace_shapes(band, places, units.index, template, lags, threads=threads)
    found = _traced(band, places, units, shapes, method, notes)
    if method == "given":
        return found
    unfiltered = unfiltered_templates(band, places, units.index, shapes, threads=threads)
    return replace(found, unfiltered=unfiltered)


def _window(settings: SpikesSettings, rate_hz: float) -> Indices:
    before, after = (
        max(round(ms * rate_hz / 1000), 1) for ms in (settings.before_ms, settings.after_ms)
    )
    return np.arange(-before, after + 1)


def _located(
    given: SpikeTrains, recording: Recording
) -> tuple[SpikeSamples, SpikeTrains, list[str]]:
    """The given spikes that lie within the trace, their places, and a note of the rest."""
    segment, sample = recording.locate(given.time_s)
    inside = segment >= 0
    unit = None if given.unit is None else given.unit[inside]
    lost = int(np.sum(~inside))
    notes = [f"{lost} given spikes lie outside the trace, and were left out."] if lost else []
    kept = replace(given, time_s=given.time_s[inside], unit=unit)
    return SpikeSamples(segment[inside], sample[inside]), kept, notes


def _traced(
    band: SpikeBand,
    places: SpikeSamples,
    units: Units,
    shapes: Shapes,
    method: str,
    notes: list[str],
) -> SortOutcome:
    recording = band.recording
    low_hz, high_hz = band.band_hz
    attrs: dict[str, str | float] = {
        "method": method,
        "rate_hz": recording.rate_hz,
        "highpass_hz": low_hz,
        "lowpass_hz": high_hz,
    }
    if notes:
        attrs["notes"] = "\n".join(notes)
    return SortOutcome(
        units, attrs, shapes, recording.names, recording.rate_hz, recording.unit, band, places
    )
