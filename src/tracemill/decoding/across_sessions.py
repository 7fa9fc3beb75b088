"""Classification across sessions, on the channels and bands that they have in common."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from tracemill.core.variables import metric, quantity, text
from tracemill.decoding.align_features import can_be_predicted, join_sessions
from tracemill.decoding.evaluation.scores import balanced_accuracy
from tracemill.decoding.label_sets import Labelling, label_sets, not_pooled, relabelled
from tracemill.decoding.within_session import evaluate_classifiers
from tracemill.errors import NotApplicable
from tracemill.settings.steps.classify import ClassifySettings


def evaluate_pooled(
    features_by_session: Mapping[str, xr.Dataset],
    settings: ClassifySettings | None = None,
    *,
    seed: int = 0,
    threads: int = 1,
) -> xr.Dataset:
    """Leave out whole groups or sessions, and predict the sessions that have no label.

    Of several unrelated sets of labels, the one with the most sessions is classified.
    """
    settings = settings or ClassifySettings()
    sessions = {
        name: features.assign_coords(features.coords.to_dataset().load().coords)
        for name, features in features_by_session.items()
        if "channel" in features
    }
    families = label_sets(sessions, settings)
    reasons = []
    for family in families:
        try:
            result = _evaluate(family, sessions, settings, seed, threads)
        except NotApplicable as reason:
            reasons.append(reason)
            continue
        notes = [not_pooled(other) for other in families if other is not family]
        return result.assign_attrs(notes="\n".join([*result.notes.splitlines(), *notes]))
    raise reasons[0]


def _evaluate(
    family: list[Labelling],
    sessions: Mapping[str, xr.Dataset],
    settings: ClassifySettings,
    seed: int,
    threads: int,
) -> xr.Dataset:
    labelled = {one.session: relabelled(sessions[one.session], one) for one in family}
    model_session = sessions[family[0].session]
    unlabelled = {
        name: features.assign_coords(
            label=text("example", [""] * features.sizes["example"], "class")
        )
        for name, features in sessions.items()
        if name not in labelled
        and _has_no_question(features)
        and can_be_predicted(features, model_session)
    }
    if len(labelled) + len(unlabelled) < 2:
        raise NotApplicable("No two sessions share their labels, and none is left to predict.")
    result = evaluate_classifiers(
        join_sessions(labelled, unlabelled), settings, seed=seed, threads=threads
    )
    return result.merge(_by_session(result, list(labelled)), combine_attrs="override")


def _has_no_question(features: xr.Dataset) -> bool:
    """The sheet gives no label, and at most one type of event does, such as a plain "rest"."""
    labels = set(features["label"].values.tolist()) - {""}
    return len(labels) < 2 and not any(features["recording_label"].values)


def _by_session(result: xr.Dataset, names: list[str]) -> xr.Dataset:
    labels = np.argmax(result["label"].values[:, None] == result["class_name"].values, axis=1)
    tested, scores = result["fold"].values >= 0, result["score"].values
    rows = [tested & (result["session"].values == name) for name in names]
    accuracy = [
        balanced_accuracy(labels[own], scores[own]) if own.any() else np.nan for own in rows
    ]
    dim = "labelled_session"
    by_session = xr.Dataset(
        {
            "session_accuracy": quantity(
                dim, np.array(accuracy), "1", "balanced accuracy of its examples"
            ),
            "n_sessions": metric(len(names), "1", "number of labelled sessions"),
        },
        {dim: text(dim, names, "session")},
    )
    return by_session if tested.any() else by_session[["n_sessions"]]
