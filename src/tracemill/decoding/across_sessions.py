"""Classification across sessions, on the channels and bands that they have in common."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from tracemill.core.spelling import label_key, one_spelling
from tracemill.core.variables import metric, quantity, text
from tracemill.decoding.align_features import can_be_predicted, join_sessions
from tracemill.decoding.evaluation.scores import balanced_accuracy
from tracemill.decoding.evaluation.usable_classes import quoted
from tracemill.decoding.within_session import evaluate_classifiers
from tracemill.errors import NotApplicable
from tracemill.settings.steps.classify import ClassifySettings


@dataclass(frozen=True, eq=False)
class Labelling:
    """One way to label a session's examples: by its events, or by the sheet."""

    session: str
    origin: str
    labels: NDArray[np.str_]
    classes: frozenset[str]
    channels: frozenset[tuple[str, str]]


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
    families = _families(_labellings(sessions, settings))
    if not families:
        raise NotApplicable("No sessions with channels in common have two classes between them.")
    reasons = []
    for family in families:
        try:
            result = _evaluate(family, sessions, settings, seed, threads)
        except NotApplicable as reason:
            reasons.append(reason)
            continue
        notes = [_left_out(other) for other in families if other is not family]
        return result.assign_attrs(notes="\n".join([*result.notes.splitlines(), *notes]))
    raise reasons[0]


def _labellings(sessions: Mapping[str, xr.Dataset], settings: ClassifySettings) -> list[Labelling]:
    typed = [
        label
        for features in sessions.values()
        for column in ("recording_label", "label")
        for label in np.unique(features[column].values).tolist()
    ]
    usual, wanted = one_spelling(typed), {label_key(name) for name in settings.classes or typed}
    usual = {label: name if label_key(name) in wanted else "" for label, name in usual.items()}
    found = []
    for name, features in sessions.items():
        channels = frozenset((str(c), features.attrs["unit"]) for c in features["channel"].values)
        columns = {"sheet": "recording_label", features.attrs["labels_from"]: "label"}
        for origin, column in columns.items():
            labels = np.array([usual[label] for label in features[column].values.tolist()], str)
            if classes := frozenset(np.unique(labels).tolist()) - {""}:
                found.append(Labelling(name, origin, labels, classes, channels))
    return found


def _families(labellings: list[Labelling]) -> list[list[Labelling]]:
    """Labellings that belong to one question, those with the most sessions first.

    Two belong together if they share a channel and a label. A session with a single label that no
    session of several labels has goes with the others of its kind, as with one file a session.
    """
    claimed = {name for one in labellings if len(one.classes) > 1 for name in one.classes}

    def linked(a: Labelling, b: Labelling) -> bool:
        strays = a.origin == b.origin and not (a.classes | b.classes) & claimed
        related = strays or not a.classes.isdisjoint(b.classes)
        return related and a.session != b.session and not a.channels.isdisjoint(b.channels)

    if not labellings:
        return []
    links = np.array([[linked(a, b) for b in labellings] for a in labellings])
    count, owner = connected_components(links, directed=False)
    families = [
        list(
            {
                one.session: one for one, at in zip(labellings, owner, strict=True) if at == i
            }.values()
        )
        for i in range(count)
    ]
    families = [family for family in families if len(_classes(family)) > 1]
    return sorted(families, key=lambda family: (-len(family), family[0].origin != "sheet"))


def _classes(family: list[Labelling]) -> list[str]:
    return sorted({name for one in family for name in one.classes})


def _left_out(family: list[Labelling]) -> str:
    sessions = quoted([one.session for one in family])
    return (
        f"Not pooled here: the labels {quoted(_classes(family))} of {sessions}. "
        "classify.classes chooses among the sets of labels."
    )


def _evaluate(
    family: list[Labelling],
    sessions: Mapping[str, xr.Dataset],
    settings: ClassifySettings,
    seed: int,
    threads: int,
) -> xr.Dataset:
    labelled = {one.session: _relabelled(sessions[one.session], one) for one in family}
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


def _relabelled(features: xr.Dataset, labelling: Labelling) -> xr.Dataset:
    features = features.assign_coords(label=text("example", labelling.labels, "class, if known"))
    if labelling.origin == features.attrs["labels_from"]:
        return features
    # The trials of a recording now share its label, so they count as windows of it.
    features = features.assign_coords(trial=features["take"].variable)
    return features.assign_attrs(labels_from="sheet", examples="windows")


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
