"""Which units a figure shows, and what it calls them."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.report.layout import Entry
from tracemill.report.style import unit_colour

MOST_PANELS = 12
QUALITIES = ("good", "multi", "noise")


def leading_units(spikes: xr.Dataset, most: int = MOST_PANELS) -> NDArray[np.intp]:
    """The rows of the best units, by quality and then by size, in order of their numbers."""
    quality = [QUALITIES.index(name) for name in spikes["quality"].values]
    size = np.nan_to_num(spikes["snr" if "snr" in spikes else "spike_count"].values)
    return np.sort(np.lexsort((-size, quality))[:most])


def unit_name(dataset: xr.Dataset, row: int) -> str:
    return f"Unit {dataset['unit_name' if 'unit_name' in dataset else 'unit'].values[row]}"


def unit_title(spikes: xr.Dataset, row: int) -> str:
    return f"{unit_name(spikes, row)}, {spikes['quality'].values[row]}"


def unit_entries(dataset: xr.Dataset, rows: NDArray[np.intp] | None = None) -> list[Entry]:
    """A legend of the units in these rows, or of all."""
    units = dataset["unit"].values
    chosen = np.arange(len(units)) if rows is None else rows
    return [(unit_name(dataset, row), unit_colour(units[row]), "o") for row in chosen]
