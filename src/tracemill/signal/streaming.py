"""The passes that fill a store and then work on it in place, in memory that stays flat."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product

import numpy as np

from tracemill.core.arrays import Array, Indices
from tracemill.core.recording import Recording, Samples
from tracemill.dsp.resample import Resampler
from tracemill.numerics.chunks import (
    CHUNK_VALUES,
    Chunk,
    SpanCollector,
    chunk_length,
    iter_chunks,
    parallel_map,
)
from tracemill.signal.dataset import Store, on_store
from tracemill.signal.quality.window_stats import MeasuredWindows, WindowStats

MARGINS_PER_CHUNK = 4
LARGEST_BLOCK, NARROWEST_BLOCK = 12 * CHUNK_VALUES, 4
"""Where margins are long, a block takes only the channels that fit in this many values."""

ROUNDING = 4e-6
"""The relative error that float32 sums leave on a constant."""


def read_raw(
    raw: Recording,
    change: Resampler | None,
    store: Store,
    rows: Indices,
    taps: Sequence[SpanCollector],
    threads: int,
) -> WindowStats:
    """The only pass over the raw samples: survey them, feed the taps, and resample into `store`.

    `rows` holds the row of the store at which each segment starts.
    """
    survey = WindowStats(raw)

    def work(chunks: list[Chunk]) -> tuple[int, Samples, list[MeasuredWindows]]:
        for tap, chunk in product(taps, chunks):
            tap.offer(chunk)
        judged = survey.measure(chunks)
        segment, start, _ = chunks[0].span
        if change is None:
            values = _joined([chunk.values() for chunk in chunks])
            if any(windows.missing.any() for windows in judged):
                values[np.isinf(values)] = np.nan
            return rows[segment] + start, values, judged
        row = rows[segment] + change.count(start)
        values = _joined([_resample(chunk, change) for chunk in chunks])
        offset = np.max([np.abs(chunk.scale.offset * chunk.scale.gain) for chunk in chunks], axis=0)
        for windows in judged:
            _keep_flat(values, rows[windows.segment] - row, windows, change, offset)
        return row, values, judged

    margin = change.margin if change else 0
    # Down to a very low rate, margins are so long that memory matters more than their share.
    affordable = max(LARGEST_BLOCK // len(raw.channels), 2 * margin) // survey.window + 1
    length = min(chunk_length(raw, margin, survey.window), affordable * survey.window)
    chunks = iter_chunks(raw, length, margin)
    for row, values, judged in parallel_map(work, _batches(chunks), threads):
        store[row : row + len(values)] = values
        for windows in judged:
            survey.add(windows)
    return survey


def _batches(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Consecutive chunks, with small ones gathered so that they share the cost of each call."""
    batch, size = [], 0
    for chunk in chunks:
        batch.append(chunk)
        size += chunk.stored.size
        if size >= CHUNK_VALUES // 4:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _joined(parts: list[Samples]) -> Samples:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _resample(chunk: Chunk, change: Resampler) -> Samples:
    _, start, stop = chunk.span
    first = start - chunk.lead
    return change.apply(chunk.stored, chunk.scale, first, change.count(start), change.count(stop))


def _keep_flat(
    values: Samples,
    origins: Array,
    windows: MeasuredWindows,
    change: Resampler,
    offset: Array,
) -> None:
    """Make flat windows exactly constant again, or later steps would analyse rounding errors.

    `origins` holds, for each window, the row of `values` at which its segment would start.
    """
    channels = np.flatnonzero(windows.flat.any(axis=0))
    if not len(channels):
        return
    firsts = change.count(windows.start)
    counts = change.count(windows.start + windows.length) - firsts
    rows = np.repeat(origins + firsts - np.cumsum(counts) + counts, counts)
    where = np.ix_(rows + np.arange(len(rows)), channels)
    levels = np.repeat(np.where(windows.flat > 0, windows.low, np.nan)[:, channels], counts, axis=0)
    found = values[where]
    close = np.abs(found - levels) <= ROUNDING * (np.abs(levels) + offset[channels])
    values[where] = np.where(close, levels, found)


def block_width(recording: Recording, margin: int) -> int:
    """How many channels `rewrite` takes at once with this margin."""
    longest = max(segment.n_samples for segment in recording.segments)
    width = LARGEST_BLOCK // max(min((MARGINS_PER_CHUNK + 2) * margin, longest), 1)
    if width >= len(recording.channels) or not margin:
        return len(recording.channels)
    return min(max(width // 8 * 8, NARROWEST_BLOCK), len(recording.channels))


def filter_in_place(
    recording: Recording,
    store: Store,
    process: Callable[[Samples, int, int], Samples],
    margin: int,
    threads: int,
) -> None:
    """Replace the stored samples by `process(values, lead, trail)`, chunk by chunk."""
    rows, width = recording.first_samples, block_width(recording, margin)

    def work(chunks: list[Chunk]) -> tuple[int, Samples]:
        segment, start, _ = chunks[0].span
        cores = [process(chunk.values(), chunk.lead, chunk.trail)[chunk.core] for chunk in chunks]
        return rows[segment] + start, _joined(cores)

    def write(columns: slice, row: int, values: Samples) -> None:
        store[row : row + len(values), columns] = values

    for first in range(0, len(recording.channels), width):
        columns = slice(first, first + width)
        part = on_store(recording, store, columns)
        length = max(chunk_length(part), MARGINS_PER_CHUNK * margin)
        results = parallel_map(work, _batches(iter_chunks(part, length, margin)), threads)
        # A chunk is written only once the next is done, whose margin must still find it untouched.
        held = next(results)
        for result in results:
            write(columns, *held)
            held = result
        write(columns, *held)
