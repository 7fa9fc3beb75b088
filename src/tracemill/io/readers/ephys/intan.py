"""Intan RHD and RHS in one file, a file for each signal, or a file for each channel.

neo reads the header. The samples are sliced here, because neo maps them whole, and refuses gaps, a
cut block and the temperature sensor. Dropped samples are gaps, and each port is a group.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from neo.rawio import intanrawio

from tracemill.core.arrays import Array
from tracemill.core.recording import Channel, Recording, Scale
from tracemill.errors import InputError
from tracemill.io.assemble.timestamps import Clock, stamp_clock, steady_clock, written_date
from tracemill.io.discovery.acquisitions import INTAN_NAME
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import FileArray, Line, Stored, file_array, time_major, type_limits
from tracemill.io.read_errors import Notes, common_length, whole_records
from tracemill.settings.sheet import Row
from tracemill.settings.vocabulary import UNKNOWN_UNIT, Role

Described = list[dict[str, Any]]
"""neo's descriptions of the channels of one signal."""

MAGIC = {".rhd": b"\x02\x27\x91\xc6", ".rhs": b"\xac\x27\x91\xd6"}
FILES_OF_TYPE = {
    ".rhd": {
        0: ("amplifier", "amp"),
        1: ("auxiliary", "aux"),
        2: ("supply", "vdd"),
        3: ("analogin", "board"),
        4: ("digitalin", "board"),
        5: ("digitalout", "board"),
    },
    ".rhs": {
        0: ("amplifier", "amp"),
        3: ("analogin", "board"),
        4: ("analogout", "board"),
        5: ("digitalin", "board"),
        6: ("digitalout", "board"),
        10: ("dcamplifier", "dc"),
        11: ("stim", "stim"),
    },
}
"""By the header's type of signal: its file's stem, and how each channel's own file begins."""
STIMULATION, TEMPERATURE = 11, 20
DEGREES_A_BIT = 0.01
PORT = re.compile(r"([A-H])-\d{3}")
READ_BYTES = 8 << 20
STRAGGLING_S = 1.0
"""The files of a folder are flushed one by one, so after a crash they end this far apart."""


@dataclass(frozen=True)
class _Fields:
    """Fields of a file's blocks, as one array shaped (time, field)."""

    blocks: FileArray
    names: list[str]

    @property
    def per_block(self) -> int:
        return max(self.blocks.dtype[self.names[0]].shape, default=1)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.blocks.shape[0] * self.per_block, len(self.names)

    def __getitem__(self, index: slice | tuple[slice, int]) -> Array:
        rows, column = index if isinstance(index, tuple) else (index, slice(None))
        wanted = range(self.shape[0])[rows]
        first, last = wanted.start // self.per_block, -(-wanted.stop // self.per_block)
        dtype = self.blocks.dtype[self.names[0]].base
        values = np.empty((len(self.names), last - first, self.per_block), dtype)
        step = max(READ_BYTES // self.blocks.dtype.itemsize, 1)
        for at in range(first, last, step):
            blocks = self.blocks[at : min(at + step, last)]
            for channel, name in zip(values, self.names, strict=True):
                channel[at - first :][: len(blocks)] = blocks[name].reshape(len(blocks), -1)
        skipped = wanted.start - first * self.per_block
        flat = values.reshape(len(self.names), (last - first) * self.per_block)
        return time_major(flat[:, skipped : skipped + len(wanted)])[:, column]


def read(path: Path, row: Row) -> Streams:
    header = next(path.glob("info.rh[ds]")) if path.is_dir() else path
    suffix = header.suffix.lower()
    with header.open("rb") as file:
        if file.read(4) != MAGIC[suffix]:
            raise InputError(f"{header} has no Intan header. Is it misnamed?")
    layout = "one-file-per-signal" if path.is_dir() else "header-attached"
    facts, listed, fields, offset, *_ = getattr(intanrawio, f"read_{suffix[1:]}")(header, layout)
    rate_hz, signals = float(facts["sampling_rate"]), defaultdict(list)
    for channel in listed:
        signals[int(channel["signal_type"])].append(channel)
    titles = getattr(intanrawio, f"stream_id_to_stream_name_{suffix[1:]}") | {"20": "Temperature"}
    if path.is_dir():
        stamps, stored, notes = _in_folder(path, signals, FILES_OF_TYPE[suffix], rate_hz)
    else:
        stamps, stored, notes = _in_file(path, signals, titles, np.dtype(fields), offset)
    n_samples = max((arrays[0].shape[0] for arrays in stored.values()), default=0)
    if not n_samples:
        return {}
    if stamps is None:
        clock = steady_clock(n_samples, rate_hz)
    else:
        clock = stamp_clock(stamps, path, 1 / rate_hz, rate_hz)
    named = INTAN_NAME.fullmatch(path.name)
    date = written_date(f"20{named['time']}", "%Y%m%d_%H%M%S") if named else None
    return {
        titles[str(kind)]: replace(
            _stream(signals[kind], titles[str(kind)], arrays, clock),
            notes=(*notes, *clock.notes),
            start_time=date,
        )
        for kind, arrays in sorted(stored.items())
    }


def _in_file(
    path: Path, signals: dict[int, Described], titles: dict[str, str], block: np.dtype, offset: int
) -> tuple[Stored, dict[int, list[Stored]], Notes]:
    count, notes = whole_records(path, path.stat().st_size - offset, block.itemsize)
    blocks = file_array(path, block, (count,), offset)
    stored: dict[int, list[Stored]] = {}
    for kind, channels in signals.items():
        title, names = titles[str(kind)], [one["native_channel_name"] for one in channels]
        stored[kind] = [_Fields(blocks, [title] if "digital" in title else names)]
    return Line(_Fields(blocks, ["timestamp"]), (None, 0)), stored, notes


def _in_folder(
    folder: Path, signals: dict[int, Described], names: dict[int, tuple[str, str]], rate_hz: float
) -> tuple[Stored | None, dict[int, list[Stored]], Notes]:
    """Here every signal is saved at the amplifiers' rate."""
    layouts: dict[int, list[tuple[Path, str, int]]] = {}
    for kind in signals.keys() & names.keys():
        channels, (stem, prefix) = signals[kind], names[kind]
        dtype = "uint16" if kind == STIMULATION else channels[0]["dtype"]
        sites = [re.sub("_(DC|STIM)$", "", one["native_channel_name"]) for one in channels]
        own = [folder / f"{prefix}-{site}.dat" for site in sites]
        if (shared := folder / f"{stem}.dat").exists():
            layouts[kind] = [(shared, dtype, 1 if "digital" in stem else len(channels))]
        elif present := [at for at, file in enumerate(own) if file.exists()]:
            if len(present) < len(own) and not kind:
                missing = next(file for file in own if not file.exists())
                raise InputError(f"{missing} is missing, though the header lists it. Put it back.")
            signals[kind] = [channels[at] | {"native_order": 0} for at in present]
            layouts[kind] = [(own[at], dtype, 1) for at in present]
    if 0 in signals and 0 not in layouts:
        raise InputError(f"{folder} has no `amplifier.dat`, which its header lists. Put it back.")
    files = [entry for entries in layouts.values() for entry in entries]
    files += [(time, "int32", 1)] if (time := folder / "time.dat").exists() else []
    lengths = [f.stat().st_size // (np.dtype(dtype).itemsize * width) for f, dtype, width in files]
    count, notes = common_length([f[0] for f in files], lengths, int(STRAGGLING_S * rate_hz))
    stored: dict[int, list[Stored]] = {
        kind: [file_array(file, dtype, (count, width)) for file, dtype, width in entries]
        for kind, entries in layouts.items()
    }
    return file_array(time, "int32", (count,)) if time.exists() else None, stored, notes


def _stream(listed: Described, title: str, arrays: list[Stored], clock: Clock) -> Recording:
    """Slower signals share the amplifiers' gaps."""
    kind, share = listed[0]["signal_type"], arrays[0].shape[0] / clock.bounds[-1]
    bounds = np.rint(clock.bounds * share).astype(np.int64)
    clock = replace(clock, rate_hz=clock.rate_hz * share, bounds=bounds)
    role: Role = "digital" if "digital" in title else "auxiliary" if kind else "neural"
    channels = []
    for one in listed:
        port = PORT.fullmatch(one["native_channel_name"])
        name = one.get("custom_channel_name") or one["native_channel_name"]
        unit = UNKNOWN_UNIT if role == "digital" else one["units"]
        channels.append(Channel(name, role, unit, group=port[1] if port else "0"))
    gain = np.array(
        [DEGREES_A_BIT if kind == TEMPERATURE else one["gain"] for one in listed], float
    )
    offset = np.round([-one["offset"] for one in listed] / gain, 6)
    scale = Scale(gain, offset, type_limits(listed[0]["dtype"], len(listed)))
    bits = np.array([one["native_order"] for one in listed]) if role == "digital" else None
    load = partial(_load, arrays, bits, kind == STIMULATION)
    return Recording(tuple(channels), clock.rate_hz, clock.segments(load, scale))


def _load(
    arrays: list[Stored], bits: Array | None, is_current: bool, start: int, stop: int
) -> Array:
    parts = [array[start:stop] for array in arrays]
    values = parts[0] if len(parts) == 1 else time_major(np.array([part[:, 0] for part in parts]))
    if bits is not None:
        return values >> bits.astype(np.uint16) & 1
    if is_current:
        # The low byte is the current's size, and the bit above it is its sign.
        size = (values & 0xFF).astype(np.int16)
        return np.where(values & 0x100, -size, size)
    return values
