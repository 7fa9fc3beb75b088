"""Neuralynx: a file for each channel, in time-stamped records. Each rate is a stream.

neo reads the headers. The records are sliced here, because neo maps every file
whole and keeps to the header's rate whatever the stamps say.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from neo.rawio.neuralynxrawio.nlxheader import NlxHeader
from numpy.typing import NDArray

from tracemill.errors import InputError
from tracemill.io.clock import record_clock
from tracemill.io.failures import reading
from tracemill.io.files import event_files, neuralynx_files
from tracemill.io.readers.binary import type_limits
from tracemill.io.readers.formats import Streams
from tracemill.io.stored import FileArray, file_array
from tracemill.recording import Channel, Event, Recording, Scale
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
RECORDS_AT_ONCE = 4096


def read(path: Path, row: Row) -> Streams:
    alike = defaultdict(list)
    for file in neuralynx_files(path, ".ncs") if path.is_dir() else [path]:
        records = _records(file, RECORD)
        if records.shape[0]:
            with reading(file):
                header = NlxHeader(file)
            opening = round(int(records[0:1]["time_us"][0]), -3)
            alike[float(header["sampling_rate"]), opening].append((file, header, records))
    streams: Streams = {}
    for (rate_hz, _), members in sorted(alike.items()):
        name = f"{rate_hz:g} Hz"
        name += f" {members[0][0].stem}" if name in streams else ""
        streams[name] = _stream(*zip(*members, strict=True), rate_hz=rate_hz, path=path)
    return streams


def _records(path: Path, dtype: np.dtype) -> FileArray:
    count, spare = divmod(path.stat().st_size - HEADER_BYTES, dtype.itemsize)
    if spare or count < 0:
        raise InputError(f"{path} is truncated: it ends inside a record. Copy it again.")
    return file_array(path, dtype, (count,), HEADER_BYTES)


def _stream(
    files: Sequence[Path],
    headers: Sequence[NlxHeader],
    records: Sequence[FileArray],
    *,
    rate_hz: float,
    path: Path,
) -> Recording:
    lengths = [array.shape[0] for array in records]
    if min(lengths) < max(lengths):
        raise InputError(
            f"{files[np.argmin(lengths)]} is shorter than {files[np.argmax(lengths)].name}. "
            "Copy it again, or move it out of the folder."
        )
    blocks = (records[0][at : at + RECORDS_AT_ONCE] for at in range(0, lengths[0], RECORDS_AT_ONCE))
    heads = np.vstack([np.column_stack([b["time_us"], b["n_valid"]]) for b in blocks]).astype(
        np.int64
    )
    origin_us, counts = int(heads[0, 0]), np.minimum(heads[:, 1], RECORD_SAMPLES)
    used = counts > 0
    clock = record_clock((heads[used, 0] - origin_us) / 1e6, counts[used], rate_hz, files[0])
    gain = np.array(
        [h["bit_to_microVolt"][0] * (-1 if h["input_inverted"] else 1) for h in headers]
    )
    scale = Scale(gain, np.zeros(len(files)), type_limits("int16", len(files)))
    channels = tuple(Channel(header["channel_names"][0], unit=MICROVOLT) for header in headers)
    load = partial(_load, records, np.cumsum([0, *counts]))
    events = tuple(event for file in event_files(path) for event in _events(file, origin_us))
    return Recording(
        channels, clock.rate_hz, clock.segments(load, scale), events, notes=clock.notes
    )


def _load(
    records: Sequence[FileArray], firsts: NDArray[np.int64], start: int, stop: int
) -> NDArray[np.int16]:
    """`firsts` holds the number of each record's first sample, and then the sample count."""
    low, high = np.searchsorted(firsts, start, "right") - 1, np.searchsorted(firsts, stop)
    valid = np.arange(RECORD_SAMPLES) < np.diff(firsts[low : high + 1])[:, None]
    wanted = slice(start - firsts[low], stop - firsts[low])
    values = np.empty((len(records), stop - start), np.int16)
    for row, array in zip(values, records, strict=True):
        samples = array[low:high]["samples"]
        row[:] = (samples.ravel() if valid.all() else samples[valid])[wanted]
    return np.ascontiguousarray(values.T)


def _events(path: Path, origin_us: int) -> list[Event]:
    """Text marks, and the values that a TTL port takes other than 0."""
    events = []
    for time_us, ttl, text in _records(path, EVENT)[:].tolist():
        label = text.partition(b"\0")[0].decode("latin-1").strip()
        is_ttl = label.startswith("TTL")
        if ttl or not is_ttl:
            events.append(
                Event((time_us - origin_us) / 1e6, 0.0, f"TTL {ttl}" if is_ttl else label)
            )
    return events
