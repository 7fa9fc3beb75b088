"""Figures of `spikes.nc` that show the trace and the waveforms."""

from bisect import bisect
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tracemill.core.arrays import Array
from tracemill.errors import NotApplicable
from tracemill.report.elements import figure
from tracemill.report.formatting import number, percent, pluralize, with_unit
from tracemill.report.plotting import artists
from tracemill.report.plotting.decimate import padded, stride, value_range
from tracemill.report.plotting.panels import describe, grid, legend, outer_labels, panels, room_for
from tracemill.report.plotting.stacked_traces import StackedTraces
from tracemill.report.plotting.style import FAINT, GREY, INK, PALE, unit_colour, unit_colours
from tracemill.report.plotting.ticks import name_ticks
from tracemill.report.plotting.unit_picks import leading_units, unit_entries, unit_title

MOST_SNIPPETS, MOST_POINTS = 300, 4000
MOST_SITES = 4
MARKED_S = 0.0008
"""How much of the trace on each side of a spike takes the unit's colour."""


@figure(
    "Spikes in the trace",
    "The filtered trace around a typical spike. Each spike has a mark above it and takes its "
    "unit's colour; a large deflection with no colour was missed.",
    needs=["excerpt", "n_spikes"],
)
def trace(spikes: xr.Dataset) -> Figure:
    time, values, names = (
        spikes[name].values for name in ("excerpt_time", "excerpt", "excerpt_channel")
    )
    artists.require_values(values, "Every sample of the excerpt is missing.")
    height = float(np.clip(0.55 * len(names), 1.8, 3.6))
    drawing, (axes,) = panels(height=height, left=room_for(names), legend=True)
    stack = StackedTraces(values, spikes["excerpt"].attrs["units"], 0)
    stack.draw(axes, time, values, FAINT)
    at, units = _spikes_between(spikes, time[0], time[-1])
    near = [(unit, rows) for unit in np.unique(units) if len(rows := _rows_of(spikes, unit, names))]
    reach = max(round(MARKED_S / (time[1] - time[0])), 1)
    heights = stack.place(values)
    for unit, rows in near:
        centres = np.searchsorted(time, at[units == unit])
        samples = (centres[:, None] + np.arange(-reach, reach + 1)).clip(0, len(time) - 1)
        pieces = np.concatenate([heights[samples, row] for row in rows])
        times, colour = np.tile(time[samples], (len(rows), 1)), unit_colour(unit)
        artists.curves(axes, times, pieces, colour, linewidths=0.9, zorder=3)
        artists.dots(axes, at[units == unit], np.full(len(centres), 0.85), colour, 5, marker="v")
    axes.set(xlim=time[[0, -1]], ylim=(0.1 - len(names), 1.0))
    stack.name(axes, names)
    describe(axes, "Time (s)")
    marked = np.isin(spikes["unit"], [unit for unit, _ in near])
    legend(drawing, unit_entries(spikes, np.flatnonzero(marked)))
    return drawing


def _spikes_between(spikes: xr.Dataset, start: float, stop: float) -> tuple[Array, Array]:
    """Times and units, found by bisection so that the other spikes stay unread."""
    times = spikes["spike_time"].variable
    first, last = (
        bisect(range(times.size), edge, key=lambda row: float(times[row])) for edge in (start, stop)
    )
    return times[first:last].values, spikes["spike_unit"].variable[first:last].values


def _rows_of(spikes: xr.Dataset, unit: int, names: Array) -> Array:
    """Which of the named channels are among the unit's sites."""
    sites = spikes["unit_site"].values[np.searchsorted(spikes["unit"].values, unit)]
    return np.flatnonzero(np.isin(names, spikes["channel"].values[sites[sites >= 0]]))


def _end_to_end(waveforms: Array) -> tuple[Array, Array]:
    """Waveforms shaped (..., lag, site) with the sites side by side, one to each whole x."""
    lags, sites = waveforms.shape[-2:]
    parted = np.insert(waveforms, lags, np.nan, axis=-2)
    x = np.arange(sites)[:, None] + np.linspace(-0.45, 0.45, lags + 1)
    return x.ravel(), parted.swapaxes(-1, -2).reshape(*waveforms.shape[:-2], -1)


def _draw_sites(
    axes: Axes, spikes: xr.Dataset, waveforms: Array, colours: artists.Colours, **style: Any
) -> None:
    """Draw against time where there is one site, else site beside site."""
    if waveforms.shape[-1] == 1:
        artists.curves(axes, 1000 * spikes["lag"].values, waveforms[..., 0], colours, **style)
    else:
        artists.curves(axes, *_end_to_end(waveforms), colours, **style)


def _name_sites(axes: Axes, spikes: xr.Dataset, names: Array, y: str = "", title: str = "") -> None:
    if len(names) == 1:
        describe(axes, "Time from the spike (ms)", y, title)
        return
    axes.set_xlim(-0.5, len(names) - 0.5)
    name_ticks(axes.xaxis, names, limit=7)
    describe(axes, f"Site, {number(1000 * np.ptp(spikes['lag'].values))} ms each", y, title)


def _site_names(spikes: xr.Dataset) -> Array:
    """The channels' names if all units share their sites, else the sites' numbers."""
    sites = spikes["unit_site"].values
    shared = (sites == sites[0]).all() and (sites >= 0).all()
    return spikes["channel"].values[sites[0]] if shared else np.arange(1, sites.shape[1] + 1)


@figure(
    "Snippets",
    "A sample of all spikes laid over each other, before sorting and then in their units' colours. "
    "Distinct bundles are distinct neurons.",
    needs=["snippet", "snippet_unit"],
)
def snippets(spikes: xr.Dataset) -> Figure:
    names = _site_names(spikes)
    shown = stride(spikes.sizes["sample"], min(MOST_SNIPPETS, 800 // len(names)))
    waveforms, units = spikes["snippet"][shown].values, spikes["snippet_unit"].values[shown]
    drawing, row = panels(2, gap=0.7, legend=True)
    titles = (f"{pluralize(len(units), 'spike')}, unsorted", "By unit")
    _draw_sites(row[0], spikes, waveforms, INK, linewidths=0.4, alpha=0.3)
    _draw_sites(row[1], spikes, waveforms, unit_colours(units), linewidths=0.4, alpha=0.5)
    for axes, title in zip(row, titles, strict=True):
        _name_sites(axes, spikes, names, title=title)
        axes.set_ylim(padded(value_range(waveforms, 0.0003), 0.12))
    describe(row[0], y=with_unit("Amplitude", spikes["snippet"]))
    legend(drawing, unit_entries(spikes))
    return drawing


@figure(
    "Principal components of the waveforms",
    "The eigenvalues that stand above the slow tail count the ways in which spikes differ. The "
    "first two eigenvectors are the shapes of the largest differences.",
    needs=["waveform_eigenvalue", "waveform_eigenvector"],
)
def eigenvectors(spikes: xr.Dataset) -> Figure:
    variance, vectors = spikes["waveform_eigenvalue"], spikes["waveform_eigenvector"].values[:2]
    if not (variance > 0).any():
        raise NotApplicable("The waveforms do not differ.")
    drawing, (left, right) = panels((2, 3), height=1.9, legend=True)
    artists.eigenvalues(left, variance.values)
    describe(left, "Component", with_unit("Eigenvalue", variance), "Eigenvalue spectrum")
    _draw_sites(right, spikes, vectors, [INK, GREY], linewidths=[1.5, 1.2])
    _name_sites(right, spikes, _site_names(spikes), "Weight", "First two eigenvectors")
    shares = spikes["waveform_explained"].values[:2]
    names = [f"PC {pc}: {percent(share)} of the variance" for pc, share in enumerate(shares, 1)]
    legend(drawing, list(zip(names, (INK, GREY), strict=False)))
    return drawing


@figure(
    "Projections by unit",
    "Each dot is one spike's scores on the leading eigenvectors. A well-isolated unit is a cloud "
    "of its own in at least one view; on a probe, units far apart may overlap here without harm.",
    needs=["projection", "snippet_unit"],
)
def projections(spikes: xr.Dataset) -> Figure:
    shown = stride(spikes.sizes["sample"], MOST_POINTS)
    scores, units = spikes["projection"].values[shown], spikes["snippet_unit"].values[shown]
    views = [pair for pair in ((0, 1), (0, 2), (1, 2)) if pair[1] < scores.shape[1]]
    if not views:
        raise NotApplicable("There are too few spikes for two components.")
    drawing, row = grid(len(views), height=2.3, legend=True)
    colours = unit_colours(units)
    for axes, (x, y) in zip(row, views, strict=True):
        artists.cloud(axes, scores[:, x], scores[:, y], colours)
        describe(axes, *(with_unit(f"PC {pc + 1}", spikes["projection"]) for pc in (x, y)))
    legend(drawing, unit_entries(spikes))
    return drawing


@figure(
    "Waveforms",
    "Each unit's mean waveform on its largest sites, over a few of its spikes. Where the true "
    "waveform is known, it is dashed in black. With many units, the best twelve are shown.",
    needs=["template", "unit_site"],
)
def waveforms(spikes: xr.Dataset) -> Figure:
    rows = leading_units(spikes)
    drawing, cells = grid(len(rows), height=1.25, gap=0.6, row_gap=0.62)
    partners = spikes["true_match"].values if "true_waveform" in spikes else np.empty(0)
    snippet_units = spikes["snippet_unit"].values
    for axes, row in zip(cells, rows, strict=True):
        unit, sites = spikes["unit"].values[row], spikes["unit_site"].values[row]
        template = spikes["template"].variable[row].values
        sizes = np.where(sites >= 0, np.ptp(template[:, sites], axis=0), -1)
        largest = np.sort(np.argsort(-sizes)[: min(MOST_SITES, np.sum(sites >= 0))])
        own = np.flatnonzero(snippet_units == unit)
        few = spikes["snippet"].values[own[stride(len(own), 15)]][..., largest]
        _draw_sites(axes, spikes, few, PALE, linewidths=0.5)
        _draw_sites(axes, spikes, template[:, sites[largest]], unit_colour(unit), linewidths=1.8)
        for partner in np.flatnonzero(partners == unit):
            true = spikes["true_waveform"].variable[partner].values[:, sites[largest]]
            _draw_sites(axes, spikes, true, INK, linewidths=0.9, linestyles="--")
        axes.set_ylim(padded(value_range(template, 0), 0.3))
        names = spikes["channel"].values[sites[largest]]
        _name_sites(axes, spikes, names, title=unit_title(spikes, row))
    outer_labels(cells, y=with_unit("Amplitude", spikes["template"]))
    return drawing


@figure(
    "Units on the probe",
    "Each unit at its estimated position among the sites (grey squares), against its amplitude "
    "and rate. Filled dots are good units.",
    needs=["unit_position", "channel_position", "rate"],
    where=lambda spikes: spikes.sizes["channel"] > MOST_SITES,
)
def positions(spikes: xr.Dataset) -> Figure:
    sites, places = spikes["channel_position"].values, spikes["unit_position"].values
    artists.require_values(places, "No unit has a position.")
    drawing, row = panels(3, height=2.8, gap=0.6)
    colours = unit_colours(spikes["unit"].values)
    faces = np.where(spikes["quality"].values == "good", colours, "none")
    artists.dots(row[0], sites[:, 0], sites[:, 1], PALE, 6 if len(sites) < 100 else 2.5, marker="s")
    depth, size = places[:, 1], 30 if len(places) < 60 else 12
    along = padded(value_range(np.append(sites[:, 1], depth), 0))
    across = {
        "Across the probe (µm)": places[:, 0],
        with_unit("Amplitude", spikes["peak_amplitude"]): spikes["peak_amplitude"].values,
        "Rate (Hz)": spikes["rate"].values,
    }
    for axes, (label, values) in zip(row, across.items(), strict=True):
        axes.scatter(values, depth, size, faces, edgecolors=list(colours), linewidths=0.9, zorder=3)
        reach = np.append(values, sites[:, 0] if axes is row[0] else 0)
        axes.set(xlim=padded(value_range(reach, 0), 0.08), ylim=along, xlabel=label)
    describe(row[0], y="Along the probe (µm)")
    return drawing
