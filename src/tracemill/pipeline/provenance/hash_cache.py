"""Small values that are slow to find, kept between runs. Losing them costs only time."""

import contextlib
import json
from typing import Any

from tracemill.io.results.atomic import write_text
from tracemill.study import paths


class Cache:
    """Values by name, each valid for as long as its `version` stays the same."""

    def __init__(self, name: str) -> None:
        self._path = paths.SCRATCH / f"{name}.json"
        self._changed = False
        try:
            self._entries: dict[str, list[Any]] = json.loads(self._path.read_bytes())
        except (OSError, ValueError):
            self._entries = {}

    def get(self, name: str, version: str) -> Any:
        stored_version, value = self._entries.get(name, (None, None))
        return value if stored_version == version else None

    def put(self, name: str, version: str, value: Any) -> None:
        self._entries[name] = [version, value]
        self._changed = True

    def save(self) -> None:
        if self._changed:
            with contextlib.suppress(OSError):  # a read-only study can still be checked
                write_text(self._path, json.dumps(self._entries))
