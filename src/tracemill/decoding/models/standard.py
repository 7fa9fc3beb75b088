"""The standard models from scikit-learn, each behind scaling and selection on its training rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from tracemill.core.arrays import Floats32, Indices
from tracemill.decoding.evaluation.scores import Predictor, Scores
from tracemill.decoding.features.design_matrix import class_weights, eta_squared, strongest
from tracemill.decoding.models.robust_scaler import standardise
from tracemill.decoding.models.subspace import SubspaceClassifier

KEPT_FEATURES = 300
"""Standard models see the features that best separate the training rows, which bounds the cost."""


def fit_screen(values: Floats32, labels: Indices) -> Callable[[Floats32], Floats32]:
    """A map from table rows to the standard scores of the strongest features."""
    kept = strongest(eta_squared(standardise(values)[1], labels), KEPT_FEATURES)
    scaler = standardise(values[:, kept])[0]
    return lambda rows: scaler(rows[:, kept])


def fit_standard(
    name: str, scores: Floats32, labels: Indices, n_classes: int, seed: int
) -> Predictor:
    """Fit a model with every class weighted alike. Its scores are shares that sum to 1."""
    present, counts = np.unique(labels, return_counts=True)
    model = _estimator(name, scores.shape[1], counts, seed)
    weights = {} if name in ("knn", "subspace") else {"sample_weight": class_weights(labels)}
    with config_context(assume_finite=True, skip_parameter_validation=True):
        model.fit(scores, labels, **weights)

    def predict(rows: Floats32) -> Scores:
        if name in ("knn", "tree", "forest"):
            shares = model.predict_proba(rows) / (counts if name == "knn" else 1)
        else:
            margin = model.decision_function(rows)
            shares = softmax(np.column_stack([-margin, margin]) if margin.ndim == 1 else margin, 1)
        result = np.zeros((len(rows), n_classes))
        result[:, present] = shares / shares.sum(axis=1, keepdims=True)
        return result

    return predict


def shallow_tree(n_classes: int, seed: int = 0) -> DecisionTreeClassifier:
    """One level deeper than it takes to give each class a leaf."""
    depth = int(np.ceil(np.log2(n_classes))) + 1
    return DecisionTreeClassifier(
        max_depth=depth, min_weight_fraction_leaf=0.2 / n_classes, random_state=seed
    )


def _estimator(name: str, n_features: int, counts: Indices, seed: int) -> Any:
    makers: dict[str, Callable[[], Any]] = {
        "knn": lambda: KNeighborsClassifier(min(5, int(counts.min())), algorithm="brute"),
        "linear_svm": lambda: SVC(kernel="linear", C=10 / n_features),
        "rbf_svm": lambda: SVC(C=3, gamma=1 / n_features),
        "tree": lambda: shallow_tree(len(counts), seed),
        "forest": lambda: RandomForestClassifier(40, random_state=seed),
        "subspace": lambda: SubspaceClassifier(min(10, int(counts.min()) // 2)),
    }
    return makers[name]()
