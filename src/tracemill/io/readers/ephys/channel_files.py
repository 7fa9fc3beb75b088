"""Formats that keep a file for each channel, in time-stamped records of samples."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tracemill.io.lazy_arrays import FileArray, file_array, time_major
from tracemill.io.read_errors import Notes, common_length, incomplete_copy, whole_records

RECORDS_AT_ONCE = 2048
STRAGGLING_RECORDS = 64
"""Files are flushed and closed one by one, so they may differ by a buffer of so many records."""


def open_records(path: Path, dtype: np.dtype, header_bytes: int) -> tuple[FileArray, Notes]:
    """The whole records, and a note if the last one is cut."""
    size = path.stat().st_size
    if size < header_bytes:
        raise incomplete_copy(path, "it ends inside its header")
    count, notes = whole_records(path, size - header_bytes, dtype.itemsize)
    return file_array(path, dtype, (count,), header_bytes), notes


def shared_fields(
    files: Sequence[Path], records: Sequence[FileArray], *fields: str
) -> tuple[NDArray[np.int64], Notes]:
    """These fields of the records that all files have, shaped (field, record), from the first."""
    lengths = [array.shape[0] for array in records]
    count, notes = common_length(files, lengths, STRAGGLING_RECORDS)
    ends = [*range(0, count, RECORDS_AT_ONCE), count]
    blocks = (records[0][first:last] for first, last in pairwise(ends))
    values = [np.array([block[name] for name in fields], np.int64) for block in blocks]
    return np.hstack([np.empty((len(fields), 0), np.int64), *values]), notes


def load_records(
    records: Sequence[FileArray], firsts: NDArray[np.int64], start: int, stop: int
) -> NDArray[np.int16]:
    """`firsts` holds the number of each record's first sample, and then the sample count."""
    low, high = np.searchsorted(firsts, start, "right") - 1, np.searchsorted(firsts, stop)
    length = records[0].dtype["samples"].shape[0]
    valid = np.arange(length) < np.diff(firsts[low : high + 1])[:, None]
    wanted, is_full = slice(start - firsts[low], stop - firsts[low]), valid.all()
    values = np.empty((len(records), stop - start), np.int16)
    for row, array in zip(values, records, strict=True):
        samples = array[low:high]["samples"]
        row[:] = (samples.ravel() if is_full else samples[valid])[wanted]
    return time_major(values)
