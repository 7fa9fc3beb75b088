"""The clock of a run of rows: from its time column, its counter or its stated rate."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tracemill.core.arrays import Floats
from tracemill.io.assemble.timestamps import (
    OPENING_STAMPS,
    Clock,
    epoch_unit,
    required_rate,
    steady_clock,
    vector_clock,
)
from tracemill.io.lazy_arrays import Stored
from tracemill.io.limits import MAX_SEGMENTS, refuse_past
from tracemill.io.read_errors import Unstated
from tracemill.io.text.column_types import STEADY_SHARE, Column, unwrap_counter
from tracemill.io.text.numbers import seconds_per_unit

PAUSE_S = 1.0
"""Stamps that come in bursts are up to a burst late. So much more than that is a pause."""
RATE_SLACK = 0.02
"""Stamps in bursts that miss the stated rate by more are not believed."""
BURST_SHARE = 0.2
FEWEST_BURSTS = 8
"""So many stretches that fill so little of the time are bursts, as a radio delivers them."""


def table_clock(
    timed: list[tuple[Column, Stored]], n_rows: int, known_hz: float | None, path: Path
) -> Clock:
    """`timed` holds the columns that are no channels, with their values.

    The first time column decides, unless its stamps are jittery and a rate is known: then the
    counter does, with gaps where it skips.
    """
    column, stamps = next(((c, values) for c, values in timed if c.kind == "time"), (None, None))
    counters = (unwrap_counter(values) for c, values in timed if c.kind == "counter")
    if column is None or stamps is None:
        counts = next((found for found in counters if found is not None), None)
        rate_hz = required_rate(known_hz, path)
        return steady_clock(n_rows, rate_hz) if counts is None else _counted(counts, rate_hz, path)
    if column.wraps_at:
        stamps = np.unwrap(stamps[:], period=column.wraps_at)
    unit_s = unit_of(column, float(stamps[0:1][0]))
    if known_hz and unit_s and _is_jittery(stamps[0:OPENING_STAMPS] * unit_s, known_hz):
        counts = next((found for found in counters if found is not None), None)
        if counts is not None or not _fits(
            vector_clock(stamps, column.title, unit_s, known_hz, path), known_hz
        ):
            return _despite_stamps(stamps[:] * unit_s, counts, known_hz, path)
    clock = vector_clock(stamps, column.title, unit_s, known_hz, path)
    if not known_hz and _are_bursts(clock):
        raise Unstated(
            f"{path}: the stamps in '{column.title}' come in bursts, as the samples arrived, and "
            "so do not give the rate. Fill `rate_hz` in the sheet.",
            "rate_hz",
        )
    return clock


def unit_of(column: Column, first: float) -> float | None:
    """Seconds in a unit of a time column, where its header or its first value tells."""
    return column.unit_s or seconds_per_unit(column.title) or epoch_unit(first)


def _is_jittery(times_s: Floats, rate_hz: float) -> bool:
    steps = np.diff(times_s) * rate_hz
    is_even = np.abs(steps - np.median(steps)) <= 0.5 * np.median(steps)
    # Within a burst the stamps are even too, but the waits between bursts make up for their haste.
    waits = steps[steps > 2]
    in_bursts = len(waits) > 2 and np.median(steps) < 0.5
    in_bursts = in_bursts and abs(np.minimum(steps, 2 * np.median(waits)).mean() - 1) < 0.5
    return bool(np.isfinite(steps).all() and (np.mean(is_even) < STEADY_SHARE or in_bursts))


def _fits(clock: Clock, rate_hz: float) -> bool:
    return abs(clock.rate_hz / rate_hz - 1) <= RATE_SLACK


def _are_bursts(clock: Clock) -> bool:
    lengths_s = np.diff(clock.bounds) / clock.rate_hz
    return bool(
        len(lengths_s) >= FEWEST_BURSTS
        and np.median(np.diff(clock.starts_s)) < PAUSE_S
        and 0 < lengths_s[:-1].sum() < BURST_SHARE * (clock.starts_s[-1] - clock.starts_s[0])
    )


def _counted(counts: Floats, rate_hz: float, path: Path) -> Clock:
    firsts = np.array([0, *np.flatnonzero(np.abs(np.diff(counts) - 1) > 0.5) + 1], np.int64)
    refuse_past(MAX_SEGMENTS, len(firsts), "gaps", path, "Its samples must be evenly spaced.")
    return Clock(rate_hz, np.append(firsts, len(counts)), counts[firsts] / rate_hz)


def _despite_stamps(times_s: Floats, counts: Floats | None, rate_hz: float, path: Path) -> Clock:
    """Only a long pause is taken from the stamps, since a counter may wrap or stop in one."""
    counts = np.arange(len(times_s), dtype=np.float64) if counts is None else counts
    late_s = np.diff(times_s) - np.diff(counts) / rate_hz
    burst_s = np.quantile(late_s[late_s > 0], 0.9, method="lower") if (late_s > 0).any() else 0.0
    pauses = np.where(late_s > PAUSE_S + min(burst_s, PAUSE_S), late_s, 0.0)
    clock = _counted(counts + np.append(0, np.cumsum(pauses)) * rate_hz, rate_hz, path)
    note = "The time stamps are uneven, so the samples are placed by their count and the rate."
    return replace(clock, starts_s=clock.starts_s + times_s[0], notes=(note,))
