"""A bounded number of time bins that average everything in them."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from tracemill.core.arrays import Array, Floats, Indices
from tracemill.core.variables import quantity


@dataclass(frozen=True, eq=False)
class TimeBins:
    """The bin of each item (a window, or a stretch of samples), and each bin's start and end."""

    index: Indices
    start_s: Floats
    stop_s: Floats

    def __len__(self) -> int:
        return len(self.start_s)

    def coordinates(self, dim: str = "time") -> dict[str, xr.Variable]:
        return {
            dim: quantity(dim, (self.start_s + self.stop_s) / 2, "s", "centre of the time bin"),
            f"{dim}_start": quantity(dim, self.start_s, "s", "start of the time bin"),
            f"{dim}_stop": quantity(dim, self.stop_s, "s", "end of the time bin"),
        }


def group_in_time(segment: Indices, start_s: Array, stop_s: Array, at_most: int) -> TimeBins:
    """Group items, given in time order, into about `at_most` bins and never twice as many.

    A bin stays within one segment, unless there are more segments than bins.
    """
    position = np.arange(len(segment))
    each = -(-len(segment) // at_most)
    opens_segment = np.diff(segment, prepend=-1) != 0
    if opens_segment.sum() <= at_most:
        position -= np.maximum.accumulate(position * opens_segment)
    opens = position % each == 0
    firsts = np.flatnonzero(opens)
    return TimeBins(np.cumsum(opens) - 1, start_s[firsts], np.maximum.reduceat(stop_s, firsts))


def sum_runs(values: Array, index: Indices, axis: int = -1) -> Array:
    """`values` summed along `axis` over each run of equal bin numbers in `index`."""
    firsts = np.flatnonzero(np.diff(index, prepend=-1))
    return values if len(firsts) == len(index) else np.add.reduceat(values, firsts, axis=axis)


def mean_of(total: Array, count: Array) -> Array:
    """`total` divided in place by `count`, and NaN where that is 0."""
    total /= np.where(count > 0, count, np.nan).astype(total.dtype)
    return total
