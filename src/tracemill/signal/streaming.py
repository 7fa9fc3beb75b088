"""The passes that fill a store and then work on it in place, in memory that stays flat."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from scipy.ndimage import minimum_filter1d

from tracemill.core.arrays import Indices
from tracemill.core.recording import Recording, Samples
from tracemill.dsp.resample import Resampler
from tracemill.numerics.chunks import (
    CHUNK_VALUES,
    Chunk,
    SpanCollector,
    batched,
    chunk_length,
    iter_chunks,
    parallel_map,
)
from tracemill.signal.dataset import Store, on_store

MARGINS_PER_CHUNK = 4
LARGEST_BLOCK, NARROWEST_BLOCK = 12 * CHUNK_VALUES, 4
"""Where margins are long, a block takes only the channels that fit in this many values."""

ROUNDING, HELD_OUTPUTS = 4e-6, 8
"""The relative error that float32 sums leave on a constant, and the outputs that show one."""


def read_raw(
    raw: Recording,
    change: Resampler | None,
    store: Store,
    rows: Indices,
    taps: Sequence[SpanCollector],
    threads: int,
) -> None:
    """Resample the raw samples into `store`, and feed the taps on the way.

    `rows` holds the row of the store at which each segment starts.
    """

    def work(chunks: list[Chunk]) -> tuple[int, Samples]:
        for tap, chunk in product(taps, chunks):
            tap.offer(chunk)
        segment, start, _ = chunks[0].span
        if change is None:
            return rows[segment] + start, _joined([chunk.values() for chunk in chunks])
        row = rows[segment] + change.count(start)
        return row, _joined([_resample(chunk, change) for chunk in chunks])

    margin = change.margin if change else 0
    # Down to a very low rate, margins are so long that memory matters more than their share.
    affordable = max(LARGEST_BLOCK // len(raw.channels), 2 * margin)
    chunks = iter_chunks(raw, min(chunk_length(raw, margin), affordable), margin)
    for row, values in parallel_map(work, batched(chunks), threads):
        store[row : row + len(values)] = values


def _joined(parts: list[Samples]) -> Samples:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _resample(chunk: Chunk, change: Resampler) -> Samples:
    """What was constant stays exactly so, or later steps would analyse rounding errors."""
    _, start, stop = chunk.span
    first, outputs = start - chunk.lead, (change.count(start), change.count(stop))
    values = change.apply(chunk.stored, chunk.scale, first, *outputs)
    nearest = np.minimum(np.arange(*outputs) * change.step - first, len(chunk.stored) - 1)
    levels = chunk.scale.apply(chunk.stored[nearest.astype(int)])
    held = minimum_filter1d(np.diff(levels, axis=0, prepend=levels[:1]) == 0, HELD_OUTPUTS, axis=0)
    if held.any():
        offset = np.abs(chunk.scale.offset * chunk.scale.gain).astype(np.float32)
        close = np.abs(values - levels) <= ROUNDING * (np.abs(levels) + offset)
        np.copyto(values, levels, where=held & close)
    return values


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
        results = parallel_map(work, batched(iter_chunks(part, length, margin)), threads)
        # A chunk is written only once the next is done, whose margin must still find it untouched.
        held = next(results)
        for result in results:
            write(columns, *held)
            held = result
        write(columns, *held)
