"""Which classes and examples are fit to be classified, or why none are."""

import numpy as np
import xarray as xr

from tracemill.classify.splits import codes, spread
from tracemill.errors import NotApplicable
from tracemill.settings.classify import ClassifySettings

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
            f"Too few examples: two classes need {MIN_EXAMPLES} each, and {listed(few)} have fewer."
        )
    notes = [f"Left out for having under {MIN_EXAMPLES} examples: {listed(few)}."] if few else []
    confined = _confined_to_one_group(examples, classes)
    classes = [name for name in classes if name not in confined]
    if len(classes) < 2:
        raise NotApplicable(
            f"Only one group holds {listed(confined)}, so no group can be left out. "
            "Add recordings, or clear the `group` column to split within groups."
        )
    if len(classes) > MAX_CLASSES:
        raise NotApplicable(f"There are {len(classes)} labels. Name some in classify.classes.")
    if confined:
        notes.append(f"Left out for occurring in only one group: {listed(confined)}.")
    return classes, notes


def listed(names: list[str], at_most: int = 8) -> str:
    """Quoted names, cut short."""
    more = f" and {len(names) - at_most} more" if len(names) > at_most else ""
    return ", ".join(f"'{name}'" for name in names[:at_most]) + more


def _why_no_classes(examples: xr.Dataset, found: list[str], settings: ClassifySettings) -> str:
    if settings.classes:
        present = sorted({*found, *examples.attrs.get("event_types", "").splitlines()})
        return (
            f"Fewer than two of classify.classes ({listed(settings.classes)}) have examples. "
            f"The labels and events here: {listed(present) or 'none'}."
        )
    if found:
        return f"There is only one class, {listed(found)}."
    return "There are no labels in the sheet, and no two types of event."


def _confined_to_one_group(examples: xr.Dataset, classes: list[str]) -> list[str]:
    """Where groups are left out, the classes that no model could both learn and be tested on."""
    kept = examples.isel(example=np.isin(examples["label"].values, classes))
    labels, group = kept["label"].values, kept["group"].values
    if (group == "").any() or len(set(group)) < 2:
        return []
    order = list(dict.fromkeys(labels.tolist()))
    return [order[index] for index in np.flatnonzero(spread(codes(labels), group) == 1)]
