"""The passes that fill a store and then work on it in place, in memory that stays flat."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracemill.recording import Recording, Samples, Span
from tracemill.signal.chunks import (
    CHUNK_VALUES,
    Chunk,
    Tap,
    chunk_length,
    iter_chunks,
    parallel_map,
)
from tracemill.signal.layout import Store, first_rows, on_store
from tracemill.signal.resample import Resampler
from tracemill.signal.survey import Survey, Windows

MARGINS_PER_CHUNK = 4
LARGEST_BLOCK = 8 * CHUNK_VALUES
"""Where margins are long, a block of this many values takes only some of the channels."""

ROUNDING = 4e-6
"""The relative error that float32 sums leave on a constant."""


def read_raw(
    raw: Recording,
    change: Resampler | None,
    store: Store,
    rows: Sequence[int],
    taps: Sequence[Tap],
    threads: int,
) -> Survey:
    """The only pass over the raw samples: survey them, feed the taps, and resample into `store`.

    `rows` holds the row of the store at which each segment starts.
    """
    survey = Survey(raw)

    def work(chunk: Chunk) -> tuple[int, Samples, list[Windows]]:
        for tap in taps:
            tap.offer(chunk)
        segment, start, stop = chunk.span
        judged = survey.measure(chunk)
        if change is None:
            values = chunk.values()
            if any(windows.missing.any() for windows in judged):
                values[np.isinf(values)] = np.nan
            return rows[segment] + start, values, judged
        first, last = change.count(start), change.count(stop)
        values = change.apply(chunk.stored, chunk.scale, start - chunk.lead, first, last)
        for windows in judged:
            _keep_flat(values, first, windows, change, chunk.scale.offset * chunk.scale.gain)
        return rows[segment] + first, values, judged

    margin = change.margin if change else 0
    length = chunk_length(raw, margin, survey.window)
    for row, values, judged in parallel_map(work, iter_chunks(raw, length, margin), threads):
        store[row : row + len(values)] = values
        for windows in judged:
            survey.add(windows)
    return survey


def _keep_flat(
    values: Samples, first: int, windows: Windows, change: Resampler, offset: NDArray[Any]
) -> None:
    """Make flat windows exactly constant again, or later steps would analyse rounding errors."""
    channels = np.flatnonzero(windows.flat.any(axis=0))
    if not len(channels):
        return
    starts = windows.start + windows.length * np.arange(len(windows.flat) + 1)
    bounds = [change.count(start) - first for start in starts]
    levels = np.where(windows.flat > 0, windows.low, np.nan)[:, channels]
    levels = np.repeat(levels, np.diff(bounds), axis=0)
    found = values[bounds[0] : bounds[-1], channels]
    close = np.abs(found - levels) <= ROUNDING * (np.abs(levels) + np.abs(offset[channels]))
    values[bounds[0] : bounds[-1], channels] = np.where(close, levels, found)


def block_width(recording: Recording, margin: int) -> int:
    """How many channels `rewrite` takes at once with this margin."""
    longest = max(segment.n_samples for segment in recording.segments)
    width = LARGEST_BLOCK // max(min((MARGINS_PER_CHUNK + 2) * margin, longest), 1)
    if width >= len(recording.channels) or not margin:
        return len(recording.channels)
    return width // 8 * 8 or max(width, 1)


def rewrite(
    recording: Recording,
    store: Store,
    process: Callable[[Samples, int, int], Samples],
    margin: int,
    threads: int,
) -> None:
    """Replace the stored samples by `process(values, lead, trail)`, chunk by chunk."""
    rows, width = first_rows(recording), block_width(recording, margin)

    def work(chunk: Chunk) -> tuple[Span, Samples]:
        return chunk.span, process(chunk.values(), chunk.lead, chunk.trail)[chunk.core]

    def write(columns: slice, span: Span, values: Samples) -> None:
        store[rows[span.segment] + span.start : rows[span.segment] + span.stop, columns] = values

    for first in range(0, len(recording.channels), width):
        columns = slice(first, first + width)
        part = on_store(recording, store, columns)
        length = max(chunk_length(part), MARGINS_PER_CHUNK * margin)
        results = parallel_map(work, iter_chunks(part, length, margin), threads)
        # A chunk is written only once the next is done, whose margin must still find it untouched.
        held = next(results)
        for result in results:
            write(columns, *held)
            held = result
        write(columns, *held)
