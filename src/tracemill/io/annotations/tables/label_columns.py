"""What each column of a label table means, by its header and by what it holds."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from tracemill.errors import InputError
from tracemill.messages import listed
from tracemill.spelling import (
    FOLD_WORDS,
    NUMBERED,
    REMARK,
    SUBJECT,
    UNKNOWN,
    group_key,
    label_key,
)

HEADERS = {
    "label": [
        *(f"{word}(e?s)?" for word in ("label", "class", "category", "condition")),
        *("trial_type", "target", "y", "(label|class|category|condition)" + NUMBERED),
    ],
    "group": [
        "groups?",
        SUBJECT,
        "(speaker|talker|animal|person|individual|donor|user|bird|actor)" + NUMBERED,
    ],
    "fold": ["(cv_?)?fold" + NUMBERED, "split|partition"],
}
"""Each tag's headers, those that leave least doubt first."""

TRAITS = re.compile(
    r"(.*_)?(age|sex|gender|hand(edness)?|weight|height|duration|length|rate|fs|channels|size|"
    r"quality|rating|score|rt|licen[cs]e|format|units?)(_.*)?"
)
"""What describes a subject or a file, and is no name of one."""

PURE = 0.8
"""A column goes with the label if, on average, this share of each value's rows has one label."""

SUBJECTS = 3
"""A column with this many words, each in several rows, may well name subjects."""


def headed(names: Iterable[str], tag: str) -> list[str]:
    """The names that are headers of this tag, the surest first."""
    names = list(names)
    found = (name for header in HEADERS[tag] for name in names if re.fullmatch(header, name))
    return list(dict.fromkeys(found))


def repeats(cells: pd.Series) -> bool:
    """Whether a column has several values, and most of its rows share theirs with another."""
    values = cells[~cells.isin({"", *UNKNOWN})].map(label_key)
    return values.nunique() > 1 and values.duplicated(keep=False).mean() > 0.5


def is_numeric(cells: pd.Series) -> bool:
    return bool((cells.str.fullmatch(r"[-+\d.,eE]*\d|") | cells.isin(UNKNOWN)).all())


def tag_columns(
    table: pd.DataFrame, chosen: dict[str, str], given: Collection[str], key: str, path: Path
) -> dict[str, str]:
    """The column of each tag that the table has.

    `chosen` holds those that the user selected, with "" for none. The sheet fills the tags in
    `given`, and `key` is the column that names the files.
    """
    free = [name for name in table if name not in chosen.values() and not REMARK.fullmatch(name)]
    found = {tag: names[0] for tag in HEADERS if (names := headed(free, tag))}
    sets = [name for name in free if _names_sets(table[name]) and name != found.get("label")]
    found = ({"fold": sets[0]} if sets else {}) | found | chosen
    rest = [name for name in free if name != key and name not in found.values()]
    if "label" not in found and "label" not in given:
        found |= _label_by_contents(table, rest, found, path)
    if "group" not in chosen and len(groups := headed(free, "group")) > 1:
        found["group"] = _widest_group(table, groups, found.get("label"), path)
    return {tag: name for tag, name in found.items() if name}


def refuse_possible_subjects(
    table: pd.DataFrame, unused: Iterable[str], labels: pd.Series, label: str, path: Path
) -> None:
    """With no group, a column that may name the subjects cannot be passed over."""
    for name in unused:
        known = headed([name], "label") or TRAITS.fullmatch(name) or REMARK.fullmatch(name)
        if known or not repeats(table[name]):
            continue
        values = table[name].map(group_key)
        counts = pd.crosstab(values, labels.map(label_key))
        pure = counts.shape[1] > 1 and counts.max(axis=1).sum() >= PURE * len(table)
        if pure or (len(counts) >= SUBJECTS and not is_numeric(table[name])):
            raise InputError(
                f"{path}: the column `{name}` ({listed(table[name].unique(), 3)}) may name "
                "subjects, which must stay on one side of each split. If it does, call it "
                f"`group` or write {path.name}:{label},{name} in the sheet. If not, start its name "
                f"with `note` or write {path.name}:{label},none."
            )


def _names_sets(cells: pd.Series) -> bool:
    """Whether a column holds train and test, a few typing errors aside."""
    words = cells[cells != ""].map(label_key)
    sets = words[words.str.fullmatch("|".join(FOLD_WORDS))]
    return sets.nunique() > 1 and len(sets) >= PURE * len(words)


def _label_by_contents(
    table: pd.DataFrame, rest: list[str], found: dict[str, str], path: Path
) -> dict[str, str]:
    """The one column that could hold the labels. A table of groups or folds needs none."""
    open_ = [name for name in rest if not TRAITS.fullmatch(name)]
    if found or len(open_) > 1:
        open_ = [name for name in open_ if repeats(table[name])]
    subjects = [name for name in headed(table, "group") if name != "group"]
    open_ = [name for name in open_ if name not in subjects]
    # Beside `participant_id`, BIDS's `group` holds patient or control.
    doubtful = ["group"] * bool(subjects and "group" in table and repeats(table["group"]))
    if len(open_) == 1 and not doubtful:
        return {"label": open_[0]}
    if names := doubtful + open_ or ([] if found else rest or list(table)):
        raise InputError(
            f"{path} has no `label` column, and it is open whether {listed(names, last='or')} "
            f"holds the labels. Choose in the sheet, as in {path.name}:{names[0]}, or write "
            f"{path.name}:none."
        )
    return {}


def _widest_group(table: pd.DataFrame, names: list[str], label: str | None, path: Path) -> str:
    """Of several columns of groups, the one that keeps the others' groups whole."""
    keys = table[names].map(group_key)

    def holds(wide: pd.Series, narrow: pd.Series) -> bool:
        return bool(wide.groupby(narrow).nunique().max() == 1)

    several = [name for name in names if keys[name].nunique() > 1] or names
    if label and "group" in several[:-1] and holds(keys["group"], table[label].map(label_key)):
        several.remove("group")  # the classes under another name
    for name in several:
        if all(holds(keys[name], keys[other]) for other in several):
            return name
    raise InputError(
        f"{path}: {listed(several)} could each be the `group`, and they disagree. Choose it in the "
        f"sheet, as in {path.name}:{label or 'none'},{several[-1]}."
    )
