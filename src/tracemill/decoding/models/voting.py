"""The default model: a few ridge classifiers, each on one view of the features, vote.

Three have a Gaussian kernel: on the 20 and on the 1,000 features that best separate the classes,
each scaled by how well it does, and on all the spectral features. The others are linear: one on
the waveform, and one on each octave's log covariance. Their weights come from inner folds.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from tracemill.core.arrays import Array, Floats, Floats32, Indices
from tracemill.decoding.evaluation.independence import factorize
from tracemill.decoding.features.definitions import WHOLE_SPECTRUM
from tracemill.decoding.features.design_matrix import class_weights, eta_squared
from tracemill.decoding.models.kernel_ridge import IndicatorRidge, indicators
from tracemill.decoding.models.robust_scaler import TanhScaler
from tracemill.numerics.subsample import stratified_subsample

FEW, MANY = 20, 1000

SPECTRAL = (
    *("band_power", "relative_power", "entropy_band_power", "entropy"),
    *("envelope_variability", "envelope_kurtosis", *WHOLE_SPECTRUM),
)

INNER_FOLDS, INNER_ROWS, INNER_ROWS_A_CLASS = 3, 750, 10
"""The weights come from a sample of this size, which gives no class fewer rows than that."""

WEIGHT_EXPONENT = 6
"""A voter's weight is its correlation with the truth to this power, so the best few decide."""

MIN_WEIGHT = 0.05
"""A voter with less than this share of the best one's weight is not worth fitting."""

INVERSE_TEMPERATURE = 4.0
"""Turns a vote into shares: one that is right on the indicators of two classes gives 0.98."""


@dataclass(eq=False, repr=False)
class VoteClassifier(ClassifierMixin, BaseEstimator):
    """`columns` gives each feature variable's place in a row, as `DesignMatrix.blocks` does.

    Without them, only the two voters on the best features take part. Rows may hold NaN.
    """

    columns: Mapping[str, Indices] | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """The inner folds keep `groups` whole. By default they are stretches of each class."""
        self.classes_, labels = np.unique(y, return_inverse=True)
        self.scaler_ = TanhScaler()
        scores, voters = self.scaler_.fit_transform(X), self._voters()
        inner = stratified_subsample(labels, INNER_ROWS, INNER_ROWS_A_CLASS)
        groups = _stretches(labels) if groups is None else np.asarray(groups)
        fold = factorize(groups[inner]) % INNER_FOLDS
        sample = scores if len(inner) == len(scores) else scores[inner]
        weights = _weights(voters, sample, labels[inner], fold)
        self.weights_, effect = weights[weights > 0], eta_squared(scores, labels)
        self.voters_ = [voters[at].fit(scores, labels, effect) for at in np.flatnonzero(weights)]
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Support for each class, as shares that sum to 1. They are not calibrated."""
        check_is_fitted(self)
        scores = self.scaler_.transform(X)
        votes = np.tensordot(self.weights_, [voter.predict(scores) for voter in self.voters_], 1)
        return softmax(INVERSE_TEMPERATURE * votes, axis=1)

    def predict(self, X: ArrayLike) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _voters(self) -> list[IndicatorRidge]:
        count, columns = len(self.classes_), self.columns or {}
        voters = [IndicatorRidge(count, k_best=k) for k in (MANY, FEW)]
        if spectral := [columns[name].ravel() for name in SPECTRAL if name in columns]:
            voters.append(IndicatorRidge(count, "rbf", np.concatenate(spectral)))
        views = [columns[name].ravel() for name in ("waveform", "spike_rate") if name in columns]
        views += list(columns.get("log_covariance", ()))
        return voters + [IndicatorRidge(count, "linear", view) for view in views if len(view)]


def _stretches(labels: Indices) -> Indices:
    """Which of the inner folds' consecutive parts of its class each row lies in."""
    ranks = np.cumsum(labels[:, None] == np.unique(labels), axis=0)[np.arange(len(labels)), labels]
    return (ranks - 1) * INNER_FOLDS // np.bincount(labels)[labels]


def _weights(
    voters: list[IndicatorRidge], scores: Floats32, labels: Indices, fold: Indices
) -> Floats:
    """Weights that sum to 1, from how each voter's held-out scores follow the true classes."""
    n_classes = voters[0].n_classes
    votes = np.zeros((len(labels), len(voters), n_classes))
    for test in (fold == index for index in np.unique(fold)):
        known, theirs, new = scores[~test], labels[~test], scores[test]
        if len(np.unique(theirs)) > 1:
            effect = eta_squared(known, theirs)
            fits = (replace(voter).fit(known, theirs, effect) for voter in voters)
            votes[test] = np.stack([fit.predict(new) for fit in fits], axis=1)
    balance = class_weights(labels)
    size = np.sqrt(np.einsum("e,evc,evc->v", balance, votes, votes))
    size[size == 0] = np.inf
    agreement = np.einsum("e,evc,ec->v", balance, votes, indicators(labels, n_classes)) / size
    if agreement.max() <= 0:
        return np.eye(len(voters))[0]
    weights = (np.maximum(agreement, 0) / agreement.max()) ** WEIGHT_EXPONENT
    weights = np.where(weights >= MIN_WEIGHT, weights / size, 0)
    return weights / weights.sum()
