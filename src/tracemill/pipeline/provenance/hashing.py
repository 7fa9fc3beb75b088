"""Short names for the content of values and files."""

import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any

from tracemill.pipeline.provenance.hash_cache import Cache

WHOLE_FILE_BYTES = 64 * 2**20
"""A larger file is identified by its size, its mtime and samples of its content."""
SAMPLES, SAMPLE_BYTES = 32, 2**16
SETTLED_NS = 2 * 10**9
"""A file changed this recently could change again within one tick of a coarse file clock."""


def digest(value: Any) -> str:
    """The same for any two values that are equal as JSON, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: Path, cache: Cache) -> str:
    """Independent of where the file lies. It reads at most `WHOLE_FILE_BYTES`."""
    status = path.stat()
    version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    known: str | None = cache.get(str(path), version)
    if known is None:
        known = _read_digest(path, status)
        if time.time_ns() - status.st_ctime_ns > SETTLED_NS:
            cache.put(str(path), version, known)
    return known


def _read_digest(path: Path, status: os.stat_result) -> str:
    with path.open("rb") as file:
        if status.st_size <= WHOLE_FILE_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
        # Whole seconds, which is all that some copying tools and file systems keep.
        content = hashlib.sha256(f"{status.st_size} {int(status.st_mtime)}".encode())
        for sample in range(SAMPLES):
            file.seek(sample * (status.st_size - SAMPLE_BYTES) // (SAMPLES - 1))
            content.update(file.read(SAMPLE_BYTES))
        return content.hexdigest()[:24]
