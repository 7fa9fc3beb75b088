"""Keeping excluded time out of the examples, in the same way for every class.

An example that touches it is dropped. Where that would cost too many, all examples give up the
same share of their length, or the channels that cost the most.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tracemill.core.arrays import Floats, Indices, Mask
from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording
from tracemill.signal.reject_epochs import LONGEST_STORED_TRIAL_S
from tracemill.signal.valid_time import own_touches, span_times_s, touches
from tracemill.spectral.windows import MIN_SAMPLES

Rows = NDArray[np.int64]
"""Rows of (trial, segment, start, stop)."""

ENOUGH, ENOUGH_IN_EACH = 0.9, 0.75
"""While so many examples remain, on average and in each class, they keep all that they hold."""

PARTS, FEWEST_PARTS = 8, 2
"""Examples are shortened in eighths, to a quarter at least."""

FEWEST_TRIALS = 3
"""Fewer trials cannot show that a class always loses the same window."""


@dataclass(frozen=True, eq=False)
class CleanExamples:
    """The `kept` ones of `rows`, cut to `share`, touch no excluded time of `channels`."""

    rows: Rows
    kept: Mask
    channels: Indices
    share: float = 1.0


def clean_windows(recording: Recording, rows: Rows, labels: NDArray[np.str_]) -> CleanExamples:
    """Windows keep their length. One that most trials of a class lack is dropped from all trials.

    Otherwise a response at the start of every trial would seem to belong to the other classes.
    """
    clean = _with_fewer_channels(recording, rows, _Classes(labels))
    if clean.kept.all():
        return clean
    _, first, owner = np.unique(rows[:, 0], return_index=True, return_inverse=True)
    place, kept = np.arange(len(rows)) - first[owner], clean.kept.copy()
    for own in (labels == label for label in set(labels) - {""}):
        offered, left = (
            np.bincount(place[which], minlength=len(rows)) for which in (own, own & clean.kept)
        )
        kept &= ~((offered >= FEWEST_TRIALS) & (2 * left < offered))[place]
    # Where exclusions are everywhere, no place in the trial is special.
    return replace(clean, kept=kept) if 2 * kept.sum() >= clean.kept.sum() else clean


def clean_wholes(recording: Recording, rows: Rows, labels: NDArray[np.str_]) -> CleanExamples:
    """Whole trials or recordings, which may be shortened to avoid shared or all exclusions."""
    classes = _Classes(labels)
    anywhere = Intervals.union([recording.excluded, *(c.excluded for c in recording.channels)])
    choices = []
    for avoided in (recording.excluded, anywhere):
        parts, share = _shortened(recording, avoided, rows, classes)
        choices.append(replace(_with_fewer_channels(recording, parts, classes), share=share))
        whole = share == 1 and len(choices[-1].channels) == len(recording.channels)
        if whole and classes.enough(choices[-1].kept):
            break
    best = max(choices, key=lambda one: classes.worth(one.kept) * one.share * len(one.channels))
    return _with_unlabelled(recording, best, rows, labels == "")


class _Classes:
    """Judges which examples are kept by the share of each class. Unlabelled ones have no say."""

    def __init__(self, labels: NDArray[np.str_]) -> None:
        judged = (labels != "") | (labels == "").all()
        self.index = np.unique(labels, return_inverse=True)[1]
        self.weights = judged / np.bincount(self.index)[self.index]
        self.judged = np.unique(self.index[judged])

    def shares(self, kept: Mask) -> Floats:
        return np.bincount(self.index, self.weights * kept)[self.judged]

    def enough(self, kept: Mask) -> bool:
        shares = self.shares(kept).round(9)
        return bool(shares.mean() >= ENOUGH and shares.min() >= ENOUGH_IN_EACH)

    def worth(self, kept: Mask) -> float:
        """The squared geometric mean: an example tells more than one more channel or sample."""
        return float(np.exp(2 * np.log(np.maximum(self.shares(kept), 1e-3)).mean()))


def _with_fewer_channels(recording: Recording, rows: Rows, classes: _Classes) -> CleanExamples:
    """Drop the costliest channels one by one, until enough examples remain or it no longer pays."""
    times_s = span_times_s(recording, rows[:, 1:])
    free = ~touches(recording.excluded, *times_s, recording.rate_hz)
    own = own_touches(recording, *times_s) & free
    spoilers, left = own.sum(axis=0), np.ones(len(own), bool)
    channel, example = np.nonzero(own)
    best, most = CleanExamples(rows, free, np.arange(len(own))), 0.0
    while left.any():
        kept = free & (spoilers == 0)
        if (worth := classes.worth(kept) * left.sum()) > most:
            best, most = CleanExamples(rows, kept, np.flatnonzero(left)), worth
        if classes.enough(kept) or not spoilers.any():
            break
        blame = classes.weights[example] / np.maximum(spoilers[example], 1)
        worst = np.argmax(np.where(left, np.bincount(channel, blame, len(own)), -1))
        spoilers, left[worst] = spoilers - own[worst], False
    return best


def _shortened(
    recording: Recording, avoided: Intervals, rows: Rows, classes: _Classes
) -> tuple[Rows, float]:
    """The part of each example that is best kept, and its share of the length.

    Trials are time-locked, so all keep the same part. A long recording keeps any that is clean.
    """
    lengths = rows[:, 3] - rows[:, 2]
    locked = np.median(lengths) <= LONGEST_STORED_TRIAL_S * recording.rate_hz
    best, most = (rows, 1.0), 0.0
    for count in range(PARTS, FEWEST_PARTS - 1, -1):
        if count < PARTS and lengths.min() * count // PARTS < MIN_SAMPLES:
            break
        parts = np.tile(rows, (PARTS - count + 1, 1, 1))
        parts[..., 2] += np.arange(len(parts))[:, None] * lengths // PARTS
        parts[..., 3] = parts[..., 2] + lengths * count // PARTS
        times_s = span_times_s(recording, parts.reshape(-1, 4)[:, 1:])
        clean = ~touches(avoided, *times_s, recording.rate_hz).reshape(len(parts), -1)
        place = np.argmax(list(map(classes.worth, clean))) if locked else clean.argmax(axis=0)
        kept = clean[place, np.arange(len(rows))]
        if (worth := classes.worth(kept) * count) > most:
            best, most = (parts[place, np.arange(len(rows))], count / PARTS), worth
        if classes.enough(kept):
            break
    return best


def _with_unlabelled(
    recording: Recording, clean: CleanExamples, whole: Rows, unlabelled: Mask
) -> CleanExamples:
    """No model learns from an unlabelled example, so it may keep its longest clean part."""
    lost = np.flatnonzero(unlabelled & ~clean.kept)
    if not len(lost):
        return clean
    valid = in_every_channel(recording, clean.channels).valid_spans()
    owner, parts = recording.spans_within(*span_times_s(recording, whole[lost, 1:]), valid)
    rows, kept = clean.rows.copy(), clean.kept.copy()
    for index in np.argsort(parts[:, 2] - parts[:, 1]):
        row, length = lost[owner[index]], parts[index, 2] - parts[index, 1]
        if length >= max((whole[row, 3] - whole[row, 2]) * FEWEST_PARTS / PARTS, MIN_SAMPLES):
            rows[row, 1:], kept[row] = parts[index], True
    return replace(clean, rows=rows, kept=kept)


def in_every_channel(recording: Recording, channels: Indices) -> Recording:
    """The recording with the own exclusions of `channels` left out of all."""
    owns = (recording.channels[index].excluded for index in channels)
    return replace(recording, excluded=Intervals.union([recording.excluded, *owns]))
