"""From faults as they are first seen to all the time that they spoil."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tracemill.core.arrays import Array, Floats, Indices, Mask
from tracemill.core.recording import Recording
from tracemill.dsp.fill_missing import bridge_missing
from tracemill.quality.bad_intervals import (
    ALL_CHANNELS,
    BRIEF_S,
    Cause,
    Rows,
    merged,
    numbered,
    shared_where_common,
    stacked,
)
from tracemill.quality.detect.discontinuities import FRAME, NOTABLE
from tracemill.quality.detect.recovery import FAR_BINS, follow_decay, log_means

SATURATION_GUARD_S = 0.003
"""Left out on each side of a held value: the amplifier's swing into it and out of it."""

CLIPPING_GAP = 4
"""Clipped runs that lie within this many times their length are one overload."""

JUMP, JUMP_AMPLITUDES = (1.5, 8.0), 6.0
"""A level has jumped if it moved this many times as far as over any equal time before the fault:
the second figure, unless the move is notable for the channel. Across a long fault or a pulse it
must also have moved by this many of the channel's standard deviations."""

SWING_AMPLITUDES, SWING_S = 3.0, 4.0
"""The swing into saturation starts where the signal leaves its usual range, within this time."""

LARGE_AMPLITUDES, LONGEST_SMALL_TAIL_S = 12.0, 0.5
"""After a jump of fewer standard deviations, a slower tail is lost in the signal's own drift."""

MOST_FOLLOWED = 20_000
"""With more faults than this, the levels across only the longest and largest are looked at."""

OFFSET = np.dtype(
    [*((name, np.int64) for name in ("segment", "sample", "channel")), ("size", "f8")]
)
"""From this sample to its segment's end, the channel lies `size` above where it belongs."""


def with_extents(
    recording: Recording, rows: Rows, good: Mask, amplitude: Floats, extremes: Array
) -> tuple[Rows, Array]:
    """Merged rows that cover each fault's swing and recovery, and the offsets that steps leave.

    `amplitude` and `extremes` are each channel's standard deviation, and lowest and highest value.
    """
    brief = round(BRIEF_S * recording.rate_hz)
    rows = shared_where_common(_guarded(recording, rows, extremes), good, brief)
    if recording.kind == "generic":
        return rows, np.empty(0, OFFSET)
    follower = _Follower(recording, good, amplitude, brief)
    followed = ~np.isin(rows["cause"], [Cause.blank, Cause.burst])
    if followed.sum() > MOST_FOLLOWED:
        weight = (rows["stop"] - rows["start"]) * np.fmax(rows["evidence"], 1) * followed
        followed[np.argsort(-weight, kind="stable")[MOST_FOLLOWED:]] = False
    shared = rows[rows["channel"] == ALL_CHANNELS]
    lanes = np.split(rows[followed], np.flatnonzero(np.diff(rows["channel"][followed])) + 1)
    extended = [row for lane in lanes for row in follower.follow(lane, shared)]
    rows = shared_where_common(stacked([rows[~followed], *extended]), good, brief)
    return rows, np.array(follower.offsets, OFFSET)


def _guarded(recording: Recording, rows: Rows, extremes: Array) -> Rows:
    """A held value is saturation if it is the channel's extreme. The scan left it as evidence."""
    held, value = rows["cause"] == Cause.flat, rows["evidence"]
    railed = held & (value != 0) & (extremes[:, rows["channel"]] == value).any(axis=0)
    rows["cause"][railed], rows["evidence"][held] = Cause.clipped, np.nan
    counts = np.array([segment.n_samples for segment in recording.segments])[rows["segment"]]
    guard = held * round(SATURATION_GUARD_S * recording.rate_hz)
    gaps = np.minimum(CLIPPING_GAP * (rows["stop"] - rows["start"]), recording.rate_hz / 2)
    rows["start"] = np.maximum(rows["start"] - guard, 0)
    rows["stop"] = np.minimum(rows["stop"] + guard, counts)
    return stacked([rows[~railed], merged(rows[railed], gaps[railed].astype(int))])


@dataclass(eq=False)
class _Follower:
    recording: Recording
    good: Mask
    amplitude: Floats
    brief: int
    offsets: list[tuple[int, int, int, float]] = field(default_factory=list)

    def follow(self, lane: Rows, shared: Rows) -> Iterator[Rows]:
        """Extend the rows of one channel, or of all. One that reaches the next takes it in."""
        others = stacked([lane, shared])
        starts, stops = map(np.sort, numbered(others))
        index = 0
        while index < len(lane):
            row = lane[index : index + 1].copy()
            while True:
                index += 1
                start, stop = (int(ends[0]) for ends in numbered(row))
                earlier, later = (
                    np.searchsorted(stops, start, "right"),
                    np.searchsorted(starts, stop),
                )
                behind = start - stops[earlier - 1] if earlier else start
                ahead = starts[later] - stop if later < len(starts) else np.iinfo(np.int32).max
                following = lane[index : index + 1]
                joins = any(
                    (following["segment"] == row["segment"])
                    & (following["start"] == row["stop"] + ahead)
                )
                if self._extend(row[0], behind, ahead, joins):
                    break
                row["stop"] = lane["stop"][index]
            yield row

    def _extend(self, row: Any, behind: int, ahead: int, joins: bool) -> bool:
        """Extend `row` in place, with so many clean samples on each side. False if it reaches the
        next row, and that `joins` it."""
        rate_hz, segment = self.recording.rate_hz, self.recording.segments[row["segment"]]
        is_shared = row["channel"] == ALL_CHANNELS
        channels = np.flatnonzero(self.good) if is_shared else np.array([row["channel"]])
        behind, ahead = min(behind, row["start"]), min(ahead, segment.n_samples - row["stop"])
        if behind < 2 or ahead < 2 or not len(channels):
            return not (joins and behind >= 2)
        if row["cause"] in (Cause.clipped, Cause.flat):
            swing = self._swing(row, channels, min(behind - 1, round(SWING_S * rate_hz)))
            row["start"], behind = row["start"] - swing, behind - swing
        jump = self._jump(row, channels, behind, ahead)
        if not jump.any():
            return True
        if joins and ahead <= self.brief:
            return False
        channels, jump, ends = channels[jump != 0], jump[jump != 0], (row["start"], row["stop"])
        spoilt, offset = follow_decay(segment, channels, ends, (behind, ahead), jump, rate_hz)
        if np.all(np.abs(jump) < LARGE_AMPLITUDES * self.amplitude[channels]):
            spoilt = min(spoilt, round(LONGEST_SMALL_TAIL_S * rate_hz))
        if joins and spoilt >= ahead:
            return False
        if not spoilt or offset.any():  # a step must be too long to bridge
            spoilt = max(spoilt, self.brief + 1)
        row["stop"] = min(row["stop"] + spoilt, segment.n_samples)
        if row["cause"] in (Cause.glitch, Cause.pulse) and spoilt > self.brief:
            row["cause"] = Cause.step
        self.offsets += [
            (row["segment"], row["stop"], channel, size)
            for channel, size in zip(channels, offset, strict=True)
            if size
        ]
        return True

    def _jump(self, row: Any, channels: Indices, behind: int, ahead: int) -> Floats:
        """Each channel's change of level across the row, or 0 where that is natural."""
        part = self.recording.segments[row["segment"]].select(channels)
        start, stop = int(row["start"]), int(row["stop"])
        sides = (
            part.read(start - min(behind, 2 * FRAME), start),
            part.read(stop, stop + min(ahead, 2 * FRAME)),
        )
        lag = min(stop - start + 1, FRAME, max(len(sides[0]) // 2, 1))
        for side in sides:
            bridge_missing(side)
        natural = np.abs(sides[0][lag:] - sides[0][:-lag]).max(axis=0, initial=0)
        jump, amplitude = sides[1][0].astype(float) - sides[0][-1], self.amplitude[channels]
        limit = np.clip(NOTABLE * amplitude, JUMP[0] * natural, JUMP[1] * natural)
        if stop - start >= FRAME or row["cause"] == Cause.pulse:
            limit = np.maximum(limit, JUMP_AMPLITUDES * amplitude)
        return np.where((np.abs(jump) > limit) & (natural > 0), jump, 0)

    def _swing(self, row: Any, channels: Indices, reach: int) -> int:
        """The samples before saturation in which some channel is already on its way there."""
        segment = self.recording.segments[row["segment"]]
        lags, means = log_means(segment, channels, row["start"], -reach)
        away = np.abs(means - np.median(means[-FAR_BINS:], axis=0))
        outside = (
            away > np.maximum(SWING_AMPLITUDES * self.amplitude[channels], away[0] / 100)
        ).any(1)
        if (
            np.all(away[0] < LARGE_AMPLITUDES * self.amplitude[channels])
            and row["stop"] - row["start"] <= self.brief
        ):
            return 0  # the clipped crest of a wave
        count = int(np.argmin(np.append(outside, False)))
        return min(int(1.5 * lags[count - 1]) + 1, reach - 1) if count else 0
