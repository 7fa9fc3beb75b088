"""Samples that mtscomp compressed into a `.cbin`, with their index in a `.ch` beside it."""

import json
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tracemill.core.arrays import Array
from tracemill.io.assemble.timestamps import required_rate, steady_clock
from tracemill.io.discovery.formats import Streams
from tracemill.io.read_errors import incomplete_copy, reading
from tracemill.io.readers.generic.axis_order import Block, array_recording
from tracemill.io.text.decoding import read_text
from tracemill.settings.sheet import Row


@dataclass(frozen=True, eq=False)
class Compressed:
    """An array shaped (time, channel), of which only the chunks that are wanted are decoded."""

    path: Path
    index: dict[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index["chunk_bounds"][-1], self.index["n_channels"]

    def __getitem__(self, index: Any) -> Array:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        wanted, bounds = range(*rows.indices(self.shape[0])), self.index["chunk_bounds"]
        parts = [np.empty((0, self.shape[1]), self.index["dtype"])]
        for at in range(
            bisect_right(bounds, wanted.start) - 1, bisect_right(bounds, wanted.stop - 1)
        ):
            parts.append(
                _chunk(self, at)[max(wanted.start - bounds[at], 0) : wanted.stop - bounds[at]]
            )
        return np.concatenate(parts)[:, columns]


@lru_cache(2)
def _chunk(array: Compressed, number: int) -> Array:
    """Two are kept, since a read with margins goes back into the one before."""
    from mtscomp import Reader

    first, last = array.index["chunk_offsets"][number : number + 2]
    with reading(array.path), array.path.open("rb") as file:
        reader = Reader()
        reader.open(file, array.index)
        # The instance's own method caches its chunks, and only a garbage collection frees them.
        return Reader.read_chunk(reader, number, first, last - first)


def compressed_array(path: Path) -> Compressed:
    index = json.loads(read_text(path.with_suffix(".ch")))
    if path.stat().st_size < index["chunk_offsets"][-1]:
        raise incomplete_copy(path, "it is shorter than its `.ch` states")
    return Compressed(path, index)


def read(path: Path, row: Row) -> Streams:
    array = compressed_array(path)
    rate_hz = required_rate(array.index.get("sample_rate") or row.rate_hz, path)
    block = Block(array, ("time", "channel"))
    return {"": array_recording([block], steady_clock(array.shape[0], rate_hz), path)}
