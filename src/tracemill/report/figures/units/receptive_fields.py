"""Figures of `encoding.nc` that show what in the stimulus drives each unit."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tracemill.core.arrays import Array
from tracemill.errors import NotApplicable
from tracemill.report.elements import figure
from tracemill.report.formatting import duration, hundredths, pluralize, with_unit
from tracemill.report.plotting import artists
from tracemill.report.plotting.decimate import padded, symmetric_range, value_range
from tracemill.report.plotting.panels import (
    COLOUR_BAR,
    RIGHT,
    WIDTH,
    colour_bar,
    describe,
    grid,
    outer_labels,
    panels,
    room_for,
)
from tracemill.report.plotting.style import FAINT, GREY, INK, PALE, SIGNED, unit_colour
from tracemill.report.plotting.ticks import fixed_ticks, name_ticks, whole_ticks
from tracemill.report.plotting.unit_picks import unit_name

MOST_AVERAGES, MOST_MODELS, MOST_FILTERS = 8, 4, 4
SCORES = ("bits_per_spike", "bits_per_spike_2d")
DRIVE = "Along filter 1 (SD)"
FILTER_STYLES = ["-", "--", ":", "-."]


def driven_units(encoding: xr.Dataset, most: int, having: str) -> Array:
    """The rows of the units that the stimulus drives best, of those with values in `having`."""
    count = encoding.sizes["unit"]
    values = encoding[having].values.reshape(count, -1)
    scores = [encoding[name].values for name in SCORES if name in encoding]
    bits = np.nan_to_num(scores, nan=-np.inf).max(axis=0) if scores else np.zeros(count)
    order = np.lexsort((-encoding["sta_spikes"].values, -bits, ~is_driven(encoding)))
    rows = order[np.isfinite(values).any(axis=1)[order]]
    if not len(rows):
        raise NotApplicable("No unit has enough spikes.")
    return np.sort(rows[:most])


def modelled_units(encoding: xr.Dataset, having: str) -> Array:
    """Driven units alone, since a model of any other shows only what it made of the noise."""
    rows = driven_units(encoding, MOST_MODELS, having)
    driven = rows[is_driven(encoding)[rows]]
    return driven if len(driven) else rows[:1]


def is_driven(encoding: xr.Dataset) -> Array:
    """Whether each unit has a significant filter."""
    driven = np.zeros(encoding.sizes["unit"], bool)
    for name in {"sta_significant", "n_excitatory", "n_suppressive"} & set(encoding.data_vars):
        driven |= encoding[name].values > 0
    return driven


def _colour(encoding: xr.Dataset, row: int) -> str:
    return unit_colour(encoding["unit"].values[row])


@figure(
    "Spike-triggered average",
    "The mean stimulus before a spike: as a curve within two standard errors, its whitened shape "
    "dotted, or as an image of several features. A flat one may hide a cell that answers to both "
    "signs.",
    needs=["sta", "sta_error"],
)
def average(encoding: xr.Dataset) -> Figure:
    rows = driven_units(encoding, MOST_AVERAGES, "sta_peak_lag")
    several = encoding.sizes["feature"] > 1
    drawing, cells = grid(
        len(rows),
        height=1.5 if len(rows) > 2 else 2.0,
        left=room_for(encoding["feature"].values if several else []),
        right=COLOUR_BAR if several else RIGHT,
        gap=0.35 if several else 0.6,
        row_gap=0.62,
        widest=WIDTH,
    )
    (_average_images if several else _average_curves)(cells, encoding, rows)
    for axes, row in zip(cells, rows, strict=True):
        spikes = pluralize(encoding["sta_spikes"].values[row], "spike")
        describe(axes, title=f"{unit_name(encoding, row)}, {spikes}")
    y = "Feature" if several else with_unit("Stimulus", encoding["sta"])
    outer_labels(cells, "Time from the spike (ms)", y)
    return drawing


def _average_curves(cells: list[Axes], encoding: xr.Dataset, rows: Array) -> None:
    """On one scale, so that a flat average looks flat."""
    lag, mean = 1000 * encoding["lag"].values, encoding["stimulus_mean"].values[0]
    values, error = (encoding[name].values[rows, :, 0] for name in ("sta", "sta_error"))
    low, high = values - 2 * error, values + 2 * error
    for index, (axes, row) in enumerate(zip(cells, rows, strict=True)):
        colour = _colour(encoding, row)
        artists.shaded_curve(axes, lag, values[index], low[index], high[index], colour=colour)
        artists.level(axes, mean)
        if "sta_whitened" in encoding and encoding["sta_significant"].values[row] > 0:
            whitened = encoding["sta_whitened"].values[row, :, 0]
            scaled = whitened * np.abs(values[index] - mean).max() / np.abs(whitened).max()
            filter_lag = 1000 * encoding["filter_lag"].values
            axes.plot(filter_lag, mean + scaled, ":", color=INK, linewidth=1)
        axes.set_ylim(padded(value_range([values, low, high], 0), 0.08))


def _average_images(cells: list[Axes], encoding: xr.Dataset, rows: Array) -> None:
    names, spread = encoding["feature"].values, encoding["stimulus_sd"].values
    away = encoding["sta"][rows].values - encoding["stimulus_mean"].values
    scaled = away / np.where(spread > 0, spread, np.nan)
    extent = artists.cell_extent(1000 * encoding["lag"].values, np.arange(len(names)))
    for axes, values in zip(cells, scaled, strict=True):
        image = artists.heat(axes, values.T, symmetric_range(scaled), SIGNED, extent=extent)
        name_ticks(axes.yaxis, names, most=12)
        axes.yaxis.set_visible(axes.get_position().x0 == cells[0].get_position().x0)
    colour_bar(max(cells, key=lambda axes: axes.get_position().x0), image, "From the mean (SD)")


@figure(
    "Spike-triggered covariance",
    "Eigenvalues outside the grey band, which time-shifted spikes stay within, belong to filters "
    "that excite (above) or suppress (below). Where none is significant, the leading one is drawn "
    "faint.",
    needs=["stc_eigenvalue", "excitatory_filter", "suppressive_filter"],
)
def covariance(encoding: xr.Dataset) -> Figure:
    rows = modelled_units(encoding, "stc_null_high")
    drawing, cells = panels(
        (1, 1.2, 1.2), len(rows), height=1.15 if len(rows) > 1 else 2.0, gap=0.7, row_gap=0.58
    )
    for index, row in enumerate(rows):
        spectrum, *others = cells[3 * index : 3 * index + 3]
        values = encoding["stc_eigenvalue"].values[row]
        low, high = (encoding[f"stc_null_{end}"].values[row] for end in ("low", "high"))
        ranks, outside = np.arange(len(values)) + 1, (values < low) | (values > high)
        limits = padded((0.5, np.isfinite(values).sum() + 0.5), 0.03)
        artists.boxes(spectrum, limits, (low, high), PALE)
        artists.dots(spectrum, ranks[~outside], values[~outside], GREY, 2.5)
        artists.dots(spectrum, ranks[outside], values[outside], _colour(encoding, row), 5)
        spectrum.set(xlim=limits, ylim=padded(value_range(np.append(values, [low, high]), 0), 0.1))
        whole_ticks(spectrum.xaxis)
        describe(spectrum, "Rank", "Variance ratio", unit_name(encoding, row))
        for axes, kind in zip(others, ("excitatory", "suppressive"), strict=True):
            _filters(axes, encoding, row, kind)
    for axes in cells[:-3]:
        axes.set_xlabel("")
    return drawing


def _filters(axes: Axes, encoding: xr.Dataset, row: int, kind: str) -> None:
    count, lag = int(encoding[f"n_{kind}"].values[row]), 1000 * encoding["filter_lag"].values
    filters = encoding[f"{kind}_filter"].values[row, : np.clip(count, 1, MOST_FILTERS)]
    title = pluralize(count, f"{kind} filter") if count else f"No {kind} filter"
    if filters.shape[2] == 1:
        colour, styles = _colour(encoding, row) if count else FAINT, FILTER_STYLES[: len(filters)]
        artists.curves(axes, lag, filters[..., 0], colour, linestyles=styles, linewidths=1.3)
        describe(axes, "Time from the spike (ms)", "Weight", title)
        return
    parted = np.pad(filters, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    image = np.concatenate(parted)[:-1].T
    reach = symmetric_range(filters)[1] * (1 if count else 3)
    extent = (0.5, len(filters) + 0.5, -0.5, len(image) - 0.5)
    artists.heat(axes, image, (-reach, reach), SIGNED, extent=extent)
    fixed_ticks(axes.xaxis, np.arange(len(filters)) + 1)
    features = np.nan_to_num(encoding["filter_feature_index"].values[row]).astype(int)
    name_ticks(axes.yaxis, features, most=6)
    span = duration(-lag[0] / 1000)
    describe(axes, f"Filter, each over the last {span}", "Feature number", title)


@figure(
    "From stimulus to firing",
    "The stimulus along a unit's main filter, overall (grey) and before spikes; their ratio as a "
    "rate, along one filter and two; and the spikes in two components, where two lobes mean ON "
    "and OFF.",
    needs=["prior_density", "spike_density", "nonlinearity"],
)
def model(encoding: xr.Dataset) -> Figure:
    rows = modelled_units(encoding, "nonlinearity")
    views = {
        "prior_density": _densities,
        "nonlinearity": _rates,
        "ensemble": _ensemble,
        "nonlinearity_2d": _plane,
    }
    known = {
        name: np.isfinite(encoding[name].values[rows].reshape(len(rows), -1)).any(axis=1)
        for name in views
        if name in encoding
    }
    known = {name: has for name, has in known.items() if has.any()}
    height = 1.3 if len(rows) > 1 else 1.6
    drawing, cells = panels(
        len(known), len(rows), height=height, gap=0.7, row_gap=0.58, right=COLOUR_BAR
    )
    for column, (name, has) in enumerate(known.items()):
        for axes, row, drawn in zip(cells[column :: len(known)], rows, has, strict=True):
            if not drawn:
                axes.remove()
                continue
            views[name](axes, encoding, row)
            if row != rows[has][-1]:
                axes.set_xlabel("")
    return drawing


def _densities(axes: Axes, encoding: xr.Dataset, row: int) -> None:
    drive = encoding["drive"].values
    axes.fill_between(drive, encoding["prior_density"].values[row], color=PALE)
    axes.plot(drive, encoding["spike_density"].values[row], color=_colour(encoding, row))
    axes.set(xlim=drive[[0, -1]], ylim=(0, None))
    title = unit_name(encoding, row) + ", not driven" * (not is_driven(encoding)[row])
    describe(axes, DRIVE, "Density", title)


def _rates(axes: Axes, encoding: xr.Dataset, row: int) -> None:
    drive, rate = encoding["drive"].values, encoding["nonlinearity"].values[row]
    axes.plot(drive, rate, "o-", color=_colour(encoding, row), markersize=2.5)
    axes.set(xlim=drive[[0, -1]], ylim=(0, None))
    describe(axes, DRIVE, "Rate (Hz)", _bits(encoding["bits_per_spike"].values[row]))


def _ensemble(axes: Axes, encoding: xr.Dataset, row: int) -> None:
    points, turn = encoding["ensemble"].values[row], np.linspace(0, 2 * np.pi, 60)
    artists.dots(axes, points[:, 0], points[:, 1], _colour(encoding, row), 2.2, alpha=0.6)
    axes.plot(2 * np.cos(turn), 2 * np.sin(turn), "--", color=INK, linewidth=0.8)
    reach = max(1.1 * symmetric_range(points, 0.002)[1], 3)
    wide = reach * axes.bbox.width / axes.bbox.height
    axes.set(xlim=(-wide, wide), ylim=(-reach, reach))
    describe(axes, "Component 1 (SD)", "Component 2 (SD)", "Spikes; prior's 2 SD")


def _plane(axes: Axes, encoding: xr.Dataset, row: int) -> None:
    rate = encoding["nonlinearity_2d"].values[row].T
    extent = artists.cell_extent(encoding["drive_1"].values, encoding["drive_2"].values)
    image = artists.heat(axes, rate, (0, value_range(rate, 0.02)[1]), extent=extent)
    colour_bar(axes, image, "Rate (Hz)")
    describe(axes, DRIVE, "Filter 2 (SD)", _bits(encoding["bits_per_spike_2d"].values[row]))


def _bits(held_out: float) -> str:
    return f"{hundredths(float(held_out))} bits a spike" if np.isfinite(held_out) else ""
