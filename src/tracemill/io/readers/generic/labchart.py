"""LabChart's export to MATLAB, in which `data` holds each block's channels end to end."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np

from tracemill.core.arrays import Array
from tracemill.core.recording import Channel, Event, Recording, Scale, Segment
from tracemill.errors import InputError
from tracemill.io.assemble.channel_roles import standard_unit
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import Rows, as_vector
from tracemill.io.readers.generic.containers import Variables, matlab_texts, matlab_value, whole

VARIABLES = {"data", "datastart", "dataend", "samplerate"}
DAY_1970 = 719529
"""MATLAB counts days from the year 0."""
DAY_S = 86400


class _Export:
    """Its tables are shaped (channel, block). A channel that is off in a block starts at -1."""

    def __init__(self, path: Path, variables: Variables) -> None:
        self.variables, self.shape = variables, variables["datastart"].shape
        self.titles, self.units, self.texts = (
            matlab_texts(matlab_value(path, name)) for name in ("titles", "unittext", "comtext")
        )
        self.firsts, self.lasts = (
            self.table(name).astype(int) for name in ("datastart", "dataend")
        )
        self.rates, self.days = self.table("samplerate"), self.by_block("blocktimes")
        lengths_s = (self.lasts - self.firsts + 1) / np.where(self.rates > 0, self.rates, np.inf)
        self.starts_s = [0.0]
        for day, length_s in zip(self.days[1:], lengths_s.max(axis=0), strict=False):
            dated_s = round((day - self.days[0]) * DAY_S, 3)
            self.starts_s.append(float(max(dated_s, self.starts_s[-1] + length_s)))

    def table(self, name: str, default: float = 0.0) -> Array:
        stored = self.variables.get(name)
        return np.full(self.shape, default) if stored is None else whole(stored).reshape(self.shape)

    def by_block(self, name: str) -> Array:
        stored = self.variables.get(name)
        return np.zeros(self.shape[1]) if stored is None else whole(stored).ravel()


def read_labchart(path: Path, variables: Variables, wanted: str | None) -> Streams:
    """A stream for each rate, and a segment for each block. Nothing for any other file."""
    if not variables.keys() >= VARIABLES or wanted not in (None, "data"):
        return {}
    export, alike = _Export(path, variables), defaultdict(list)
    for channel, is_on in enumerate(export.firsts > 0):
        if len(rates := np.unique(export.rates[channel][is_on])) > 1:
            raise InputError(f"{path}: its blocks differ in rate. Export each of them alone.")
        if is_on.any():
            alike[float(rates[0]), tuple(np.flatnonzero(is_on).tolist())].append(channel)
    streams, events = {}, _comments(export)
    for (rate_hz, blocks), chosen in alike.items():
        name = f"{rate_hz:g} Hz"
        name += f" {export.titles[chosen[0]]}" if name in streams else ""
        streams[name] = replace(_stream(export, chosen, blocks, rate_hz), events=events)
    return streams


def _stream(
    export: _Export, chosen: list[int], blocks: tuple[int, ...], rate_hz: float
) -> Recording:
    """Each block has its own units. An export in 16 bits also has its own scale."""
    data, unit_of = as_vector(export.variables["data"]), export.table("unittextmap").astype(int)
    gains, offsets = export.table("scaleunits", 1.0), -export.table("scaleoffset")
    segments = []
    for block in blocks:
        written = [export.units[at - 1] if at > 0 else "" for at in unit_of[chosen, block]]
        units, factors = zip(*map(standard_unit, written), strict=True)
        scale = Scale(gains[chosen, block] * factors, offsets[chosen, block])
        bounds = zip(
            export.firsts[chosen, block].tolist(), export.lasts[chosen, block].tolist(), strict=True
        )
        parts = [Rows(data, first - 1, last) for first, last in bounds]
        length = min(part.shape[0] for part in parts)
        segments.append(Segment(export.starts_s[block], length, partial(_load, parts), scale))
    channels = tuple(
        Channel(export.titles[at], unit=u) for at, u in zip(chosen, units, strict=True)
    )
    since_1970 = timedelta(seconds=round((export.days[blocks[0]] - DAY_1970) * DAY_S, 3))
    date = datetime(1970, 1, 1) + since_1970 if export.days[0] else None
    return Recording(channels, rate_hz, tuple(segments), format="LabChart", start_time=date)


def _load(parts: list[Rows], start: int, stop: int) -> Array:
    return np.column_stack([part[start:stop] for part in parts])


def _comments(export: _Export) -> tuple[Event, ...]:
    """A row of `com` holds a channel, a block, a tick, a type and the number of its text."""
    if "com" not in export.variables or not export.texts:
        return ()
    ticks_hz, rows = export.by_block("tickrate").tolist(), whole(export.variables["com"])
    return tuple(
        Event(export.starts_s[block - 1] + tick / ticks_hz[block - 1], 0.0, export.texts[text - 1])
        for _, block, tick, _, text in rows.reshape(-1, 5).astype(int).tolist()
    )
