"""How a session's rows make up its recordings, and where each lies on the session's clock."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tracemill.core.events import same_clock
from tracemill.core.recording import Recording, Segment
from tracemill.errors import InputError
from tracemill.settings.sheet import Row

SNIPPET_LAYOUT = "spike,channel,time"


class Placement(NamedTuple):
    """A time t from a row's first sample is `start_s` + t x `clock_ratio` in the session."""

    start_s: float = 0.0
    clock_ratio: float = 1.0
    segments: tuple[Segment, ...] = ()

    def part_of(self, recording: Recording) -> Recording:
        """The row's segments on its own clock. A row with none refers to the whole session."""
        segments = tuple(
            replace(segment, start_s=(segment.start_s - self.start_s) / self.clock_ratio)
            for segment in self.segments or recording.segments
        )
        return replace(recording, segments=segments, rate_hz=recording.rate_hz * self.clock_ratio)


def recordings_of(rows: Sequence[Row]) -> list[list[int]]:
    """The indices of the rows of each recording.

    A row is a recording, unless it has a `channel`: then the first row of each channel belongs to
    one recording, the second row of each to the next, and so on.
    """
    recordings: list[list[int]] = []
    shared: list[list[int]] = []
    seen = Counter[str]()
    for index, row in enumerate(rows):
        if not row.channel:
            recordings.append([index])
            continue
        if seen[row.channel] == len(shared):
            shared.append([])
            recordings.append(shared[-1])
        shared[seen[row.channel]].append(index)
        seen[row.channel] += 1
    if len(set(seen.values())) > 1:
        (most, many), *_, (fewest, few) = seen.most_common()
        raise InputError(
            f"The channel '{most}' has {many} files and '{fewest}' has {few}. "
            "Each `channel` needs one file for each recording."
        )
    return recordings


def placements(rows: Sequence[Row], recording: Recording | None) -> list[Placement]:
    """Where each row lies, given the session's trace or else its stimulus."""
    if recording is None:
        return [Placement()] * len(rows)
    by_row: dict[int, list[Segment]] = {}
    for segment in recording.segments:
        by_row.setdefault(segment.row, []).append(segment)
    placed = [Placement()] * len(rows)
    for group in recordings_of(rows):
        if segments := by_row.get(group[0]):
            own_hz = segments[0].source_rate_hz or recording.rate_hz
            clock_ratio = (
                own_hz / recording.rate_hz if same_clock(own_hz, recording.rate_hz) else 1.0
            )
            start_s = segments[0].start_s
            if not rows[group[0]].path:
                start_s -= rows[group[0]].stimulus_start_s or 0.0
            for index in group:
                placed[index] = Placement(start_s, clock_ratio, tuple(segments))
    return placed


def distinct_rows(rows: Sequence[Row], column: str) -> list[int]:
    """The rows that fill a column, without repeats among the channels of one recording."""
    found = []
    for group in recordings_of(rows):
        firsts = {getattr(rows[index], column): index for index in reversed(group)}
        found += sorted(index for value, index in firsts.items() if value)
    return found
