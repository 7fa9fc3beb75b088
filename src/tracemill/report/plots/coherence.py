"""The figure of `spectra.nc` that shows how channels relate."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from tracemill.report import marks
from tracemill.report.layout import (
    BOTTOM,
    COLOUR_BAR,
    Entry,
    colour_bar,
    describe,
    legend,
    panels,
    room_for,
)
from tracemill.report.records import figure
from tracemill.report.sampling import log_thinned, mean_of_finite, spread
from tracemill.report.style import BLUE, FAINT, RED
from tracemill.report.ticks import log_scale
from tracemill.report.wording import counted, hertz, number, percent

MOST_CHANNELS = 12
MOST_CURVES = 10


@figure(
    "Coherence",
    "How consistently two channels keep their phase and amplitude relation, from 0 to 1. "
    "Unrelated signals stay under the dashed level; a high floor at every frequency points to a "
    "shared reference.",
    needs=["coherence", "coherence_threshold"],
)
def coherence(spectra: xr.Dataset) -> Figure:
    names, frequency = spectra["channel_a"].values, spectra["frequency"].values
    rows = spread(len(names), MOST_CHANNELS)
    measured = spectra["coherence"].values
    among = measured[np.ix_(rows, rows)]
    pairs = among[np.triu_indices(len(rows), 1)]
    marks.require_values(pairs[:, 1:], "No pair of the channels shown has signal.")
    mean, threshold = mean_of_finite(pairs, 0), float(spectra["coherence_threshold"])
    peak = 1 + int(np.nanargmax(mean[1:]))
    margin = room_for(names, 10)
    sizes = (2.2, 1) if len(names) > 2 else 1
    drawing, row = panels(
        sizes,
        height=2.2,
        legend=True,
        gap=margin,
        right=COLOUR_BAR,
        bottom=max(BOTTOM, margin - 0.2),
    )
    row[0].plot(*log_thinned(frequency, mean), color=BLUE)
    entries: list[Entry] = [(f"{names[0]} with {names[1]}", BLUE)]
    if len(pairs) > 1:
        marks.curves(
            row[0],
            *log_thinned(frequency, pairs[spread(len(pairs), MOST_CURVES)]),
            FAINT,
            linewidths=0.5,
            zorder=1,
        )
        entries = [(f"mean of {counted(len(pairs), 'pair')}", BLUE), ("single pairs", FAINT)]
    marks.level(row[0], threshold, RED)
    log_scale(row[0].xaxis)
    row[0].set(xlim=(frequency[1], frequency[-1]), ylim=(0, 1.02))
    describe(row[0], "Frequency (Hz)", "Coherence", f"Highest at {hertz(frequency[peak])}")
    if len(names) > 2:
        weights = (1 / frequency[1:] / np.sum(1 / frequency[1:])).astype(np.float32)
        matrix = np.where(np.eye(len(names)), np.nan, measured[..., 1:] @ weights)
        colour_bar(row[1], marks.heat(row[1], matrix, (0, 1)), "Coherence")
        marks.name_matrix(row[1], names)
        describe(row[1], title="Each pair, mean of the octaves")
    level = f"{percent(spectra.attrs['confidence'])} significance level, {number(threshold)}"
    legend(drawing, [*entries, (level, RED, "--")])
    return drawing
