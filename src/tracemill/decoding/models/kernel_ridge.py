"""Ridge regression onto class indicators, linear or with a Gaussian kernel.

scikit-learn's `KernelRidge` has no intercept, and is too slow for a vote's hundreds of small fits.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.base import BaseEstimator

from tracemill.core.arrays import Floats32, Indices
from tracemill.decoding.features.design_matrix import class_weights, eta_squared, strongest

ALPHA = {"linear": 0.2, "rbf": 0.05}
"""Added to the diagonal of a kernel whose own diagonal averages 1."""

GAMMA = 0.35
"""Over the rows' mean squared norm: two unrelated examples then have a kernel of about a half."""


def indicators(labels: Indices, n_classes: int) -> Floats32:
    """1 for the class and 0 for the others, less the mean of a row."""
    return (np.eye(n_classes, dtype=np.float32) - np.float32(1 / n_classes))[labels]


@dataclass(eq=False, repr=False)
class IndicatorRidge(BaseEstimator):
    """Estimates the `indicators` of labels under `n_classes`, with the classes weighted alike.

    It reads standard scores: the given `columns` as they are, or else the `k_best` that best
    separate the training rows (by default all), each scaled by its η².
    """

    n_classes: int
    kernel: Literal["linear", "rbf"] = "rbf"
    columns: Indices | None = None
    k_best: int | None = None

    def fit(self, X: Floats32, y: Indices, effect: Floats32 | None = None) -> Self:
        """`effect` is each column's η² in these rows, where that is already known."""
        if self.columns is None:
            effect = eta_squared(X, y) if effect is None else effect
            self.columns_ = strongest(effect, self.k_best) if self.k_best else np.arange(X.shape[1])
            self.scale_ = effect[self.columns_]
        else:
            self.columns_, self.scale_ = self.columns, np.ones(len(self.columns), np.float32)
        train, linear = self._view(X), self.kernel == "linear"
        norms = np.vecdot(train, train)
        self.size_ = norms.mean() or np.float32(1)
        gram = train @ train.T / self.size_ if linear else self._rbf(train, train, norms)
        gram += 1  # the intercept
        gram[np.diag_indices_from(gram)] += ALPHA[self.kernel] / class_weights(y)
        factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
        dual = cho_solve(factor, indicators(y, self.n_classes), check_finite=False)
        self.coef_ = train.T @ dual / self.size_ if linear else dual
        self.intercept_, self.support_ = dual.sum(axis=0), None if linear else (train, norms)
        return self

    def predict(self, X: Floats32) -> Floats32:
        rows = self._view(X)
        basis = rows if self.support_ is None else self._rbf(rows, *self.support_)
        return basis @ self.coef_ + self.intercept_

    def _view(self, scores: Floats32) -> Floats32:
        rows = scores.take(self.columns_, axis=1)
        return np.multiply(rows, self.scale_, out=rows)

    def _rbf(self, rows: Floats32, train: Floats32, norms: Floats32) -> Floats32:
        exponent = rows @ train.T
        exponent *= 2 * GAMMA / self.size_
        exponent -= GAMMA / self.size_ * norms
        exponent -= GAMMA / self.size_ * np.vecdot(rows, rows)[:, None]
        return np.exp(exponent, out=exponent)
