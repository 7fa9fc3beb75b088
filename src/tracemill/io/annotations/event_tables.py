"""Tables of events: BIDS's, and those that people and marker programs write."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracemill.core.recording import Event
from tracemill.errors import InputError
from tracemill.io.discovery.file_sets import reader_of
from tracemill.io.limits import MAX_EVENTS, refuse_past
from tracemill.io.read_errors import reading
from tracemill.io.readers.generic.containers import holds_variables, read_arrays
from tracemill.io.text.numbers import SECONDS_IN, decimal_mark, seconds_per_unit, to_numbers
from tracemill.io.text.table import chosen_column, read_table, require_file

ONSETS = ("onset", "start", "start_time", "onset_time", "time", "times", "timestamp")
DURATIONS = ("duration",)
ENDS = ("end", "stop", "offset", "end_time", "stop_time")
LABELS = ("trial_type", "label", "condition", "event", "event_type", "type", "marker", "marker_id")
LESSER_LABELS = ("description", "name", "value", "code")
UNLABELLED = "event"
SPIKE_MARK = "_"
"""Spike Recorder keeps its spikes and thresholds among the markers, under names that start so."""


def read_event_table(path: Path, selected: str | None = None) -> tuple[Event, ...]:
    """Events in seconds. `selected` names the column of labels, or a file's variables of onsets."""
    if reader_of(path) == "edf":
        return _annotations(path)
    if holds_variables(path):
        onsets = [array.astype(float).ravel() for array in read_arrays(path, selected)]
        names = selected.split(",") if selected and selected.count(",") + 1 == len(onsets) else []
        labels = [name.strip() for name in names] or [UNLABELLED] * len(onsets)
        pairs = zip(labels, onsets, strict=True)
        return tuple(Event(onset, 0.0, label) for label, times in pairs for onset in times.tolist())
    table = read_table(path, expect=(*ONSETS, *DURATIONS, *ENDS, *LABELS), comment="# ")
    refuse_past(MAX_EVENTS, len(table), "rows", path, "Is it a table of events?")
    if "marker_id" in table:
        table = table[~table["marker_id"].str.startswith(SPIKE_MARK)]
    if path.name.endswith("_events.tsv") and "onset" in table:
        table = table[table["onset"] != "n/a"]  # BIDS's way to say that a time is not known
    onset, duration, end = (time_column(table, names) for names in (ONSETS, DURATIONS, ENDS))
    if onset is None:
        raise InputError(
            f"{path} has no `onset` column; its header is: {', '.join(table.columns[:8])}. "
            "Name the columns `onset`, `duration` and `trial_type`."
        )
    timed = [name for name in (onset, duration or end) if name]
    mark = decimal_mark((cell for name in timed for cell in table[name]), path)
    starts = seconds(table, onset, path, mark)
    lengths = np.zeros(len(table))
    if len(timed) > 1:
        given = to_numbers(table[timed[1]], path, mark) * _unit_s(timed[1], onset, path)
        lengths = np.nan_to_num(given if duration else given - starts, posinf=-1.0)
    if (lengths < 0).any():
        line = table.index[lengths < 0][0]
        raise InputError(f"{path}, line {line}: the event ends before it starts. Correct it.")
    labels = _labels(table, selected, path)
    others = [name for name in table if name not in timed and name != "trial_type"]
    columns = {name: _cells(table[name], path, mark) for name in others}
    rows = zip(starts.tolist(), *columns.values(), strict=True)
    cells = [tuple(zip(("onset", *columns), row, strict=True)) if columns else () for row in rows]
    return tuple(map(Event, starts.tolist(), lengths.tolist(), labels, cells))


def _cells(column: pd.Series, path: Path, mark: str) -> list[Any]:
    """Numbers if the column holds nothing else: in seconds, if its header has a unit of time."""
    try:
        return (to_numbers(column, path, mark) * (seconds_per_unit(column.name) or 1)).tolist()
    except InputError:
        return column.replace("n/a", "").tolist()


def time_column(table: pd.DataFrame, names: Sequence[str]) -> str | None:
    """The column with the first of these names, alone or followed by a unit of time."""
    for name in names:
        for column in table.columns:
            rest = column.removeprefix(name).replace("in_", "").strip("_()[]/")
            if column.startswith(name) and (not rest or rest in SECONDS_IN):
                return str(column)
    return None


def seconds(table: pd.DataFrame, column: str, path: Path, mark: str | None = None) -> NDArray:
    """A column in which every row needs a time."""
    times = to_numbers(table[column], path, mark) * (seconds_per_unit(column) or 1.0)
    if not np.isfinite(times).all():
        line = table.index[~np.isfinite(times)][0]
        raise InputError(
            f"{path}, line {line}: `{column}` has no time. Fill it in or remove the row."
        )
    return times


def _unit_s(column: str, onset: str, path: Path) -> float:
    if seconds_per_unit(column) is None and (seconds_per_unit(onset) or 1.0) != 1:
        raise InputError(f"{path}: `{onset}` names its unit and `{column}` does not. Name it too.")
    return seconds_per_unit(column) or 1.0


def _labels(table: pd.DataFrame, selected: str | None, path: Path) -> list[str]:
    for name in (chosen_column(table, selected, path),) if selected else (*LABELS, *LESSER_LABELS):
        if name in table and not table[name].isin(("", "n/a")).all():
            return [cell if cell not in ("", "n/a") else UNLABELLED for cell in table[name]]
    return [UNLABELLED] * len(table)


def _annotations(path: Path) -> tuple[Event, ...]:
    """Those of an EDF+ file, such as a hypnogram."""
    from tracemill.io.readers.eeg.edf import read_annotations, read_header

    require_file(path)
    with reading(path):
        onsets, events = read_annotations(read_header(path))
    return tuple(Event(e.onset_s - float(onsets[0]), e.duration_s, e.label) for e in events)
