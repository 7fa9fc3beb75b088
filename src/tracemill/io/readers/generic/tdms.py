"""National Instruments' TDMS, through npTDMS. A group's channels of one rate are a stream."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from nptdms import TdmsFile
from nptdms.log import log_manager

from tracemill.core.arrays import Array
from tracemill.core.recording import Channel, Recording
from tracemill.io.assemble.timestamps import required_rate, steady_clock, vector_clock
from tracemill.io.discovery.formats import Streams
from tracemill.io.read_errors import CRASH_SHARE, Notes, reading, whole_records
from tracemill.io.readers.generic.axis_order import Block, array_recording
from tracemill.io.readers.generic.containers import NUMERIC_KINDS
from tracemill.io.text.numbers import TIME_NAME, seconds_per_unit
from tracemill.settings.sheet import Row

OPEN_FILES = 4
"""Opening a file reads every segment's header, so the last few used are kept open."""
LABVIEW_EPOCH_YEAR = 1904
"""A waveform whose start is relative is dated from this year."""
LEAD_IN_BYTES = 28
UNFINISHED = 2**64 - 1
"""A segment's length until the writer has closed it."""


@lru_cache(OPEN_FILES)
def _opened(path: Path, modified: int) -> Any:
    log_manager.set_level(logging.ERROR)
    return TdmsFile.open(path)


@dataclass(frozen=True)
class _Waveform:
    """One channel's scaled values."""

    path: Path
    group: str
    name: str
    shape: tuple[int, ...]

    def __getitem__(self, index: slice | tuple[slice]) -> Array:
        wanted = range(self.shape[0])[index[0] if isinstance(index, tuple) else index]
        with reading(self.path):
            channel = _opened(self.path, self.path.stat().st_mtime_ns)[self.group][self.name]
            return channel.read_data(wanted.start, len(wanted))


def read(path: Path, row: Row) -> Streams:
    file = _opened(path, path.stat().st_mtime_ns)
    notes = _cut(path) if file.file_status.incomplete_final_segment else ()
    parts: list[list[Any]] = []
    for group in file.groups():
        by_step = defaultdict(list)
        for channel in group.channels():
            if len(channel) > 1 and channel.dtype.kind in NUMERIC_KINDS:
                by_step[channel.properties.get("wf_increment")].append(channel)
        for channels in by_step.values():
            # What is much shorter, such as a list of settings, was not sampled with the rest.
            least = (1 - CRASH_SHARE) * max(map(len, channels))
            parts.append([channel for channel in channels if len(channel) >= least])
    # What cannot be timed is left aside, as long as something can.
    timed = [part for part in parts if _rate(part) or _timer(part)]
    streams: Streams = {}
    for channels in timed or sorted(parts, key=lambda part: len(part[0]))[-1:]:
        stream, name = _stream(channels, path, row), channels[0].group_name
        name += f" {stream.rate_hz:g} Hz" if name in streams else ""
        streams[name] = replace(stream, notes=(*notes, *stream.notes))
    return streams


def _cut(path: Path) -> Notes:
    """Each segment states its length once it is finished."""
    size, end = path.stat().st_size, 0
    with path.open("rb") as file:
        while end + LEAD_IN_BYTES <= size:
            file.seek(end + 12)
            length = int.from_bytes(file.read(8), "little")
            if length == UNFINISHED:
                break
            end += LEAD_IN_BYTES + length
    return whole_records(path, size, 1, end if end > size else 0)[1]


def _timer(channels: list[Any]) -> Any:
    return next((one for one in channels if TIME_NAME.fullmatch(one.name.rstrip("*"))), None)


def _rate(channels: list[Any]) -> float | None:
    """LabVIEW gives a plain array the increment 1, and no unit for it."""
    facts = channels[0].properties
    unit_s = seconds_per_unit(facts.get("wf_xunit_string", ""))
    step = facts.get("wf_increment", 0)
    return 1 / (step * (unit_s or 1)) if step > 0 and (unit_s or step != 1) else None


def _stream(channels: list[Any], path: Path, row: Row) -> Recording:
    shape, timer, facts = (min(map(len, channels)),), _timer(channels), channels[0].properties
    arrays = {one.name: _Waveform(path, one.group_name, one.name, shape) for one in channels}
    if timer is not None and not _rate(channels):
        unit_s = seconds_per_unit(timer.properties.get("unit_string") or timer.name)
        clock = vector_clock(arrays[timer.name], timer.name, unit_s, row.rate_hz, path)
    else:
        rate_hz = required_rate(_rate(channels) or row.rate_hz, path)
        clock = steady_clock(shape[0], float(f"{rate_hz:.12g}"), facts.get("wf_start_offset", 0.0))
    signals = [one for one in channels if one is not timer] or channels
    named = [Channel(one.name, unit=str(one.properties.get("unit_string", ""))) for one in signals]
    blocks = [Block(arrays[one.name], ("time",)) for one in signals]
    recording = array_recording(blocks, clock, path, named)
    date = facts["wf_start_time"].astype("M8[us]").item() if "wf_start_time" in facts else None
    if isinstance(date, datetime) and date.year > LABVIEW_EPOCH_YEAR:
        date = date.replace(tzinfo=UTC) + timedelta(seconds=facts.get("wf_start_offset", 0.0))
        return replace(recording, start_time=date)
    return recording
