"""Marks that many figures share. Each is one collection or image, however much it shows."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike

from tracemill.core.arrays import Array
from tracemill.errors import NotApplicable
from tracemill.report.formatting import pluralize
from tracemill.report.plotting.decimate import finite, log_thinned, padded, value_range
from tracemill.report.plotting.panels import Entry
from tracemill.report.plotting.style import GREY, INK, MAGNITUDE, PALE, RED
from tracemill.report.plotting.ticks import crowd, inches, log_scale, name_ticks, whole_ticks

Colours = str | Sequence[str] | Array

DOT: dict[str, Any] = {"marker": "o", "markeredgewidth": 0, "linestyle": "none"}
MOST_DECADES = 14
SMALLEST_EIGENVALUE = 1e-10
"""As a share of the largest. Below it lies only the rounding of float32 samples."""


def require_values(values: ArrayLike, reason: str) -> None:
    """Give a reason in place of an empty panel."""
    if not np.isfinite(values).any():
        raise NotApplicable(reason)


def curves(axes: Axes, x: ArrayLike, y: ArrayLike, colours: Colours, **style: Any) -> None:
    """One line for each row of `y`."""
    points = np.stack(np.broadcast_arrays(x, np.atleast_2d(y)), axis=-1)
    axes.add_collection(LineCollection(list(points), colors=colours, **style))
    axes.autoscale_view()


def shaded_curve(axes: Axes, x: Array, y: Array, low: Array, high: Array, *, colour: str) -> None:
    """A line within its confidence band."""
    axes.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0)
    axes.plot(x, y, color=colour)


def dots(
    axes: Axes, x: ArrayLike, y: ArrayLike, colour: str, size: float = 4, **style: Any
) -> None:
    """Points with no outline. They are round unless `style` names a marker."""
    axes.plot(x, y, color=colour, markersize=size, **DOT | style)


def boxes(
    axes: Axes, across: tuple[Any, Any], up: tuple[Any, Any], colours: Colours, **style: Any
) -> None:
    """Rectangles with these (left, right) and (bottom, top) edges."""
    left, right, bottom, top = np.broadcast_arrays(*map(np.atleast_1d, (*across, *up)))
    corners = np.stack([[left, bottom], [right, bottom], [right, top], [left, top]])
    shapes = PolyCollection(corners.transpose(2, 0, 1), facecolors=colours, **style)  # type: ignore[arg-type]
    axes.add_collection(shapes, autolim="transform" not in style)


def histogram(axes: Axes, centres: Array, counts: Array, colour: str) -> None:
    """Filled bars of equal width, on an axis that starts at 0."""
    half = (centres[-1] - centres[0]) / (2 * len(centres) - 2) if len(centres) > 1 else 0.5
    edges = np.append(centres - half, centres[-1] + half)
    outline = np.column_stack([edges.repeat(2), np.pad(np.nan_to_num(counts).repeat(2), 1)])
    axes.add_collection(PolyCollection([outline], facecolors=colour))
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, 1.08 * outline[:, 1].max() or 1))


def level(axes: Axes, y: float, colour: str = GREY) -> None:
    """A dashed horizontal line: zero, chance or a threshold."""
    axes.axhline(y, color=colour, linewidth=0.9, linestyle="--")


def moment(axes: Axes, x: float, colour: str = GREY) -> None:
    """A dashed vertical line."""
    axes.axvline(x, color=colour, linewidth=0.9, linestyle="--")


def heat(
    axes: Axes,
    values: Array,
    limits: tuple[float, float] | None = None,
    colours: str = MAGNITUDE,
    **placing: Any,
) -> AxesImage:
    """An image of `values` shaped (row, column), grey where they are missing."""
    low, high = limits or value_range(values)
    scale = mpl.colormaps[colours].with_extremes(bad=PALE)
    return axes.imshow(values, scale, vmin=low, vmax=high, **placing)


def cell_extent(x: Array, y: Array) -> tuple[float, float, float, float]:
    """The outer edges of an image whose cells have these evenly spaced centres."""
    halves = [(at[-1] - at[0]) / (2 * len(at) - 2) if len(at) > 1 else 0.5 for at in (x, y)]
    return x[0] - halves[0], x[-1] + halves[0], y[0] - halves[1], y[-1] + halves[1]


def name_matrix(axes: Axes, names: ArrayLike, limit: int = 10) -> None:
    """Name a square image's rows from the top, and its columns, upright if they would crowd."""
    labels = np.asarray(names)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    name_ticks(axes.yaxis, labels, limit=limit)
    upright = crowd(labels, limit, inches(axes.xaxis))
    name_ticks(axes.xaxis, labels, limit=limit, upright=upright)


def spectrum_axes(axes: Axes, frequency: Array, density: Array) -> None:
    """Logarithmic axes that hold `density`, shaped (..., frequency), but for a filter's skirt."""
    at, values = log_thinned(frequency, density)
    passed = finite(values[..., at <= max(0.8 * at[-1], at[0])])
    if not (passed > 0).any():
        raise NotApplicable("The signal has no power above 0 Hz.")
    top = 2 * float(finite(values).max())
    bottom = max(float(passed[passed > 0].min()) / 3, top / 10**MOST_DECADES)
    frequency_axis(axes, at[0], max(at[-1], 1.5 * at[0]))
    log_scale(axes.yaxis)
    axes.set_ylim(bottom, top)


def frequency_axis(axes: Axes, low: float, high: float) -> None:
    """Logarithmic frequency along x."""
    log_scale(axes.xaxis)
    axes.set(xlim=(low, high), xlabel="Frequency (Hz)")


def name_rows(axes: Axes, names: ArrayLike, limit: int = 12) -> None:
    """Name the rows at 0, −1, −2, ..."""
    name_ticks(axes.yaxis, names, -np.arange(len(np.asarray(names))), limit=limit)


def cloud(axes: Axes, x: Array, y: Array, colours: Array) -> None:
    """Many dots, drawn colour by colour, on axes that leave out only the farthest few."""
    size = float(np.clip(90 / np.sqrt(len(x)), 2.0, 5.5))
    for colour in dict.fromkeys(colours):
        dots(axes, x[colours == colour], y[colours == colour], colour, size, alpha=0.75)
    tail = 0.001 if len(x) > 1000 else 0.0
    axes.set(xlim=padded(value_range(x, tail)), ylim=padded(value_range(y, tail)))


def eigenvalues(axes: Axes, values: Array) -> None:
    """A descending spectrum on a logarithmic axis, without the values that are rounding error."""
    shown = values[values > values[0] * SMALLEST_EIGENVALUE]
    size = 3.5 if len(shown) <= 64 else 1.5
    axes.plot(np.arange(len(shown)) + 1, shown, "o-", color=INK, markersize=size, linewidth=0.7)
    log_scale(axes.yaxis)
    whole_ticks(axes.xaxis)
    axes.set(xlim=padded((0.7, len(shown) + 0.3), 0.02), ylim=(shown[-1] / 1.5, shown[0] * 1.5))


def distances(axes: Axes, at: Array, distance: Array, unusual: Array) -> list[Entry]:
    """Each window's distance from a subspace. Returns the legend of the unusual ones."""
    flagged = unusual.astype(bool)
    dots(axes, at[~flagged], distance[~flagged], GREY, 2.5 if len(at) > 100 else 4)
    dots(axes, at[flagged], distance[flagged], RED, 4.5)
    axes.set_ylim(0, 1.08 * value_range(distance, 0)[1])
    return [(pluralize(flagged.sum(), "unusual window"), RED, "o")] if flagged.any() else []
