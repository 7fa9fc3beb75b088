"""Clustering with no number of clusters given: cut wherever the density has a valley."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tracemill.core.arrays import Array, Indices, Mask
from tracemill.numerics.pca import fit_pca

COMPONENTS = 6
"""Each cut looks at this many leading components of the rows that it divides."""

SMALLEST_CLUSTER = 8
PCA_ROWS = 1000

SIGNIFICANT, FITTED_EXTRA = 3.7, 1.2
"""A valley's depth, in standard errors, that one mode seldom shows in any direction tried."""

SHALLOWEST = 0.8
"""However many rows there are, a valley must fall to this share of the lower peak."""

OUTLIER_RATIO = 4.0
"""In squared distance from the median, against the third quartile."""

BINS = 128
WINDOWS = np.array([3, 5, 8, 12, 18, 26])
"""Density is counted in windows of these numbers of bins, so no one bandwidth must be right."""

NARROW_EXTRA = 0.35 * np.maximum(np.log2(12 / WINDOWS), 0)
"""Narrow windows have more places in which to be empty by chance."""

CENTRES = 5
"""The lines between this many k-means centres are tried as directions."""


class Valley(NamedTuple):
    """Where to cut which projection, and the valley's depth in standard errors (0 for none)."""

    direction: int
    cut: float
    depth: float


def cluster_unimodal(
    rows: Array, leading: float = SIGNIFICANT, noise: float = 0.0
) -> NDArray[np.int64]:
    """Labels from 0 for finite `rows` shaped (n, d), such that each cluster has one mode.

    `leading` is the depth that a valley needs along the first two components: lower it where wrong
    cuts can be merged again. Rows that vary no more than white noise of variance `noise` are not
    searched. The result depends neither on the rows' scale nor on a random seed.
    """
    labels = np.zeros(len(rows), np.int64)
    pending, count = [np.arange(len(rows))], 0
    while pending:
        members = pending.pop()
        upper = _bisect(rows[members], leading, noise)
        if upper is None:
            labels[members] = count
            count += 1
        else:
            pending += [members[upper], members[~upper]]
    return labels


def _bisect(rows: Array, leading: float, noise: float) -> Mask | None:
    """The rows on one side of the clearest valley, or None if there is one mode."""
    if len(rows) < 2 * SMALLEST_CLUSTER:
        return None
    core = np.ones(len(rows), bool)
    for _ in range(2):
        sample = rows[core][:: 1 + len(rows) // PCA_ROWS]
        pca = fit_pca(sample, COMPONENTS)
        # The largest variance that a sample of white noise shows, after Marchenko and Pastur.
        if pca.variance[0] <= noise * (1 + np.sqrt(sample.shape[1] / len(sample))) ** 2:
            break
        scores = pca.project(rows)
        projections = _directions(scores[core]) @ scores.T
        # Lines between centres were fitted to these very rows, which deepens chance valleys.
        fitted = np.arange(len(projections)) >= scores.shape[1]
        needed = SIGNIFICANT + FITTED_EXTRA * fitted
        needed[: min(2, scores.shape[1])] = leading
        valley = deepest_valley(projections[:, core], needed)
        if valley.depth:
            return projections[valley.direction] > valley.cut
        # A few far outliers can take all the components, so look again without them.
        distance = np.sum((scores - np.median(scores, axis=0)) ** 2, axis=1)
        core = distance <= OUTLIER_RATIO * np.quantile(distance, 0.75)
        if core.all():
            break
    return None


def deepest_valley(projections: Array, significant: ArrayLike) -> Valley:
    """The clearest significant valley in any of `projections`, shaped (direction, row)."""
    ordered = np.sort(projections, axis=1)
    outliers = min(SMALLEST_CLUSTER // 2, ordered.shape[1] // 4)
    low, high = ordered[:, outliers], ordered[:, -1 - outliers]
    edges = low[:, None] + (high - low)[:, None] * np.linspace(-0.1, 1.1, BINS + 1)
    below = np.array([np.searchsorted(*pair) for pair in zip(ordered, edges, strict=True)])
    starts = np.arange(BINS + 1) - WINDOWS[:, None] // 2
    stops = starts + WINDOWS[:, None]
    counts = below[:, np.minimum(stops, BINS)] - below[:, np.maximum(starts, 0)]
    left = np.maximum.accumulate(counts, axis=2)
    right = np.maximum.accumulate(counts[..., ::-1], axis=2)[..., ::-1]
    peak = np.maximum(np.minimum(left, right), 1)
    # The square root of a count has a variance of a quarter, whatever its mean.
    depth = np.sqrt(2) * (np.sqrt(peak + 3 / 8) - np.sqrt(counts + 3 / 8))
    needed = np.reshape(significant, (-1, 1, 1)) + NARROW_EXTRA[:, None]
    real = (depth >= needed) & (counts <= SHALLOWEST * peak) & (peak >= SMALLEST_CLUSTER)
    if not real.any():
        return Valley(0, 0.0, 0.0)
    # An empty valley is preferred to a deeper one that cuts through a third cluster.
    clarity = real * depth * (1 - counts / peak) ** 2
    direction, window, edge = np.unravel_index(np.argmax(clarity), clarity.shape)
    return Valley(int(direction), edges[direction, edge], depth[direction, window, edge])


def _directions(scores: Array) -> Array:
    """The components, and the lines between k-means centres, shaped (direction, component)."""
    sample = scores[:: 1 + len(scores) // PCA_ROWS]
    axes = np.eye(scores.shape[1], dtype=scores.dtype)
    if len(sample) < CENTRES * SMALLEST_CLUSTER:
        return axes[:3]
    labels = np.zeros(len(sample), np.intp)
    lines = [axes]
    for count in range(2, CENTRES + 1):
        centres, labels = _one_more_centre(sample, labels, count)
        if count in (2, 3, CENTRES):
            first, second = np.triu_indices(count, 1)
            lines.append(centres[first] - centres[second])
    return np.concatenate(lines)


def _one_more_centre(sample: Array, labels: Indices, count: int) -> tuple[Array, Indices]:
    """Halve the largest cluster along its widest axis, then take a few steps of k-means."""
    members = np.flatnonzero(labels == np.bincount(labels).argmax())
    widest = sample[members, sample[members].var(axis=0).argmax()]
    labels[members[widest > widest.mean()]] = count - 1
    for _ in range(4):
        member = (labels == np.arange(count)[:, None]).astype(sample.dtype)
        centres = member @ sample / np.maximum(member.sum(axis=1, keepdims=True), 1)
        labels = np.argmax(sample @ centres.T - np.sum(centres**2, axis=1) / 2, axis=1)
    return centres, labels
