"""Spike2 through neo, which gives each channel alone. Those sampled together form a stream."""

import struct
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from neo.rawio import Spike2RawIO

from tracemill.core.recording import Recording
from tracemill.io.assemble.stack_channels import joined_segments
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import Stored, file_array
from tracemill.io.readers.ephys.via_neo import Source, read_units, streams_of
from tracemill.settings.sheet import Row

__all__ = ["read", "read_units"]

DATE = struct.Struct("<52x6BH")
"""From hundredths of a second up to the year. Files before version 6 leave it at 0."""
STRAGGLING_SAMPLES = 2
"""One converter takes the channels in turn, so some get a sample more than others."""


class _Reader(Spike2RawIO):
    """neo visits every block to open a file. Through its map, they would all count as memory."""

    @property
    def _memmap(self) -> Stored:
        return self._bytes

    @_memmap.setter
    def _memmap(self, mapped: Stored) -> None:
        self._bytes = file_array(Path(self.filename), "u1", mapped.shape)


def read(path: Path, row: Row) -> Streams:
    groups: list[list[Recording]] = []
    for channel in streams_of(Source.of(path, "Spike2", _Reader)).values():
        if group := next((group for group in groups if _together(group[0], channel)), None):
            group.append(channel)
        else:
            groups.append([channel])
    streams: Streams = {}
    for group in groups:
        name = f"{group[0].rate_hz:g} Hz"
        name += f" {group[0].names[0]}" if name in streams else ""
        streams[name] = replace(_stream(group), start_time=_date(path, group[0]))
    return streams


def _together(first: Recording, other: Recording) -> bool:
    if first.rate_hz != other.rate_hz or len(first.segments) != len(other.segments):
        return False
    return all(
        abs(ours.start_s - theirs.start_s) * first.rate_hz < 1
        and abs(ours.n_samples - theirs.n_samples) <= STRAGGLING_SAMPLES
        for ours, theirs in zip(first.segments, other.segments, strict=True)
    )


def _stream(group: list[Recording]) -> Recording:
    first = min(group, key=lambda one: one.segments[0].start_s)
    channels = tuple(
        replace(one.channels[0], delay_samples=(one.starts_s[0] - first.starts_s[0]) * one.rate_hz)
        for one in group
    )
    segments = tuple(
        replace(joined, start_s=start_s, n_samples=min(one.segments[at].n_samples for one in group))
        for at, (joined, start_s) in enumerate(
            zip(joined_segments(group), first.starts_s.tolist(), strict=True)
        )
    )
    return replace(first, channels=channels, segments=segments)


def _date(path: Path, stream: Recording) -> datetime | None:
    with path.open("rb") as file:
        hundredths, second, minute, hour, day, month, year = DATE.unpack(file.read(DATE.size))
    with suppress(ValueError):
        started = datetime(year, month, day, hour, minute, second)
        return started + timedelta(seconds=hundredths / 100 + stream.segments[0].start_s)
    return None
