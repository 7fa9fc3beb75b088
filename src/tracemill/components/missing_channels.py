"""Estimating the channels that a sample lacks from those that it has."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tracemill.core.arrays import Array, Floats, Indices, Mask
from tracemill.core.recording import Recording, Samples, Scale, Segment
from tracemill.numerics.pca import BLOCK_VALUES

RIDGE = 1e-6
"""Added to the correlation matrix, which has no inverse after an average reference."""

MOST_DROPPED = 0.05
"""Samples that lack a channel are dropped while they are this share at most, and else completed."""

MOST_ABSENT = 0.25
"""A sample that lacks more than this share of the channels, and more than one, is not completed."""

WHOLE_ROWS = 4
"""So many complete samples for each channel are the best start: they show the rank exactly."""

ROUNDS = 4
"""Rounds of expectation maximisation. More would change less than sampling error does."""


def precision_of(covariance: Floats) -> Floats:
    variance = np.diag(covariance)
    return np.linalg.inv(covariance + np.diag(np.where(variance > 0, RIDGE * variance, 1)))


def completable(missing: Mask) -> Mask:
    """Which rows of `missing` (time, channel) have enough channels to estimate the others."""
    return np.count_nonzero(missing, axis=1) <= max(MOST_ABSENT * missing.shape[1], 1)


def worth_completing(missing: Mask) -> bool:
    """Whether dropping the incomplete rows of `missing` (time, channel) would lose too many."""
    possible = completable(missing)
    return bool(np.sum(missing.any(axis=1) & possible) > MOST_DROPPED * possible.sum())


def complete(centred: Array, precision: Floats, rng: np.random.Generator | None = None) -> Floats:
    """Put in each missing value's place its regression on the channels that are there.

    Returns what the estimates lack of the true values' summed products, on average. With `rng`
    they get noise of that size, since ICA would take their smoothness for a property of a source.
    """
    missing, lacking = ~np.isfinite(centred), np.zeros_like(precision)
    centred[missing] = 0
    for rows, absent in _alike(missing):
        if not absent.all():
            unexplained = np.linalg.inv(precision[np.ix_(absent, absent)])
            guess = -centred[rows] @ precision[:, absent] @ unexplained
            if rng:
                guess += rng.standard_normal(guess.shape) @ np.linalg.cholesky(unexplained).T
            centred[np.ix_(rows, absent)] = guess
            lacking[np.ix_(absent, absent)] += len(rows) * unexplained
    return lacking


def completed(recording: Recording, mean: Floats, covariance: Floats) -> Recording:
    """The lazy recording with the own exclusions of its channels estimated, where they can be."""
    if not any(channel.excluded for channel in recording.channels):
        return recording
    precision, scale = precision_of(covariance), Scale.uniform(len(mean))

    def load(segment: Segment, start: int, stop: int) -> Samples:
        values = segment.read(start, stop)
        fill_in(values, mean, precision)
        return values

    segments = (replace(each, load=partial(load, each), scale=scale) for each in recording.segments)
    return replace(recording, segments=tuple(segments))


def fill_in(
    values: Samples, mean: Floats, precision: Floats, rng: np.random.Generator | None = None
) -> Floats:
    """`complete` for the rows of `values` that can be, with their `mean` left in."""
    missing = ~np.isfinite(values)
    rows = np.flatnonzero(missing.any(axis=1) & completable(missing))
    lacking = np.zeros_like(precision)
    for block in np.array_split(rows, len(rows) * len(mean) // BLOCK_VALUES + 1):
        centred = values[block] - mean
        lacking += complete(centred, precision, rng)
        values[block] = centred + mean
    return lacking


def fit_incomplete(rows: Array) -> tuple[Floats, Floats]:
    """The mean and precision matrix of `rows` (time, channel), whose missing values are NaN."""
    rows = rows[completable(~np.isfinite(rows))]
    whole = np.isfinite(rows).all(axis=1)
    first = rows[whole] if whole.sum() >= WHOLE_ROWS * rows.shape[1] else rows
    present = np.isfinite(first)
    mean = first.sum(axis=0, dtype=np.float64, where=present) / np.maximum(present.sum(axis=0), 1)
    centred, counted = np.where(present, first - mean, 0), present.astype(np.float32)
    # Where each pair has its own samples, this first matrix may have negative eigenvalues.
    pairwise = centred.T @ centred / np.maximum(counted.T @ counted, 1)
    scale = np.sqrt(np.outer(np.diag(pairwise), np.diag(pairwise)))
    variance, axes = np.linalg.eigh(pairwise / np.where(scale > 0, scale, 1))
    precision = precision_of((axes * np.abs(variance)) @ axes.T * scale)
    for _ in range(ROUNDS):
        centred = rows - mean
        lacking = complete(centred, precision)
        shift = centred.mean(axis=0)
        mean, centred = mean + shift, centred - shift
        precision = precision_of((centred.T @ centred + lacking) / len(rows))
    return mean, precision


def _alike(missing: Mask) -> Iterator[tuple[Indices, Mask]]:
    """Runs of rows that lack the same channels, and which those are."""
    rows = np.flatnonzero(missing.any(axis=1))
    changes = np.flatnonzero((missing[rows[1:]] != missing[rows[:-1]]).any(axis=1)) + 1
    return ((alike, missing[alike[0]]) for alike in np.split(rows, changes) if len(alike))
