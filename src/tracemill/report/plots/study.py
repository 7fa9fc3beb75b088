"""The figure of the study's page."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from tracemill.report import marks
from tracemill.report.layout import describe, grid, is_lowest, legend, room_for
from tracemill.report.records import figure
from tracemill.report.sampling import padded, value_range
from tracemill.report.style import BLUE, GREY, ORANGE
from tracemill.report.ticks import name_ticks

MOST_PANELS = 12


@figure(
    "Key metrics across sessions",
    "One dot for each session, in order of name, around the dashed median. A trend suggests a "
    "change in the preparation or the rig, and orange dots are outliers.",
    needs=["value"],
)
def metrics(study: xr.Dataset) -> Figure:
    """`value` and `outlier` are shaped (metric, session), and each metric's name is its label."""
    names, values, unusual = (study[name].values for name in ("session", "value", "outlier"))
    labels = study["metric"].values[:MOST_PANELS]
    margin = room_for(names, 14)
    drawing, cells = grid(
        len(labels), 3, height=1.15, gap=0.7, row_gap=0.45, bottom=margin - 0.15, legend=True
    )
    at = np.arange(len(names))
    for axes, label, row, odd in zip(cells, labels, values, unusual, strict=False):
        size = float(np.clip(40 / np.sqrt(len(names)), 2.5, 6))
        marks.dots(axes, at[~odd], row[~odd], BLUE, size)
        marks.dots(axes, at[odd], row[odd], ORANGE, 6.5)
        marks.level(axes, float(np.nanmedian(row)))
        axes.set(
            xlim=padded((-0.5, len(names) - 0.5), 0.02), ylim=padded(value_range(row, 0), 0.12)
        )
        describe(axes, title=label)
        if is_lowest(axes, cells):
            name_ticks(axes.xaxis, names, limit=14, upright=True)
        else:
            axes.set_xticks([])
    legend(
        drawing,
        [("session", BLUE, "o"), ("median", GREY, "--")]
        + [("outlier", ORANGE, "o")] * bool(unusual.any()),
    )
    return drawing
