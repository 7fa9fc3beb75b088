"""Ridge regression onto class indicators, linear or with a Gaussian kernel."""

import numpy as np
from scipy.linalg import solve

from tracemill.classify.table import Indices, Matrix, class_weights


def indicators(labels: Indices, n_classes: int) -> Matrix:
    """1 for the class and 0 for the others, less the mean of a row."""
    return (np.eye(n_classes, dtype=np.float32) - np.float32(1 / n_classes))[labels]


def linear_ridge(train: Matrix, labels: Indices, n_classes: int, test: Matrix) -> Matrix:
    """Scores of the `test` rows, with classes weighted alike. Both hold standard scores."""
    weights = class_weights(labels).astype(np.float32)
    centre, root = weights @ train / len(train), np.sqrt(weights)[:, None]
    rows, targets = (train - centre) * root, indicators(labels, n_classes) * root
    count, width = rows.shape
    gram = rows @ rows.T if count < width else rows.T @ rows
    gram[np.diag_indices_from(gram)] += width
    if count < width:
        return (test - centre) @ (rows.T @ solve(gram, targets, assume_a="pos"))
    return (test - centre) @ solve(gram, rows.T @ targets, assume_a="pos")
