"""Events from digital channels: pulses on a line, codes on a port, or bits of a word."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from tracemill.core.recording import Channel, Event, Recording, Span
from tracemill.io.assemble.channel_roles import BITS
from tracemill.io.limits import MAX_EVENTS, refuse_past
from tracemill.numerics.chunks import iter_chunks
from tracemill.settings.vocabulary import MICROVOLT

Changes = tuple[NDArray[np.int64], NDArray[np.float64]]
"""The samples at which a channel takes a new value, the first sample included, and those values."""

FEWEST_SAMPLES = 256
"""In a shorter piece, whole numbers that change often may still be codes."""
RESTLESS_SHARE = 0.25
"""A channel that changes at more of its samples is a noisy analogue copy of a line."""
THRESHOLDS = (0.4, 0.6)
"""Such a line goes low and high at these shares of its range, so that noise makes no edges."""
CLEAN_SHARE = 0.9
"""It is a line at all only if this share of its samples lies in the outer quarters of its range."""


def digital_events(triggers: Iterable[Recording]) -> list[Event]:
    """One event for each pulse, as long as the pulse. A level held from the start is no edge.

    A channel whose pulses differ anywhere in the session is a port, and its codes join its name.
    """
    pulses: list[tuple[float, float, str, float]] = []
    for lines in triggers:
        for span in lines.spans():
            start_s, rate_hz = lines.segments[span.segment].start_s, lines.rate_hz
            for channel, changes in zip(lines.channels, _changes(lines, span), strict=True):
                fix = "Make it `auxiliary` in the `channels` settings."
                count = len(pulses) + len(changes[0]) // 2
                refuse_past(MAX_EVENTS, count, "pulses", f"The channel '{channel.name}'", fix)
                pulses += [
                    (start_s + first / rate_hz, (last - first) / rate_hz, name, code)
                    for name, code, first, last in _pulses(channel, changes, span.stop)
                ]
    n_codes = Counter(name for name, _ in {pulse[2:] for pulse in pulses})
    return [
        Event(onset_s, duration_s, f"{name} {code:.10g}" if n_codes[name] > 1 else name)
        for onset_s, duration_s, name, code in pulses
    ]


def paired_edges(times_s: list[float], codes: list[int], name: str) -> list[Event]:
    """Pulses from edges in time order, where n raises line n and -n lowers it."""
    events, falls = [], {}
    for time_s, code in zip(reversed(times_s), reversed(codes), strict=True):
        if code < 0:
            falls[-code] = time_s
        else:
            events.append(Event(time_s, falls.pop(code, time_s) - time_s, f"{name} {code}"))
    return events[::-1]


def _changes(lines: Recording, span: Span) -> list[Changes]:
    count = len(lines.channels)
    found: list[list[Changes]] = [[] for _ in range(count)]
    low, high, noisy = np.full(count, np.inf), np.full(count, -np.inf), np.zeros(count, bool)
    for chunk in iter_chunks(lines, spans=[span]):
        for index, values in enumerate(np.nan_to_num(chunk.values()).T):
            low[index], high[index] = min(low[index], values.min()), max(high[index], values.max())
            places, levels = _runs(values)
            if len(places) > RESTLESS_SHARE * len(values) and len(np.unique(levels)) > 2:
                whole = np.array_equal(levels, np.rint(levels))
                noisy[index] |= not whole or len(values) > FEWEST_SAMPLES
            if not noisy[index]:
                found[index].append((places + chunk.span.start, levels))
    return [
        _thresholded(lines.select([index]), span, low[index], high[index])
        if noisy[index] and lines.channels[index].unit != BITS
        else _merged(found[index])
        for index in range(count)
    ]


def _runs(values: NDArray) -> Changes:
    places = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    return places, values[places].astype(np.float64)


def _merged(pieces: list[Changes]) -> Changes:
    if not pieces:
        return np.zeros(1, np.int64), np.zeros(1)
    places, levels = map(np.concatenate, zip(*pieces, strict=True))
    kept, levels = _runs(levels)
    return places[kept], levels


def _thresholded(line: Recording, span: Span, low: float, high: float) -> Changes:
    pieces, n_clean, n_changes = [], 0, 0
    for chunk in iter_chunks(line, spans=[span]):
        share = (chunk.values()[:, 0] - low) / (high - low)
        n_clean += int(np.count_nonzero(np.abs(share - 0.5) > 0.25))
        decided = np.flatnonzero((share < THRESHOLDS[0]) | (share > THRESHOLDS[1]))
        if len(decided) and n_changes <= 2 * MAX_EVENTS:
            places, levels = _runs(share[decided] > 0.5)
            pieces.append((decided[places] + chunk.span.start, levels))
            n_changes += len(places)
    return _merged(pieces if n_clean >= CLEAN_SHARE * span.stop else [])


def _pulses(
    channel: Channel, changes: Changes, n_samples: int
) -> Iterator[tuple[str, float, int, int]]:
    """The name, code, first sample and end of each pulse."""
    places, levels = changes
    distinct = np.unique(levels)
    if channel.unit == BITS:
        words = levels.astype(np.int64) & 0xFFFF
        for bit in range(16):
            kept, states = _runs(words >> bit & 1)
            line = Channel(f"{channel.name} line {bit}")
            yield from _pulses(line, (places[kept], states), n_samples)
        return
    # Scaling may leave the resting level a little off zero.
    rest = distinct[0] if len(distinct) == 2 else distinct[np.argmin(np.abs(distinct))]
    is_line = len(distinct) == 2 and channel.unit == MICROVOLT
    ends = np.append(places[1:], n_samples)
    for index in np.flatnonzero(levels[1:] != rest) + 1:
        code = 1.0 if is_line else round(float(levels[index]), 1)
        yield channel.name, code, int(places[index]), int(ends[index])
