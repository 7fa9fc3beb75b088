"""Figures of `entropy.nc`."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from natsort import natsorted

from tracemill.core.arrays import Array
from tracemill.errors import NotApplicable
from tracemill.report.elements import figure
from tracemill.report.formatting import pluralize
from tracemill.report.plotting import artists
from tracemill.report.plotting.channel_picks import mean_title, primary_rows
from tracemill.report.plotting.decimate import finite, mean_of_finite, padded, stride, value_range
from tracemill.report.plotting.panels import (
    BOTTOM,
    COLOUR_BAR,
    colour_bar,
    describe,
    legend,
    panels,
    room_for,
)
from tracemill.report.plotting.style import BLUE, INK, class_colours
from tracemill.report.plotting.ticks import crowd, name_ticks
from tracemill.report.plotting.time_axis import STRIP_PAD, TimeAxis

MOST_CHANNELS, MOST_LABELS = 16, 12
BANDS_INCHES = 5.7
MOST_VALUES, WINDOW_LIMITS = 1 << 21, (500, 10_000)
"""How much is read. Past that, every nth window stands for its neighbours."""


def _sample(entropy: xr.Dataset) -> tuple[slice, Array, Array, str]:
    """Which windows are shown; their mean entropy by band and overall; and what they are."""
    most = int(np.clip(MOST_VALUES // entropy["entropy"][0].size, *WINDOW_LIMITS))
    shown, rows = stride(entropy.sizes["window"], most), primary_rows(entropy, MOST_CHANNELS)
    bands = mean_of_finite(entropy["entropy"][shown].values[:, rows], 1)
    total = mean_of_finite(entropy["total_entropy"][shown].values[:, rows], 1)
    artists.require_values(total, "Every window is flat or has missing samples.")
    title = mean_title(entropy["channel"].values[rows])
    return shown, bands, total, title + f", one window in {shown.step}" * (shown.step > 1)


@figure(
    "Entropy over time",
    "Spectral entropy in each band, and below over the whole spectrum. It is near 1 where power is "
    "spread evenly, as in noise, and falls where one frequency dominates. Grey time is a pause "
    "or was left out.",
    needs=["entropy", "total_entropy", "window_start"],
    uses=["events"],
)
def bands(entropy: xr.Dataset, events: xr.Dataset | None = None) -> Figure:
    shown, values, total, title = _sample(entropy)
    if len(total) < 2:
        raise NotApplicable("The recording holds only one window.")
    start, stop = entropy["window_start"].values, entropy["window_stop"].values
    clock = TimeAxis(start[shown], np.maximum.reduceat(stop, np.arange(len(stop))[shown]))
    names = entropy["band"].values
    drawing, (top, bottom) = panels(
        1,
        (1.9, 0.8),
        height=1,
        left=room_for(names),
        right=COLOUR_BAR,
        row_gap=0.12,
        legend=clock.has_events(events),
    )
    colour_bar(top, clock.image(top, values.T), "Entropy")
    name_ticks(top.yaxis, names)
    describe(top, y="Band", title=title, pad=STRIP_PAD)
    clock.apply(top, labelled=False)
    clock.steps(bottom, total[None], INK)
    clock.apply(bottom)
    describe(bottom, y="Whole")
    legend(drawing, clock.mark_events(top, events))
    return drawing


@figure(
    "Distribution of entropy",
    "The median and quartiles of each band's entropy, and a histogram for the whole spectrum, by "
    "label where there are any. Bands in which the labels' bars do not overlap separate them.",
    needs=["entropy", "total_entropy", "window_start"],
    uses=["events"],
)
def distributions(entropy: xr.Dataset, events: xr.Dataset | None = None) -> Figure:
    shown, values, total, title = _sample(entropy)
    labels = entropy["label"][shown].values.astype(str)
    present = natsorted(set(labels[np.isfinite(total)].tolist()) - {""})[:MOST_LABELS]
    colours = class_colours(present, events) or {"": BLUE}
    names = entropy["band"].values
    upright = crowd(names, 12, BANDS_INCHES)
    bottom = room_for(names) + 0.05 if upright else BOTTOM
    drawing, (left, right) = panels((5, 2), height=2.0, legend=bool(present), bottom=bottom)
    n_edges = int(np.clip(np.sqrt(len(total) / len(colours)) * 1.5, 6, 30))
    edges = np.linspace(*value_range(total, 0), n_edges)
    for index, (label, colour) in enumerate(colours.items()):
        own = (labels == label) | (not label)
        at = np.arange(len(names)) + 0.7 * ((index + 0.5) / len(colours) - 0.5)
        _quartiles(left, at, values[own], colour, len(colours))
        counts = np.histogram(finite(total[own]), edges)[0]
        shares, tint = 100 * counts / counts.sum(), (colour, 0.18 * (len(colours) < 3))
        right.stairs(shares, edges, fill=True, facecolor=tint, edgecolor=colour, linewidth=1.1)
    left.set_xlim(-0.6, len(names) - 0.4)
    name_ticks(left.xaxis, names, upright=upright, most=32)
    describe(left, "Band", "Entropy", title)
    right.set(xlim=padded((edges[0], edges[-1])), ylim=(0, None))
    windows = pluralize(len(total), "window")
    describe(right, "Whole-spectrum entropy", "Share of the windows (%)", windows)
    legend(drawing, [(label, colours[label]) for label in present])
    return drawing


def _quartiles(axes: Axes, at: Array, values: Array, colour: str, n_labels: int) -> None:
    known = [finite(column) for column in values.T]
    low, median, high = np.array(
        [np.quantile(each, [0.25, 0.5, 0.75]) if len(each) else [np.nan] * 3 for each in known]
    ).T
    size = float(np.clip(260 / (len(at) * n_labels), 2.5, 5.5))
    artists.curves(axes, at[:, None], np.column_stack([low, high]), colour, linewidths=size / 3)
    artists.dots(axes, at, median, colour, size)
