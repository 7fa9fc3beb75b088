"""Snakemake goes by dates, so these make the dates say what the keys say."""

import contextlib
import os
import time
import uuid
from collections.abc import Iterable
from pathlib import Path

from tracemill.io.results.atomic import write_text
from tracemill.pipeline.job import Job
from tracemill.study import paths

STAMP = paths.SCRATCH / "stamp"
FUTURE_NS = 600 * 10**9
"""A date further ahead than this is no difference between two hosts' clocks, but a wrong one."""


def align_dates(current: Iterable[Job]) -> None:
    """Make no current result older than its inputs, as copying a study can. Earlier jobs first."""
    dates: dict[Path, int] = {}
    now = time.time_ns()
    for job in current:
        earliest = max((dates.get(path, 0) for path in job.inputs.values()), default=0)
        for output in job.outputs:
            with contextlib.suppress(OSError):  # at worst the job runs again
                date = output.stat().st_mtime_ns
                dates[output] = max(now if date > now + FUTURE_NS else date, earliest)
                if dates[output] != date:
                    os.utime(output, ns=(dates[output], dates[output]))


class Stamp:
    """`STAMP` written anew, so that it is newer than any result and has unseen content."""

    def __init__(self) -> None:
        write_text(STAMP, uuid.uuid4().hex)
        self._written_s = STAMP.stat().st_mtime  # the file system's clock, not this host's

    def outdate(self, outputs: list[Path]) -> None:
        """Date back results that a fast clock, or a coarse one, left no older than the stamp."""
        for path in outputs:
            if path.exists() and path.stat().st_mtime >= self._written_s:
                os.utime(path, (self._written_s - 2, self._written_s - 2))
