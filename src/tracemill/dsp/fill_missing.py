"""Carrying a filter across missing samples, which would otherwise poison all that follows."""

import numpy as np

from tracemill.core.arrays import Mask
from tracemill.core.recording import Samples


def bridge_missing(values: Samples) -> Mask | None:
    """Draw a straight line over each run of NaN or infinite samples, in place, along time.

    A line adds no step for a filter to ring on. A run at either end takes its one neighbour's
    value, and a channel with no valid sample becomes 0. Returns where the runs were, shaped
    (time, channel), or None if there were none.
    """
    valid = np.isfinite(values)
    if valid.all():
        return None
    for channel in np.flatnonzero(~valid.all(axis=0)):
        known, lost = np.flatnonzero(valid[:, channel]), np.flatnonzero(~valid[:, channel])
        values[lost, channel] = np.interp(lost, known, values[known, channel]) if len(known) else 0
    return ~valid
