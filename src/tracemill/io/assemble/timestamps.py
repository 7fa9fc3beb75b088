"""From time stamps to a true rate and gap-free segments."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tracemill.core.recording import Scale, Segment
from tracemill.errors import InputError
from tracemill.io.lazy_arrays import Stored
from tracemill.io.limits import MAX_SEGMENTS, refuse_past
from tracemill.io.read_errors import Unstated

Times = NDArray[np.float64]
Indices = NDArray[np.int64]

LONGEST_SLIP_S = 0.25e-3
"""A shorter jump is the clock's fault, not lost data, and is too brief to split a spike."""
LASTING_STAMPS = 16
"""After a gap the stamps stay late for at least this long. After a buffer's delay they catch up."""
ROUNDING_JUMPS = 10
"""So many one-sample jumps that all stay within a sample of a straight line are only rounding."""
STRAY_RATE = 5e-3
"""No crystal changes its rate by so much, so such a segment was stamped badly."""
NOTED_ERROR = 0.1
"""A timing error under this share of a sample is not worth a note."""
READ_WHOLE = 1 << 19
"""Longer vectors are probed at `PROBES` places, and read only where two probes disagree."""
PROBES = 1024
OPENING_STAMPS = 1 << 16
EPOCH_YEARS_S = (3e8, 4e9)
"""Unix times from 1979 to 2096. Stamps of this size, times a power of 1,000, tell their unit."""


@dataclass(frozen=True, eq=False)
class Clock:
    """`bounds` holds the first sample of each segment, and then the number of samples."""

    rate_hz: float
    bounds: Indices
    starts_s: Times
    notes: tuple[str, ...] = ()
    stamps: Callable[[int, int], Times] | None = None

    def segments(
        self, load: Callable[[int, int], NDArray[Any]], scale: Scale, take: int = 0
    ) -> tuple[Segment, ...]:
        """Cut the samples that `load` gives as one run."""
        return tuple(
            Segment(
                start,
                last - first,
                partial(_load_from, load, first, last),
                scale,
                take=take,
                stamps=partial(_load_from, self.stamps, first, last) if self.stamps else None,
            )
            for start, (first, last) in zip(
                self.starts_s.tolist(), pairwise(self.bounds.tolist()), strict=True
            )
        )


def _load_from(
    load: Callable[[int, int], NDArray[Any]], first: int, last: int, start: int, stop: int
) -> NDArray[Any]:
    return load(first + start, min(first + stop, last))


def steady_clock(n_samples: int, rate_hz: float, start_s: float = 0.0) -> Clock:
    return Clock(float(rate_hz), np.array([0, n_samples]), np.array([float(start_s)]))


def required_rate(rate_hz: float | None, source: object, column: str = "rate_hz") -> float:
    if not rate_hz:
        raise Unstated(
            f"{source} does not give its sampling rate. Fill `{column}` in the sheet.", column
        )
    return rate_hz


def record_clock(times_s: Times, counts: Indices, nominal_hz: float, source: object) -> Clock:
    """The clock of records that hold `counts` samples each, the first of them at `times_s`."""
    index = np.cumsum([0, *counts])
    jumps = np.abs(np.diff(times_s) - counts[:-1] / nominal_hz)
    breaks = np.flatnonzero(jumps > max(0.5 / nominal_hz, LONGEST_SLIP_S)) + 1
    return _fit(index[:-1], times_s, index[breaks], int(index[-1]), nominal_hz, source)


def stamp_clock(
    stamps: Stored, source: object, unit_s: float = 1.0, nominal_hz: float | None = None
) -> Clock:
    """The clock of a vector with a stamp for each sample, in units of `unit_s` seconds."""
    count, origin = stamps.shape[0], stamps[0:1][0]

    def read(start: int, stop: int) -> Times:
        stored = stamps[max(start, 0) : min(stop, count)]
        times = (stored.astype(np.float64) - np.float64(origin)) * unit_s
        if not np.isfinite(times).all():
            sample = max(start, 0) + int(np.argmin(np.isfinite(times))) + 1
            raise InputError(f"{source}: sample {sample:,} has no time. Fill it in or remove it.")
        return times

    if count < 2:
        return steady_clock(count, required_rate(nominal_hz, source), float(origin) * unit_s)
    if count <= READ_WHOLE:
        index, times = np.arange(count), read(0, count)
        breaks = _breaks(times, typical_step(times, source))
    else:
        index, times, breaks = _probe(read, count, typical_step(read(0, OPENING_STAMPS), source))
    clock = _fit(index, times, breaks, count, nominal_hz, source)
    origin_s = float(origin) * unit_s
    return replace(
        clock, starts_s=clock.starts_s + origin_s, stamps=lambda *rows: read(*rows) + origin_s
    )


def vector_clock(
    stamps: Stored, name: str, unit_s: float | None, known_hz: float | None, source: object
) -> Clock:
    """The clock of a user's time vector, whose unit may be unstated.

    The unit then follows from a known rate or from a Unix time's size. Failing those it is
    seconds, unless steps of 1 or more make milliseconds or sample numbers just as likely.
    """
    opening = stamps[0 : min(stamps.shape[0], OPENING_STAMPS)].astype(np.float64)
    if len(opening) < 2 or not np.isfinite(opening).all():
        return stamp_clock(stamps, source, unit_s or 1.0, known_hz)
    step, notes = typical_step(opening, source), []
    powers = (1.0, 1e-3, 1e-6, 1e-9)
    unit_s = unit_s or epoch_unit(opening[0])
    if not unit_s and known_hz:
        fitting = [unit for unit in (*powers, 1 / known_hz) if 0.9 < unit * step * known_hz < 1.1]
        unit_s = fitting[0] if fitting else 1 / (step * known_hz)
    if not unit_s:
        if step > 1 - 1e-6:
            raise Unstated(
                f"{source}: '{name}' rises in steps of {step:.6g}, which could be seconds, "
                "milliseconds or samples. Fill `rate_hz` in the sheet.",
                "rate_hz",
            )
        unit_s = 1.0
        notes.append(f"The rate comes from '{name}', read as seconds; `rate_hz` overrides it.")
    clock = stamp_clock(stamps, source, unit_s, known_hz)
    return replace(clock, notes=(*notes, *clock.notes))


def epoch_unit(stamp: float) -> float | None:
    """Seconds in a unit of this stamp, if it has the size of a Unix time."""
    earliest, latest = EPOCH_YEARS_S
    return next((unit for unit in (1, 1e-3, 1e-6, 1e-9) if earliest < stamp * unit < latest), None)


def unix_date(time_s: float) -> datetime | None:
    """The date of a time in seconds, if it has the size of a Unix time."""
    return datetime.fromtimestamp(time_s, UTC) if epoch_unit(time_s) == 1 else None


def written_date(text: str, *forms: str) -> datetime | None:
    """A date in ISO 8601 or in one of these forms. A header with none can still be read."""
    for form in ("", *forms):
        with suppress(ValueError):
            return datetime.strptime(text, form) if form else datetime.fromisoformat(text)
    return None


def typical_step(times: Times, source: object) -> float:
    """The mean step without the gaps. Repeated and rounded stamps average out."""
    steps = np.diff(times)
    forward = steps[steps > 0]
    if len(forward):
        ceiling = 2.5 * np.quantile(forward, 0.9 if len(forward) > 50 else 0.5, method="lower")
        usual = steps[np.abs(steps) <= ceiling]
        for _ in range(2):
            step = float(usual.mean())
            if step <= 0:
                break
            unbroken = np.delete(steps, _breaks(times, step) - 1)
            usual = unbroken if len(unbroken) else usual
        if usual.mean() > 0:
            return float(usual.mean())
    raise InputError(f"{source}: its times do not rise. Put the rows in time order.")


def _breaks(times: Times, step: float) -> Indices:
    """The samples before which time jumps, forward or back, and does not return."""
    steps = np.diff(times)
    jitter = max(step - float(np.quantile(steps, 0.1)), 0.0)
    least = max(0.5 * step, LONGEST_SLIP_S, 2 * jitter)
    suspects = np.flatnonzero(np.abs(steps - step) > least) + 1
    if not len(suspects):
        return suspects
    # Packets or coarse stamps repeat a time, so look further than one repeat.
    reach = max(LASTING_STAMPS, 2 * len(steps) // max(int(np.count_nonzero(steps)), 1))
    lateness = times - step * np.arange(len(times))
    windows = sliding_window_view(np.pad(lateness, reach, "edge"), reach)
    before, after = windows[suspects], windows[suspects + reach]
    lasting = np.maximum(after.min(1) - before.max(1), before.min(1) - after.max(1)) > least
    # No buffer holds samples back for so long, even if another jump soon follows.
    breaks = suspects[lasting | (np.abs(steps[suspects - 1]) > reach * least * 4)]
    large = breaks[np.abs(steps[breaks - 1] - step) > 1.5 * step]
    if len(breaks) - len(large) >= ROUNDING_JUMPS:
        closed = np.cumsum(np.delete(steps, large - 1))
        if (
            np.ptp(closed - np.linspace(closed[0], closed[-1], len(closed)))
            < (2 + len(large)) * step
        ):
            return large
    return breaks


def _probe(
    read: Callable[[int, int], Times], count: int, step: float
) -> tuple[Indices, Times, Indices]:
    """A few samples of a long vector, with their times, and its breaks, each beside a sample."""
    places = np.linspace(0, count - 1, PROBES).astype(np.int64).tolist()
    known = {place: read(place, place + 1)[0] for place in places}
    breaks = []
    for first, last in pairwise(places):
        drift = known[last] - known[first] - (last - first) * step
        if abs(drift) > max(0.5 * step, LONGEST_SLIP_S):
            start = max(first - LASTING_STAMPS, 0)
            times = read(start, last + LASTING_STAMPS)
            for found in _breaks(times, step).tolist():
                if first < start + found <= last:
                    breaks.append(start + found)
                    known |= {start + at: times[at] for at in (found - 1, found)}
    index = np.array(sorted(known))
    return index, np.array([known[place] for place in index]), np.array(breaks, np.int64)


def _fit(
    index: Indices,
    times: Times,
    breaks: Indices,
    count: int,
    nominal_hz: float | None,
    source: object,
) -> Clock:
    """One rate for all segments by least squares: the header's or a round one, if as good."""
    refuse_past(MAX_SEGMENTS, len(breaks), "gaps", source, "Its samples must be evenly spaced.")
    bounds = np.array([0, *breaks, count], np.int64)
    owner = np.searchsorted(bounds, index, "right") - 1
    starts = times[np.searchsorted(index, bounds[:-1])]
    samples, elapsed = index - bounds[owner], times - starts[owner]
    fitted = _common_slope(samples, elapsed, owner) or required_rate(nominal_hz, source)

    def error_s(rate_hz: float) -> float:
        return float(np.abs(elapsed - samples / rate_hz).max())

    noise_s = error_s(fitted)
    if nominal_hz and error_s(nominal_hz) <= max(1.5 * noise_s, 0.5 / nominal_hz):
        rate = nominal_hz
    else:
        # Rounding may move the last sample by the stamps' own noise, but never to its neighbour.
        slack = np.clip(noise_s * fitted, 1e-3, 0.5) / samples.max()
        rounded = (float(f"{fitted:.{digits}g}") for digits in range(1, 18))
        rate = next(rate for rate in rounded if abs(rate / fitted - 1) <= slack)
    notes = []
    if nominal_hz and rate != nominal_hz:
        notes.append(f"The time stamps give {rate:.10g} Hz, not the stated {nominal_hz:.10g} Hz.")
    if error_s(rate) > NOTED_ERROR / rate:
        error_ms = float(f"{1e3 * error_s(rate):.2g}")
        notes.append(f"Timing error: samples lie up to {error_ms:g} ms off their stamps.")
    if (np.diff(starts) < np.diff(bounds)[:-1] / rate - 2 * noise_s - 1 / rate).any():
        notes.append("The clock steps back. What follows is placed after what came before.")
    return Clock(float(rate), bounds, starts, tuple(notes))


def _common_slope(samples: Indices, elapsed: Times, owner: Indices) -> float | None:
    """Samples a second, by least squares over the segments that agree with the median one."""
    centred = samples - (np.bincount(owner, samples) / np.bincount(owner))[owner]
    squares, products = np.bincount(owner, centred**2), np.bincount(owner, centred * elapsed)
    squares, products = squares[products > 0], products[products > 0]
    if not len(squares):
        return None
    slopes = squares / products
    middle = np.quantile(slopes, 0.5, weights=squares, method="inverted_cdf")
    agree = np.abs(slopes / middle - 1) < STRAY_RATE
    return float(squares[agree].sum() / products[agree].sum())
