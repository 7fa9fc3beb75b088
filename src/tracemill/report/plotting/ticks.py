"""Few and round ticks, and names that are thinned until they fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import (
    FixedFormatter,
    FixedLocator,
    Formatter,
    Locator,
    MaxNLocator,
    NullLocator,
)
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike

from tracemill.report.formatting import exact, scientific, shortened

# Lengths are in inches.
CHARACTER = 0.075
"""A generous width for one character of a tick label."""
TEXT_LINE, DIGIT_LINE, TICK_AND_PADS = 0.15, 0.11, 0.1
MOST_NAMES = 20
DECADE = (1, 2, 5, 10)
ROUND_STEPS = (1, 2, 3, 4, 5, 8, 10, 16, 20, 25, 32, 50, 64, 100)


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


class RoomyLocator(MaxNLocator):
    """Round values, of which only every few are kept where their labels are too long to fit.

    Those outside the view are left out, since matplotlib would build their artists unseen.
    """

    def __call__(self) -> Any:
        ticks, axis = np.asarray(super().__call__()), self.axis
        if not isinstance(axis, Axis) or len(ticks) < 2:
            return ticks
        (low, high), step = sorted(axis.get_view_interval()), ticks[1] - ticks[0]
        if isinstance(axis, XAxis):
            widest = max(map(text_width, ShortFormatter().format_ticks(ticks)))
            every = np.ceil(widest / (inches(axis) * step / (high - low)))
            ticks = ticks[np.rint(ticks / step) % every == 0]
        return ticks[(ticks >= low - 1e-6 * step) & (ticks <= high + 1e-6 * step)]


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


def text_width(text: str) -> float:
    """An upper estimate for a tick label. Capitals are wider, and East Asian signs wider still."""
    return CHARACTER * sum(
        1.6 if sign in "MWmw@%" or sign > "\u2e7f" else 1 + 0.2 * sign.isupper() for sign in text
    )


def inches(axis: Axis) -> float:
    box = axis.axes.bbox
    return float((box.width if isinstance(axis, XAxis) else box.height) / axis.axes.figure.dpi)


def _tick_count(axis: Axis) -> int:
    return int(np.clip(inches(axis) / (0.55 if isinstance(axis, XAxis) else 0.36), 3, 8))


def label_below(axis: Axis, depth: float = DIGIT_LINE) -> None:
    """Put an x axis's label under tick labels this deep, which spares measuring them again."""
    down = ScaledTranslation(0, -depth - TICK_AND_PADS, axis.axes.figure.dpi_scale_trans)
    axis.set_label_coords(0.5, 0, axis.axes.transAxes + down)


def round_ticks(axis: Axis) -> None:
    count = _tick_count(axis)
    axis.set_major_locator(RoomyLocator(count, steps=DECADE, min_n_ticks=2 + (count > 3)))
    axis.set_major_formatter(ShortFormatter())


def whole_ticks(axis: Axis) -> None:
    count = _tick_count(axis)
    axis.set_major_locator(RoomyLocator(count, steps=DECADE, integer=True, min_n_ticks=1))


def log_scale(axis: Axis) -> None:
    (axis.axes.set_xscale if isinstance(axis, XAxis) else axis.axes.set_yscale)("log")
    axis.set_major_formatter(ShortFormatter())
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
    inside = (ticks >= 0.999 * rows[0]) & (ticks <= 1.001 * rows[-1])
    ticks = ticks[inside] if len(rows) > 1 else rows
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
    side_by_side = isinstance(axis, XAxis) and not upright
    needed = _pitch(labels) if side_by_side else TEXT_LINE
    step = max(int(np.ceil(len(labels) * needed / inches(axis))), -(-len(labels) // most))
    step = next((each for each in ROUND_STEPS if each >= step), step)
    if upright:
        axis.set_tick_params(labelrotation=90)
        label_below(axis, max(map(text_width, labels[::step])))
    fixed_ticks(axis, at[::step], labels[::step])


def crowd(names: ArrayLike, limit: int, width: float) -> bool:
    """Whether these names would not all fit side by side."""
    labels = [shortened(name, limit) for name in np.asarray(names)]
    return len(labels) * _pitch(labels) > width


def _pitch(labels: Sequence[str]) -> float:
    return max(map(text_width, labels)) + 1.5 * CHARACTER
