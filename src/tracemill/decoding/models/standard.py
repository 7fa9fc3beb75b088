"""The standard models from scikit-learn, and the selection of features that goes before them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import validate_data

from tracemill.core.arrays import Array, Floats, Floats32, Indices
from tracemill.decoding.features.design_matrix import class_weights, eta_squared, strongest
from tracemill.decoding.models.robust_scaler import TanhScaler
from tracemill.decoding.models.subspace import SubspaceClassifier


@dataclass(eq=False, repr=False)
class KBestScores(TransformerMixin, BaseEstimator):
    """Standard scores of the `k` features that best separate the training rows, the best first."""

    k: int = 300
    """Bounds the cost of the model that follows."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows = validate_data(self, X, ensure_all_finite=False)
        effect = eta_squared(TanhScaler().fit_transform(rows), np.asarray(y))
        self.columns_ = strongest(effect, self.k)
        self.scaler_ = TanhScaler().fit(rows[:, self.columns_])
        return self

    def transform(self, X: ArrayLike) -> Floats32:
        rows = validate_data(self, X, reset=False, ensure_all_finite=False)
        return self.scaler_.transform(rows[:, self.columns_])


@dataclass(eq=False, repr=False)
class StandardClassifier(ClassifierMixin, BaseEstimator):
    """The model of this `name`, on standard scores, with every class weighted alike."""

    name: str = "rbf_svm"
    random_state: int = 0

    def fit(self, X: Floats32, y: ArrayLike) -> Self:
        self.classes_, labels, self.counts_ = np.unique(y, return_inverse=True, return_counts=True)
        weighted = self.name not in ("knn", "subspace")
        weights = {"sample_weight": class_weights(labels)} if weighted else {}
        with config_context(assume_finite=True, skip_parameter_validation=True):
            self.model_ = _model(self.name, X.shape[1], self.counts_, self.random_state)
            self.model_.fit(X, labels, **weights)
        return self

    def predict_proba(self, X: Floats32) -> Floats:
        """Support for each class, as shares that sum to 1. They are not calibrated."""
        if self.name in ("knn", "tree", "forest"):
            shares = self.model_.predict_proba(X) / (self.counts_ if self.name == "knn" else 1)
            return shares / shares.sum(axis=1, keepdims=True)
        margin = self.model_.decision_function(X)
        return softmax(np.column_stack([-margin, margin]) if margin.ndim == 1 else margin, 1)

    def predict(self, X: Floats32) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def shallow_tree(n_classes: int, seed: int = 0) -> DecisionTreeClassifier:
    """One level deeper than it takes to give each class a leaf."""
    depth = int(np.ceil(np.log2(n_classes))) + 1
    return DecisionTreeClassifier(
        max_depth=depth, min_weight_fraction_leaf=0.2 / n_classes, random_state=seed
    )


def _model(name: str, n_features: int, counts: Indices, seed: int) -> Any:
    return {
        "knn": KNeighborsClassifier(min(5, int(counts.min())), algorithm="brute"),
        "linear_svm": SVC(kernel="linear", C=10 / n_features),
        "rbf_svm": SVC(C=3, gamma=1 / n_features),
        "tree": shallow_tree(len(counts), seed),
        "forest": RandomForestClassifier(40, random_state=seed),
        "subspace": SubspaceClassifier(min(10, int(counts.min()) // 2)),
    }[name]
