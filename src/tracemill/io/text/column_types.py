"""Which columns of a text recording are channels, and which are times, counters or text."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tracemill.io.assemble.timestamps import epoch_unit
from tracemill.io.lazy_arrays import Stored
from tracemill.io.text.cells import CellKind
from tracemill.io.text.numbers import SECONDS_IN, TIME_NAME
from tracemill.io.text.titles import NOTES_NAME, UNIT, Titles
from tracemill.settings.vocabulary import UNKNOWN_UNIT

ColumnKind = Literal["channel", "time", "counter", "text", "blank"]

COUNTER_NAME = re.compile(
    r"(?i)((sample|packet|package|frame|row)s?[ _]?)?"
    r"(index|idx|counter|count|number|num|no\.?|id|#)"
    r"|samples?|packet|(sub ?)?frame|row|trial|sweep|epoch|unnamed.*"
)
CLOCK_NAME = re.compile(r"(?i)time|date|clock")
AXIS_NAME = re.compile(r"(?i)x([ _-]?(axis|values?))")
NAME_AND_UNIT = re.compile(r"(.+?)\s*[(\[](.+)[)\]]")
STEADY_SHARE = 0.9
"""The share of its steps in which a counter adds one, or a nameless clock adds its usual step."""
FEWEST_ROWS = 8
"""In fewer rows a signal could rise steadily by chance."""
DAY_S = 86400.0


@dataclass(frozen=True)
class Column:
    """`title` is the header's cell or the column's number; `name` is blank with no header."""

    index: int
    title: str
    name: str
    unit: str
    kind: ColumnKind
    unit_s: float | None = None
    wraps_at: float | None = None


def name_columns(
    titles: Titles, kinds: list[CellKind], opening: NDArray[np.float64]
) -> list[Column]:
    """Judge each column by its header and by the file's first rows. Numeric times come first."""
    columns: list[Column] = []
    clocks = []
    for index, cells in enumerate(kinds):
        title = titles.names[index] if index < len(titles.names) else ""
        name, unit = title, titles.units[index] if index < len(titles.units) else UNKNOWN_UNIT
        if (parts := NAME_AND_UNIT.fullmatch(title)) and UNIT.fullmatch(parts[2]):
            name, unit = parts.groups()
        column = Column(index, title or f"column {index + 1}", name, unit, "text")
        values = opening[:, index]
        if cells == "clock":
            wraps_at = DAY_S if np.nanmax(values, initial=0) < DAY_S else None
            kind: ColumnKind = "time" if np.nanmax(values, initial=0) > values[0] else "text"
            clocks.append(replace(column, kind=kind, unit_s=1.0, wraps_at=wraps_at))
        elif cells != "text":
            leads = not any(earlier.kind in ("channel", "time") for earlier in columns)
            unit_s = SECONDS_IN.get(unit.lower()) or SECONDS_IN.get(title.lower())
            unit_s = unit_s or (1.0 if AXIS_NAME.fullmatch(title) and titles.rate_hz else None)
            kind = _kind_of_numbers(title, values, leads, len(kinds) == 1, unit_s is not None)
            columns.append(replace(column, kind=kind, unit_s=unit_s))
        else:
            columns.append(column)
    return columns + clocks


def _kind_of_numbers(
    title: str, values: NDArray[np.float64], leads: bool, alone: bool, in_time_units: bool
) -> ColumnKind:
    if np.isnan(values).all():
        return (
            "channel"
            if title and not (AXIS_NAME.fullmatch(title) or NOTES_NAME.fullmatch(title))
            else "blank"
        )
    steps = np.diff(values[np.isfinite(values)])
    rises = len(steps) > 0 and np.mean(steps >= 0) >= STEADY_SHARE and bool((steps > 0).any())
    if (TIME_NAME.fullmatch(title) and (rises or len(title) > 2)) or (
        in_time_units and rises and not alone
    ):
        return "time"
    if COUNTER_NAME.fullmatch(title) and (rises or not steps.any() or (leads and _counts(steps))):
        return "counter"
    if alone or not rises or len(values) < FEWEST_ROWS:
        return "channel"
    wraps = _counts(steps) and (steps < 0).any()
    if (wraps or np.mean(steps == 1) >= STEADY_SHARE) and not epoch_unit(values[0]):
        return "counter"
    if epoch_unit(values[0]) or CLOCK_NAME.search(title):
        return "time"
    # Rounding can make a clock's steps alternate between two sizes.
    even = np.mean(np.abs(steps - np.median(steps)) <= 0.5 * np.median(steps)) >= STEADY_SHARE
    return "time" if leads and even and np.mean(steps > 0) > 0.99 else "channel"


def _counts(steps: NDArray[np.float64]) -> bool:
    """Whether these are the steps of a counter that adds one or two, and may wrap."""
    return len(steps) > 0 and any(
        np.mean((steps == size) | (steps < 0)) >= STEADY_SHARE and np.mean(steps == size) > 0.45
        for size in (1, 2)
    )


def unwrap_counter(counter: Stored) -> NDArray[np.float64] | None:
    """The sample numbers that a counter gives, unwrapped; None unless it counts samples.

    It may count in twos, as where two boards take turns.
    """
    values = counter[:]
    steps = np.diff(values)
    size = next(
        (size for size in (1, 2) if len(steps) and np.mean(steps == size) >= STEADY_SHARE), 0
    )
    if not size or not np.isfinite(values).all():
        return None
    steps[steps < 0] += np.ptp(values) + size
    return np.append(0.0, np.cumsum(np.maximum(steps // size, 1)))
