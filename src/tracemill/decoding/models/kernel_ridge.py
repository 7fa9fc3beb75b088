"""Ridge regression onto class indicators, linear or with a Gaussian kernel."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from tracemill.core.arrays import Floats32, Indices
from tracemill.decoding.features.design_matrix import class_weights

LINEAR_PENALTY, GAUSSIAN_PENALTY = 0.2, 0.05
"""Added to the diagonal of a kernel whose own diagonal averages 1."""

SHARPNESS = 0.35
"""The Gaussian kernel of two unrelated examples is exp(-2 x this), about a half."""


def indicators(labels: Indices, n_classes: int) -> Floats32:
    """1 for the class and 0 for the others, less the mean of a row."""
    return (np.eye(n_classes, dtype=np.float32) - np.float32(1 / n_classes))[labels]


def fit_ridge(
    train: Floats32, labels: Indices, n_classes: int, *, gaussian: bool = False
) -> Callable[[Floats32], Floats32]:
    """A map from rows to estimated `indicators`, with the classes weighted alike."""
    norms = np.vecdot(train, train)
    size = norms.mean() or np.float32(1)

    def to_gaussian(products: Floats32, their_norms: Floats32) -> Floats32:
        products *= 2 * SHARPNESS / size
        products -= SHARPNESS / size * norms
        products -= SHARPNESS / size * their_norms[:, None]
        return np.exp(products, out=products)

    kernel = to_gaussian(train @ train.T, norms) if gaussian else train @ train.T / size
    kernel += 1  # the intercept
    penalty = GAUSSIAN_PENALTY if gaussian else LINEAR_PENALTY
    kernel[np.diag_indices_from(kernel)] += penalty / class_weights(labels)
    factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    dual = cho_solve(factor, indicators(labels, n_classes), check_finite=False)
    intercept = dual.sum(axis=0)
    if gaussian:
        return lambda rows: to_gaussian(rows @ train.T, np.vecdot(rows, rows)) @ dual + intercept
    weights = train.T @ dual / size
    return lambda rows: rows @ weights + intercept
