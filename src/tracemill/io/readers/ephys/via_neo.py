"""The acquisition systems that neo reads."""

import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import neo.rawio
import numpy as np
from numpy.typing import NDArray

from tracemill.core.recording import Channel, Event, Recording, Scale, Segment
from tracemill.core.spike_trains import SpikeTrains
from tracemill.errors import InputError
from tracemill.io.assemble.timestamps import Clock, steady_clock
from tracemill.io.discovery.formats import Streams, format_of
from tracemill.io.discovery.sidecars import neuronexus_header
from tracemill.io.lazy_arrays import type_limits
from tracemill.io.limits import MAX_EVENTS, refuse_past
from tracemill.io.read_errors import CRASH_SHARE, incomplete_copy, reading
from tracemill.settings.sheet import Row
from tracemill.settings.vocabulary import Role

OPTIONS: dict[str, dict[str, Any]] = {
    "Blackrock": {"gap_tolerance_ms": 1.0},
    "Plexon": {"progress_bar": False},
    "Spike2": {"try_signal_grouping": False},
}
SWEEPING = ("Axon", "Axograph", "WinWcp", "NIX")
"""Here each of neo's segments is a take. Elsewhere they are the pauses of one take."""
ROLE_OF_STREAM: tuple[tuple[Role, re.Pattern[str]], ...] = (
    ("digital", re.compile(r"(?i)digital|sync")),
    ("auxiliary", re.compile(r"(?i)aux|adc|dac|analog|supply|temperature|dc amp|stim|^AI$|^ECU")),
)
UNSORTED = "#0"
"""How neo's name for a channel's unsorted spikes ends."""
PLEXON_END = struct.Struct("<136xi52xd")
"""The ticks in a second, and the last tick, which Plexon writes when it closes a file."""
OPEN_READERS = 4
"""neo's readers hold their files open, so only the last few used are kept."""


@dataclass(frozen=True)
class Source:
    """A file and the neo class that reads it. `modified` keeps a changed file from the cache."""

    name: str
    path: Path
    modified: int
    reader_class: Any

    @classmethod
    def of(cls, path: Path, name: str, reader_class: Any = None) -> "Source":
        reader_class = reader_class or getattr(neo.rawio, f"{name}RawIO")
        return cls(name, path, path.stat().st_mtime_ns, reader_class)

    @property
    def reader(self) -> Any:
        return _parsed(self)[0]

    def release_pages(self) -> None:
        """Pages of a file that stays mapped would count as memory, however long it is."""
        for mapping in _parsed(self)[1] if hasattr(mmap, "MADV_DONTNEED") else ():
            mapping.madvise(mmap.MADV_DONTNEED)


def read(path: Path, row: Row) -> Streams:
    name = format_of(path, row).title
    if name == "Tdt":
        path = next(path.glob("*.tsq"))
    elif name == "NeuroNexus":
        path = neuronexus_header(path)
    source = Source.of(path, name)
    streams = streams_of(source)
    if name == "Plexon":
        _require_plexons_end(source)
    if path.suffix.lower() != ".rec":
        return streams
    import probeinterface

    from tracemill.io.assemble.probes import place_channels

    probes = probeinterface.read_spikegadgets_neuropixels(path, raise_error=False)
    if probes and "trodes" in streams:
        channels = place_channels(streams["trodes"].channels, probes.probes, path)
        streams["trodes"] = replace(streams["trodes"], channels=channels)
    return streams


def _require_plexons_end(source: Source) -> None:
    """Its blocks just stop, so only their times show that a copy is incomplete."""
    with source.path.open("rb") as file:
        ticks_hz, last_tick = PLEXON_END.unpack(file.read(PLEXON_END.size))
    found_s, stated_s = source.reader.segment_t_stop(0, 0), last_tick / ticks_hz
    if source.reader.signal_streams_count() and found_s < (1 - CRASH_SHARE) * stated_s:
        raise incomplete_copy(source.path, f"it holds {found_s:.6g} of its {stated_s:.6g} s")


def read_units(path: Path) -> SpikeTrains:
    """The sorted units, named by channel and number. With none, each channel's spikes are one."""
    reader = Source.of(path, format_of(path, Row()).title).reader
    units = _sorted_units(reader) or list(range(reader.spike_channels_count()))
    if not units:
        raise InputError(f"{path} holds no spikes. Leave `spikes` blank to have them detected.")
    times = [
        np.concatenate(
            [
                reader.rescale_spike_timestamp(reader.get_spike_timestamps(0, part, u), "float64")
                for part in range(reader.segment_count(0))
            ]
        )
        for u in units
    ]
    listed = reader.header["spike_channels"][units]
    names = [f"{one['name']} {one['id']}".strip() for one in listed]
    unit = np.repeat(np.arange(len(units)), [len(some) for some in times])
    return SpikeTrains(np.concatenate(times), unit, names=dict(enumerate(names)))


def _sorted_units(reader: Any) -> list[int]:
    ids = reader.header["spike_channels"]["id"].tolist()
    return [index for index, name in enumerate(ids) if not name.endswith(UNSORTED)]


def streams_of(source: Source) -> Streams:
    """Every stream, with neo's blocks and segments one after another."""
    reader = source.reader
    headers = [_stream_header(source, stream) for stream in reader.header["signal_streams"]]
    segments: list[list[Segment]] = [[] for _ in headers]
    clocks: list[list[Clock]] = [[] for _ in headers]
    events: list[Event] = []
    end_s = -np.inf
    parts = [(b, s) for b in range(reader.block_count()) for s in range(reader.segment_count(b))]
    for number, (block, part) in enumerate(parts if headers else ()):
        found = [_clock(reader, block, part, index) for index in range(len(headers))]
        # A clock that restarts puts this part, and its events, after the one before.
        shift_s = max(end_s - min(clock.starts_s[0] for clock in found), 0.0)
        for index, clock in enumerate(found):
            clock = replace(clock, starts_s=clock.starts_s + shift_s)
            load = partial(_load, source, block, part, index)
            take = number if source.name in SWEEPING else block
            segments[index] += clock.segments(load, headers[index][1], take)
            clocks[index].append(clock)
        end_s = min(
            s[-1].start_s + s[-1].n_samples / c.rate_hz
            for s, c in zip(segments, found, strict=True)
        )
        events += [replace(e, onset_s=e.onset_s + shift_s) for e in _events(reader, block, part)]
    source.release_pages()
    streams, n_units = {}, len(_sorted_units(reader))
    notes = [f"Its {n_units} sorted units are used if `spikes` names this file."] * bool(n_units)
    for index, name in enumerate(reader.header["signal_streams"]["name"].tolist()):
        longest = max(clocks[index], key=lambda clock: clock.bounds[-1])
        streams[f"{name} {index}" if name in streams else name] = Recording(
            headers[index][0],
            longest.rate_hz,
            tuple(segments[index]),
            tuple(events),
            notes=(*longest.notes, *notes),
            start_time=_date(source),
        )
    return streams


def _date(source: Source) -> datetime | None:
    date = source.reader.raw_annotations["blocks"][0].get("rec_datetime")
    return date if isinstance(date, datetime) else None


def _events(reader: Any, block: int, part: int) -> Iterator[Event]:
    """A label that is blank or only a number gets its event channel's name in front."""
    for index, name in enumerate(reader.header["event_channels"]["name"].tolist()):
        stamps, lengths, labels = reader.get_event_timestamps(block, part, index)
        if stamps is None or not len(stamps):
            continue
        refuse_past(MAX_EVENTS, len(stamps), "events", reader.source_name(), "Export fewer.")
        onsets = reader.rescale_event_timestamp(stamps, "float64", index)
        durations = np.zeros(len(stamps))
        if lengths is not None and len(lengths) == len(stamps):
            durations = np.nan_to_num(reader.rescale_epoch_duration(lengths, "float64", index))
        for onset, duration, label in zip(onsets, durations, labels, strict=True):
            word = (label.decode("latin-1") if isinstance(label, bytes) else str(label)).strip()
            if not word or word.isdigit():
                word = f"{name} {word.lstrip('0')}".strip()
            yield Event(float(onset), max(float(duration), 0.0), word)


def _stream_header(source: Source, stream: Any) -> tuple[tuple[Channel, ...], Scale]:
    listed = source.reader.header["signal_channels"]
    listed = listed[listed["stream_id"] == stream["id"]]
    own_name = "" if source.name == "Spike2" else str(stream["name"])  # there it is the channel's
    roles: list[Role] = [role for role, name in ROLE_OF_STREAM if name.search(own_name)]
    role = roles[0] if roles else "neural"
    channels = tuple(Channel(str(one["name"]), role, str(one["units"])) for one in listed)
    gain = np.where(listed["gain"] == 0, 1.0, listed["gain"])
    # neo adds its offset after the gain.
    offset = np.round(-listed["offset"] / gain, 6 if listed["dtype"][0] != "float32" else 15)
    return channels, Scale(gain, offset, type_limits(listed["dtype"][0], len(listed)))


def _clock(reader: Any, block: int, part: int, index: int) -> Clock:
    return steady_clock(
        int(reader.get_signal_size(block, part, index)),
        float(reader.get_signal_sampling_rate(index)),
        float(reader.get_signal_t_start(block, part, index)),
    )


def _load(source: Source, block: int, part: int, index: int, start: int, stop: int) -> NDArray[Any]:
    with reading(source.path):
        chunk = source.reader.get_analogsignal_chunk(block, part, start, stop, index)
        values = np.array(chunk, chunk.dtype.newbyteorder("="), order="C")
    source.release_pages()
    return values


@lru_cache(OPEN_READERS)
def _parsed(source: Source) -> tuple[Any, list[mmap.mmap]]:
    options = OPTIONS.get(source.name, {})
    if source.name == "Blackrock":
        # The named file and the slower ones; neo would add any faster one too.
        numbers = range(1, int(source.path.suffix[-1]) + 1)
        present = [n for n in numbers if source.path.with_suffix(f".ns{n}").exists()]
        options = {**options, "nsx_to_load": present}
    reader = source.reader_class(str(source.path), **options)
    reader.logger.setLevel("ERROR")
    reader.parse_header()
    return reader, list(set(_mappings(vars(reader))))


def _mappings(holder: Any, depth: int = 4) -> Iterator[mmap.mmap]:
    if isinstance(holder, np.ndarray):
        while isinstance(holder, np.ndarray):
            holder = holder.base
        if isinstance(holder, mmap.mmap):
            yield holder
    elif depth and isinstance(holder, dict | list):
        for item in holder.values() if isinstance(holder, dict) else holder:
            yield from _mappings(item, depth - 1)
