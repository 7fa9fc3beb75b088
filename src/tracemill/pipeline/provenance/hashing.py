"""Short names for the content of values and files."""

import hashlib
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tracemill.pipeline.provenance.hash_cache import Cache

SETTLED_NS = 2 * 10**9
"""A file changed this recently could change again within one tick of a coarse file clock."""


def digest(value: Any) -> str:
    """The same for any two values that are equal as JSON, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def file_state(path: Path) -> str:
    """It changes whenever the file is written, even under its old date. Blank while unsettled."""
    status = path.stat()
    settled = abs(time.time_ns() - status.st_ctime_ns) > SETTLED_NS
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" * settled


def remembered(path: Path, cache: Cache, read: Callable[[Path], str]) -> str:
    """`read(path)`, which is called again only when the file's state has changed."""
    name, state = f"{read.__name__} {path}", file_state(path)
    known: str | None = cache.get(name, state)
    if known is None:
        known = read(path)
        if state:
            cache.put(name, state, known)
    return known


def file_digest(path: Path, cache: Cache) -> str:
    """Of all of a file, wherever it lies."""
    return remembered(path, cache, _content_digest)


def _content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
