"""Traces one under the other, as an electrophysiologist reads them."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from tracemill.core.arrays import Array
from tracemill.report.formatting import labelled, number, shortened, unit_text
from tracemill.report.plotting.artists import Colours, curves, name_rows
from tracemill.report.plotting.decimate import extremes, median_of_finite, padded, value_range
from tracemill.report.plotting.panels import describe
from tracemill.report.plotting.style import INK
from tracemill.report.plotting.ticks import fixed_ticks, inches

UNLIKE_ROWS = 30.0
"""Where one trace is this many times the typical one, each gets a scale of its own."""
PIXELS_AN_INCH = 110


class StackedTraces:
    """A scale for traces shaped (time, row) that holds all but a `tail` of their values."""

    def __init__(self, values: Array, unit: str, tail: float) -> None:
        heights = np.array([np.diff(value_range(row, tail))[0] for row in values.T])
        varying = heights[np.fmax.reduce(values) > np.fmin.reduce(values)]
        varying = varying if len(varying) else heights
        self.unit, self.centres = unit, median_of_finite(values.T)
        self.alike = unit != "mixed" and varying.max() < UNLIKE_ROWS * np.median(varying)
        tall = float(f"{1.1 * np.quantile(varying, 0.75, method='higher'):.2g}")
        self.spacing = np.full(len(heights), tall) if self.alike else 1.1 * heights

    def place(self, values: Array, centres: Array | None = None) -> Array:
        """Heights on the panel, where the rows' `centres` lie at 0, −1, −2, ..."""
        centres = self.centres if centres is None else centres
        return (values - centres) / self.spacing - np.arange(values.shape[1])

    def draw(self, axes: Axes, time: Array, values: Array, colours: Colours = INK) -> None:
        """Draw these values, each row centred on its own median."""
        heights = self.place(values, median_of_finite(values.T))
        pixels = int(PIXELS_AN_INCH * inches(axes.xaxis))
        if len(time) > 2 * pixels:
            at, low, high = extremes(time, heights, pixels)
            curves(axes, at.repeat(2), _zigzag(low, high).T, colours, linewidths=0.5)
        else:
            curves(axes, time, heights.T, colours, linewidths=0.6)
        self.fit(axes, heights)

    def fit(self, axes: Axes, heights: Array) -> None:
        """Make room for the outer rows' peaks, within reason."""
        lowest, highest = padded(value_range(heights, 0), 0.02)
        last = 1 - len(self.spacing)
        axes.set_ylim(np.clip(lowest, last - 2, last - 0.6), np.clip(highest, 0.6, 2))

    def name(self, axes: Axes, names: ArrayLike) -> None:
        """Name the rows and give their scale. A lone row gets an ordinary axis instead."""
        if len(self.spacing) > 1:
            name_rows(axes, names)
            apart = f"Rows {number(self.spacing[0])} {unit_text(self.unit)}".strip() + " apart"
            describe(axes, y=apart if self.alike else "Each on its own scale")
            return
        low, high = np.array(axes.get_ylim()) * self.spacing[0] + self.centres[0]
        ticks = np.asarray(axes.yaxis.get_major_locator().tick_values(low, high))
        labels = axes.yaxis.get_major_formatter().format_ticks(list(ticks))
        fixed_ticks(axes.yaxis, self.place(ticks[:, None]).ravel(), labels)
        describe(axes, y=labelled(shortened(np.asarray(names)[0]), self.unit))


def _zigzag(low: Array, high: Array) -> Array:
    """Minima and maxima in turn. Every other bin is reversed, which halves the strokes to draw."""
    pairs = np.stack([low, high], axis=1)
    pairs[1::2] = pairs[1::2, ::-1]
    return pairs.reshape(-1, *low.shape[1:])
