"""The permutation test: one cheap model, refitted under each shuffle of whole blocks.

The model gives each example to the nearest class mean, with every feature scaled by how well it
separates the training rows. A refit is then one matrix product on scores that all shuffles share.
"""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.core.arrays import Floats, Floats32, Indices
from tracemill.core.variables import metric, quantity
from tracemill.decoding.evaluation.cross_validation import Split
from tracemill.decoding.evaluation.independence import factorize
from tracemill.decoding.evaluation.scores import aggregate_trials, out_of_fold
from tracemill.decoding.features.design_matrix import DesignMatrix
from tracemill.decoding.models.robust_scaler import standard_scores

MODEL_NAME = "weighted nearest centroid"

MEAN_VALUES = 1 << 18
"""Class means are worked on this many at a time, to stay in the cache."""

SCORE_VALUES = 1 << 22
"""Shuffles are scored in rounds of about this many values, whatever their number."""

USUAL_LEVEL = 0.05


def permutation_test(table: DesignMatrix, split: Split, count: int, seed: int) -> xr.Dataset:
    """The cheap model's own score, its scores under `count` shuffles, and the p-value."""
    if not count:
        return xr.Dataset(attrs={"skipped_permutations": "classify.permutations is 0."})
    labels = shuffled_labels(split, count, seed)
    rounds = -(-labels.size * len(split.classes) // SCORE_VALUES)
    parts = [_accuracies(table, split, part) for part in np.array_split(labels, rounds, axis=1)]
    own, *null = np.concatenate(parts)
    p_value = (1 + np.sum(np.array(null) >= own)) / (1 + count)
    attrs = {"permutation_model": MODEL_NAME}
    if _share_unchanged(labels, len(split.classes)) > USUAL_LEVEL:
        attrs["notes"] = (
            f"With only {len(np.unique(split.block))} independent recordings or blocks to shuffle, "
            f"the p-value cannot fall under {USUAL_LEVEL}, however well the classes separate."
        )
    return xr.Dataset(
        {
            "p_value": metric(p_value, "1", "share of label shuffles that score as well"),
            "permutation_accuracy": metric(own, "1", "the tested model's score with true labels"),
            "null_accuracy": quantity("permutation", null, "1", "its score with shuffled labels"),
        },
        attrs=attrs,
    )


def shuffled_labels(split: Split, count: int, seed: int) -> NDArray[np.int8]:
    """The true labels and then `count` shuffles, shaped (example, 1 + count)."""
    block = factorize(split.block)
    first = np.unique(block, return_index=True)[1]
    stratum, labels = split.stratum[first], split.labels[first].astype(np.int8)
    rng = np.random.default_rng(seed)
    shuffles = np.tile(labels[:, None], 1 + count)
    for members in (stratum == index for index in np.unique(stratum)):
        shuffles[members, 1:] = rng.permuted(shuffles[members, 1:], axis=0)
    return shuffles[block]


def _share_unchanged(labels: NDArray[np.int8], n_classes: int) -> float:
    """The share of shuffles that only rename the classes, and so score as the truth does."""
    truth = labels[:, 0]
    examples = np.zeros(n_classes, np.intp)
    examples[truth] = np.arange(len(truth))
    return float(np.mean((labels[:, 1:] == labels[examples[truth], 1:]).all(axis=0)))


def _accuracies(table: DesignMatrix, split: Split, labels: NDArray[np.int8]) -> Floats:
    """Balanced accuracy for each column of `labels`."""
    members = np.eye(len(split.classes), dtype=np.float32)[labels]

    def predict(train: Indices, test: Indices) -> Floats32:
        known, new = standard_scores(table.values[train], table.values[test])
        return _nearness(known, members[train], new)

    rows, scores = aggregate_trials(split, out_of_fold(split, predict))
    right = scores.argmax(axis=-1) == labels[rows]
    hits = np.einsum("ep,epc->pc", right, members[rows], dtype=np.float64)
    return np.nanmean(hits / np.where(members[rows].any(0), members[rows].sum(0), np.nan), 1).round(
        12
    )


def _nearness(known: Floats32, members: Floats32, new: Floats32) -> Floats32:
    """Scores (row, shuffle, class), from class indicators `members` shaped likewise."""
    _, n_shuffles, n_classes = members.shape
    counts = members.sum(axis=0)
    averaging = (members / np.maximum(counts, 1)).reshape(len(known), -1).T.copy()
    scores = np.zeros((n_shuffles * n_classes, len(new)), np.float32)
    total = np.zeros(n_shuffles, np.float32)
    step = max(MEAN_VALUES // len(averaging), 64)
    for columns in (slice(at, at + step) for at in range(0, known.shape[1], step)):
        means = (averaging @ known[:, columns]).reshape(n_shuffles, n_classes, -1)
        effect = (counts / len(known))[:, None] @ np.square(means)
        # A steep weighting lets a few good features outweigh thousands of noisy ones.
        weights = np.square(np.square(effect))
        weighted = (means * weights).reshape(len(averaging), -1)
        scores += weighted @ new[:, columns].T
        scores -= np.vecdot(weighted, means.reshape(weighted.shape))[:, None] / 2
        total += weights.sum(axis=(1, 2))
    scores = scores.T.reshape(len(new), n_shuffles, n_classes) / np.where(total, total, 1)[:, None]
    return np.where(counts > 0, scores, -np.inf)
