"""Delimited text, with or without a header or a time column. It is parsed once, in blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracemill.core.recording import Channel
from tracemill.errors import InputError
from tracemill.io.assemble.timestamps import Clock, required_rate, steady_clock, vector_clock
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import Line, Stored, keep
from tracemill.io.limits import MAX_TEXT_RECORDING_BYTES, refuse_past
from tracemill.io.readers.generic.axis_order import Block, arrange, array_recording
from tracemill.io.readers.generic.containers import select_names
from tracemill.io.text.column_types import Column, clock_seconds, name_columns, unwrap_counter
from tracemill.io.text.header import Head, column_kind, read_head
from tracemill.io.text.numbers import seconds_per_unit, to_numbers
from tracemill.io.text.table import SPACES
from tracemill.settings.sheet import Row

BLOCK_VALUES = 1 << 20
JUDGED_ROWS = 4096
"""Rows that decide whether a column is a counter or a clock."""


@dataclass(frozen=True)
class Columns:
    """Some columns of a matrix."""

    matrix: Stored
    chosen: list[int]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape[0], len(self.chosen)

    def __getitem__(self, index: tuple[int | slice, int | slice] | slice) -> NDArray[np.float64]:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        if isinstance(rows, int):
            return self.matrix[rows : rows + 1][0, self.chosen[columns]]
        return self.matrix[rows][:, self.chosen[columns]]


def read(path: Path, row: Row) -> Streams:
    refuse_past(
        MAX_TEXT_RECORDING_BYTES, path.stat().st_size, "bytes", path, "Save it in a binary format."
    )
    head = read_head(path, row.channels)
    matrix = keep(_blocks(path, head))
    known_hz = head.rate_hz or row.rate_hz
    n_rows, n_columns = matrix.shape
    by_rows = row.layout in ("channel,time", "trial,time")
    if by_rows or (not row.layout and not head.names and n_rows <= n_columns):
        block = arrange(Columns(matrix, _sample_columns(head, matrix)), row.layout, path)
        clock = steady_clock(block.size("time"), required_rate(known_hz, path))
        return {"": array_recording([block], clock, path)}
    columns = name_columns(head, matrix[0:JUDGED_ROWS])
    chosen = _channel_columns(columns, row.variable, path)
    clock = _clock([column for column in columns if column not in chosen], matrix, known_hz, path)
    values = Columns(matrix, [column.index for column in chosen])
    if row.layout in (None, "time,channel"):
        channels = [Channel(column.name, unit=column.unit) for column in chosen]
        recording = array_recording([Block(values, ("time", "channel"))], clock, path, channels)
    else:
        recording = array_recording([arrange(values, row.layout, path)], clock, path)
    unused = [f"{c.title} ({c.kind})" for c in columns if c.kind not in ("channel", "blank")]
    notes = (f"Columns that are not channels: {', '.join(unused[:10])}.",) if unused else ()
    return {"": replace(recording, notes=recording.notes + notes)}


def _blocks(path: Path, head: Head) -> Iterator[NDArray[np.float64]]:
    """Blocks of rows as floats: clock times in seconds, text as NaN, and no empty rows."""
    width = len(head.kinds)
    with path.open(encoding=head.encoding, errors="replace") as file:
        for _ in range(head.first_line):
            file.readline()
        frames = pd.read_csv(
            file,
            sep=r"\s+" if head.delimiter == SPACES else head.delimiter,
            header=None,
            names=range(width + 1),
            index_col=False,
            decimal=head.decimal,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            comment=head.comment,
            low_memory=False,
            chunksize=max(BLOCK_VALUES // width, 1),
        )
        try:
            for frame in frames:
                frame.index += head.first_line + 1
                yield _as_floats(frame, head, path)
        except pd.errors.ParserError as error:
            line = re.search(r"line (\d+)", str(error))
            raise _too_wide(path, head.first_line + int(line[1]) if line else 0, width) from error


def _as_floats(frame: pd.DataFrame, head: Head, path: Path) -> NDArray[np.float64]:
    width = len(head.kinds)
    worded = [index for index, dtype in enumerate(frame.dtypes) if dtype.kind not in "fiu"]
    values = frame.to_numpy(copy=True)
    values[:, worded] = np.nan
    values = values.astype(np.float64)
    filled = ~np.isnan(values)
    for index in worded:
        column = frame[index]
        filled[:, index] = column.notna() & (column.astype(str).str.strip() != "")
        if index < width and head.kinds[index] == "blank" and filled[:, index].any():
            head.kinds[index] = column_kind(column[filled[:, index]].astype(str).tolist())
        kind = head.kinds[index] if index < width else "text"
        if kind == "number":
            values[:, index] = to_numbers(column, path, head.decimal)
        elif kind == "clock":
            values[:, index] = clock_seconds(column)
    if filled[:, width].any():
        raise _too_wide(path, frame.index[filled[:, width]][0], width)
    return values[filled.any(axis=1), :width]


def _too_wide(path: Path, line: int, width: int) -> InputError:
    place = f"{path}, line {line}" if line else path
    return InputError(f"{place}: a row has more than {width} values. Correct or remove it.")


def _sample_columns(head: Head, matrix: Stored) -> list[int]:
    """Where rows run along time: not their names or numbers, nor what a last separator leaves."""
    opening = matrix[0 : max(BLOCK_VALUES // len(head.kinds), 3)]
    columns = [index for index, kind in enumerate(head.kinds) if kind in ("number", "blank")]
    if head.kinds[-1] == "blank" and np.isnan(opening[:, -1]).all():
        columns.pop()
    numbered = len(opening) > 2 and opening[0, 0] in (0, 1) and (np.diff(opening[:, 0]) == 1).all()
    return columns[1:] if numbered else columns


def _channel_columns(columns: list[Column], wanted: str | None, path: Path) -> list[Column]:
    if wanted:
        numeric = {column.title: column for column in columns if column.kind != "text"}
        return [numeric[name] for name in select_names(list(numeric), wanted, path)]
    chosen = [column for column in columns if column.kind == "channel"]
    if not chosen:
        raise InputError(f"{path} has only times, counters or text. Is it a recording?")
    return chosen


def _clock(columns: list[Column], matrix: Stored, known_hz: float | None, path: Path) -> Clock:
    """From the first time column; else from the rate, with gaps where a counter skips."""
    for column in columns:
        if column.kind == "time":
            stamps: Stored = Line(Columns(matrix, [column.index]), (None, 0))
            if column.wraps_at:
                stamps = np.unwrap(stamps[:], period=column.wraps_at)
            unit_s = column.unit_s or seconds_per_unit(column.title)
            return vector_clock(stamps, column.title, unit_s, known_hz, path)
    rate_hz = required_rate(known_hz, path)
    for column in columns:
        if column.kind == "counter":
            counts = unwrap_counter(Line(Columns(matrix, [column.index]), (None, 0)))
            if counts is not None:
                breaks = np.flatnonzero(np.diff(counts) != 1) + 1
                firsts = np.array([0, *breaks], np.int64)
                return Clock(rate_hz, np.append(firsts, len(counts)), counts[firsts] / rate_hz)
    return steady_clock(matrix.shape[0], rate_hz)
