"""The file that makes Snakemake run a job whose stored key is out of date."""

import atexit
import os
import uuid
from pathlib import Path

from tracemill.study import layout


class Stamp:
    """An input that is newer than any result, with a name and content that no run has seen."""

    def __init__(self) -> None:
        name = uuid.uuid4().hex
        self._path = layout.SCRATCH / f"due-{name}"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(name)
        self._written_s = self._path.stat().st_mtime  # the file system's clock, not this host's
        atexit.register(self._path.unlink, missing_ok=True)

    def __str__(self) -> str:
        return str(self._path)

    def outdate(self, outputs: list[Path]) -> None:
        """Date back results that a fast clock, or a coarse one, left no older than the stamp."""
        for path in outputs:
            if path.exists() and path.stat().st_mtime >= self._written_s:
                os.utime(path, (self._written_s - 2, self._written_s - 2))
