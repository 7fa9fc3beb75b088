"""Which columns of a text recording are channels, and which are times, counters or text."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracemill.io.assemble.timestamps import epoch_unit
from tracemill.io.lazy_arrays import Stored
from tracemill.io.text.header import CLOCK_TIME, ISO_DATE, UNIT, Head
from tracemill.io.text.numbers import TIME_NAME
from tracemill.settings.vocabulary import UNKNOWN_UNIT

ColumnKind = Literal["channel", "time", "counter", "text", "blank"]

COUNTER_NAME = re.compile(
    r"(?i)((sample|packet|package|frame|row)s?[ _]?)?"
    r"(index|idx|counter|count|number|num|no\.?|id|#)|samples?|packet|frame|row|trial|sweep|epoch|unnamed.*"
)
CLOCK_NAME = re.compile(r"(?i)time|date|clock")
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


def name_columns(head: Head, opening: NDArray[np.float64]) -> list[Column]:
    """Judge each column by its header and by the file's first rows. Numeric times come first."""
    columns: list[Column] = []
    clocks = []
    for index, cells in enumerate(head.kinds):
        title = head.names[index] if index < len(head.names) else ""
        name, unit = title, head.units[index] if index < len(head.units) else UNKNOWN_UNIT
        if (parts := NAME_AND_UNIT.fullmatch(title)) and UNIT.fullmatch(parts[2]):
            name, unit = parts.groups()
        elif unit != UNKNOWN_UNIT and TIME_NAME.fullmatch(f"{title} ({unit})"):
            title = f"{title} ({unit})"
        column = Column(index, title or f"column {index + 1}", name, unit, "text")
        values = opening[:, index]
        if cells == "clock":
            wraps_at = DAY_S if np.nanmax(values, initial=0) < DAY_S else None
            kind: ColumnKind = "time" if np.nanmax(values, initial=0) > values[0] else "text"
            clocks.append(replace(column, kind=kind, unit_s=1.0, wraps_at=wraps_at))
        elif cells != "text":
            leads = not any(earlier.kind in ("channel", "time") for earlier in columns)
            kind = _kind_of_numbers(title, values, leads, alone=len(head.kinds) == 1)
            columns.append(replace(column, kind=kind))
        else:
            columns.append(column)
    return columns + clocks


def _kind_of_numbers(
    title: str, values: NDArray[np.float64], leads: bool, alone: bool
) -> ColumnKind:
    if np.isnan(values).all():
        return "channel" if title else "blank"
    steps = np.diff(values[np.isfinite(values)])
    rises = len(steps) > 0 and np.mean(steps >= 0) >= STEADY_SHARE and bool((steps > 0).any())
    if TIME_NAME.fullmatch(title) and (rises or len(title) > 2):
        return "time"
    if COUNTER_NAME.fullmatch(title) and (rises or not steps.any()):
        return "counter"
    if alone or not rises or len(values) < FEWEST_ROWS:
        return "channel"
    if np.mean(steps == 1) >= STEADY_SHARE and not epoch_unit(values[0]):
        return "counter"
    if epoch_unit(values[0]) or CLOCK_NAME.search(title):
        return "time"
    # Rounding can make a clock's steps alternate between two sizes.
    even = np.mean(np.abs(steps - np.median(steps)) <= 0.5 * np.median(steps)) >= STEADY_SHARE
    return "time" if leads and even and np.mean(steps > 0) > 0.99 else "channel"


def clock_seconds(column: pd.Series) -> NDArray[np.float64]:
    """ISO dates as Unix seconds. Of any other date only the time of day is read."""
    cells = column.fillna("").astype(str).str.strip()
    if cells.str.match(ISO_DATE.pattern).any():
        dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    parts = cells.str.replace(",", ".").str.extract(CLOCK_TIME.pattern).astype(float).to_numpy()
    half_days = cells.str.extract(r"(?i)\b([ap])m$")[0].str.lower().map({"a": 0, "p": 12})
    hours = np.where(half_days.isna(), parts[:, 0], parts[:, 0] % 12 + half_days.astype(float))
    return 3600 * hours + 60 * parts[:, 1] + parts[:, 2]


def unwrap_counter(counter: Stored) -> NDArray[np.float64] | None:
    """The sample numbers that a counter gives, unwrapped; None unless it counts samples."""
    values = counter[:]
    steps = np.diff(values)
    if not len(steps) or not np.isfinite(values).all() or np.mean(steps == 1) < STEADY_SHARE:
        return None
    steps[steps < 0] += np.ptp(values) + 1
    return np.cumsum([0.0, *np.maximum(steps, 1)])
