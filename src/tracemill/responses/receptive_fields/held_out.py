"""The time that the model is scored on. Every showing of a stretch of stimulus is on one side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from tracemill.core.arrays import Floats, Floats32, Indices, Mask
from tracemill.core.recording import Recording, Span
from tracemill.numerics.chunks import CHUNK_VALUES, iter_chunks
from tracemill.numerics.subsample import span_samples
from tracemill.responses.receptive_fields.lagged_stimulus import coarsened

BLOCKS, HELD_OUT_EVERY = 25, 5
"""The new stimulus is cut into this many blocks, and every fifth is held out."""

TURNS = 48
"""Stretches are the same if they turn, up or down, after this many equal intervals in a row."""

PERIODIC = 0.7
"""A measured stimulus repeats if it correlates this well with itself a quarter of it later."""

SEARCHED_FRAMES = 1 << 22
"""A longer stimulus is searched for repeats in coarser frames."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Time changes sides at `edges_s`. Each frame is shown `repeats` times on average."""

    edges_s: Floats
    repeats: float

    def __call__(self, time_s: Floats) -> Mask:
        return np.searchsorted(self.edges_s, time_s) % 2 == 1


def held_out_time(stimulus: Recording, spans: Sequence[Span], window: int) -> HeldOut:
    """Blocks of the frames in `spans` that are shown for the first time, with all their repeats.

    Few new frames get fewer blocks, so that each is several times `window` frames long.
    """
    factor = -(-span_samples(spans) // SEARCHED_FRAMES)
    stimulus = coarsened(stimulus, factor)
    spans = [Span(index, start // factor, stop // factor) for index, start, stop in spans]
    weights = np.random.default_rng(0).normal(size=len(stimulus.channels)).astype(np.float32)
    chunks = list(iter_chunks(stimulus, max(CHUNK_VALUES // len(weights), 1), 0, spans))
    # BLAS may round equal frames unequally, and a held frame would then seem to turn.
    trace = np.concatenate([np.einsum("tf,f->t", chunk.values(), weights) for chunk in chunks])
    origin = first_showings(np.nan_to_num(trace, posinf=0, neginf=0))
    rank = np.cumsum(origin == np.arange(len(origin))) - 1
    n_new = int(rank[-1]) + 1
    blocks = BLOCKS if n_new * factor >= BLOCKS * window or n_new == len(rank) else HELD_OUT_EVERY
    held = (rank[origin] * blocks // n_new) % HELD_OUT_EVERY == HELD_OUT_EVERY // 2
    changes = np.flatnonzero(np.diff(held, prepend=False))
    ends = np.cumsum([span.stop - span.start for span in spans])
    owner = np.searchsorted(ends, changes, "right")
    segment, _, stop = np.array(spans)[owner].T
    return HeldOut(
        stimulus.time_s(segment, stop - (ends[owner] - changes) - 0.5), len(rank) / n_new
    )


def first_showings(trace: Floats32) -> Indices:
    """For each frame, the one that first showed it as a part of the same stretch."""
    frames = np.arange(len(trace))
    origin = frames - _lags_of_copies(trace)
    while not np.array_equal(earlier := origin[origin], origin):
        origin = earlier
    if period := _period(trace):
        periodic = (frames % period).astype(np.intp)
        # Noise hides some copies, and dropped frames blur a period.
        if period < np.count_nonzero(origin == frames) / 2:
            return periodic
    return origin


def _lags_of_copies(trace: Floats32) -> Indices:
    """How far back each frame was shown before, or 0. Gain and offset do not matter."""
    steps = np.diff(trace)
    moves = np.flatnonzero(steps)
    turns = moves[np.flatnonzero(np.diff(steps[moves] > 0)) + 1]
    lags = np.zeros(len(trace), np.intp)
    if len(turns) <= TURNS + 1:
        return lags
    words = np.diff(turns).astype(np.uint64)
    for span, multiplier in ((1, 3), (2, 5), (4, 7), (8, 11), (16, 13), (16, 17)):
        # Each round hashes a word together with a later one, up to `TURNS` intervals in all.
        words = (words[:-span] ^ words[:-span] >> np.uint64(29)) * np.uint64(
            pow(0x9E3779B97F4A7C15, multiplier, 1 << 64)
        ) + words[span:]
    order = np.argsort(words, kind="stable")
    same = np.flatnonzero(np.diff(words[order]) == 0)
    back = np.zeros(len(words), np.intp)
    back[order[same + 1]] = turns[order[same + 1]] - turns[order[same]]
    seen = np.flatnonzero(back)
    if len(seen):
        frames = np.arange(len(trace))
        latest = seen[np.maximum(np.searchsorted(turns[seen], frames, "right") - 1, 0)]
        lags = np.where(
            (frames >= turns[latest]) & (frames <= turns[latest + TURNS]), back[latest], 0
        )
    return lags


def _period(trace: Floats32) -> float:
    """In frames, by the autocorrelation, which finds repeats under noise; 0 if there is none."""
    count = len(trace)
    size = fft.next_fast_len(count + count // 2 + 1, real=True)
    spectrum = fft.rfft(trace - trace.mean(), size)
    likeness = fft.irfft(np.abs(spectrum) ** 2, size)[: count // 2 + 1]
    likeness = likeness / (count - np.arange(len(likeness)))
    far = count // 4 + int(likeness[count // 4 :].argmax())
    dips = np.flatnonzero(likeness[:far] < 0)
    if not len(dips) or likeness[far] <= PERIODIC * likeness[0]:
        return 0.0
    first = dips[0] + int(np.argmax(likeness[dips[0] :] > PERIODIC * likeness[far]))
    peak = first + int(likeness[first : first + 2 * dips[0]].argmax())
    return far / max(round(far / peak), 1)
