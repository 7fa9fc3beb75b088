"""Sets of time: what was recorded, what is left out, and what remains valid."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from tracemill.core.arrays import Array, Floats, Indices, Mask

TOUCHING = 1e-12
"""Ends this close, relatively, differ only by rounding."""


@dataclass(frozen=True, eq=False)
class Intervals:
    """Ascending, separate intervals in seconds, each from its start up to but without its stop.

    `a | b`, `a & b` and `a - b` are the union, the intersection and the difference.
    """

    start_s: Floats = field(default_factory=lambda: np.empty(0))
    stop_s: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, start_s: ArrayLike, stop_s: ArrayLike) -> "Intervals":
        """The time that intervals cover. They may overlap, be empty and come in any order."""
        start, stop = (np.atleast_1d(np.asarray(ends, np.float64)) for ends in (start_s, stop_s))
        start, stop = start[stop > start], stop[stop > start]
        if not len(start):
            return cls()
        order = np.argsort(start, kind="stable")
        start, stop = start[order], np.maximum.accumulate(stop[order])
        apart = start[1:] > stop[:-1] * (1 + TOUCHING * np.sign(stop[:-1]))
        return cls(start[np.r_[True, apart]], stop[np.r_[apart, True]])

    @classmethod
    def union(cls, sets: Iterable["Intervals"]) -> "Intervals":
        parts = [cls(), *sets]
        return cls.of(
            np.concatenate([part.start_s for part in parts]),
            np.concatenate([part.stop_s for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.start_s)

    def __invert__(self) -> "Intervals":
        return Intervals.of(np.r_[-np.inf, self.stop_s], np.r_[self.start_s, np.inf])

    def __or__(self, other: "Intervals") -> "Intervals":
        return Intervals.union([self, other]) if self and other else self or other

    def __and__(self, other: "Intervals") -> "Intervals":
        return Intervals(*self.parts_in(other.start_s, other.stop_s)[1:])

    def __sub__(self, other: "Intervals") -> "Intervals":
        return self & ~other if other else self

    @property
    def duration_s(self) -> float:
        return float(np.sum(self.stop_s - self.start_s))

    def contains(self, time_s: ArrayLike) -> Mask:
        times = np.asarray(time_s)
        begun = np.searchsorted(self.start_s, times, "right")
        return begun > np.searchsorted(self.stop_s, times, "right")

    def overlap_s(self, start_s: ArrayLike, stop_s: ArrayLike) -> Floats:
        """How much of the set lies between each start and its stop, in their shape."""
        start, stop = np.broadcast_arrays(np.asarray(start_s), np.asarray(stop_s))
        owner, first, last = self.parts_in(start.ravel(), stop.ravel())
        return np.bincount(owner, last - first, start.size).astype(float).reshape(start.shape)

    def parts_in(self, start_s: Array, stop_s: Array) -> tuple[Indices, Floats, Floats]:
        """The parts of the set between each start and its stop: whose each is, and its ends."""
        owner, index = overlapping(self.start_s, self.stop_s, start_s, stop_s)
        first = np.maximum(self.start_s[index], start_s[owner])
        return owner, first, np.minimum(self.stop_s[index], stop_s[owner])


def overlapping(
    starts: Array, stops: Array, firsts: Array, lasts: Array
) -> tuple[Indices, Indices]:
    """The indices of every pair that overlaps: into `firsts`, and into the ascending `starts`."""
    low = np.searchsorted(stops, firsts, "right")
    counts = np.maximum(np.searchsorted(starts, lasts) - low, 0) * (lasts > firsts)
    owner = np.repeat(np.arange(len(low)), counts)
    return owner, np.arange(len(owner)) + (low - np.cumsum(counts) + counts)[owner]
