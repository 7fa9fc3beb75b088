"""Which classes and examples are fit to be classified, or why none are."""

import numpy as np
import xarray as xr

from tracemill.decoding.evaluation.cross_validation import factorize, groups_per_class
from tracemill.errors import NotApplicable
from tracemill.messages import listed
from tracemill.settings.steps.classify import ClassifySettings

MIN_EXAMPLES = 3
"""Two to learn a class from and one to test it on."""

MAX_CLASSES = 100
"""More labels than this are names or free text."""


def usable_classes(examples: xr.Dataset, settings: ClassifySettings) -> tuple[list[str], list[str]]:
    """The classes in order, and notes on those that were left out."""
    labels = examples["label"].values.astype(str)
    found, counts = np.unique(labels[labels != ""], return_counts=True)
    count = dict(zip(found.tolist(), counts.tolist(), strict=True))
    wanted = settings.classes or list(count)
    if len(set(wanted) & set(count)) < 2:
        raise NotApplicable(_why_no_classes(examples, list(count), settings))
    few = [name for name in wanted if count.get(name, 0) < MIN_EXAMPLES]
    classes = [name for name in wanted if name not in few]
    if len(classes) < 2:
        raise NotApplicable(
            f"Too few examples: two classes need {MIN_EXAMPLES} each, and {quoted(few)} have fewer."
        )
    notes = [f"Left out for having under {MIN_EXAMPLES} examples: {quoted(few)}."] if few else []
    unit = "group"
    confined = _confined(examples, classes, unit)
    if confined is None and "session" in examples:
        unit = "session"
        confined = _confined(examples, classes, unit)
    # Where nothing else is left, sessions are split, and the result says so. Groups never are.
    if confined is None or (unit == "session" and len(classes) - len(confined) < 2):
        confined = []
    classes = [name for name in classes if name not in confined]
    if len(classes) < 2:
        raise NotApplicable(
            f"Only one group holds {quoted(confined)}, so no group can be left out. "
            "Add recordings, or clear the `group` column to split within groups."
        )
    if len(classes) > MAX_CLASSES:
        raise NotApplicable(f"There are {len(classes)} labels. Name some in classify.classes.")
    if confined:
        notes.append(f"Left out for occurring in only one {unit}: {quoted(confined)}.")
    return classes, notes


def quoted(names: list[str]) -> str:
    """Quoted names, cut short."""
    return listed(f"'{name}'" for name in names)


def _why_no_classes(examples: xr.Dataset, found: list[str], settings: ClassifySettings) -> str:
    if settings.classes:
        present = sorted({*found, *examples.attrs.get("event_types", "").splitlines()})
        return (
            f"Fewer than two of classify.classes ({quoted(settings.classes)}) have examples. "
            f"The labels and events here: {quoted(present) or 'none'}."
        )
    if found:
        return f"There is only one class, {quoted(found)}."
    return "There are no labels in the sheet, and no two types of event."


def _confined(examples: xr.Dataset, classes: list[str], unit: str) -> list[str] | None:
    """The classes that one group or session alone holds; None if there are no such units."""
    kept = np.isin(examples["label"].values, classes)
    labels, units = examples["label"].values[kept], examples[unit].values[kept]
    if (units == "").any() or len(set(units)) < 2:
        return None
    order = list(dict.fromkeys(labels.tolist()))
    return [
        order[index] for index in np.flatnonzero(groups_per_class(factorize(labels), units) == 1)
    ]
