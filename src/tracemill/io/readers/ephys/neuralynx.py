"""Neuralynx: a file for each channel, in time-stamped records. Alike files form a stream.

neo reads the headers. The records are sliced here, because neo maps every file
whole and keeps to the header's rate whatever the stamps say.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from neo.rawio.neuralynxrawio.nlxheader import NlxHeader

from tracemill.core.recording import Channel, Event, Recording, Scale
from tracemill.io.assemble.timestamps import record_clock
from tracemill.io.discovery.file_sets import files_ending, neuralynx_events
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import FileArray
from tracemill.io.read_errors import reading
from tracemill.io.readers.ephys.channel_files import load_records, open_records, shared_fields
from tracemill.io.readers.generic.binary import type_limits
from tracemill.settings.sheet import Row
from tracemill.settings.vocabulary import MICROVOLT

HEADER_BYTES = 1 << 14
RECORD_SAMPLES = 512
RECORD = np.dtype(
    [("time_us", "<u8"), ("ids", "<u4", 2), ("n_valid", "<u4"), ("samples", "<i2", RECORD_SAMPLES)]
)
EVENT = np.dtype(
    {"names": ["time_us", "ttl", "text"], "formats": ["<u8", "<u2", "S128"], "offsets": [6, 16, 56]}
)


def read(path: Path, row: Row) -> Streams:
    alike = defaultdict(list)
    for file in files_ending(path, ".ncs") if path.is_dir() else [path]:
        records = open_records(file, RECORD, HEADER_BYTES)
        if records.shape[0]:
            with reading(file):
                header = NlxHeader(file)
            last_ms = int(records[records.shape[0] - 1 :]["time_us"][0]) // 1000
            key = float(header["sampling_rate"]), records.shape[0], last_ms
            alike[key].append((file, header, records))
    streams: Streams = {}
    for (rate_hz, *_), members in sorted(alike.items(), key=lambda item: -len(item[1])):
        name = f"{rate_hz:g} Hz"
        name += f" {members[0][0].stem}" if name in streams else ""
        streams[name] = _stream(*zip(*members, strict=True), rate_hz=rate_hz, path=path)
    return streams


def _stream(
    files: Sequence[Path],
    headers: Sequence[NlxHeader],
    records: Sequence[FileArray],
    *,
    rate_hz: float,
    path: Path,
) -> Recording:
    stamps, counts = shared_fields(files, records, "time_us", "n_valid")
    origin_us, counts = int(stamps[0]), np.minimum(counts, RECORD_SAMPLES)
    used = counts > 0
    clock = record_clock((stamps[used] - origin_us) / 1e6, counts[used], rate_hz, files[0])
    gain = np.array(
        [h["bit_to_microVolt"][0] * (-1 if h["input_inverted"] else 1) for h in headers]
    )
    scale = Scale(gain, np.zeros(len(files)), type_limits("int16", len(files)))
    channels = tuple(Channel(header["channel_names"][0], unit=MICROVOLT) for header in headers)
    load = partial(load_records, records, np.cumsum([0, *counts]))
    events = tuple(event for file in neuralynx_events(path) for event in _events(file, origin_us))
    return Recording(
        channels, clock.rate_hz, clock.segments(load, scale), events, notes=clock.notes
    )


def _events(path: Path, origin_us: int) -> list[Event]:
    """Text marks, and the values that a TTL port takes other than 0."""
    events = []
    for time_us, ttl, text in open_records(path, EVENT, HEADER_BYTES)[:].tolist():
        label = text.partition(b"\0")[0].decode("latin-1").strip()
        is_ttl = label.startswith("TTL")
        if ttl or not is_ttl:
            events.append(
                Event((time_us - origin_us) / 1e6, 0.0, f"TTL {ttl}" if is_ttl else label)
            )
    return events
