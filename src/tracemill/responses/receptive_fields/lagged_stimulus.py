"""The windows of stimulus that lead up to each frame, and the spikes that fall in those frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tracemill.core.arrays import Floats, Indices, Mask
from tracemill.core.frames import UnevenFrames
from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording, Samples, Scale, Segment, Span, as_spans
from tracemill.numerics.chunks import CHUNK_VALUES, Chunk, iter_chunks
from tracemill.numerics.subsample import subsample_centres

ONSET_SLACK = 1e-4
"""In frames. A spike stamped with a frame's own onset belongs to it, whichever way it rounds."""

GATHERED_VALUES = 1 << 17
"""Windows are copied out this many values at a time, to stay in the L2 cache."""


@dataclass(frozen=True, eq=False)
class Hits:
    """The windows that end in a frame with spikes, and the spikes in each."""

    windows: Indices
    counts: Floats

    def __getitem__(self, which: Indices | Mask) -> "Hits":
        return Hits(self.windows[which], self.counts[which])

    def thinned(self, most: int) -> "Hits":
        return (
            self if len(self.windows) <= most else self[subsample_centres(len(self.windows), most)]
        )

    @property
    def effective_count(self) -> float:
        """How many single spikes would give an average as precise."""
        return float(self.counts.sum() ** 2 / (self.counts @ self.counts))


@dataclass(frozen=True, eq=False)
class LaggedStimulus:
    """Every whole window of `n_lags` frames in `values` (frame, feature).

    Window i starts at row `starts[i]`, and its last frame is shown for `frame_s` from `time_s[i]`,
    or until `stop_s[i]` where frames are uneven. No window holds a missing value or crosses the
    edge of a segment.
    """

    values: Samples
    starts: Indices
    time_s: Floats
    n_lags: int
    frame_s: float
    stop_s: Floats | None = None

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def width(self) -> int:
        return self.n_lags * self.values.shape[1]

    @cached_property
    def flat(self) -> Samples:
        """A view whose row r is the window that starts at row r: oldest frame first."""
        return sliding_window_view(self.values.reshape(-1), self.width)[:: self.values.shape[1]]

    def stops(self, windows: Indices | slice) -> Floats:
        """When the last frames of these windows end."""
        return self.time_s[windows] + self.frame_s if self.stop_s is None else self.stop_s[windows]

    def on_show(self, times: Floats) -> Indices:
        """The window whose last frame is on show at each time, or -1."""
        times = times + ONSET_SLACK * self.frame_s
        windows = np.searchsorted(self.time_s, times, "right") - 1
        return np.where(times < self.stops(windows), windows, -1)

    def within(self, train: Floats) -> tuple[Floats, Indices]:
        """The ascending spike times that have a window, and their windows."""
        reach = self.time_s[0] - self.frame_s, self.stops(np.array([-1]))[0]
        times = train[slice(*np.searchsorted(train, reach))]
        windows = self.on_show(times)
        return times[windows >= 0], windows[windows >= 0]

    def hits(self, train: Floats) -> Hits:
        """Where the ascending spike times fall. A spike belongs to the frame then on show."""
        windows = self.within(train)[1]
        firsts = np.flatnonzero(np.diff(windows, prepend=-1))
        return Hits(windows[firsts], np.diff(firsts, append=len(windows)).astype(np.float64))

    def gather_by_time(self, train: Floats) -> Iterator[Samples]:
        """For each spike, what was on show at each lag before it. Uneven frames need this."""
        times, windows = self.within(train)
        lags, length = np.arange(1 - self.n_lags, 1), max(GATHERED_VALUES // self.width, 1)
        for place in (slice(first, first + length) for first in range(0, len(times), length)):
            shown = self.on_show(times[place, None] + lags * self.frame_s)
            # The first frames of a run end no window, and are counted back from the spike's.
            rows = np.where(
                shown >= 0, self.starts[shown], self.starts[windows[place], None] + lags
            )
            yield self.values[rows + self.n_lags - 1].reshape(len(rows), -1)

    def gather(self, windows: Indices) -> Iterator[tuple[slice, Samples]]:
        """Fresh copies of these windows as rows, a batch at a time, each with its place."""
        # A matrix product needs a few hundred rows to run at full speed.
        length = max(GATHERED_VALUES // self.width, min(512, CHUNK_VALUES // self.width), 1)
        for first in range(0, len(windows), length):
            place = slice(first, first + length)
            yield place, self.flat[self.starts[windows[place]]]

    def project(self, windows: Indices, filters: Floats) -> Samples:
        """These windows along `filters` (filter, width), shaped (window, filter)."""
        weights = np.ascontiguousarray(filters.T, np.float32)
        result = np.empty((len(windows), len(filters)), np.float32)
        for place, rows in self.gather(windows):
            result[place] = rows @ weights
        return result


def observed_frames(stimulus: Recording, observed: Intervals) -> list[Span]:
    """The frames that touch the observed time."""
    frame_s = 1 / stimulus.rate_hz
    wider = Intervals.of(
        observed.start_s - (0.5 - ONSET_SLACK) * frame_s, observed.stop_s + frame_s
    )
    return as_spans(stimulus.spans_within(wider.start_s, wider.stop_s)[1])


def iter_windows(
    stimulus: Recording, n_lags: int, spans: Iterable[Span]
) -> Iterator[LaggedStimulus]:
    """The windows that end in `spans`, a few megabytes at a time, however short the segments."""
    length = max(CHUNK_VALUES // len(stimulus.channels), 4 * n_lags)
    waiting: list[LaggedStimulus] = []
    for chunk in iter_chunks(stimulus, length, n_lags - 1, spans):
        if len(windows := _chunk_windows(stimulus, chunk, n_lags)):
            waiting.append(windows)
        if sum(len(part.values) for part in waiting) >= length:
            yield joined(waiting)
            waiting = []
    if waiting:
        yield joined(waiting)


def joined(parts: Sequence[LaggedStimulus]) -> LaggedStimulus:
    if len(parts) == 1:
        return parts[0]
    uneven = any(part.stop_s is not None for part in parts)
    offsets = np.cumsum([0, *(len(part.values) for part in parts)])
    return replace(
        parts[0],
        values=np.concatenate([part.values for part in parts]),
        starts=np.concatenate([part.starts + at for part, at in zip(parts, offsets, strict=False)]),
        time_s=np.concatenate([part.time_s for part in parts]),
        stop_s=np.concatenate([part.stops(slice(None)) for part in parts]) if uneven else None,
    )


def coarsened(stimulus: Recording, factor: int) -> Recording:
    """The lazy stimulus with each run of `factor` frames averaged into one."""
    if factor == 1:
        return stimulus
    width = len(stimulus.channels)
    step, scale = max(CHUNK_VALUES // (factor * width), 1), Scale.uniform(width)

    def coarse(segment: Segment) -> Segment:
        def load(start: int, stop: int) -> Samples:
            means = np.empty((stop - start, width), np.float32)
            for first in range(start, stop, step):
                last = min(first + step, stop)
                frames = segment.read(first * factor, last * factor).reshape(-1, factor, width)
                means[first - start : last - start] = np.einsum("tfc->tc", frames) / factor
            return means

        if isinstance(segment, UnevenFrames):
            segment = replace(segment, late=segment.late[::factor] / factor)
        return replace(segment, n_samples=segment.n_samples // factor, load=load, scale=scale)

    segments = tuple(map(coarse, stimulus.segments))
    return replace(stimulus, rate_hz=stimulus.rate_hz / factor, segments=segments)


def _chunk_windows(stimulus: Recording, chunk: Chunk, n_lags: int) -> LaggedStimulus:
    values = chunk.values()[: chunk.core.stop]
    starts = np.arange(len(values) - n_lags + 1)
    if not (finite := np.isfinite(values)).all():
        gaps = np.concatenate([[0], np.cumsum(~finite.all(axis=1))])
        starts = starts[gaps[starts + n_lags] == gaps[starts]]
        values[~finite] = 0
    last_frames = starts + (chunk.span.start - chunk.lead + n_lags - 1)
    time_s = stimulus.time_s(chunk.span.segment, last_frames)
    stop_s, segment = None, stimulus.segments[chunk.span.segment]
    if isinstance(segment, UnevenFrames):
        stop_s = time_s + (1 + segment.late[last_frames + 1]) / stimulus.rate_hz
        time_s = time_s + segment.late[last_frames] / stimulus.rate_hz
    return LaggedStimulus(values, starts, time_s, n_lags, 1 / stimulus.rate_hz, stop_s)
