"""The classify step: an out-of-fold score, its chance level, and what carries it."""

import time
from collections.abc import Callable

import numpy as np
import xarray as xr
from sklearn.metrics import confusion_matrix

from tracemill.core.arrays import Indices
from tracemill.core.variables import metric, quantity, text
from tracemill.decoding.evaluation.channel_band_ranking import rank_channels_and_bands
from tracemill.decoding.evaluation.confounds import find_confounds
from tracemill.decoding.evaluation.cross_validation import Split, make_split
from tracemill.decoding.evaluation.feature_importance import explain_features
from tracemill.decoding.evaluation.permutation_test import permutation_test
from tracemill.decoding.evaluation.predictions import describe_predictions, predict_examples
from tracemill.decoding.evaluation.roc import roc_analysis
from tracemill.decoding.evaluation.scores import (
    Scores,
    aggregate_trials,
    balanced_accuracy,
    class_scores,
    out_of_fold,
    split_accuracy,
    wilson_interval,
)
from tracemill.decoding.evaluation.usable_classes import usable_classes
from tracemill.decoding.features.design_matrix import DesignMatrix, build_design_matrix
from tracemill.decoding.models.standard import KBestScores, StandardClassifier
from tracemill.errors import NotApplicable
from tracemill.numerics.blas_threads import one_blas_thread
from tracemill.numerics.chunks import parallel_map
from tracemill.settings.steps.classify import ClassifySettings

EXPLAINED_WORK, EXPLAINED_ROWS = 4e9, (300, 1000)
"""Comparison, ranking and permutations use a sample within this range: fewer if it is wide."""


@one_blas_thread()
def evaluate_classifiers(
    features: xr.Dataset,
    settings: ClassifySettings | None = None,
    *,
    seed: int = 0,
    threads: int = 1,
) -> xr.Dataset:
    """Cross-validate on the labelled examples of `features`, and predict the others."""
    settings = settings or ClassifySettings()
    if "label" not in features.coords:
        raise NotApplicable("The session has no features.")
    started = time.thread_time()
    examples = features.coords.to_dataset()[["label"]].load().assign_attrs(features.attrs)
    classes, notes = usable_classes(examples, settings)
    table = build_design_matrix(features)
    labels = np.where(np.isfinite(table.values).any(axis=1), examples["label"].values, "")
    examples = examples.assign_coords(label=examples["label"].copy(data=labels))
    classes, notes = usable_classes(examples, settings)
    labelled = np.flatnonzero(np.isin(labels, classes))
    split = make_split(examples.isel(example=labelled), classes, settings)
    prepared_s = time.thread_time() - started
    scores, fitted_s = predict_examples(
        examples, table, labelled, split, settings.model, seed, threads
    )

    sample = split.sample(table.affordable_rows(EXPLAINED_WORK, *EXPLAINED_ROWS))
    few, their_split = table.rows(labelled[sample]), split.rows(sample)
    parts: list[Callable[[], xr.Dataset]] = [
        lambda: _compare_models(few, their_split, settings, split, scores[labelled], seed),
        lambda: rank_channels_and_bands(few, their_split),
        lambda: permutation_test(few, their_split, settings.permutations, seed),
        lambda: explain_features(few, their_split),
        lambda: _headline(split, scores[labelled]),
        lambda: describe_predictions(examples, table, labelled, split, scores),
    ]
    results = list(parallel_map(lambda part: part(), parts, threads))
    result = xr.merge(results, compat="override", join="exact", combine_attrs="drop_conflicts")
    result["model_cpu_s"] = metric(
        prepared_s + fitted_s, "s", "CPU time of the model's fits and predictions"
    )
    if "band" in result.dims:
        result = result.assign_coords({n: features[n] for n in ("band_low_hz", "band_high_hz")})

    confounds = find_confounds(examples.isel(example=labelled), split)
    notes = [*confounds.values(), *split.notes, *notes, *result.attrs.get("notes", "").splitlines()]
    if len(sample) < len(labelled):
        notes.append(
            f"The compared models, the rankings and the p-value use {len(sample)} of the "
            f"{len(labelled)} examples."
        )
    whole = "trials" if features.attrs["labels_from"] == "events" else "recordings"
    return result.assign_attrs(
        model=settings.model,
        split=split.name,
        examples=features.attrs["examples"],
        example_s=features.attrs["example_s"],
        counted=whole if split.counts_trials else "windows",
        confounds=", ".join(confounds),
        notes="\n".join([*notes, *features.attrs.get("notes", "").splitlines()]),
    )


def _headline(split: Split, scores: Scores) -> xr.Dataset:
    rows, means = aggregate_trials(split, scores)
    labels, classes = split.labels[rows], split.classes
    accuracy = float(balanced_accuracy(labels, means))
    low, high = wilson_interval(split, accuracy)
    rocs = [roc_analysis(means[:, index], labels == index) for index in range(len(classes))]
    curves, along = np.array([roc.thinned() for roc in rocs]), ("class_name", "roc_point")
    counts = confusion_matrix(labels, means.argmax(axis=1), labels=range(len(classes)))
    matrix = ("true_class", "predicted_class")
    return xr.Dataset(
        {
            "balanced_accuracy": metric(accuracy, "1", "balanced accuracy, out of fold"),
            "balanced_accuracy_low": metric(float(low), "1", "lower end of its 95% interval"),
            "balanced_accuracy_high": metric(float(high), "1", "upper end of its 95% interval"),
            "example_accuracy": metric(
                float(balanced_accuracy(split.labels, scores)), "1", "the same, example by example"
            ),
            "chance": metric(1 / len(classes), "1", "balanced accuracy of guessing"),
            "auc": metric(float(np.mean([r.auc for r in rocs])), "1", "mean AUC of the classes"),
            "n_classes": metric(len(classes), "1", "number of classes"),
            "n_examples": metric(len(scores), "1", "number of labelled examples"),
            "n_counted": metric(len(rows), "1", "trials, recordings or windows in the score"),
            "n_folds": metric(len(split.trains), "1", "number of folds"),
            "confusion": quantity(matrix, counts, "1", "number counted"),
            "class_auc": quantity(along[0], [r.auc for r in rocs], "1", "AUC against the rest"),
            "roc_fpr": quantity(along, curves[:, 0], "1", "false positive rate"),
            "roc_tpr": quantity(along, curves[:, 1], "1", "true positive rate"),
        },
        {dim: text(dim, classes, "class") for dim in ("class_name", *matrix)},
    )


def _compare_models(
    table: DesignMatrix,
    split: Split,
    settings: ClassifySettings,
    full_split: Split,
    own_scores: Scores,
    seed: int,
) -> xr.Dataset:
    names = [name for name in dict.fromkeys(settings.compare) if name != settings.model]

    def predict(train: Indices, test: Indices) -> Scores:
        labels, best = split.labels[train], KBestScores()
        known, new = (
            best.fit_transform(table.values[train], labels),
            best.transform(table.values[test]),
        )
        models = (StandardClassifier(name, seed).fit(known, labels) for name in names)
        return np.stack([class_scores(one, new, len(split.classes)) for one in models], axis=1)

    own = split_accuracy(full_split, own_scores)
    others = split_accuracy(split, out_of_fold(split, predict)) if names else np.empty(0)
    low, high = np.column_stack([wilson_interval(full_split, own), wilson_interval(split, others)])
    return xr.Dataset(
        {
            "model_accuracy": quantity("model", np.append(own, others), "1", "balanced accuracy"),
            "model_accuracy_low": quantity("model", low, "1", "lower end of the 95% interval"),
            "model_accuracy_high": quantity("model", high, "1", "upper end of the 95% interval"),
        },
        {"model": text("model", [settings.model, *names], "model; the first is the headline")},
    )
