"""The strongest single features, and the best pair with the boundary between the classes.

The features shown are picked on all examples, so their curves flatter them. The accuracies named
`best_*` repeat the picking inside each training fold.
"""

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from tracemill.core.arrays import Floats32, Indices
from tracemill.core.variables import metric, quantity, text
from tracemill.decoding.evaluation.cross_validation import Split
from tracemill.decoding.evaluation.independence import factorize
from tracemill.decoding.evaluation.roc import Roc, roc_analysis
from tracemill.decoding.evaluation.scores import (
    Scores,
    balanced_accuracy,
    out_of_fold,
    split_accuracy,
)
from tracemill.decoding.features.design_matrix import DesignMatrix, eta_squared, strongest
from tracemill.decoding.models.robust_scaler import TanhScaler, standard_scores
from tracemill.errors import NotApplicable

SHOWN_FEATURES = 6
PARTNERS = 1000
"""The second of the pair is sought among this many of the strongest features."""

COPY = 0.98
"""A feature that correlates this well with the first would add nothing to the picture."""

GRID_POINTS = 100

RIDGE = 1e-2
"""Added to the within-class variance of standard scores, which is 0 for a perfect feature."""


def explain_features(table: DesignMatrix, split: Split) -> xr.Dataset:
    """ROC analyses of the strongest features, the best pair, and the honest scores of both."""
    scores = TanhScaler().fit_transform(table.values)
    # A feature that some class lacks altogether has no ROC curve.
    for label in range(len(split.classes)):
        scores[:, np.isnan(table.values[split.labels == label]).all(axis=0)] = 0
    effect = eta_squared(scores, split.labels)
    columns = strongest(effect, min(SHOWN_FEATURES, int(np.count_nonzero(effect))))
    entropies = table.columns("entropy", "total_entropy")
    if effect[entropies].any() and not np.isin(columns, entropies).any():
        columns[-1] = entropies[effect[entropies].argmax()]
    if not len(columns):
        return xr.Dataset(attrs={"skipped_features": "No feature differs between the classes."})
    result = _single_features(table, split, scores, columns)
    if len(columns) > 1:
        result = result.merge(_pair(table, split, scores), combine_attrs="no_conflicts")
    return result


def _single_features(
    table: DesignMatrix, split: Split, scores: Floats32, columns: Indices
) -> xr.Dataset:
    targets = [_target(scores[:, column], split.labels) for column in columns]
    pairs = list(zip(columns, targets, strict=True))
    rocs = [
        roc_analysis(table.values[:, column], split.labels == target) for column, target in pairs
    ]
    held_out = [_threshold_accuracy(table.values[:, c], split, target) for c, target in pairs]
    names, units = zip(*map(table.describe, columns), strict=True)
    curves, dim = np.array([roc.thinned() for roc in rocs]), "feature"
    sides = ["above" if roc.direction > 0 else "below" for roc in rocs]
    return xr.Dataset(
        {
            "feature_class": text(dim, np.array(split.classes)[targets], "class called positive"),
            "feature_fpr": quantity((dim, "roc_point"), curves[:, 0], "1", "false positive rate"),
            "feature_tpr": quantity((dim, "roc_point"), curves[:, 1], "1", "true positive rate"),
            "feature_auc": quantity(dim, [r.auc for r in rocs], "1", "AUC, high taken as positive"),
            "feature_d_prime": quantity(dim, [r.d_prime for r in rocs], "1", "d′, with its sign"),
            "feature_threshold": quantity(
                dim, [r.threshold for r in rocs], "mixed", "best threshold, in feature_unit"
            ),
            "feature_direction": text(dim, sides, "side of the threshold that is positive"),
            "feature_threshold_fpr": quantity(
                dim, _above(table, split, pairs, rocs, False), "1", "the threshold on the curve"
            ),
            "feature_threshold_tpr": quantity(
                dim, _above(table, split, pairs, rocs, True), "1", "the threshold on the curve"
            ),
            "feature_accuracy": quantity(
                dim, held_out, "1", "balanced accuracy of thresholds from the training folds"
            ),
        },
        {dim: text(dim, names, "feature"), "feature_unit": text(dim, units, "its unit")},
    )


def _target(scores: Floats32, labels: Indices) -> int:
    """The second of two classes; of more, the one that stands out most."""
    means = np.bincount(labels, scores) / np.bincount(labels)
    return 1 if len(means) == 2 else int(np.abs(means - means.mean()).argmax())


def _above(
    table: DesignMatrix, split: Split, pairs: list[tuple[int, int]], rocs: list[Roc], positive: bool
) -> list[float]:
    shares = []
    for (column, target), roc in zip(pairs, rocs, strict=True):
        values = table.values[(split.labels == target) == positive, column]
        shares.append(np.sum(values > roc.threshold) / max(np.isfinite(values).sum(), 1))
    return shares


def _threshold_accuracy(values: Floats32, split: Split, target: int) -> float:
    positive = split.labels == target

    def predict(train: Indices, test: Indices) -> Scores:
        try:
            calls = roc_analysis(values[train], positive[train]).predict(values[test])
        except NotApplicable:  # The training rows hold no value of one side.
            calls = np.zeros(len(test), bool)
        return np.eye(2)[calls.astype(np.intp)]

    calls = out_of_fold(split, predict)[split.tested]
    return float(balanced_accuracy(positive[split.tested].astype(np.intp), calls))


def _best_pair(scores: Floats32, labels: Indices) -> Indices:
    """The strongest feature, and the partner that leaves the least overlap between any classes."""
    candidates = strongest(eta_squared(scores, labels), PARTNERS)
    values, labels = scores[:, candidates], factorize(labels)
    means = _class_means(values, labels, labels.max() + 1)
    within = values - means[labels]
    variance = np.mean(within**2, axis=0) + RIDGE
    shared = within[:, 0] @ within / len(labels)
    a, b = np.triu_indices(len(means), 1)
    apart, slope = means[a] - means[b], shared / variance[0]
    # Squared Mahalanobis distances: along the first feature, and along what the partner adds.
    distance = apart[:, :1] ** 2 / variance[0]
    distance = distance + (apart - apart[:, :1] * slope) ** 2 / (variance - shared * slope)
    overlap = logsumexp(-distance / 8, axis=0)  # Bhattacharyya's bound on the error
    overlap[np.abs(values[:, 0] @ values) > COPY * (values[:, 0] @ values[:, 0])] = np.inf
    return candidates[[0, 1 + int(overlap[1:].argmin())]]


def _class_means(values: Floats32, labels: Indices, n_classes: int) -> Floats32:
    members = (labels == np.arange(n_classes)[:, None]).astype(np.float32)
    return members @ values / np.maximum(members.sum(axis=1, keepdims=True), 1)


def _discriminant(known: Floats32, labels: Indices, n_classes: int, new: Floats32) -> Scores:
    """Linear discriminant scores with equal priors."""
    means = _class_means(known, labels, n_classes)
    within = known - means[labels]
    covariance = within.T @ within / len(known) + RIDGE * np.eye(known.shape[1])
    weights = np.linalg.solve(covariance, means.T)
    scores = new @ weights - np.sum(means.T * weights, axis=0) / 2
    return np.where(np.isin(np.arange(n_classes), labels), scores, scores.min() - 1)


def _pair(table: DesignMatrix, split: Split, scores: Floats32) -> xr.Dataset:
    n_classes = len(split.classes)

    def predict(train: Indices, test: Indices) -> Scores:
        known, new = standard_scores(table.values[train], table.values[test])
        labels = split.labels[train]
        pair = _best_pair(known, labels)
        known, new = known[:, pair], new[:, pair]
        both = [_discriminant(known[:, :k], labels, n_classes, new[:, :k]) for k in (1, 2)]
        return np.stack(both, axis=1)

    single, double = split_accuracy(split, out_of_fold(split, predict))
    pair = _best_pair(scores, split.labels)
    values = table.values[:, pair]
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    x, y = np.linspace(low - (high - low) / 20, high + (high - low) / 20, GRID_POINTS).T
    grid = TanhScaler().fit(values).transform(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
    regions = _discriminant(scores[:, pair], split.labels, n_classes, grid).argmax(axis=1)
    names, units = zip(*map(table.describe, pair), strict=True)
    honest = "balanced accuracy of the best {}, picked on the training folds"
    return xr.Dataset(
        {
            "pair_value": quantity(("pair_point", "pair_feature"), values, "mixed", "the two best"),
            "pair_label": text("pair_point", np.array(split.classes)[split.labels], "true class"),
            "pair_region": quantity(
                ("pair_y", "pair_x"),
                regions.reshape(GRID_POINTS, -1).astype(np.int16),
                "1",
                "index into class_name of a linear discriminant's prediction",
            ),
            "best_feature_accuracy": metric(single, "1", honest.format("feature")),
            "best_pair_accuracy": metric(double, "1", honest.format("two features")),
        },
        {
            "pair_feature": text("pair_feature", names, "feature along x, then along y"),
            "pair_unit": text("pair_feature", units, "its unit"),
            "pair_x": quantity("pair_x", x, units[0], names[0]),
            "pair_y": quantity("pair_y", y, units[1], names[1]),
        },
    )
