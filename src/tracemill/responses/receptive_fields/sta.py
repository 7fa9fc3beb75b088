"""The spike-triggered average of every unit, in one pass over the stimulus."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tracemill.core.arrays import Floats
from tracemill.core.recording import Recording, Span
from tracemill.numerics.chunks import parallel_map
from tracemill.numerics.subsample import subsample_centres
from tracemill.responses.receptive_fields.lagged_stimulus import LaggedStimulus, iter_windows

MOMENT_FRAMES = 1 << 14
"""Frames summed at once in float32, which keeps six digits."""


@dataclass(frozen=True, eq=False)
class Average:
    """`mean` and its standard `error`, shaped (unit, lag, feature); NaN with too few spikes.

    `counts` are the spikes behind each. The stimulus's own moments are by feature.
    """

    mean: Floats
    error: Floats
    counts: Floats
    stimulus_mean: Floats
    stimulus_sd: Floats

    @property
    def energy(self) -> Floats:
        """The mean square over lags of the average's z-score, shaped (unit, feature)."""
        spread = np.where(self.stimulus_sd > 0, self.stimulus_sd, np.inf)
        squares = np.mean((self.mean - self.stimulus_mean) ** 2, axis=1)
        return np.nan_to_num(squares / spread**2 * self.counts[:, None])


def triggered_average(
    stimulus: Recording,
    trains: Sequence[Floats],
    n_lags: int,
    spans: Sequence[Span] | None = None,
    *,
    threads: int = 1,
) -> Average:
    """Over the `n_lags` frames that end with each spike's own. Two spikes in a frame count twice.

    Spikes with no whole window in `spans` are left out.
    """
    n_features = len(stimulus.channels)
    sums = np.zeros((2, len(trains), n_lags * n_features))
    weights, own, frames = np.zeros((2, len(trains))), np.zeros((2, n_features)), 0
    origin = None
    for block in iter_windows(stimulus, n_lags, stimulus.spans() if spans is None else spans):
        # About a typical frame, sums of squares keep their precision under any offset.
        if origin is None:
            origin = np.median(
                block.values[block.starts[subsample_centres(len(block), 101)]], axis=0
            )
        np.subtract(block.values, origin, out=block.values)
        for unit, (moments, weight) in enumerate(_block_sums(block, trains, threads)):
            sums[:, unit] += moments
            weights[:, unit] += weight
        own, frames = own + frame_sums(block), frames + len(block)
    level = np.zeros(n_features) if origin is None else origin
    with np.errstate(invalid="ignore", divide="ignore"):
        sums /= weights[0, :, None]
        mean, variance = sums
        variance -= mean**2
        variance *= (weights[1] / (weights[0] ** 2 - weights[1]))[:, None]
        variance[weights[0] ** 2 == weights[1]] = np.nan
        own /= frames
    shape = (len(trains), n_lags, n_features)
    return Average(
        mean.reshape(shape) + level,
        np.sqrt(np.maximum(variance, 0, out=variance), out=variance).reshape(shape),
        weights[0],
        own[0] + level,
        np.sqrt(np.maximum(own[1] - own[0] ** 2, 0)),
    )


def frame_sums(windows: LaggedStimulus) -> Floats:
    """Sums of the windows' last frames and of their squares, shaped (2, feature)."""
    total = np.zeros((2, windows.values.shape[1]))
    for first in range(0, len(windows), MOMENT_FRAMES):
        rows = windows.starts[first : first + MOMENT_FRAMES] + (windows.n_lags - 1)
        frames, ones = windows.values.take(rows, axis=0), np.ones(len(rows), np.float32)
        total += ones @ frames, ones @ np.square(frames)
    return total


def _block_sums(
    block: LaggedStimulus, trains: Sequence[Floats], threads: int
) -> Iterator[tuple[Floats, Floats]]:
    def unit_sums(train: Floats) -> tuple[Floats, Floats]:
        hits = block.hits(train)
        counts, total = hits.counts.astype(np.float32), np.zeros((2, block.width))
        if block.stop_s is None:
            batches = ((counts[place], rows) for place, rows in block.gather(hits.windows))
        else:
            batches = ((np.ones(len(rows), "f4"), rows) for rows in block.gather_by_time(train))
        for weights, rows in batches:
            total[0] += weights @ rows
            total[1] += weights @ np.square(rows, out=rows)
        return total, np.array([hits.counts.sum(), hits.counts @ hits.counts])

    return parallel_map(unit_sums, trains, min(threads, len(trains)))
