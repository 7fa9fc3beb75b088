"""Parquet tables, through PyArrow. Their columns are judged as a text table's are."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tracemill.core.arrays import Floats
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import keep
from tracemill.io.limits import MAX_CHANNELS, refuse_past
from tracemill.io.text.cells import CellKind, clock_seconds, column_kind
from tracemill.io.text.recording import table_recording
from tracemill.io.text.rows import BLOCK_VALUES, Body
from tracemill.io.text.titles import Titles
from tracemill.settings.sheet import Row

JUDGED_ROWS = 200
READ_BYTES = 1 << 20


def read(path: Path, row: Row) -> Streams:
    titles, kinds = describe(path)
    with _open(path) as file:
        if not file.metadata.num_rows:
            return {}
        matrix = keep(_blocks(file, kinds))
    return {"": table_recording(titles, kinds, matrix, Body(), row, path)}


def _open(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(path, buffer_size=READ_BYTES, pre_buffer=False)


def describe(path: Path) -> tuple[Titles, list[CellKind]]:
    """The columns' names and kinds. pandas keeps a nameless index under a name of its own."""
    with _open(path) as file:
        names = ["index" if "__index_level" in name else name for name in file.schema_arrow.names]
        refuse_past(MAX_CHANNELS, len(names), "columns", path, "Save time down the rows.")
        opening = next(file.iter_batches(JUDGED_ROWS, use_threads=False), None)
    return Titles(names), list(map(_kind, opening.columns if opening else ()))


def _kind(column: pa.Array) -> CellKind:
    if pa.types.is_temporal(column.type):
        return "clock"
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    if any(test(column.type) for test in tests):
        return "number"
    cells = [cell for cell in column.to_pylist() if isinstance(cell, str)]
    return "clock" if column_kind(cells) == "clock" else "text"


def _blocks(file: pq.ParquetFile, kinds: list[CellKind]) -> Iterator[Floats]:
    for batch in file.iter_batches(max(BLOCK_VALUES // len(kinds), 1), use_threads=False):
        values = np.full((len(batch), len(kinds)), np.nan)
        for index, (kind, column) in enumerate(zip(kinds, batch.columns, strict=True)):
            if kind == "number":
                values[:, index] = column.cast(pa.float64(), safe=False)
            elif pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
                times = column.to_numpy(zero_copy_only=False)
                values[:, index] = (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")
            elif kind == "clock":
                values[:, index] = clock_seconds(column.to_pandas())
        yield values
