"""Figures with fixed margins, so that each is drawn once and never measured first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from tracemill.report.images import png_bytes
from tracemill.report.wording import exact, shortened

# Lengths are in inches.
WIDTH = 10.0
LEFT, RIGHT, TOP, BOTTOM = 0.8, 0.25, 0.3, 0.48
NAMES = 1.3
"""A left margin that holds a shortened name beside each row."""
COLOUR_BAR = 0.9
"""The room that a colour bar and its label take beside a panel."""
LEGEND = 0.24
CHARACTER = 0.075
"""A generous width for one character of a tick label."""
TEXT_LINE = 0.15


class ReportFigure(Figure):
    """A Figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        return png_bytes(self, 110)


class RoundLogLocator(Locator):
    """At most `count` round values on a logarithmic axis."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __call__(self) -> Any:
        assert self.axis is not None
        return self.tick_values(*self.axis.get_view_interval())

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = sorted((vmin, vmax))
        decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
        for steps in ((1, 2, 5), (1, 3), (1,)):
            ticks = np.outer(decades, steps).ravel()
            ticks = ticks[(ticks >= low * 0.999) & (ticks <= high * 1.001)]
            if len(ticks) <= self.count:
                break
        if len(ticks) < 2:
            return MaxNLocator(3).tick_values(low, high)
        return ticks[:: -(-len(ticks) // self.count)]

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        low, high = sorted((v0, v1))
        if not (np.isfinite(high) and high > 0):
            return 1.0, 10.0
        low = low if low > 0 else high / 1000
        return (low, high) if low < high else (low / 2, high * 2)


def panels(
    columns: int | Sequence[float] = 1,
    rows: int | Sequence[float] = 1,
    *,
    height: float = 2.1,
    count: int | None = None,
    left: float = LEFT,
    right: float = RIGHT,
    bottom: float = BOTTOM,
    gap: float | Sequence[float] = 0.9,
    row_gap: float = TOP + BOTTOM,
    legend: bool = False,
    widest: float = WIDTH,
) -> tuple[Figure, list[Axes]]:
    """A grid of panels in reading order, of which only the first `count` are made.

    `columns` and `rows` are counts or relative sizes. A row of size 1 is `height` inches high, and
    no column is wider than `widest`.
    """
    widths = np.ones(columns) if isinstance(columns, int) else np.array(columns, float)
    heights = height * (np.ones(rows) if isinstance(rows, int) else np.array(rows, float))
    gaps = np.broadcast_to(gap, len(widths) - 1)
    widths = np.minimum(widths * (WIDTH - left - right - gaps.sum()) / widths.sum(), widest)
    top = TOP + LEGEND * legend
    total = top + heights.sum() + row_gap * (len(heights) - 1) + bottom
    lefts = left + np.cumsum([0, *(widths[:-1] + gaps)])
    bottoms = total - top - np.cumsum(heights + row_gap) + row_gap
    figure = ReportFigure((WIDTH, total))
    boxes = [
        (x / WIDTH, y / total, wide / WIDTH, high / total)
        for y, high in zip(bottoms, heights, strict=True)
        for x, wide in zip(lefts, widths, strict=True)
    ]
    return figure, [_add_panel(figure, box) for box in boxes[:count]]


def grid(count: int, columns: int = 4, **options: Any) -> tuple[Figure, list[Axes]]:
    """`count` like panels, in rows of equal length as far as possible."""
    rows = -(-count // columns)
    return panels(-(-count // rows), rows, count=count, **{"widest": 4.0} | options)


def _add_panel(figure: Figure, box: tuple[float, float, float, float]) -> Axes:
    axes = figure.add_axes(box)
    for axis in (axes.xaxis, axes.yaxis):
        _round_ticks(axis)
    return axes


def inches(axis: Axis) -> float:
    box = axis.axes.bbox
    return float((box.width if _is_horizontal(axis) else box.height) / axis.axes.figure.dpi)


def _is_horizontal(axis: Axis) -> bool:
    return axis is axis.axes.xaxis


def _tick_count(axis: Axis) -> int:
    return int(np.clip(inches(axis) / (0.55 if _is_horizontal(axis) else 0.36), 3, 8))


def _round_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(_tick_count(axis), steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: exact(value)))


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(
        MaxNLocator(_tick_count(axis), steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )


def log_scale(axis: Axis) -> None:
    (axis.axes.set_xscale if _is_horizontal(axis) else axis.axes.set_yscale)("log")
    _round_ticks(axis)
    axis.set_major_locator(RoundLogLocator(_tick_count(axis) + 1))
    axis.set_minor_locator(NullLocator())


def name_ticks(
    axis: Axis, names: ArrayLike, places: ArrayLike | None = None, *, limit: int = 12
) -> None:
    """Name the rows or columns at 0, 1, 2, ...; where they crowd, only every few are named."""
    labels = [shortened(name, limit) for name in np.asarray(names)]
    at = np.arange(len(labels)) if places is None else np.asarray(places)
    needed = CHARACTER * (max(map(len, labels)) + 1.5) if _is_horizontal(axis) else TEXT_LINE
    step = max(int(np.ceil(len(labels) * needed / inches(axis))), -(-len(labels) // 24))
    axis.set_ticks(at[::step], labels[::step])


def describe(axes: Axes, x: str = "", y: str = "", title: str = "") -> None:
    """Label a panel. A title too long for it is shortened."""
    if x:
        axes.set_xlabel(x)
    if y:
        axes.set_ylabel(y)
    if title:
        axes.set_title(shortened(title, int((inches(axes.xaxis) + 0.2) / 0.072)))


def colour_bar(axes: Axes, image: ScalarMappable, label: str) -> None:
    """A scale to the right of a panel, which needs `COLOUR_BAR` inches there."""
    box, figure = axes.get_position(), axes.figure
    bar = figure.add_axes((box.x1 + 0.08 / WIDTH, box.y0, 0.1 / WIDTH, box.height))
    low, high = image.get_clim()
    bar.imshow(np.linspace(0, 1, 128)[:, None], image.get_cmap(), extent=(0, 1, low, high))
    bar.set_label("colour bar")
    bar.set_frame_on(False)
    bar.xaxis.set_visible(False)
    bar.yaxis.tick_right()
    bar.yaxis.set_label_position("right")
    _round_ticks(bar.yaxis)
    bar.set_ylabel(label)


def legend(figure: Figure, entries: Sequence[tuple[str, str] | tuple[str, str, str]]) -> None:
    """One row of (name, colour) or (name, colour, style) above the panels.

    The style is a matplotlib line style, "o" for dots or "s" for a shaded area. Entries that the
    row cannot hold are counted at its end.
    """
    limit = 60 if len(entries) <= 3 else 32 if len(entries) <= 6 else 14
    names = [shortened(entry[0], limit) for entry in entries]
    ends = np.cumsum([0.36 + 0.066 * len(name) for name in names])
    room = WIDTH - LEFT - 0.1
    shown = len(names) if ends[-1] <= room else int(np.searchsorted(ends, room - 1.1))
    handles = [_handle(*entry[1:]) for entry in entries[:shown]]
    if shown < len(names):
        handles.append(_handle("none"))
        names[shown:] = [f"and {len(names) - shown} more"]
    corner = (LEFT / WIDTH - 0.005, 1 - 0.02 / figure.get_figheight())
    figure.legend(handles, names, loc="upper left", bbox_to_anchor=corner, ncols=len(names))


def _handle(colour: str, style: str = "-") -> Line2D:
    if style in ("o", "s"):
        size = 5 if style == "o" else 8
        return Line2D([], [], color=colour, marker=style, markersize=size, linestyle="none")
    return Line2D([], [], color=colour, linestyle=style, linewidth=2 if style == "-" else 1.2)
