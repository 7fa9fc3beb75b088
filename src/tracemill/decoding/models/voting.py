"""The default model: a few ridge classifiers, each on one view of the features, vote.

Three have a Gaussian kernel: on the 20 and on the 1,000 features that best separate the classes,
each scaled by how well it does, and on all the spectral features. The others are linear: one on
the waveform, and one on each octave's log covariance. Their weights come from inner folds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from tracemill.core.arrays import Floats, Floats32, Indices
from tracemill.decoding.evaluation.cross_validation import Split, factorize
from tracemill.decoding.evaluation.scores import Predictor
from tracemill.decoding.features.definitions import WHOLE_SPECTRUM
from tracemill.decoding.features.design_matrix import (
    DesignMatrix,
    class_weights,
    eta_squared,
    strongest,
)
from tracemill.decoding.models.kernel_ridge import fit_ridge, indicators
from tracemill.decoding.models.robust_scaler import standardise

FEW, MANY = 20, 1000

SPECTRAL = (
    *("band_power", "relative_power", "entropy_band_power", "entropy"),
    *("envelope_variability", "envelope_kurtosis", *WHOLE_SPECTRUM),
)

INNER_FOLDS, INNER_ROWS = 3, 750

CONTRAST = 6
"""A voter's weight is its correlation with the truth to this power, so the best few decide."""

MIN_WEIGHT = 0.05
"""A voter with less than this share of the best one's weight is not worth fitting."""

STEEPNESS = 4.0
"""Turns a vote into shares: one that is right on the indicators of two classes gives 0.98."""


@dataclass(frozen=True, eq=False)
class Voter:
    """Ridge on fixed `columns`, or on the `best` columns of whatever rows it is trained on."""

    gaussian: bool
    columns: Indices | None = None
    best: int = 0

    def fit(
        self, scores: Floats32, labels: Indices, n_classes: int, merit: Floats32
    ) -> Callable[[Floats32], Floats32]:
        columns = strongest(merit, self.best) if self.columns is None else self.columns
        scale = merit[columns] if self.best else np.float32(1)
        train = scores.take(columns, axis=1)
        train *= scale
        predict = fit_ridge(train, labels, n_classes, gaussian=self.gaussian)
        return lambda rows: predict(rows.take(columns, axis=1) * scale)


def fit_vote(table: DesignMatrix, split: Split) -> Predictor:
    """Fit on every row of the table, which is overwritten. The split's folds give inner ones."""
    labels, n_classes = split.labels, len(split.classes)
    scaler, scores = standardise(table.values, overwrite=True)
    voters, inner = _voters(table), split.sample(INNER_ROWS)
    weights = _weights(
        voters, DesignMatrix(scores, table.blocks).rows(inner).values, split.rows(inner)
    )
    heard = [voter for voter, weight in zip(voters, weights, strict=True) if weight > 0]
    fitted = list(
        zip(weights[weights > 0], _fit_each(heard, scores, labels, n_classes), strict=True)
    )

    def predict(rows: Floats32) -> Floats32:
        new = scaler(rows)
        return softmax(STEEPNESS * sum(weight * vote(new) for weight, vote in fitted), axis=1)

    return predict


def _fit_each(
    voters: list[Voter], scores: Floats32, labels: Indices, n_classes: int
) -> Iterator[Callable[[Floats32], Floats32]]:
    merit = eta_squared(scores, labels)
    return (voter.fit(scores, labels, n_classes, merit) for voter in voters)


def _voters(table: DesignMatrix) -> list[Voter]:
    views = [
        (True, table.columns(*SPECTRAL)),
        (False, table.columns("waveform")),
        (False, table.columns("spike_rate")),
    ]
    if "log_covariance" in table.blocks:
        views += [(False, octave) for octave in table.blocks["log_covariance"].columns]
    fixed = [Voter(gaussian, columns) for gaussian, columns in views if len(columns)]
    return [Voter(True, best=MANY), Voter(True, best=FEW), *fixed]


def _weights(voters: list[Voter], scores: Floats32, split: Split) -> Floats:
    """Weights that sum to 1, from how each voter's held-out scores follow the true classes."""
    labels, n_classes = split.labels, len(split.classes)
    votes = np.zeros((len(labels), len(voters), n_classes))
    inner = _inner_folds(split)
    for test in (inner == index for index in np.unique(inner)):
        if len(np.unique(labels[~test])) > 1:
            fits = _fit_each(voters, scores[~test], labels[~test], n_classes)
            new = scores[test]
            votes[test] = np.stack([vote(new) for vote in fits], axis=1)
    balance = class_weights(labels)
    size = np.sqrt(np.einsum("e,evc,evc->v", balance, votes, votes))
    size[size == 0] = np.inf
    agreement = np.einsum("e,evc,ec->v", balance, votes, indicators(labels, n_classes)) / size
    if agreement.max() <= 0:
        return np.eye(len(voters))[0]
    weights = (np.maximum(agreement, 0) / agreement.max()) ** CONTRAST
    weights = np.where(weights >= MIN_WEIGHT, weights / size, 0)
    return weights / weights.sum()


def _inner_folds(split: Split) -> Indices:
    """The outer folds merged into a few, or the blocks if the rows hold only one outer fold."""
    fold = factorize(split.fold)
    return (fold if fold.max() else factorize(split.block)) % INNER_FOLDS
