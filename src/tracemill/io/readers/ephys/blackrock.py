"""Blackrock through neo, which cannot open a file whose last packet a crash left unfinished.

Such a file's packets are sliced here. Each states its first sample's time and its length.
"""

import struct
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from tracemill.core.recording import Channel, Recording, Scale, Segment
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import file_array, rows_of
from tracemill.io.limits import MAX_SEGMENTS
from tracemill.io.read_errors import Notes, whole_records
from tracemill.io.readers.ephys.via_neo import Source, streams_of
from tracemill.settings.sheet import Row

HEADER = struct.Struct("<8s2BI272x2I8HI")
"""From version 2.2: a mark, the version, the headers' size, two rates, a date and a count."""
CHANNEL = np.dtype(
    {
        "names": ["label", "stored", "physical", "unit"],
        "formats": ["S16", ("<i2", 2), ("<i2", 2), "S16"],
        "offsets": [4, 22, 26, 30],
        "itemsize": 66,
    }
)
PACKET_OF_MARK = {b"NEURALCD": struct.Struct("<B2I"), b"BRSMPGRP": struct.Struct("<BQI")}
BASE_HZ = 30000
"""A file's rate is this, divided by its period. A finer clock stamps each sample on its own."""


def read(path: Path, row: Row) -> Streams:
    with path.open("rb") as file:
        head = file.read(HEADER.size).ljust(HEADER.size)
    mark, _, _, offset, period, ticks_hz, year, month, _, day, *time, count = HEADER.unpack(head)
    if mark not in PACKET_OF_MARK:
        return streams_of(Source.of(path, "Blackrock"))
    packets, notes = (
        _packets(path, PACKET_OF_MARK[mark], offset, count) if ticks_hz == BASE_HZ else ([], ())
    )
    if notes:
        streams = {
            f"nsx{path.suffix[-1]}": _unfinished(path, packets, count, BASE_HZ / period, notes)
        }
    else:
        streams = streams_of(Source.of(path, "Blackrock"))
    with suppress(ValueError):
        date = datetime(year, month, day, time[0], time[1], time[2], 1000 * time[3], UTC)
        return {name: replace(stream, start_time=date) for name, stream in streams.items()}
    return streams


def _packets(
    path: Path, packet: struct.Struct, place: int, count: int
) -> tuple[list[tuple[int, int, int]], Notes]:
    """Each packet's first tick, place and length; and a note if the last is unfinished."""
    found: list[tuple[int, int, int]] = []
    size = path.stat().st_size
    with path.open("rb") as file:
        while place + packet.size <= size and len(found) < MAX_SEGMENTS:
            file.seek(place)
            _, tick, length = packet.unpack(file.read(packet.size))
            place += packet.size
            end = place + 2 * count * length
            file.seek(end)
            # The length is written when recording pauses or stops, and is 0 until then.
            if end > size or (not length and file.read(1) not in (b"", b"\1")):
                length, notes = whole_records(path, size - place, 2 * count, end - place)
                return [*found, (tick, place, length)], notes
            found.append((tick, place, length))
            place = end
    return found, ()


def _unfinished(
    path: Path, packets: list[tuple[int, int, int]], count: int, rate_hz: float, notes: Notes
) -> Recording:
    listed = file_array(path, CHANNEL, (count,), HEADER.size)[:]
    stored, physical = listed["stored"].astype(float).T, listed["physical"].astype(float).T
    gain = (physical[1] - physical[0]) / (stored[1] - stored[0])
    scale = Scale(gain, stored[0] - physical[0] / gain, stored)
    names, units = (
        [text.partition(b"\0")[0].decode("latin-1") for text in listed[key]]
        for key in ("label", "unit")
    )
    segments = tuple(
        Segment(
            tick / BASE_HZ, length, rows_of(file_array(path, "<i2", (length, count), place)), scale
        )
        for tick, place, length in packets
    )
    channels = tuple(Channel(name, unit=unit) for name, unit in zip(names, units, strict=True))
    notes += ("The events and slower streams of an unfinished file are not read.",)
    return Recording(channels, rate_hz, segments, notes=notes)
