"""What a cell of a text recording holds: a number, a clock time, text or nothing."""

import re
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd

from tracemill.core.arrays import Floats
from tracemill.io.text.numbers import MISSING, NUMBER

CellKind = Literal["number", "clock", "text", "blank"]

REGULAR_SHARE = 0.8
"""The share of a column's cells that must be of one kind."""
CLOCK_TIME = re.compile(r"(\d{1,2}):(\d\d):(\d\d(?:[.,]\d+)?)")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d{2,4}")
DRESSED_NUMBER = re.compile(r"\(?[+-]?\d[\d.,]*\s?(\)|-|%|[µμum]?V)")


@lru_cache(1 << 12)
def cell_kind(cell: str) -> CellKind:
    if NUMBER.fullmatch(cell) and not DOTTED_DATE.fullmatch(cell):
        return "number"
    if cell.lower() in MISSING:
        return "blank"
    return "clock" if CLOCK_TIME.search(cell) or ISO_DATE.match(cell) else "text"


def column_kind(cells: list[str]) -> CellKind:
    """A column of numbers stays one despite a few typing errors, so that those are reported."""
    kinds: list[CellKind] = [
        "number" if kind == "text" and DRESSED_NUMBER.fullmatch(cell) else kind
        for cell in cells
        if (kind := cell_kind(cell)) != "blank"
    ]
    if not kinds:
        return "blank"
    for kind in ("number", "clock"):
        if kinds.count(kind) >= REGULAR_SHARE * len(kinds):
            return kind
    return "text"


def clock_seconds(column: pd.Series) -> Floats:
    """ISO dates as Unix seconds. Of any other date only the time of day is read."""
    cells = column.fillna("").astype(str).str.strip()
    if cells.str.match(ISO_DATE.pattern).any():
        dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    parts = cells.str.replace(",", ".").str.extract(CLOCK_TIME.pattern).astype(float).to_numpy()
    half_days = cells.str.extract(r"(?i)\b([ap])m$")[0].str.lower().map({"a": 0, "p": 12})
    hours = np.where(half_days.isna(), parts[:, 0], parts[:, 0] % 12 + half_days.astype(float))
    return 3600 * hours + 60 * parts[:, 1] + parts[:, 2]
