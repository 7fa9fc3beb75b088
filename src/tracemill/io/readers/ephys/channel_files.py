"""Formats that keep a file for each channel, in time-stamped records of samples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tracemill.errors import InputError
from tracemill.io.lazy_arrays import FileArray, file_array, time_major

RECORDS_AT_ONCE = 2048


def open_records(path: Path, dtype: np.dtype, header_bytes: int) -> FileArray:
    count, spare = divmod(path.stat().st_size - header_bytes, dtype.itemsize)
    if spare or count < 0:
        raise InputError(f"{path} is truncated: it ends inside a record. Copy it again.")
    return file_array(path, dtype, (count,), header_bytes)


def shared_fields(
    files: Sequence[Path], records: Sequence[FileArray], *fields: str
) -> NDArray[np.int64]:
    """These fields of every record, shaped (field, record). They come from the first file."""
    count = records[0].shape[0]
    for file, array in zip(files, records, strict=True):
        if array.shape[0] != count:
            raise InputError(
                f"{file} and {files[0].name} differ in length. If one is truncated, "
                "copy it again; otherwise move it out of the folder."
            )
    blocks = (records[0][at : at + RECORDS_AT_ONCE] for at in range(0, count, RECORDS_AT_ONCE))
    return np.hstack([np.array([block[name] for name in fields], np.int64) for block in blocks])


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
