"""Figures of `spikes.nc` that show when the units fire."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tracemill.core.arrays import Array
from tracemill.errors import NotApplicable
from tracemill.numerics.subsample import run_means
from tracemill.report.elements import figure
from tracemill.report.formatting import percent, with_unit
from tracemill.report.plotting import artists
from tracemill.report.plotting.decimate import padded, stride, value_range
from tracemill.report.plotting.panels import describe, grid, legend, outer_labels, panels
from tracemill.report.plotting.style import GREY, INK, PALETTE, unit_colour, unit_colours
from tracemill.report.plotting.ticks import whole_ticks
from tracemill.report.plotting.unit_picks import (
    MOST_PANELS,
    leading_units,
    overlaid_units,
    unit_entries,
    unit_name,
)

MOST_POINTS = 6000
MOST_PAIRS = 4
SHOWN_INTERVALS_MS = 50
FEW_INTERVALS = 300
"""With fewer in view, bins are joined in fours."""


def _counts(axes: Axes, centres_s: Array, counts: Array, colour: str, title: str) -> None:
    artists.histogram(axes, 1000 * centres_s, counts, colour)
    whole_ticks(axes.yaxis)
    describe(axes, title=title)


@figure(
    "Interspike intervals",
    "One neuron leaves the time before the dashed line, its refractory period, empty; all spikes "
    "taken together do not. The titles give the share of intervals that fall there.",
    needs=["isi_count", "isi_count_unsorted"],
)
def intervals(spikes: xr.Dataset) -> Figure:
    shown = 1000 * spikes["interval"].values < SHOWN_INTERVALS_MS
    centres, counts = spikes["interval"].values[shown], spikes["isi_count"].values[:, shown]
    unsorted = spikes["isi_count_unsorted"].values[shown]
    if not unsorted.any():
        raise NotApplicable(f"No two spikes lie within {SHOWN_INTERVALS_MS} ms.")
    rows = [row for row in leading_units(spikes, MOST_PANELS - 1) if counts[row].any()]
    drawing, cells = grid(len(rows) + 1, height=1.1, gap=0.6, row_gap=0.58)
    _counts(cells[0], centres, unsorted, GREY, "All spikes, unsorted")
    # On a large probe, some unit fires every fraction of a millisecond.
    longest_ms = 1000 * centres[np.flatnonzero(unsorted > unsorted.max() / 100)[-1]]
    cells[0].set_xlim(0, np.clip(2 * longest_ms, 5, SHOWN_INTERVALS_MS))
    for axes, row in zip(cells[1:], rows, strict=True):
        title = f"{unit_name(spikes, row)}: {percent(spikes['isi_violations'].values[row])}"
        firsts = np.arange(0, len(centres), 1 if counts[row].sum() > FEW_INTERVALS else 4)
        middles, joined = run_means(centres, firsts), np.add.reduceat(counts[row], firsts)
        _counts(axes, middles, joined, unit_colour(spikes["unit"].values[row]), title)
    for axes in cells:
        artists.moment(axes, 1000 * spikes.attrs["refractory_s"], INK)
    outer_labels(cells, "Interval (ms)", "Count")
    return drawing


@figure(
    "Correlograms",
    "A unit's own correlogram, in its colour, should dip to nothing at 0 ms. Grey ones are the "
    "most alike pairs: a dip like that suggests one neuron split in two, and a sharp peak a "
    "duplicate.",
    needs=["autocorrelogram"],
)
def correlograms(spikes: xr.Dataset) -> Figure:
    delay, units = spikes["delay"].values, spikes["unit"].values
    own, crossed = spikes["autocorrelogram"].values, spikes["cross_correlogram"].values
    pairs = np.flatnonzero(crossed.any(axis=1))[:MOST_PAIRS]
    shown = [
        (own[row], unit_colour(units[row]), unit_name(spikes, row))
        for row in leading_units(spikes, MOST_PANELS - len(pairs))
        if own[row].any()
    ]
    names = dict(zip(units, spikes["unit_name"].values, strict=True))
    first, second = spikes["pair_first"].values, spikes["pair_second"].values
    shown += [(crossed[row], GREY, f"{names[first[row]]} → {names[second[row]]}") for row in pairs]
    if not shown:
        raise NotApplicable("No two spikes lie close enough in time.")
    drawing, cells = grid(len(shown), height=1.1, gap=0.6, row_gap=0.58)
    for axes, panel in zip(cells, shown, strict=True):
        _counts(axes, delay, *panel)
    outer_labels(cells, "Delay (ms)", "Pairs")
    return drawing


@figure(
    "Stability over time",
    "A stable unit keeps its amplitude and rate, and on a probe its depth follows the tracked "
    "drift. A band that fades or slides into another marks a unit that was lost or mixed.",
    needs=["binned_rate", "spike_time"],
)
def stability(spikes: xr.Dataset) -> Figure:
    rows, binned = overlaid_units(spikes), spikes.sizes["time_bin"] > 1
    # With many units, a cloud of all their amplitudes would hide how each one changes.
    crowded = binned and spikes.sizes["unit"] > len(PALETTE)
    amplitude = "binned_amplitude" if crowded else "spike_amplitude"
    measures = {
        amplitude: "Amplitude",
        "spike_depth": "Depth",
        "drift": "Drift",
        "binned_rate" * binned: "Rate",
    }
    measures = {name: label for name, label in measures.items() if name in spikes}
    if not measures:
        raise NotApplicable("The recording is too short to follow rates over time.")
    sizes = [2.2 if name == "spike_depth" else 1.3 for name in measures]
    drawing, column = panels(1, sizes, height=1.0, row_gap=0.15, legend=True)
    shown = stride(spikes.sizes["spike"], MOST_POINTS)
    time, bins = spikes["spike_time"][shown].values, spikes["time_bin"].values
    fills = unit_colours(spikes["spike_unit"][shown].values)
    lines = unit_colours(spikes["unit"].values[rows])
    for axes, (name, label) in zip(column, measures.items(), strict=True):
        if name.startswith("binned"):
            artists.curves(axes, bins, spikes[name].values[rows], lines, linewidths=1.1)
            axes.set_ylim(bottom=0)
        elif name == "drift":
            artists.curves(axes, spikes["drift_time"].values, spikes[name].values.T, INK)
        else:
            artists.cloud(axes, time, spikes[name][shown].values, fills)
        axes.set_xlim(padded(value_range(np.append(time, bins), 0), 0.005))
        axes.xaxis.set_visible(axes is column[-1])
        describe(axes, "Time (s)", with_unit(label, spikes[name]))
    legend(drawing, unit_entries(spikes, rows if crowded else None))
    return drawing
