"""Scores of out-of-fold predictions: balanced accuracy and its interval."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracemill.core.arrays import Array, Floats, Floats32, Indices
from tracemill.decoding.evaluation.cross_validation import Split
from tracemill.decoding.evaluation.independence import factorize, groups_per_class

Scores = NDArray[np.floating[Any]]
"""Shaped (example, ..., class). The largest is the prediction."""

Z_95 = 1.959964


def out_of_fold(split: Split, predict: Callable[[Indices, Indices], Scores]) -> Scores:
    """Gather `predict(training rows, test rows)` over the folds."""
    parts = [(test, predict(train, test)) for train, test in split.folds()]
    scores = np.zeros((len(split.labels), *parts[0][1].shape[1:]), np.float32)
    for test, part in parts:
        scores[test] = part
    return scores


def class_scores(model: Any, rows: Floats32, n_classes: int) -> Scores:
    """A fitted classifier's support for each class: none for one that it was never shown."""
    scores = np.zeros((len(rows), n_classes))
    scores[:, model.classes_] = model.predict_proba(rows)
    return scores


def mean_by(unit: Array, scores: Scores) -> tuple[Indices, Scores]:
    """The first row of each unit, in order of appearance, and the mean of its rows' scores."""
    if not len(unit):
        return np.empty(0, np.intp), scores
    unit = factorize(unit)
    order = np.argsort(unit, kind="stable")
    starts = np.searchsorted(unit[order], np.arange(unit.max() + 1))
    sums = np.add.reduceat(scores[order], starts, axis=0, dtype=np.float64)
    return order[starts], (sums.T / np.bincount(unit)).T


def aggregate_trials(split: Split, scores: Scores) -> tuple[Indices, Scores]:
    """Rows and scores of what counts: whole trials where each class has several, else windows."""
    tested = split.tested
    if not split.counts_trials:
        return tested, scores[tested]
    first, means = mean_by(split.trial[tested], scores[tested])
    return tested[first], means


def balanced_accuracy(labels: Indices, scores: Scores) -> Floats:
    """The mean over the classes of the share that is right, for each of any middle axes."""
    counts = np.bincount(labels)
    weights = 1 / (np.count_nonzero(counts) * counts[labels])
    return np.clip((labels == scores.argmax(axis=-1).T) @ weights, 0, 1).T.round(12)


def example_accuracy(split: Split, scores: Scores) -> Floats:
    """Balanced accuracy over the tested examples, one by one."""
    return balanced_accuracy(split.labels[split.tested], scores[split.tested])


def split_accuracy(split: Split, scores: Scores) -> Floats:
    """Balanced accuracy over what the split counts."""
    rows, means = aggregate_trials(split, scores)
    return balanced_accuracy(split.labels[rows], means)


def wilson_interval(split: Split, accuracy: Any) -> tuple[Floats, Floats]:
    """Wilson's 95% interval, counting independent blocks and never windows."""
    blocks = groups_per_class(split.labels[split.tested], split.block[split.tested])
    count = len(blocks) ** 2 / np.sum(1 / blocks)
    share, pull = np.asarray(accuracy, np.float64), Z_95**2 / count
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)
    return np.clip(low, 0, share), np.clip(high, share, 1)
