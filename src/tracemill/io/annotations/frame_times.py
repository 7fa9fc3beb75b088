"""A stimulus at the times that its file gives, where frames came late or were dropped."""

from dataclasses import replace
from functools import partial

import numpy as np

from tracemill.core.arrays import Floats, Indices
from tracemill.core.frames import UnevenFrames
from tracemill.core.recording import Recording, Samples, Scale

EVEN = 0.05
"""In frames. Times this close to even steps differ from them only by their rounding."""

UNSEEN = 0.02
"""The share of frames that jitter may stamp no later than the one before."""

LONGEST_HOLD = 10
"""In frames. A longer wait for the next one is a pause, in which the stimulus is not known."""

SAME_DISPLAY = 0.02
"""Rates this close are one display's, as two short runs of uneven frames measured it."""

MOST_FRAMES = 1 << 24
"""A stimulus with more samples was recorded by a converter, whose clock is even."""


def at_own_times(stimulus: Recording, usual_hz: float | None = None) -> Recording:
    """The stimulus with each frame on show until the next. It takes `usual_hz` if that is near.

    A frame that stayed on for several is repeated, so that a lag is always the same time.
    """
    parts = stimulus.segments
    stamps = [
        part.stamps(0, part.n_samples)
        for part in parts
        if part.stamps and stimulus.n_samples <= MOST_FRAMES
    ]
    if len(stamps) < len(parts) or parts[0].take != parts[-1].take:
        return stimulus
    time_s = np.maximum.accumulate(np.concatenate(stamps) - stamps[0][0])
    steps = np.diff(time_s)
    # Stamps that often repeat are a logger's, and an overridden rate is the user's word.
    if (
        len(steps) < 2
        or np.mean(steps == 0) > UNSEEN
        or not 0.5 < np.median(steps) * stimulus.rate_hz < 2
    ):
        return stimulus
    even = stimulus.counted_time_s(np.arange(len(time_s)))
    paused = np.count_nonzero(steps * stimulus.rate_hz > LONGEST_HOLD)
    if np.abs(time_s - even).max() * stimulus.rate_hz <= EVEN and paused == len(parts) - 1:
        return stimulus
    frame_s = float(np.median(steps))
    held = _held(time_s, frame_s)
    shown = held <= LONGEST_HOLD
    frame_s = steps[shown].sum() / held[shown].sum()
    if usual_hz and abs(frame_s * usual_hz - 1) < SAME_DISPLAY:
        frame_s = 1 / usual_hz
    runs = np.split(np.arange(len(time_s)), np.flatnonzero(~shown) + 1)
    segments = (_run(stimulus, rows, time_s[rows], held[rows[:-1]], frame_s) for rows in runs)
    return replace(stimulus, rate_hz=1 / frame_s, segments=tuple(segments))


def stored_frames(stimulus: Recording) -> Recording:
    """A clock with one sample for each frame that the file holds, to pair counts of spikes with."""
    segments = (
        replace(part, n_samples=int(np.searchsorted(part.stored, part.n_samples)))
        if isinstance(part, UnevenFrames)
        else part
        for part in stimulus.segments
    )
    return replace(stimulus, segments=tuple(segments))


def when_shown(time_s: Floats, stimulus: Recording) -> Floats:
    """For times on the clock of `stored_frames`, when those frames really came."""
    (segment, sample), shown_s = stored_frames(stimulus).locate(time_s), time_s.copy()
    for index, part in enumerate(stimulus.segments):
        if isinstance(part, UnevenFrames):
            frames = part.stored[sample[segment == index]]
            shown_s[segment == index] = stimulus.time_s(index, frames + part.late[frames])
    return shown_s


def _held(time_s: Floats, frame_s: float) -> Indices:
    """For how many frames each but the last stayed on. A late frame is made up for by the next."""
    steps = np.diff(time_s) / frame_s
    around = np.convolve(np.minimum(steps - 1, 0), np.ones(3))[1:-1]
    return np.maximum(np.rint(steps + around * (steps < 2)), 1).astype(np.intp)


def _run(
    stimulus: Recording, rows: Indices, time_s: Floats, held: Indices, frame_s: float
) -> UnevenFrames:
    """These rows of the stored stimulus as one segment."""
    places = np.cumsum([0, *held.tolist(), 1])
    frames = np.arange(places[-1] + 1)
    late = np.interp(
        frames, places, (np.append(time_s, time_s[-1] + frame_s) - time_s[0]) / frame_s
    )
    load = partial(_load, stimulus, stimulus.first_samples, np.repeat(rows, np.diff(places)))
    scale, source = Scale.uniform(len(stimulus.channels)), stimulus.segments[0].source
    start_s, count = float(time_s[0]), int(places[-1])
    return UnevenFrames(start_s, count, load, scale, source, late=late - frames, stored=places[:-1])


def _load(stimulus: Recording, firsts: Indices, rows: Indices, start: int, stop: int) -> Samples:
    """The frames from `start` up to `stop`, whose `rows` count through the stored segments."""
    rows = rows[start:stop]
    values = np.empty((len(rows), len(stimulus.channels)), np.float32)
    owner = np.searchsorted(firsts, rows, "right") - 1
    for index in np.unique(owner):
        place = slice(*np.searchsorted(owner, [index, index + 1]))
        own = rows[place] - firsts[index]
        values[place] = stimulus.segments[index].read(own[0], own[-1] + 1)[own - own[0]]
    return values
