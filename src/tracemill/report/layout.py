"""Figures with fixed margins, so that each is drawn once and never measured first."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import (
    FixedFormatter,
    FixedLocator,
    Formatter,
    Locator,
    MaxNLocator,
    NullLocator,
)
from numpy.typing import ArrayLike

from tracemill.report.wording import exact, scientific, shortened

# Lengths are in inches.
WIDTH = 10.0
LEFT, RIGHT, TOP, BOTTOM = 0.8, 0.25, 0.3, 0.48
COLOUR_BAR = 0.9
"""The room that a colour bar and its label take beside a panel."""
LEGEND = 0.24
CHARACTER = 0.075
"""A generous width for one character of a tick label."""
TEXT_LINE = 0.15
MOST_NAMES = 20
ROUND_STEPS = (1, 2, 3, 4, 5, 8, 10, 16, 20, 25, 32, 50, 64, 100)

Entry = tuple[str, str] | tuple[str, str, str]


class ReportFigure(Figure):
    """A Figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=110)
        return file.getvalue()


class ShortFormatter(Formatter):
    """Each tick in full, with no offset or power of ten set apart in a corner."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return exact(x)

    def format_ticks(self, values: Any) -> list[str]:
        ticks = np.array(values, float)
        if len(ticks) > 1:
            ticks[np.abs(ticks) < 1e-9 * np.abs(np.diff(ticks)).min()] = 0  # Rounding error.
        sizes = np.abs(ticks[ticks != 0])
        if len(sizes) and (sizes.max() >= 1e6 or sizes.min() < 1e-3):
            return [scientific(tick) for tick in ticks]
        return [exact(tick) for tick in ticks]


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
    top: float = TOP,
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
    top += LEGEND * legend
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


def room_for(names: ArrayLike, limit: int = 12) -> float:
    """The margin that holds these names as tick labels, and an axis label beyond them."""
    labels = [shortened(name, limit) for name in np.asarray(names)]
    return max(LEFT, 0.4 + max(map(text_width, labels), default=0))


def text_width(text: str) -> float:
    """An upper estimate for a tick label. Capitals are wider, and East Asian signs wider still."""
    return CHARACTER * sum(
        1.6 if sign in "MWmw@%" or sign > "\u2e7f" else 1 + 0.2 * sign.isupper() for sign in text
    )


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
    axis.set_major_locator(
        MaxNLocator(_tick_count(axis), steps=[1, 2, 5, 10], min_n_ticks=2 + (_tick_count(axis) > 3))
    )
    axis.set_major_formatter(ShortFormatter())


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(
        MaxNLocator(_tick_count(axis), steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )


def log_scale(axis: Axis) -> None:
    (axis.axes.set_xscale if _is_horizontal(axis) else axis.axes.set_yscale)("log")
    _round_ticks(axis)
    axis.set_major_locator(RoundLogLocator(_tick_count(axis) + 1))
    axis.set_minor_locator(NullLocator())


def fixed_ticks(axis: Axis, places: ArrayLike, labels: Sequence[str] | None = None) -> None:
    """Unlike `set_ticks`, this makes no artist for each tick."""
    axis.set_major_locator(FixedLocator(np.asarray(places, float).tolist()))
    if labels is not None:
        axis.set_major_formatter(FixedFormatter(labels))


def log_ticks(axis: Axis, values: ArrayLike) -> None:
    """Round ticks for rows 0, 1, 2, ... that stand for these log-spaced values."""
    rows = np.asarray(values)
    ticks = RoundLogLocator(_tick_count(axis) + 1).tick_values(rows[0], rows[-1])
    ticks = (
        ticks[(ticks >= 0.999 * rows[0]) & (ticks <= 1.001 * rows[-1])] if len(rows) > 1 else rows
    )
    places = np.interp(np.log(ticks), np.log(rows), np.arange(len(rows)))
    fixed_ticks(axis, places, [exact(float(f"{tick:.4g}")) for tick in ticks])


def name_ticks(
    axis: Axis,
    names: ArrayLike,
    places: ArrayLike | None = None,
    *,
    limit: int = 12,
    upright: bool = False,
    most: int = MOST_NAMES,
) -> None:
    """Name the rows or columns at 0, 1, 2, ...; where they crowd, only every few are named."""
    labels = [shortened(name, limit) for name in np.asarray(names)]
    at = np.arange(len(labels)) if places is None else np.asarray(places)
    side_by_side = _is_horizontal(axis) and not upright
    needed = max(map(text_width, labels)) + 1.5 * CHARACTER if side_by_side else TEXT_LINE
    step = max(int(np.ceil(len(labels) * needed / inches(axis))), -(-len(labels) // most))
    step = next((each for each in ROUND_STEPS if each >= step), step)
    if upright:
        axis.set_tick_params(labelrotation=90)
    fixed_ticks(axis, at[::step], labels[::step])


def describe(axes: Axes, x: str = "", y: str = "", title: str = "", *, pad: float = 4) -> None:
    """Label a panel. A title too long for it is shortened; `pad` raises it, in points."""
    if x:
        axes.set_xlabel(x)
    if y:
        axes.set_ylabel(y)
    if title:
        axes.set_title(shortened(title, int((inches(axes.xaxis) + 0.2) / 0.072)), pad=pad)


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


def legend(figure: Figure, entries: Sequence[Entry]) -> None:
    """One row of (name, colour) or (name, colour, style) above the panels.

    The style is a matplotlib line style, "o" or "X" for points, or "s" for an area. Entries that the
    row cannot hold are counted at its end.
    """
    if not entries:
        return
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
    if style in ("o", "s", "X"):
        size = 5 if style == "o" else 8
        return Line2D([], [], color=colour, marker=style, markersize=size, linestyle="none")
    return Line2D([], [], color=colour, linestyle=style, linewidth=2 if style == "-" else 1.2)


def is_lowest(axes: Axes, cells: Sequence[Axes]) -> bool:
    """Whether no panel of the grid lies under this one."""
    left = axes.get_position().x0
    return all(later.get_position().x0 != left for later in cells[cells.index(axes) + 1 :])


def outer_labels(cells: Sequence[Axes], x: str = "", y: str = "") -> None:
    """Keep a grid's axis labels only along its left and lower edges."""
    for axes in cells:
        leftmost = axes.get_position().x0 == cells[0].get_position().x0
        axes.set_xlabel((x or axes.get_xlabel()) if is_lowest(axes, cells) else "")
        axes.set_ylabel((y or axes.get_ylabel()) if leftmost else "")
