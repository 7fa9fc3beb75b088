"""A principal subspace for each class, as with eigenfaces."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from tracemill.core.arrays import Array
from tracemill.numerics.pca import fit_pca


@dataclass(eq=False, repr=False)
class SubspaceClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier: the class whose PCA reconstructs a row best wins.

    Each class keeps up to `n_components`, and at most half as many as there are features, since
    a subspace that fills the space reconstructs everything.
    """

    n_components: int = 10

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=(np.float64, np.float32))
        self.classes_ = np.unique(labels)
        count = min(self.n_components, rows.shape[1] // 2)
        self.subspaces_ = [fit_pca(rows[labels == name], max(count, 1)) for name in self.classes_]
        self.ranks_ = [min(count, pca.rank) for pca in self.subspaces_]
        return self

    def reconstruction_error(self, X: ArrayLike) -> Array:
        """The mean squared error of each row in each class's subspace, shaped (row, class)."""
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=(np.float64, np.float32))
        pairs = zip(self.subspaces_, self.ranks_, strict=True)
        errors = [np.mean((rows - pca.reconstruct(rows, rank)) ** 2, axis=1) for pca, rank in pairs]
        return np.column_stack(errors)

    def decision_function(self, X: ArrayLike) -> Array:
        """Minus the errors; with two classes, how much better the second one reconstructs."""
        errors = self.reconstruction_error(X)
        return errors[:, 0] - errors[:, 1] if errors.shape[1] == 2 else -errors

    def predict(self, X: ArrayLike) -> Array:
        best = self.reconstruction_error(X).argmin(axis=1)
        return self.classes_[best]
