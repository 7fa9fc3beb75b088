"""The one way to pass over long data: chunks with margins, mapped over a few threads."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tracemill.core.arrays import Array, Indices
from tracemill.core.recording import Recording, Samples, Scale, Span
from tracemill.numerics.blas_threads import one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNK_VALUES = 1 << 20
"""Values in a default chunk: 4 MB of float32, which stays in the cache and in the allocator."""


@dataclass(frozen=True, eq=False)
class Chunk:
    """The samples of `span`, with `lead` more before them and `trail` more after.

    Margins end at the segment's ends, so there they are shorter than asked for.
    """

    span: Span
    lead: int
    trail: int
    stored: Array
    scale: Scale

    @property
    def core(self) -> slice:
        """The rows that belong to `span`."""
        return slice(self.lead, len(self.stored) - self.trail)

    def values(self) -> Samples:
        """A new array of physical values shaped (time, channel), margins included."""
        return self.scale.apply(self.stored)


def chunk_length(recording: Recording, margin: int = 0, multiple: int = 1) -> int:
    """A cache-sized number of samples: a whole `multiple`, of which margins are a small share."""
    wanted = max(CHUNK_VALUES // len(recording.channels), 8 * margin)
    return max(wanted // multiple, 1) * multiple


def iter_chunks(
    recording: Recording,
    length: int | None = None,
    margin: int = 0,
    spans: Iterable[Span] | None = None,
) -> Iterator[Chunk]:
    """Cut `spans` (by default every segment) into chunks of up to `length` samples, in order."""
    length = length or chunk_length(recording, margin)
    for index, first, last in recording.spans() if spans is None else spans:
        segment = recording.segments[index]
        for start in range(first, last, length):
            stop = min(start + length, last)
            lead, trail = min(margin, start), min(margin, segment.n_samples - stop)
            stored = segment.load(start - lead, stop + trail)
            yield Chunk(Span(index, start, stop), lead, trail, stored, segment.scale)


def batched(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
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


def subsample_chunks(spans: Sequence[Span], length: int, count: int) -> list[Span]:
    """At most `count` pieces of up to `length` samples, spread evenly over `spans`."""
    firsts = np.cumsum([0, *(-((span.start - span.stop) // length) for span in spans)])
    count = min(count, int(firsts[-1]))
    pieces = []
    for piece in (2 * np.arange(count) + 1) * firsts[-1] // max(2 * count, 1):
        owner = int(np.searchsorted(firsts, piece, "right")) - 1
        segment, first, last = spans[owner]
        start = first + int(piece - firsts[owner]) * length
        pieces.append(Span(segment, start, min(start + length, last)))
    return pieces


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int = 1
) -> Iterator[Result]:
    """`work(item)` for each item, in order, with only a few items in memory at a time.

    Items are drawn on the calling thread, so files are never read from two threads.
    """
    if threads <= 1:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class SpanCollector:
    """Keeps the physical values of a few spans and channels as the chunks of a pass go by.

    The spans must be in order and apart. `pieces` is complete once every chunk has been offered.
    """

    def __init__(self, spans: Sequence[Span], channels: Indices) -> None:
        self.spans, self.channels = spans, channels
        self.pieces = [
            np.empty((stop - start, len(channels)), np.float32) for _, start, stop in spans
        ]
        self._ends = [(segment, stop) for segment, _, stop in spans]

    def offer(self, chunk: Chunk) -> None:
        segment, first, last = chunk.span
        for index in range(bisect_right(self._ends, (segment, first)), len(self.spans)):
            owner, start, stop = self.spans[index]
            if owner != segment or start >= last:
                return
            low, high, origin = max(start, first), min(stop, last), first - chunk.lead
            stored = chunk.stored[low - origin : high - origin].take(self.channels, axis=1)
            self.pieces[index][low - start : high - start] = chunk.scale.select(
                self.channels
            ).apply(stored)
