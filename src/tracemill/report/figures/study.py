"""The figure of the study's page."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tracemill.core.arrays import Array
from tracemill.report.elements import figure
from tracemill.report.plotting import artists
from tracemill.report.plotting.decimate import padded, value_range
from tracemill.report.plotting.panels import describe, grid, is_lowest, legend, room_for
from tracemill.report.plotting.style import BLUE, GREY, ORANGE
from tracemill.report.plotting.ticks import crowd, log_scale, name_ticks

PANEL_INCHES = 2.4
LOGARITHMIC_FROM = 30
"""The ratio of the largest value to the smallest."""


@figure(
    "Key metrics across sessions",
    "One dot for each session, in order of name, around the dashed median. A trend suggests a "
    "change in the preparation or the rig, and orange dots are outliers.",
    needs=["value"],
)
def metrics(study: xr.Dataset) -> Figure:
    """`value` and `outlier` are shaped (metric, session). No axis spans less than `notable`."""
    names, labels = study["session"].values, study["metric"].values
    margin = room_for(names, 14)
    upright = crowd(names, 14, PANEL_INCHES)
    drawing, cells = grid(
        len(labels),
        3,
        height=1.15,
        gap=0.7,
        row_gap=0.45,
        bottom=margin - 0.15 if upright else 0.35,
        legend=True,
    )
    for row, axes in enumerate(cells):
        _values(axes, *(study[name].values[row] for name in ("value", "outlier", "notable")))
        describe(axes, title=labels[row])
        if is_lowest(axes, cells):
            name_ticks(axes.xaxis, names, limit=14, upright=upright)
        else:
            axes.set_xticks([])
    outliers = [("outlier", ORANGE, "o")] * bool(study["outlier"].any())
    legend(drawing, [("session", BLUE, "o"), ("median", GREY, "--"), *outliers])
    return drawing


def _values(axes: Axes, values: Array, unusual: Array, notable: Array) -> None:
    at, (low, high) = np.arange(len(values)), value_range(values, 0)
    size = float(np.clip(40 / np.sqrt(len(at)), 2.5, 6))
    artists.dots(axes, at[~unusual], values[~unusual], BLUE, size)
    artists.dots(axes, at[unusual], values[unusual], ORANGE, 6.5)
    artists.level(axes, float(np.nanmedian(values)))
    axes.set_xlim(padded((-0.5, len(at) - 0.5), 0.02))
    if high > LOGARITHMIC_FROM * low > 0:
        log_scale(axes.yaxis)
        axes.set_ylim(low / 2, high * 2)
    else:
        axes.set_ylim(padded((min(low, max(high - float(notable), 0)), high), 0.12))
