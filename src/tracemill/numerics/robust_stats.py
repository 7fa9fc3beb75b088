"""Medians and spreads, which spikes and artefacts do not move."""

import numpy as np

from tracemill.core.arrays import Array

MAD_PER_SD = 0.6745
"""The median absolute deviation of normal values, over their standard deviation."""


def robust_sd(values: Array) -> float:
    """The standard deviation that the median absolute deviation implies."""
    return float(np.median(np.abs(values - np.median(values)))) / MAD_PER_SD


def valid_median(rows: Array) -> Array:
    """The median of each row's values that are not NaN, else NaN.

    NumPy sorts with vector instructions, which is several times faster than its `nanmedian`.
    """
    ordered = np.sort(rows, axis=1)
    count = np.full(len(rows), rows.shape[1])
    gappy = np.isnan(ordered[:, -1])
    count[gappy] -= np.isnan(ordered[gappy]).sum(axis=1)
    index = np.arange(len(rows))
    return (ordered[index, (count - 1) // 2] + ordered[index, count // 2]) / 2
