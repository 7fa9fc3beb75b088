"""Equal pieces of a recording with margins, as the rows that a filter bank takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from tracemill.core.arrays import Floats32, Mask
from tracemill.core.recording import Recording, Span
from tracemill.dsp.fill_gaps import fill_gaps
from tracemill.dsp.padding import mirrored
from tracemill.numerics.chunks import Chunk, iter_chunks

STACK_VALUES = 1 << 19
"""Samples filtered in one go: enough that a slow filter's few values outweigh the call's cost."""

MIN_CORE = 1 << 14
CORE_MARGINS = 6
"""A piece of a long segment is this many margins long at least, so that little is done twice."""


@dataclass(frozen=True)
class Piece:
    """Samples from `start` of a segment, of which only those in `within` may be used."""

    start: int
    within: Span


def core_length(spans: Sequence[Span], margin: int, cell: int = 1, at_least: int = 0) -> int:
    """The length of a piece, in whole cells, that wastes little on these spans."""
    lengths = np.array([span.stop - span.start for span in spans])
    typical = max(np.quantile(lengths, 0.75, method="higher"), lengths.mean())
    longest = max(MIN_CORE, CORE_MARGINS * margin, at_least)
    cells = int(np.ceil(typical / np.ceil(typical / longest) / cell))
    return cell * scipy.fft.next_fast_len(cells, real=True)


def cut_pieces(spans: Sequence[Span], core: int) -> list[Piece]:
    """Pieces of `core` samples that cover `spans`."""
    return [Piece(start, span) for span in spans for start in range(span.start, span.stop, core)]


@dataclass(frozen=True, eq=False)
class Stack:
    """Some `channels` of the pieces numbered `which`, read but not yet converted."""

    which: slice
    channels: slice
    pieces: Sequence[Piece]
    chunks: list[Chunk]
    core: int
    margin: int

    def rows(self) -> tuple[Floats32, Mask | None]:
        """Values shaped (channel, piece, margin + core + margin), and which of the core's are NaN.

        Beyond its ends a span is mirrored, which unlike zeros adds no step. So is each side of
        a gap. With none missing, the second result is None.
        """
        width = self.core + 2 * self.margin
        columns = np.arange(self.channels.start, self.channels.stop)
        rows = np.empty((len(columns), len(self.pieces), width), np.float32)
        for number, (piece, chunk) in enumerate(zip(self.pieces, self.chunks, strict=True)):
            values = chunk.scale.select(columns).apply(chunk.stored[:, self.channels])
            lead = chunk.span.start - (piece.start - self.margin)
            whole = values if len(values) == width else mirrored(values, -lead, width - lead)
            rows[:, number] = whole.T
        missing = fill_gaps(rows.reshape(-1, width))
        if missing is None:
            return rows, None
        return rows, missing.reshape(rows.shape)[..., self.margin : self.margin + self.core]

    def lengths(self) -> NDArray[np.int64]:
        """How many samples of each piece's core are real."""
        return np.minimum([piece.within.stop - piece.start for piece in self.pieces], self.core)


def iter_stacks(
    recording: Recording, pieces: Sequence[Piece], core: int, margin: int, size: int = STACK_VALUES
) -> Iterator[Stack]:
    """Read `pieces` in order, as stacks of about `size` samples."""
    n_channels = len(recording.channels)
    n_rows = max(size // (core + 2 * margin), 4)
    count, width = max(n_rows // n_channels, 1), -(-n_channels // -(-n_channels // n_rows))
    for first in range(0, len(pieces), count):
        group = pieces[first : first + count]
        spans = [
            Span(segment, max(piece.start - margin, start), min(piece.start + core + margin, stop))
            for piece in group
            for segment, start, stop in [piece.within]
        ]
        chunks = list(iter_chunks(recording, core + 2 * margin, spans=spans))
        which = slice(first, first + len(group))
        for channel in range(0, n_channels, width):
            channels = slice(channel, min(channel + width, n_channels))
            yield Stack(which, channels, group, chunks, core, margin)
