"""Headerless samples, described by the sheet."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tracemill.core.recording import Scale
from tracemill.errors import InputError
from tracemill.io.assemble.timestamps import steady_clock
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import file_array, type_limits
from tracemill.io.read_errors import Unstated
from tracemill.io.readers.generic.axis_order import Block, array_recording
from tracemill.settings.sheet import Row

SAMPLE_TYPES = {
    **{name: name for name in ("int8", "int16", "int32", "int64", "float32", "float64")},
    **{f"uint{bits}": f"uint{bits}" for bits in (8, 16, 32)},
    **{code: code for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "f4", "f8")},
    "single": "float32",
    "double": "float64",
}
"""No `int` or `float`: their width depends on the language that wrote the file."""


def read(path: Path, row: Row) -> Streams:
    if not (row.dtype and row.channels and row.rate_hz):
        blank = [name for name in ("rate_hz", "channels", "dtype") if not getattr(row, name)]
        raise Unstated(f"{path} has no header. Fill `{'`, `'.join(blank)}` in the sheet.", *blank)
    if row.layout not in (None, "time,channel", "channel,time"):
        raise InputError(f"{path} has no shape. Its `layout` is `time,channel` or `channel,time`.")
    dtype, size = _sample_type(row.dtype, path), path.stat().st_size
    n_samples, spare = divmod(size, dtype.itemsize * row.channels)
    if spare:
        raise InputError(
            f"{path} has {size:,} bytes, which does not fit {row.channels} channels of {dtype}. "
            "Correct `channels` or `dtype`. If they are right the file is truncated, and a copy "
            f"without its last {spare} bytes can be read."
        )
    axes = tuple((row.layout or "time,channel").split(","))
    shape = tuple(n_samples if axis == "time" else row.channels for axis in axes)
    block = Block(file_array(path, dtype, shape), axes)
    recording = array_recording([block], steady_clock(n_samples, row.rate_hz), path)
    scale = replace(Scale.uniform(row.channels), limits=type_limits(dtype, row.channels))
    return {"": replace(recording, segments=(replace(recording.segments[0], scale=scale),))}


def _sample_type(typed: str, path: Path) -> np.dtype[Any]:
    name = typed.lower().lstrip("<>")
    if name not in SAMPLE_TYPES:
        raise InputError(
            f"{path}: '{typed}' is not a sample type. Use one such as int16, uint16, int32, "
            "float32 or float64, with > in front for big-endian."
        )
    return np.dtype(SAMPLE_TYPES[name]).newbyteorder(">" if typed[0] == ">" else "<")
