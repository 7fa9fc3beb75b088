"""Units with their waveforms, from each kind of input: a trace, stored snippets, or times alone."""

from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.core.recording import Recording, Samples
from tracemill.core.spike_trains import Snippets, SpikeTrains
from tracemill.errors import NotApplicable
from tracemill.settings.steps.spikes import SpikesSettings
from tracemill.settings.vocabulary import UNKNOWN_UNIT
from tracemill.spikes.snippets import SpikeSamples
from tracemill.spikes.sorter.preprocessing.bandpass import SpikeBand
from tracemill.spikes.sorter.result import Sorting
from tracemill.spikes.sorting import (
    band_for,
    centred_snippets,
    check_given,
    located,
    matched_sorting,
    snippet_lags,
)
from tracemill.spikes.units import Clock, Units
from tracemill.spikes.waveforms import (
    UnitWaveforms,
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
    shapes: UnitWaveforms | None = None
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


def gather_units(
    source: Recording | Snippets | None,
    sorting: xr.Dataset | None,
    given: SpikeTrains | None,
    settings: SpikesSettings,
    threads: int,
) -> SortOutcome:
    """The units of `sorting`, or with None those that are given."""
    check_given(given)
    if isinstance(source, Snippets):
        return _from_snippets(source, sorting, given)
    try:
        band = band_for(source, given, settings)
    except NotApplicable as reason:
        if given is None:
            raise
        units = Units.of(_labels(None, given), Clock.of(given.time_s, source))
        return SortOutcome(units, {"method": "given", "skipped_waveforms": str(reason)})
    if sorting is not None and sorting.attrs["method"] == "matching":
        return _from_templates(band, matched_sorting(sorting), settings, threads)
    return _from_trace(band, sorting, given, settings, threads)


def _labels(sorting: xr.Dataset | None, given: SpikeTrains | None) -> NDArray[np.int64]:
    """Each spike's unit. Spikes that are neither sorted nor given with units form one."""
    if sorting is not None:
        return sorting["spike_unit"].values
    assert given is not None
    return np.zeros(len(given.time_s), np.int64) if given.unit is None else given.unit


def _from_snippets(
    stored: Snippets, sorting: xr.Dataset | None, given: SpikeTrains | None
) -> SortOutcome:
    waveforms = centred_snippets(stored, given)
    clock = None if given is None else Clock.of(given.time_s, None)
    method = "given" if sorting is None else "classic"
    attrs: dict[str, str | float] = {"method": method, "rate_hz": stored.rate_hz}
    if clock is None:
        attrs["skipped_timing"] = "The snippets have no times."
    units = Units.of(_labels(sorting, given), clock)
    shapes = stored_shapes(waveforms, units.index, len(units.ids))
    names = [f"ch{index}" for index in range(waveforms.shape[2])]
    return SortOutcome(units, attrs, shapes, names, stored.rate_hz, stored.unit)


def _from_templates(
    band: SpikeBand, sorting: Sorting, settings: SpikesSettings, threads: int
) -> SortOutcome:
    recording = band.recording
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
    band: SpikeBand,
    sorting: xr.Dataset | None,
    given: SpikeTrains | None,
    settings: SpikesSettings,
    threads: int,
) -> SortOutcome:
    recording, notes = band.recording, []
    if given is not None:
        places, kept = located(given, recording)
        if lost := len(given.time_s) - len(kept.time_s):
            notes.append(f"{lost} given spikes lie outside the trace, and were left out.")
        given, time_s = kept, kept.time_s
    if sorting is not None:
        places = SpikeSamples(sorting["spike_segment"].values, sorting["spike_sample"].values)
        time_s = sorting["spike_time"].values
    units = Units.of(_labels(sorting, given), Clock.of(time_s, recording))
    lags = snippet_lags(settings, recording.rate_hz)
    template = mean_waveforms(band, places, units.index, len(units.ids), lags, threads=threads)
    shapes = trace_shapes(band, places, units.index, template, lags, threads=threads)
    if sorting is None:
        return _traced(band, places, units, shapes, "given", notes)
    unfiltered = unfiltered_templates(band, places, units.index, shapes, threads=threads)
    return replace(_traced(band, places, units, shapes, "classic", notes), unfiltered=unfiltered)


def _traced(
    band: SpikeBand,
    places: SpikeSamples,
    units: Units,
    shapes: UnitWaveforms,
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
