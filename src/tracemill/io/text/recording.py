"""A table as a recording, with or without a header or a time column. It is parsed once."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tracemill.core.recording import Channel, Event, Recording, Scale, Segment
from tracemill.errors import InputError
from tracemill.io.assemble.channel_roles import standard_unit
from tracemill.io.assemble.retime import end_of, unbroken
from tracemill.io.assemble.timestamps import Clock, required_rate, steady_clock, unix_date
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import Line, Rows, Stored, keep
from tracemill.io.limits import MAX_TEXT_RECORDING_BYTES, refuse_past
from tracemill.io.readers.generic.axis_order import Block, arrange, array_recording
from tracemill.io.readers.generic.containers import select_names
from tracemill.io.text.cells import CellKind
from tracemill.io.text.column_types import Column, name_columns
from tracemill.io.text.header import open_lines, read_head
from tracemill.io.text.rows import BLOCK_VALUES, Body, Parser
from tracemill.io.text.table_clock import table_clock, unit_of
from tracemill.io.text.titles import Titles
from tracemill.messages import listed
from tracemill.settings.sheet import Row

JUDGED_ROWS = 4096
"""Rows that decide whether a column is a counter or a clock."""
SAME_RATE = 0.01
LONGEST_LAG_S = 3600.0
"""A marker's stamp that is further from its sample's has passed midnight, or is damaged."""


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
        chosen = self.chosen[columns]
        if isinstance(rows, int):
            return self.matrix[rows : rows + 1][0, chosen]
        # Rows are stored whole, so a column is taken out piece by piece.
        wanted, step = range(self.shape[0])[rows], max(BLOCK_VALUES // self.matrix.shape[1], 1)
        firsts = wanted[::step] or [wanted.start]
        parts = [self.matrix[at : min(at + step, wanted.stop)][:, chosen] for at in firsts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def read(path: Path, row: Row) -> Streams:
    refuse_past(
        MAX_TEXT_RECORDING_BYTES, path.stat().st_size, "bytes", path, "Save it in a binary format."
    )
    file, (page, *others) = open_lines(path, row.stream)
    with file:
        head = read_head(file, path, row.channels)
        parser = Parser(head, path)
        matrix = keep(parser.blocks(file))
    if others:
        parser.body.notes.append(
            f"The worksheet is '{page}'. Others, for `stream`: {listed(others)}."
        )
    if not matrix.shape[0]:
        return {}
    return {page: table_recording(head.titles, head.kinds, matrix, parser.body, row, path)}


def table_recording(
    titles: Titles, kinds: list[CellKind], matrix: Stored, body: Body, row: Row, path: Path
) -> Recording:
    """The recording in a table's values, of which clock times are in seconds and text is NaN."""
    known_hz = titles.rate_hz or row.rate_hz
    n_rows, n_columns = matrix.shape
    by_rows = row.layout in ("channel,time", "trial,time")
    if by_rows or (not row.layout and not titles.names and n_rows <= n_columns):
        block = arrange(Columns(matrix, _sample_columns(kinds, matrix)), row.layout, path)
        clock = steady_clock(block.size("time"), required_rate(known_hz, path))
        recording = array_recording([block], clock, path)
        return replace(recording, notes=(*recording.notes, *body.notes), start_time=titles.date)
    runs = {0: titles, **{first: one for first, one in body.restarts.items() if 0 < first < n_rows}}
    bounds = list(pairwise([*runs, n_rows]))
    longest = max(bounds, key=lambda bound: bound[1] - bound[0])
    columns = name_columns(titles, kinds, Rows(matrix, *longest)[0:JUDGED_ROWS])
    chosen = _channel_columns(columns, row.variable, path)
    timed = [column for column in columns if column not in chosen]

    def run(first: int, last: int, rate_hz: float | None) -> Recording:
        rows = Rows(matrix, first, last)
        values: list[tuple[Column, Stored]] = [
            (c, Line(Columns(rows, [c.index]), (None, 0))) for c in timed
        ]
        clock = table_clock(values, last - first, runs[first].rate_hz or rate_hz, path)
        return _run(Columns(rows, [column.index for column in chosen]), chosen, clock, row, path)

    recording = run(*longest, known_hz)
    if len(runs) > 1:
        parts = [run(first, last, known_hz or recording.rate_hz) for first, last in bounds]
        recording = _joined(parts, list(runs.values()), chosen, recording.rate_hz, path)
    timer = next((column for column in timed if column.kind == "time"), None)
    date = unix_date(recording.segments[0].start_s)
    if date and timer and kinds[timer.index] == "clock":
        date = date.replace(tzinfo=None)
    unused = [f"{c.title} ({c.kind})" for c in columns if c.kind not in ("channel", "blank")]
    notes = (f"Columns that are not channels: {', '.join(unused[:10])}.",) if unused else ()
    return replace(
        recording,
        events=_events(recording, body, timer, matrix),
        notes=(*recording.notes, *notes, *body.notes),
        start_time=date or titles.date,
    )


def _run(values: Stored, chosen: list[Column], clock: Clock, row: Row, path: Path) -> Recording:
    if row.layout not in (None, "time,channel"):
        return array_recording([arrange(values, row.layout, path)], clock, path)
    channels = [Channel(column.name, unit=column.unit) for column in chosen]
    return array_recording([Block(values, ("time", "channel"))], clock, path, channels)


def _joined(
    parts: list[Recording], headers: list[Titles], chosen: list[Column], rate_hz: float, path: Path
) -> Recording:
    """Runs under headers of their own, placed by their stamps or dates, else one after another."""
    segments: list[Segment] = []
    first, origin_s = headers[0], parts[0].segments[0].start_s
    for part, header in zip(parts, headers, strict=True):
        if abs(part.rate_hz / rate_hz - 1) > SAME_RATE:
            raise InputError(f"{path}: its blocks differ in rate. Export each of them alone.")
        own_s = part.segments[0].start_s
        stated_s = [own_s]
        if header.start_s is not None and first.start_s is not None:
            stated_s.append(origin_s + header.start_s - first.start_s)
        if header.date and first.date:
            stated_s.append(origin_s + (header.date - first.date).total_seconds())
        end_s = end_of(segments[-1], rate_hz) if segments else own_s
        start_s = next((at for at in stated_s if at > end_s - 0.5 / rate_hz), None)
        shift_s = (end_s if start_s is None else start_s) - own_s
        scale = _rescaled(part.segments[0].scale, header, chosen)
        moved = [replace(s, start_s=s.start_s + shift_s, scale=scale) for s in part.segments]
        # A header that comes with no pause is only a new page.
        joins = segments and start_s is not None
        segments += [*unbroken([segments.pop(), moved.pop(0)], rate_hz)] if joins else []
        segments += moved
    return replace(parts[0], rate_hz=rate_hz, segments=tuple(segments))


def _rescaled(scale: Scale, header: Titles, chosen: list[Column]) -> Scale:
    """A run whose header gives other units is brought to those of the first."""
    if len(header.units) <= chosen[-1].index or len(chosen) != len(scale.gain):
        return scale
    factors = [
        standard_unit(header.units[c.index] or c.unit)[1] / standard_unit(c.unit)[1] for c in chosen
    ]
    return replace(scale, gain=scale.gain * factors)


def _events(
    recording: Recording, body: Body, timer: Column | None, matrix: Stored
) -> tuple[Event, ...]:
    """A marker lies at its sample, or as far after it as its own stamp is after the sample's."""
    samples = np.array([marker.sample for marker in body.markers], np.int64)
    onsets_s, events = recording.counted_time_s(samples).tolist(), []
    for marker, onset_s in zip(body.markers, onsets_s, strict=True):
        if timer and marker.stamps is not None:
            stamp = float(matrix[marker.sample : marker.sample + 1][0, timer.index])
            later_s = (marker.stamps[timer.index] - stamp) * (unit_of(timer, stamp) or 0.0)
            onset_s += float(later_s) if abs(later_s) < LONGEST_LAG_S else 0.0
        events.append(Event(onset_s, 0.0, marker.label))
    return tuple(events)


def _sample_columns(kinds: list[CellKind], matrix: Stored) -> list[int]:
    """Where rows run along time: not their names or numbers, nor what a last separator leaves."""
    opening = matrix[0 : max(BLOCK_VALUES // len(kinds), 3)]
    columns = [index for index, kind in enumerate(kinds) if kind in ("number", "blank")]
    if kinds[-1] == "blank" and np.isnan(opening[:, -1]).all():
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
