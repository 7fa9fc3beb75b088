"""What spike times alone show: intervals, correlograms, rates and refractory violations."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tracemill.core.arrays import Floats, Indices, Times

INTERVAL_EDGES_S: Times = np.linspace(0, 0.1, 201)
DELAY_EDGES_S = (np.arange(-50, 52) - 0.5) * 0.001
CLOCK_DIGITS = 8
"""Differences of times are rounded to this many decimals, so that one which lies on a bin's edge,
as differences of whole samples do, always falls on the same side of it."""
CENSORED_S = 0.0005
"""Sorters cannot tell two spikes of one unit apart within this time, so it holds no evidence."""
PAIR_BLOCK = 1 << 14
"""Spikes whose partners are listed at once, which bounds memory in a dense train."""


def close_pairs(first: Times, second: Times, reach_s: float) -> Iterator[tuple[Indices, Times]]:
    """For every pair within `reach_s`, in blocks: the index in `second`, and second - first."""
    for start in range(0, len(first), PAIR_BLOCK):
        block = first[start : start + PAIR_BLOCK]
        low = np.searchsorted(second, block - reach_s)
        counts = np.searchsorted(second, block + reach_s, "right") - low
        partner = np.arange(counts.sum()) + np.repeat(low - np.cumsum(counts) + counts, counts)
        yield partner, np.round(second[partner] - np.repeat(block, counts), CLOCK_DIGITS)


def intervals(times: Times) -> Times:
    """The time from each spike to the next."""
    return np.round(np.diff(times), CLOCK_DIGITS)


def histogram(values: Times, edges: Times) -> NDArray[np.int64]:
    """Counts in evenly spaced bins, each of which includes its lower edge alone."""
    position = np.round((values - edges[0]) / (edges[1] - edges[0]), 6)
    inside = position[(position >= 0) & (position < len(edges) - 1)]
    return np.bincount(inside.astype(np.intp), minlength=len(edges) - 1)


def correlogram(first: Times, second: Times, edges: Times = DELAY_EDGES_S) -> NDArray[np.int64]:
    """Pairs by the delay from `first` to `second`. No spike is paired with itself."""
    counts = np.zeros(len(edges) - 1, np.int64)
    for _, delays in close_pairs(first, second, np.abs(edges).max() * 1.001):
        counts += histogram(delays, edges)
    return counts - len(first) * histogram(np.zeros(1), edges) if first is second else counts


def short_interval_share(times: Times, refractory_s: float) -> float:
    """The share of intervals under `refractory_s`.

    Equal times are counts in one bin, whose interval is unknown; they are not held against a unit.
    """
    gaps = intervals(times)
    return float(np.mean((gaps > 0) & (gaps < refractory_s))) if len(gaps) else 0.0


def refractory_pairs(times: Times, duration_s: float, refractory_s: float) -> tuple[int, float]:
    """How many pairs violate the refractory period, and how many would if all were independent."""
    seen = int(correlogram(times, times, np.array([CENSORED_S, refractory_s]))[0])
    return seen, len(times) * (len(times) - 1) * (refractory_s - CENSORED_S) / duration_s


def contamination(seen: Floats, chance: Floats) -> Floats:
    """The share c of independent intruders, from seen / chance = 1 - (1 - c)²."""
    ratio = np.divide(seen, chance, out=np.zeros_like(chance), where=chance > 0)
    return 1 - np.sqrt(1 - np.minimum(ratio, 1))


def presence_ratio(recorded_s: Times, duration_s: float) -> float:
    """The share of equal parts of the recording in which a unit fired.

    Parts last about a minute, and there are at least ten.
    """
    parts = max(round(duration_s / 60), 10)
    fired = np.unique(np.minimum(recorded_s / duration_s * parts, parts - 1).astype(np.intp))
    return len(fired) / parts


def shadow_share(times: Times, others: Sequence[Times], reach_s: float = 0.002) -> float:
    """The share of a unit's spikes that follow or lead other units' at a fixed, very short delay.

    A second detection of the same spikes does so, and so does what their subtraction leaves.
    Chance coincidences are taken off.
    """
    edges = np.linspace(-reach_s, reach_s, 17)
    excess = 0.0
    for other in others:
        counts = correlogram(times, other, edges)
        chance = np.median(counts)
        peak = np.convolve(counts - chance, np.ones(2), "valid").max()
        excess += peak if peak > 4 * np.sqrt(2 * max(chance, 0.5)) else 0.0
    return min(excess / max(len(times), 1), 1.0)
