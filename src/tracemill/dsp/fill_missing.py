"""Carrying a filter across missing samples, which would otherwise poison all that follows."""

import numpy as np
from numpy.typing import NDArray

from tracemill.core.recording import Samples


def bridge_missing(values: Samples) -> NDArray[np.bool_] | None:
    """Give each NaN or infinite sample its nearest valid value, in place, along time.

    Returns where they were, shaped (time, channel), or None if there were none.
    """
    valid = np.isfinite(values)
    if valid.all():
        return None
    for channel in np.flatnonzero(~valid.all(axis=0)):
        known, lost = np.flatnonzero(valid[:, channel]), np.flatnonzero(~valid[:, channel])
        if len(known):
            nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, lost)]
            values[lost, channel] = values[nearest, channel]
        else:
            values[:, channel] = 0
    return ~valid
