"""Which parts of a recording are sorted, and which are whole enough to learn from."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tracemill.core.arrays import Indices, Mask, Times
from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording, Span, as_spans

LONG_S = 0.1
"""A loss this long gets a piece of its own. A shorter one is a run of zeros within a piece."""

LEAST_WHOLE = 0.2
"""Noise is measured where no channel lacks anything, if that is this share of the valid time."""


def lost_on(recording: Recording, channels: Iterable[int]) -> Intervals:
    """The time that is left out of any of these channels."""
    own = [recording.channels[index].excluded for index in channels]
    return recording.excluded | Intervals.union(own) if any(own) else recording.excluded


def is_whole(
    recording: Recording,
    time_s: Times,
    owner: Indices,
    sites: Indices,
    window_s: tuple[float, float],
) -> Mask:
    """Whether each spike's window is all valid on the `sites` (owner, site) of its `owner`."""
    start_s, stop_s = time_s + window_s[0], time_s + window_s[1]
    whole = recording.excluded.overlap_s(start_s, stop_s) == 0
    for index, channel in enumerate(recording.channels):
        if channel.excluded:
            near = np.flatnonzero((sites == index).any(axis=1)[owner])
            whole[near] &= channel.excluded.overlap_s(start_s[near], stop_s[near]) == 0
    return whole


def noise_spans(recording: Recording, used: Mask) -> list[Span]:
    """Where the noise of the `used` channels is measured."""
    whole = replace(recording, excluded=lost_on(recording, np.flatnonzero(used)))
    enough = whole.valid().duration_s > LEAST_WHOLE * recording.valid().duration_s
    return (whole if enough else recording).valid_spans()


class LongLosses:
    """A group's recording, cut wherever a channel is lost for long or comes back."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        own = (_long(channel.excluded) for channel in recording.channels)
        self._lost = {index: lost for index, lost in enumerate(own) if lost}

    def spans(self) -> list[Span]:
        """The spans that keep some channel, and within each of which the same ones are lost."""
        spans = replace(self.recording, excluded=_long(self.recording.excluded)).valid_spans()
        if self._lost and spans:
            ends = [ends for lost in self._lost.values() for ends in (lost.start_s, lost.stop_s)]
            last_s = self.recording.time_s(spans[-1].segment, spans[-1].stop)
            cuts = np.unique(np.concatenate([self.recording.starts_s[:1], [last_s], *ends]))
            spans = as_spans(self.recording.spans_within(cuts[:-1], cuts[1:], spans)[1])
        return [span for span in spans if len(self.channels(span)) < len(self.recording.channels)]

    def channels(self, span: Span) -> tuple[int, ...]:
        """The channels that a part of one of those spans lacks."""
        middle_s = self.recording.time_s(span.segment, (span.start + span.stop) / 2)
        return tuple(index for index, lost in self._lost.items() if lost.contains(middle_s))


def _long(lost: Intervals) -> Intervals:
    kept = lost.stop_s - lost.start_s >= LONG_S
    return Intervals(lost.start_s[kept], lost.stop_s[kept])
