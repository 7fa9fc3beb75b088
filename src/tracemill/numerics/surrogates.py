"""A significance threshold from a few surrogates of the data."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from tracemill.core.arrays import Floats

TAIL = 0.0001
"""The nominal chance of passing a bound. It is small because extreme eigenvalues are skewed."""


def upper_bound(surrogates: ArrayLike) -> Floats:
    """What one more draw would rarely exceed, given two or more draws along the first axis.

    This is Student's prediction bound, so it widens as the draws get fewer. A rank test at the same
    level would need thousands of them.
    """
    draws = np.asarray(surrogates, np.float64)
    count = len(draws)
    reach = stdtrit(count - 1, 1 - TAIL) * np.sqrt(1 + 1 / count)
    return np.maximum(draws.mean(axis=0) + reach * draws.std(axis=0, ddof=1), draws.max(axis=0))
