"""Fixed windows that never cross a segment's end: their length, places, labels and samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tracemill.core.arrays import Floats, Floats32, Indices
from tracemill.core.epochs import Epochs
from tracemill.core.recording import Recording, Span
from tracemill.core.usage import too_little_left
from tracemill.dsp.periodogram import strided_windows
from tracemill.errors import InputError, NotApplicable
from tracemill.numerics.chunks import CHUNK_VALUES, Chunk, iter_chunks
from tracemill.signal.valid_time import unexcluded

MIN_SAMPLES = 8
"""A shorter window has too few frequencies to be called a spectrum."""

USUAL_WINDOW_S = 2.0
"""Resolves 0.5 Hz, as is usual for EEG and field potentials."""

FEWEST_USUAL_SAMPLES = 50
"""Slow sensors get longer windows than usual, to have at least this many samples."""

MOST_USUAL_SAMPLES = 1 << 13
"""Sound changes quickly, so its windows are a fraction of a second."""

SETTLED_SAMPLES = 64
"""When edge transients leave fewer samples of a segment, it is used whole."""

STRAY_SHARE = 1 / 8
"""A take shorter than this share of the median is a stray, and does not shorten the window."""


def longest_window(recording: Recording, fewest: int = MIN_SAMPLES) -> int:
    """The most samples that fit into every take, strays aside, clear of edges where possible."""
    longest: dict[int, int] = {}
    for segment, start, stop in unexcluded(recording).settled_spans(SETTLED_SAMPLES):
        take = recording.segments[segment].take
        longest[take] = max(longest.get(take, 0), stop - start)
    lengths = np.array([length for length in longest.values() if length >= fewest])
    if not len(lengths):
        raise NotApplicable(f"No segment has the {fewest} samples that a spectrum needs.")
    return int(lengths[lengths >= STRAY_SHARE * np.median(lengths)].min())


def round_window(rate_hz: float, at_most: int, usual: int = MOST_USUAL_SAMPLES) -> int:
    """Samples in 2 s, or in the nearest 1, 2 or 5 x 10^k s that has `at_most` so many.

    Round durations give sessions with nearly equal rates the same frequencies.
    """
    seconds = np.outer(10.0 ** np.arange(-9, 10), [1, 2, 5]).ravel()
    lengths = np.rint(seconds * rate_hz)
    wanted = lengths[(seconds >= USUAL_WINDOW_S) & (lengths >= FEWEST_USUAL_SAMPLES)][0]
    length = int(lengths[lengths <= min(wanted, at_most, usual)][-1])
    return length if length >= MIN_SAMPLES else at_most


def given_window(window_s: float, rate_hz: float, setting: str) -> int:
    """Samples in a window that the user chose."""
    length = round(window_s * rate_hz)
    if length < MIN_SAMPLES // 2:
        raise InputError(
            f"{setting}: {window_s:g} s holds {length} samples at {rate_hz:g} Hz, too few for a "
            f"spectrum. Use at least {MIN_SAMPLES / rate_hz:.3g} s."
        )
    return length


def part_length(length: int, averages: int) -> int:
    """Samples in each of `averages` periodograms that overlap by half and fill a window."""
    return length if averages == 1 else length // (averages + 1) * 2


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows of `length` samples, in time order: each one's segment and first sample."""

    length: int
    segment: Indices
    start: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.start)

    def left_out(self, recording: Recording) -> str:
        """A note if some segments hold no window, else ""."""
        total = len(recording.segments)
        count = total - len(np.unique(self.segment))
        return f"Left out as shorter than the window: {count} of {total} segments." if count else ""

    def times_s(self, recording: Recording) -> tuple[Floats, Floats]:
        """The time of each window's first sample, and of the end of its last."""
        start_s = recording.time_s(self.segment, self.start)
        return start_s, start_s + self.length / recording.rate_hz


def window_hop(length: int, overlap: float) -> int:
    return length - int(length * overlap)


def window_counts(spans: NDArray[np.int64], length: int, overlap: float) -> NDArray[np.int64]:
    """How many windows each row of (segment, start, stop) holds."""
    return np.maximum((spans[:, 2] - spans[:, 1] - length) // window_hop(length, overlap) + 1, 0)


def cut_windows(spans: Sequence[Span] | NDArray[np.int64], length: int, overlap: float) -> Windows:
    """Every whole window of `spans`, each repeating the share `overlap` of the one before."""
    rows = np.array(spans, np.int64).reshape(-1, 3)
    counts = window_counts(rows, length, overlap)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    start = np.repeat(rows[:, 1], counts) + within * window_hop(length, overlap)
    return Windows(length, np.repeat(rows[:, 0], counts), start)


def settled_windows(recording: Recording, length: int, overlap: float) -> tuple[Windows, Windows]:
    """Windows in valid time and clear of edge transients, and those with nothing excluded.

    The first keep the places of the second, but for a stretch that would then hold none.
    """
    whole = np.array(unexcluded(recording).settled_spans(length), np.int64).reshape(-1, 3)
    offered, window_s = cut_windows(whole, length, overlap), length / recording.rate_hz
    if not len(offered):
        raise NotApplicable(
            f"No segment is as long as the window of {window_s:g} s. Shorten window_s."
        )
    if not recording.excluded:
        return offered, offered
    spans = np.array(recording.settled_spans(length), np.int64).reshape(-1, 3)
    placed = spans[:, 1] + (whole[spans[:, 0], 1] - spans[:, 1]) % window_hop(length, overlap)
    spans[:, 1] = np.where(placed + length <= spans[:, 2], placed, spans[:, 1])
    if not len(windows := cut_windows(spans, length, overlap)):
        raise too_little_left(f"no stretch holds a window of {window_s:g} s. Shorten window_s")
    return windows, offered


def window_epochs(windows: Windows, recording: Recording, epochs: Epochs) -> Indices:
    """The row of the epoch that holds each window whole, else -1.

    Where several do, the one that began last decides.
    """
    start_s, stop_s = windows.times_s(recording)
    onsets, ends = epochs.extents_s()
    order = np.argsort(onsets, kind="stable")
    slack_s = 0.5 / recording.rate_hz
    firsts = np.searchsorted(start_s, onsets[order] - slack_s)
    lasts = np.searchsorted(stop_s, ends[order] + slack_s, "right")
    result = np.full(len(windows), -1)
    for first, last, row in zip(firsts, lasts, order, strict=True):
        result[first:last] = row
    return result


@dataclass(frozen=True, eq=False)
class Batch:
    """The windows numbered `rows`, and where each begins once `chunks` are laid end to end."""

    rows: slice
    chunks: list[Chunk]
    offsets: NDArray[np.int64]
    length: int

    def samples(self) -> Floats32:
        """Physical values shaped (channel, window, time), which may be a read-only view."""
        parts = [_values(chunk) for chunk in self.chunks]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        hops = np.diff(self.offsets)
        hop = int(hops[0]) if len(hops) else 1
        regular = hop > 0 and (hops == hop).all()
        if values.shape[1] == 1 and values.flags.c_contiguous:
            windows = sliding_window_view(values.T, self.length, axis=1)
        else:
            windows = strided_windows(values, self.length, 1)
        return windows[:, ::hop] if regular else windows[:, self.offsets]


def _values(chunk: Chunk) -> Floats32:
    """Physical values, without a copy if they are stored as such, as in `signal.nc`."""
    scale = chunk.scale
    physical = (
        chunk.stored.dtype == np.float32 and (scale.gain == 1).all() and not scale.offset.any()
    )
    return chunk.stored if physical else chunk.values()


def iter_batches(recording: Recording, windows: Windows, at_least: int = 1) -> Iterator[Batch]:
    """Read `windows` in cache-sized batches of `at_least` so many, however tiny the segments."""
    length = windows.length
    size = max(CHUNK_VALUES // (length * len(recording.channels)), at_least)
    for first in range(0, len(windows), size):
        rows = slice(first, min(first + size, len(windows)))
        segment, start = windows.segment[rows], windows.start[rows]
        steps = np.diff(start)
        breaks = (np.diff(segment) != 0) | (steps > length) | (steps < 0)
        heads = np.flatnonzero(np.concatenate([[True], breaks]))
        stops = start[np.append(heads[1:], len(start)) - 1] + length
        spans = map(Span, segment[heads].tolist(), start[heads].tolist(), stops.tolist())
        chunks = list(iter_chunks(recording, size * length, spans=spans))
        offsets = np.concatenate([[0], np.cumsum(np.where(breaks, length, steps))])
        yield Batch(rows, chunks, offsets, length)
