"""Which units a figure shows, and what it calls them."""

import numpy as np
import xarray as xr

from tracemill.core.arrays import Indices
from tracemill.report.plotting.panels import Entry
from tracemill.report.plotting.style import GREY, PALETTE, distinct_rows, unit_colour, unit_colours

MOST_PANELS, MOST_OVERLAID = 12, 8
QUALITIES = ("good", "multi", "noise")


def _best_first(spikes: xr.Dataset) -> Indices:
    quality = [QUALITIES.index(name) for name in spikes["quality"].values]
    size = np.nan_to_num(spikes["snr" if "snr" in spikes else "spike_count"].values)
    return np.lexsort((-size, quality))


def leading_units(spikes: xr.Dataset, most: int = MOST_PANELS) -> Indices:
    """The rows of the best units, by quality and then by size, in order of their numbers."""
    return np.sort(_best_first(spikes)[:most])


def overlaid_units(spikes: xr.Dataset) -> Indices:
    """The rows of the best units that differ in colour, and so can share a panel."""
    best = _best_first(spikes)
    distinct = distinct_rows(unit_colours(spikes["unit"].values[best]))
    return np.sort(best[distinct[:MOST_OVERLAID]])


def unit_name(dataset: xr.Dataset, row: int) -> str:
    return f"Unit {dataset['unit_name' if 'unit_name' in dataset else 'unit'].values[row]}"


def unit_title(spikes: xr.Dataset, row: int) -> str:
    return f"{unit_name(spikes, row)}, {spikes['quality'].values[row]}"


def unit_entries(dataset: xr.Dataset, rows: Indices | None = None) -> list[Entry]:
    """A legend of the units in these rows, or of all."""
    units = dataset["unit"].values
    chosen = np.arange(len(units)) if rows is None else rows
    if len(chosen) > len(PALETTE):
        return [(f"{len(chosen)} units, whose colours repeat", GREY, "o")]
    return [(unit_name(dataset, row), unit_colour(units[row]), "o") for row in chosen]
