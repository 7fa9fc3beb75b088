"""Threads, memory, run time and disk space, estimated from a session's facts."""

import math
from dataclasses import dataclass

from tracemill.pipeline.step import Step
from tracemill.settings.config import Settings
from tracemill.study.session_info import SessionInfo

BASE_MB = 600
"""The libraries and a few chunks."""
THREAD_MB = 100
MAX_THREADS = 8
"""Beyond this, reading on one thread is the limit."""
FIGURE_THREADS = 4
VALUES_A_THREAD = 2e7
"""A step with less to do than this gains under a second from another thread."""
BASE_MINUTES = 10
VALUES_A_MINUTE = 2e8
"""A tenth of the slowest step's pace, since cluster storage is often slow and shared."""
HEAVY_VALUES = 2e9
"""From here a pass over the raw data takes a minute, and is worth its own submission."""
FIELD_RATE_HZ = 1000


@dataclass(frozen=True)
class Size:
    threads: int
    memory_mb: int
    minutes: int
    heavy: bool


def size_of(step: Step, facts: SessionInfo, settings: Settings, alone: bool = False) -> Size:
    """`alone` says that no other session is due, so that cores would otherwise stand idle."""
    raw = facts.n_samples * facts.n_channels
    values = raw if step.passes_over == "raw" else stored_values(facts, settings)
    threads = min(max(math.ceil(values / VALUES_A_THREAD), 1), MAX_THREADS)
    if step.passes_over == "figures":
        threads = FIGURE_THREADS if alone else 1
    return Size(
        threads,
        math.ceil(BASE_MB + THREAD_MB * threads + step.memory_mb(facts)),
        math.ceil(BASE_MINUTES + values / VALUES_A_MINUTE),
        values > HEAVY_VALUES,
    )


def stored_values(facts: SessionInfo, settings: Settings) -> float:
    """About how many values `signal.nc` will hold."""
    default_hz = facts.rate_hz if facts.kind == "generic" else FIELD_RATE_HZ
    rate_hz = min(settings.preprocess.rate_hz or default_hz, facts.rate_hz)
    return facts.duration_s * rate_hz * facts.n_channels


def disk_bytes(facts: SessionInfo, settings: Settings) -> float:
    """The signal with its time axis, and an allowance for the bounded artifacts and the report."""
    samples = stored_values(facts, settings) / max(facts.n_channels, 1)
    return samples * (4.2 * facts.n_channels + 12) + (6 + 0.3 * facts.n_channels) * 1e6
