"""What drives each unit, among a stimulus, events and a field signal: `encoding.nc`."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from tracemill.encoding.field import field_variables
from tracemill.encoding.psth import psth_variables
from tracemill.encoding.stimulus import stimulus_variables
from tracemill.encoding.units import read_units, recorded_intervals
from tracemill.errors import NotApplicable
from tracemill.quantities import metric, quantity, text
from tracemill.recording import Recording
from tracemill.settings.encoding import EncodingSettings
from tracemill.timeline import timeline
from tracemill.trains import SpikeTrains


def compute_encoding(
    spikes: xr.Dataset | SpikeTrains,
    stimulus: Recording | None,
    settings: EncodingSettings | None = None,
    events: xr.Dataset | None = None,
    field: Recording | None = None,
    *,
    seed: int = 0,
    threads: int = 1,
) -> xr.Dataset:
    """Spike-triggered analysis, rasters, PSTHs and spike-field measures of all but noise units.

    All inputs share the session's clock. `events` default to those of `field`. A part whose input
    is absent is left out, with the reason in `skipped_stimulus`, `skipped_psth` or `skipped_field`.
    """
    chosen = settings or EncodingSettings()
    units = read_units(spikes)
    if events is None and field is not None:
        events = timeline(field)
    recorded = recorded_intervals(units, events)
    observed = np.array([units.extent_s]) if recorded is None else recorded
    analyses: dict[str, Callable[[], xr.Dataset]] = {
        "stimulus": lambda: stimulus_variables(
            units, stimulus, observed, chosen, seed=seed, threads=threads
        ),
        "psth": lambda: psth_variables(units, events, recorded, chosen),
        "field": lambda: field_variables(units, field, chosen, threads),
    }
    parts, skipped = [], {}
    for name, analyse in analyses.items():
        try:
            parts.append(analyse())
        except NotApplicable as reason:
            skipped[f"skipped_{name}"] = str(reason)
    if not parts:
        raise NotApplicable(" ".join(skipped.values()))
    notes = "\n".join(filter(None, (part.attrs.pop("notes", "") for part in parts)))
    result = xr.merge(parts, combine_attrs="no_conflicts").assign_attrs(skipped)
    result.coords["unit"] = quantity("unit", units.ids, "1", "unit")
    result["unit_name"] = text("unit", units.names, "the unit's name")
    result["n_units"] = metric(len(units.ids), "1", "units analysed")
    return result.assign_attrs(notes=notes) if notes else result
