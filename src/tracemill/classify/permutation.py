"""The permutation test: one cheap model, refitted under each shuffle of whole blocks."""

import numpy as np
from numpy.typing import NDArray

from tracemill.classify.scores import balanced_accuracy, counted, out_of_fold
from tracemill.classify.splits import Split, codes
from tracemill.classify.table import Indices, Matrix, Scaler, Table

MODEL_NAME = "ridge"


def shuffled_labels(split: Split, count: int, seed: int) -> Indices:
    """The true labels and then `count` shuffles, shaped (example, 1 + count)."""
    block = codes(split.block)
    first = np.unique(block, return_index=True)[1]
    stratum, labels = split.stratum[first], split.labels[first]
    draws = np.random.default_rng(seed).random((count, len(first)))
    shuffles = np.empty((count, len(first)), np.intp)
    shuffles[:, np.argsort(stratum, kind="stable")] = labels[np.argsort(stratum + draws, axis=1)]
    return np.vstack([labels, shuffles]).T[block]


def permutation_scores(table: Table, split: Split, count: int, seed: int) -> NDArray[np.float64]:
    """The model's balanced accuracy with the true labels, and then with each shuffle."""
    labels = shuffled_labels(split, count, seed)
    members = np.eye(len(split.classes), dtype=np.float32)[labels]

    def predict(train: Indices, test: Indices) -> Matrix:
        scaler = Scaler.fit(table.values[train])
        known, new = scaler(table.values[train]), scaler(table.values[test])
        gram = known @ known.T + known.shape[1] * np.eye(len(train), dtype=np.float32)
        operator = np.linalg.solve(gram, known @ new.T).T
        share = members[train].mean(axis=0)
        return np.tensordot(operator, (members[train] - share) / np.maximum(share, 1e-9), 1)

    rows, scores = counted(split, out_of_fold(split, predict))
    return np.array([balanced_accuracy(labels[rows, i], scores[:, i]) for i in range(count + 1)])
