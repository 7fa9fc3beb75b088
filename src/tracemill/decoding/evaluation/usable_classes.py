"""Which classes and examples can be scored honestly, or why none can."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tracemill.core.arrays import Indices, Mask
from tracemill.decoding.evaluation.independence import Origins, factorize, groups_per_class
from tracemill.errors import NotApplicable
from tracemill.messages import listed
from tracemill.settings.steps.classify import ClassifySettings
from tracemill.spelling import label_key

MIN_EXAMPLES = 3
"""Two to learn a class from and one to test it on."""

MAX_CLASSES = 100
"""More labels than this are names or free text."""

Narrowed = tuple[Mask, str] | None
"""The examples that a rule keeps and its note, or None if it keeps them all."""


@dataclass(frozen=True, eq=False)
class Usable:
    """The `rows` to learn from. `unscored` says why identity alone could earn their score."""

    rows: Indices
    classes: list[str]
    notes: list[str]
    unscored: str = ""


class _Inseparable(Exception):
    """The classes are one with their recordings, sessions or stretches of time."""


def usable_classes(
    origins: Origins,
    settings: ClassifySettings,
    event_types: str = "",
    drifts: Callable[[Indices], bool] = lambda rows: False,
) -> Usable:
    """Leave out what cannot be scored, rule by rule, until no rule leaves out more.

    `drifts(rows)` tells whether these examples change with their order, within their classes.
    """
    found = sorted(set(origins.label.tolist()) - {""})
    spelt = {label_key(name): name for name in found}
    wanted = list(dict.fromkeys(spelt.get(label_key(n), n) for n in settings.classes or found))
    if len(set(wanted) & set(found)) < 2:
        raise NotApplicable(_why_no_classes(found, event_types, settings))
    rows, notes, unscored = np.flatnonzero(np.isin(origins.label, wanted)), [], ""
    if absent := [name for name in wanted if name not in found]:
        notes.append(f"Left out for having no examples: {quoted(absent)}.")
    try:
        while narrowed := (
            _enough(kept := origins[rows])
            or _known_groups(kept)
            or _on_both_sides(kept)
            or _in_several_units(kept)
            or _in_several_runs(kept, lambda: drifts(rows))  # noqa: B023
        ):
            rows = rows[narrowed[0]]
            notes.append(narrowed[1])
            if len(set(origins.label[rows])) < 2:
                raise NotApplicable(f"Fewer than two classes can be scored. {' '.join(notes)}")
    except _Inseparable as reason:
        unscored = str(reason)
    classes = [name for name in wanted if name in set(origins.label[rows])]
    if len(classes) > MAX_CLASSES:
        raise NotApplicable(f"There are {len(classes)} labels. Name some in classify.classes.")
    return Usable(rows, classes, notes, unscored)


def quoted(names: list[str]) -> str:
    """Quoted names, cut short."""
    return listed(f"'{name}'" for name in names)


def _why_no_classes(found: list[str], event_types: str, settings: ClassifySettings) -> str:
    if settings.classes:
        present = sorted({*found, *event_types.splitlines()})
        return (
            f"Fewer than two of classify.classes ({quoted(settings.classes)}) have examples. "
            f"The labels and events here: {quoted(present) or 'none'}."
        )
    if found:
        return f"There is only one class, {quoted(found)}."
    return "There are no labels in the sheet, and no two types of event."


def _classes_of(origins: Origins, rows: Mask) -> list[str]:
    return sorted(set(origins.label[rows].tolist()))


def _enough(origins: Origins) -> Narrowed:
    labels = factorize(origins.label)
    enough = np.bincount(labels)[labels] >= MIN_EXAMPLES
    few = quoted(_classes_of(origins, ~enough))
    if len(_classes_of(origins, enough)) < 2:
        raise NotApplicable(
            f"Too few examples: two classes need {MIN_EXAMPLES} each, and {few} have fewer."
        )
    return (enough, f"Left out for having under {MIN_EXAMPLES} examples: {few}.") if few else None


def _known_groups(origins: Origins) -> Narrowed:
    """Among recordings that have a group, one with none could be of any of them.

    A session with none counts as a group, unless most have one and groups span sessions.
    """
    named = origins.group != ""
    if not named.any():
        return None
    spans = groups_per_class(factorize(origins.group[named]), origins.session[named]).max() > 1
    doubted = np.isin(origins.session, origins.session[named]) | (spans and named.mean() >= 0.5)
    unknown = ~named & doubted
    if not unknown.any():
        return None
    sources = listed(filter(None, dict.fromkeys(origins.source[unknown].tolist())), 3)
    return ~unknown, (
        f"Left out for having no `group` where others have one: {unknown.sum()} of the examples"
        f"{f', in {sources}' * bool(sources)}."
    )


def _on_both_sides(origins: Origins) -> Narrowed:
    if (roles := origins.roles) is None:
        return None
    if (idle := ~(roles[0] | roles[1])).any():
        names = listed(
            sorted({f"'{name}'" if name else "blank" for name in origins.given_fold[idle]})
        )
        return (
            ~idle,
            f"Neither trained on nor scored: {idle.sum()} of the examples, whose fold is {names}.",
        )
    both = np.logical_and(*(np.isin(origins.label, origins.label[side]) for side in roles))
    lost = quoted(_classes_of(origins, ~both))
    return (both, f"Left out for not being in both given sets: {lost}.") if lost else None


def _in_several_units(origins: Origins) -> Narrowed:
    """A class that one group, session or recording alone holds can be told by whose it is."""
    (name, units), labels = origins.largest_units(), factorize(origins.label)
    spread = groups_per_class(labels, units)[labels] > 1
    if spread.all() or not units.max():
        return None
    confined = quoted(_classes_of(origins, ~spread))
    copies = " (with those that share its samples)" * bool(origins.copied.any())
    if len(_classes_of(origins, spread)) > 1:
        return spread, f"Left out for occurring in only one {name}{copies}: {confined}."
    if name == "group":
        raise NotApplicable(
            f"Only one group{copies} holds each of {confined}, so no group can be left out, "
            "and a score would show only that the groups differ. Add recordings of other groups."
        )
    n_classes = groups_per_class(units, labels)
    if n_classes.max() < 2:
        raise _Inseparable(
            f"Only one {name}{copies} holds each of {confined}, so class and {name} cannot be "
            f"told apart. A score needs two {name}s of each class, or a `group` for each trial."
        )
    kept = units == np.lexsort((np.bincount(units), n_classes))[-1]
    own = (origins.session if name == "session" else origins.source)[kept][0]
    return kept, (
        f"Only one {name} holds each of {confined}, so the score is taken within one {name}"
        f"{f', {own}' * bool(own)}."
    )


def _in_several_runs(origins: Origins, drifts: Callable[[], bool]) -> Narrowed:
    """Within one recording, slow drift sets apart a class that fills one stretch of it."""
    labels = factorize(origins.label)
    spread = groups_per_class(labels, origins.blocks())[labels] > 1
    if spread.all() or origins.largest_units()[1].max():
        return None
    # Stored trials are often sorted by class, and then their order need not be that of time.
    stored = np.ptp(origins.file) == 0 and groups_per_class(labels, origins.take).min() > 1
    if stored and not origins.copied.all() and (len(set(origins.given_fold)) > 1 or not drifts()):
        return None
    lone = quoted(_classes_of(origins, ~spread))
    if len(_classes_of(origins, spread)) > 1:
        return spread, f"Left out for filling only one stretch of the recording: {lone}."
    raise _Inseparable(
        f"Only one stretch of the recording holds each of {lone}, so class and time cannot be "
        "told apart. A score needs each class in two stretches, or in two recordings."
    )
