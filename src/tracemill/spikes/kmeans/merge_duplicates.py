"""Joining clusters of snippets that hold one unit twice.

A spike with a flat tip, or with two lobes of one size, is caught now on this sample and now on
that one. And now and then chance leaves a valley in a single cluster.
"""

from itertools import combinations

import numpy as np

from tracemill.core.arrays import Indices
from tracemill.core.recording import Samples
from tracemill.numerics.pca import Pca
from tracemill.numerics.robust_stats import d_prime
from tracemill.spikes.sorter.clustering.unimodal_split import deepest_valley

SAME_SHAPE = 3.0
"""The d′ under which aligned clusters are joined. The halves of a normal one are 2.3 apart."""
CERTAIN_VALLEY = 5.5
"""A valley this many standard errors deep parts two clusters, however close they are."""


def join_repeats(clouds: list[Samples], pca: Pca, reach: int) -> tuple[Indices, Indices]:
    """For each cloud (spike, lag, site): the first cloud of its unit, and how many samples, up
    to `reach`, its spikes come later than they do in that one. The closest are joined first."""
    unit, shift = np.arange(len(clouds)), np.zeros(len(clouds), np.intp)
    pooled = dict(enumerate(clouds))
    gaps: dict[tuple[int, int], tuple[float, int]] = {}
    while len(pooled) > 1:
        for first, second in set(combinations(pooled, 2)) - set(gaps):
            gaps[first, second] = _gap(pooled[first], pooled[second], pca, reach)
        (apart, step), (first, second) = min((gap, pair) for pair, gap in gaps.items())
        if apart >= SAME_SHAPE:
            break
        shift[unit == second] += step
        unit[unit == second] = first
        pooled[first] = np.concatenate([pooled[first], _advanced(pooled.pop(second), step)])
        gaps = {pair: gap for pair, gap in gaps.items() if not {first, second} & set(pair)}
    return unit, shift


def _gap(first: Samples, second: Samples, pca: Pca, reach: int) -> tuple[float, int]:
    """d′ at the best alignment, infinite if the two must stay apart, and that alignment."""
    one, other = (cloud.mean(axis=0, dtype=np.float64).astype("f4") for cloud in (first, second))
    steps = sorted(range(-reach, reach + 1), key=abs)
    step = max(steps, key=lambda step: np.vdot(one.astype(float), _advanced(other, step)))
    shared = slice(max(-step, 0), first.shape[1] - max(step, 0))
    apart = d_prime(first[:, shared], _advanced(second, step)[:, shared])
    if not apart < SAME_SHAPE or (step == 0 and _parted(first, second, pca)):
        return np.inf, step
    return apart, step


def _parted(first: Samples, second: Samples, pca: Pca) -> bool:
    one, other = (pca.project(cloud.reshape(len(cloud), -1)) for cloud in (first, second))
    line = np.concatenate([one, other]) @ (one.mean(axis=0) - other.mean(axis=0)).astype(float)
    return bool(deepest_valley(line[None], CERTAIN_VALLEY).depth)


def _advanced(waveforms: Samples, step: int) -> Samples:
    """Waveforms (..., lag, site) moved `step` samples earlier, holding their end values."""
    return waveforms.take(np.arange(waveforms.shape[-2]) + step, axis=-2, mode="clip")
