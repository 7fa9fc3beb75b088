"""Which channels and bands matter: a shallow tree on one entropy each, and how few are enough."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from sklearn import config_context

from tracemill.core.arrays import Floats, Floats32, Indices
from tracemill.core.variables import metric, quantity, text
from tracemill.decoding.evaluation.cross_validation import Split
from tracemill.decoding.evaluation.scores import (
    Scores,
    balanced_accuracy,
    example_accuracy,
    out_of_fold,
    split_accuracy,
)
from tracemill.decoding.features.design_matrix import DesignMatrix, class_weights, eta_squared
from tracemill.decoding.models.kernel_ridge import IndicatorRidge
from tracemill.decoding.models.robust_scaler import standard_scores
from tracemill.decoding.models.standard import shallow_tree

KEEPS_SCORE = 0.02
"""A subset keeps the score if its balanced accuracy is this close to the best subset's."""

SUBSET_SIZES = (1, 2, 3, 4, 6, 10, 20, 50, 100, 200)


def rank_channels_and_bands(table: DesignMatrix, split: Split) -> xr.Dataset:
    """Out-of-fold accuracy of each channel and band alone, and of the best few together."""
    if "entropy" not in table.blocks:
        return xr.Dataset(attrs={"skipped_ranking": "The features hold no band entropy."})
    axes = table.blocks["entropy"].axes
    names = ["entropy", "entropy_band_power", "total_entropy"]
    names = [name for name in names if name in table.blocks]
    table = table.only(*names)
    by_band = table.blocks["entropy"].columns
    whole = table.blocks["total_entropy"].columns if "total_entropy" in names else None
    by_channel = by_band if whole is None else np.column_stack([by_band, whole])
    power = table.blocks["entropy_band_power"].columns if "entropy_band_power" in names else None
    variables = dict(_ranking("channel", table, split, by_channel, power))
    variables |= _ranking("band", table, split, by_band.T, None if power is None else power.T)
    for name, columns in (("whole", whole), ("band", by_band)):
        if columns is not None:
            accuracy = _ridge_accuracy(table.values[:, columns.ravel()], split)
            meaning = f"balanced accuracy of ridge on the {name} entropies alone"
            variables[f"{name}_entropy_accuracy"] = metric(accuracy, "1", meaning)
    return xr.Dataset(variables, {dim: text(dim, axes[dim], dim) for dim in ("channel", "band")})


def _ranking(
    dim: str, table: DesignMatrix, split: Split, entropies: Indices, powers: Indices | None
) -> Iterator[tuple[str, xr.Variable]]:
    """`entropies` and `powers` hold a row of candidate columns for each channel or band."""
    count, n_classes = len(entropies), len(split.classes)
    members = entropies if powers is None else np.hstack([entropies, powers])
    sizes = [*(size for size in SUBSET_SIZES if size < count), count]
    strength = np.zeros(count)

    def predict(train: Indices, test: Indices) -> Scores:
        known, new = standard_scores(table.values[train], table.values[test])
        labels = split.labels[train]
        effect = eta_squared(known, labels)
        strength[:] += effect[entropies].max(axis=1)
        fitted, scores = _trees(known, labels, n_classes, new, _best(entropies, effect))
        order = np.lexsort((-effect[entropies].max(axis=1), -fitted))
        subsets = [members[order[:size]].ravel() for size in sizes]
        parts = [
            IndicatorRidge(n_classes).fit(known[:, s], labels).predict(new[:, s]) for s in subsets
        ]
        if powers is not None:
            by_power = _trees(known, labels, n_classes, new, _best(powers, effect))[1]
            scores = np.concatenate([scores, by_power], axis=1)
        return np.concatenate([np.stack(parts, axis=1), scores], axis=1)

    scores = out_of_fold(split, predict)
    curve = split_accuracy(split, scores[:, : len(sizes)])
    # Single windows tell channels apart where whole trials would all be right.
    alone = example_accuracy(split, scores[:, len(sizes) :])
    rank = np.argsort(np.lexsort((-strength, -alone[:count]))) + 1
    needed = sizes[int(np.argmax(curve >= curve.max() - KEEPS_SCORE))]
    tree = "balanced accuracy of a shallow tree on one"
    yield f"{dim}_accuracy", quantity(dim, alone[:count], "1", f"{tree} entropy")
    if powers is not None:
        yield f"{dim}_power_accuracy", quantity(dim, alone[count:], "1", f"{tree} band power")
    yield f"{dim}_rank", quantity(dim, rank, "1", f"rank by {dim}_accuracy; 1 is the best")
    kept = f"{dim}s_kept"
    yield kept, quantity(kept, sizes, "1", f"number of best {dim}s, ranked on the training folds")
    yield f"{kept}_accuracy", quantity(kept, curve, "1", "balanced accuracy of ridge on them")
    yield f"{dim}s_needed", metric(needed, "1", f"fewest {dim}s that keep the score")


def _best(candidates: Indices, effect: NDArray[np.floating]) -> Indices:
    return candidates[np.arange(len(candidates)), effect[candidates].argmax(axis=1)]


def _trees(
    known: Floats32, labels: Indices, n_classes: int, new: Floats32, columns: Indices
) -> tuple[Floats, Scores]:
    """For a tree on each column: its training accuracy, and its scores (row, column, class)."""
    present, weights = np.unique(labels), class_weights(labels)
    both = np.concatenate([known[:, columns], new[:, columns]])
    scores = np.zeros((len(both), len(columns), n_classes), np.float32)
    tree = shallow_tree(n_classes).set_params(random_state=np.random.RandomState(0))
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for index in range(len(columns)):
            values = np.ascontiguousarray(both[:, index : index + 1])
            tree.fit(values[: len(known)], labels, weights, check_input=False)
            scores[:, index, present] = tree.predict_proba(values, check_input=False)
    return balanced_accuracy(labels, scores[: len(known)]), scores[len(known) :]


def _ridge_accuracy(values: Floats32, split: Split) -> float:
    def predict(train: Indices, test: Indices) -> Scores:
        known, new = standard_scores(values[train], values[test])
        return IndicatorRidge(len(split.classes)).fit(known, split.labels[train]).predict(new)

    return float(split_accuracy(split, out_of_fold(split, predict)))
