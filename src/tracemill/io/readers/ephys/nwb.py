"""Neurodata Without Borders 2, read with h5py. Each time series is a stream."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tracemill.core.recording import Channel, Event, Recording, Scale
from tracemill.errors import InputError
from tracemill.io.annotations.ttl import paired_edges
from tracemill.io.assemble.timestamps import stamp_clock, steady_clock
from tracemill.io.discovery.formats import Streams
from tracemill.io.readers.generic.axis_order import Block
from tracemill.io.readers.generic.containers import NUMERIC_KINDS, hdf5_array, open_hdf5
from tracemill.settings.sheet import Row

PLACES = ("acquisition", "processing", "stimulus/presentation")
NOT_TRACES = ("SpikeEventSeries", "AnnotationSeries", "IntervalSeries", "IndexSeries")
LABEL_COLUMNS = ("trial_type", "label", "condition", "stimulus_name", "stimulus", "type")
SMALLEST_FACTOR = 1e-3
"""A channel's factor below this that equals the series' own is the same gain, stored twice."""


def read(path: Path, row: Row) -> Streams:
    streams: Streams = {}
    with open_hdf5(path) as file:
        series = [group for place in PLACES if place in file for group in _series(file[place])]
        events = (*_intervals(file), *(event for group in series for event in _marks(group)))
        for group in filter(_is_trace, series):
            name = group.name.rpartition("/")[2]
            try:
                stream = replace(_stream(group, path), events=events)
            except InputError:
                # Behaviour is often stamped unevenly, and must not keep the voltages from opening.
                if "electrodes" in group:
                    raise
                continue
            streams[group.name.lstrip("/") if name in streams else name] = stream
    return streams


def _text(value: Any) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def _type(group: Any) -> str:
    return _text(group.attrs.get("neurodata_type", ""))


def _series(group: Any) -> Iterator[Any]:
    for item in group.values():
        if hasattr(item, "keys"):
            timed = "timestamps" in item or "starting_time" in item
            yield from [item] if "data" in item and timed else _series(item)


def _is_trace(group: Any) -> bool:
    data = group["data"]
    is_signal = _type(group) not in NOT_TRACES and not group.name.endswith(".TTL")
    return is_signal and data.dtype.kind in NUMERIC_KINDS and data.ndim in (1, 2) and len(data) > 1


def _stream(group: Any, path: Path) -> Recording:
    data = group["data"]
    block = Block(hdf5_array(path, data), ("time", "channel")[: data.ndim])
    count, notes = block.size("channel"), []
    if "timestamps" not in group:
        start = group["starting_time"]
        clock = steady_clock(len(data), float(start.attrs["rate"]), float(start[()]))
    elif len(group["timestamps"]) == len(data):
        clock = stamp_clock(hdf5_array(path, group["timestamps"]), f"{path}:{group.name}")
    else:
        raise InputError(f"{path}: {group.name} has not one time stamp a sample. Export it again.")
    gain = np.full(count, float(data.attrs.get("conversion", 1.0)))
    if "channel_conversion" in group:
        factors = group["channel_conversion"][:].astype(np.float64)
        if gain[0] < SMALLEST_FACTOR and np.isclose(factors, gain, rtol=1e-5, atol=0).any():
            gain = np.ones(count)
            notes.append("The file stores its gain twice, as Open Ephys does. It is applied once.")
        gain = gain * factors
    scale = Scale(gain, -float(data.attrs.get("offset", 0.0)) / gain)
    segments = clock.segments(partial(block.load, 0), scale)
    return Recording(_channels(group, count), clock.rate_hz, segments, notes=(*notes, *clock.notes))


def _channels(group: Any, count: int) -> tuple[Channel, ...]:
    unit = _text(group["data"].attrs.get("unit", ""))
    if "electrodes" not in group:
        name = group.name.rpartition("/")[2]
        names = [name] if count == 1 else [f"{name} {index}" for index in range(count)]
        is_stimulus = group.name.startswith("/stimulus")
        return tuple(
            Channel(one, "stimulus" if is_stimulus else "auxiliary", unit) for one in names
        )
    rows = group["electrodes"][:]
    if len(rows) != count:
        raise InputError(
            f"{group.file.filename}: {group.name} has {count} columns for {len(rows)} electrodes. "
            "Export it again with time as the first axis."
        )
    table = group.file["general/extracellular_ephys/electrodes"]

    def words(*columns: str) -> list[str]:
        present = [column for column in columns if column in table]
        return [_text(cell) for cell in table[present[0]][:][rows]] if present else []

    names = words("channel_name", "label") or [f"ch{number}" for number in words("id")]
    groups = words("group_name") or ["0"] * count
    positions: list[Any] = [None] * count
    for axes in (("x", "y", "z"), ("rel_x", "rel_y")):
        if all(axis in table for axis in axes):
            places = np.column_stack([table[axis][:][rows] for axis in axes]).astype(float)
            if np.isfinite(places).all() and np.ptp(places, axis=0).any():
                positions = list(map(tuple, _flattened(places).tolist()))
    return tuple(
        Channel(name, unit=unit, position_um=position, group=shank)
        for name, position, shank in zip(names, positions, groups, strict=True)
    )


def _flattened(places: np.ndarray) -> np.ndarray:
    """The two axes along which the electrodes spread most, the longer one last."""
    return places if places.shape[1] == 2 else places[:, np.argsort(np.ptp(places, axis=0))[1:]]


def _intervals(file: Any) -> Iterator[Event]:
    for name, table in file.get("intervals", {}).items():
        starts, stops = table["start_time"][:], table["stop_time"][:]
        columns = [
            c for c in (*LABEL_COLUMNS, "tags") if c in table and len(table[c]) == len(starts)
        ]
        labels = map(_text, table[columns[0]][:]) if columns else [name] * len(starts)
        for start, stop, label in zip(starts.tolist(), stops.tolist(), labels, strict=True):
            if np.isfinite(start):
                yield Event(start, stop - start if stop > start else 0.0, label)


def _marks(group: Any) -> Iterator[Event]:
    """Annotations, and series in which n starts an interval and -n ends it."""
    name = group.name.rpartition("/")[2]
    if "timestamps" not in group or name == "sync_messages":
        return
    if _type(group) == "AnnotationSeries":
        for time_s, label in zip(group["timestamps"][:].tolist(), group["data"][:], strict=True):
            yield Event(time_s, 0.0, _text(label))
    elif _type(group) == "IntervalSeries" or name.endswith(".TTL"):
        times_s, codes = group["timestamps"][:].tolist(), group["data"][:].tolist()
        yield from paired_edges(times_s, codes, name.rpartition(".")[2])
