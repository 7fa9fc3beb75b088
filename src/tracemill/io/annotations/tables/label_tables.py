"""Each take's label, group and fold: from the sheet, or from a `label_table`."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tracemill.core.recording import Recording
from tracemill.errors import InputError
from tracemill.io.annotations.tables.file_column import (
    FILE_HEADER,
    by_file,
    has_ending,
    rows_naming,
    rows_within,
)
from tracemill.io.annotations.tables.label_columns import (
    headed,
    is_numeric,
    refuse_possible_subjects,
    tag_columns,
)
from tracemill.io.annotations.tables.merged_cells import filled_down, looks_merged, refuse_merged
from tracemill.io.limits import MAX_SEGMENTS
from tracemill.io.readers.generic.containers import holds_variables, read_arrays
from tracemill.io.text.table import chosen_column, column_name, read_table
from tracemill.messages import listed
from tracemill.settings.sheet import Row, split_reference
from tracemill.spelling import KEYS, NUMBERED, REMARK, UNKNOWN, one_spelling, spelling_notes

EXPECTED = (
    *("label", "class", "category", "condition", "trial_type", "target", "fold", "split"),
    *("group", "subject", "participant", "speaker", "animal"),
    *("file", "filename", "fname", "name", "path", "recording"),
)
"""Names by which the header is found under a title."""

TRIAL_HEADER = re.compile(f"(trial|epoch|sweep|index|idx|id|row){NUMBERED}")

Counts = dict[Path, int]
"""The number of takes in each file."""


def take_labels(rows: Sequence[Row], recording: Recording) -> tuple[list[list[str]], list[str]]:
    """The labels, the groups and the folds of the takes, and notes. The sheet overrides a table."""
    takes = {segment.take: segment for segment in recording.segments}
    tags = {tag: {n: getattr(rows[s.row], tag) or "" for n, s in takes.items()} for tag in KEYS}
    users, notes = defaultdict(list), []
    for take in takes.values():
        if reference := rows[take.row].label_table:
            users[reference].append(take)
    for reference, own in users.items():
        files = by_file(own, rows)
        numbers = [take.take for members in files.values() for take in members]
        given = pd.DataFrame({tag: [tags[tag][number] for number in numbers] for tag in KEYS})
        counts = {file: len(members) for file, members in files.items()}
        table, said = _tags(*split_reference(reference), counts, given)
        notes += said
        for tag in table:
            tags[tag] |= {n: tags[tag][n] or c for n, c in zip(numbers, table[tag], strict=True)}
    spelt = []
    for tag, cells in tags.items():
        usual = one_spelling(cells.values(), KEYS[tag])
        notes += spelling_notes(usual, tag)
        spelt.append([usual[cell] for cell in cells.values()])
    return spelt, notes


def _tags(
    path: Path, selected: str | None, files: Counts, given: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    """A row of tags for each take, and notes. `given` holds what the sheet says of them."""
    if holds_variables(path):
        vectors = [
            array.ravel().tolist() for array in read_arrays(path, selected, 3 * MAX_SEGMENTS)
        ]
        words = [["" if pd.isna(v) else f"{v:.15g}" for v in vector] for vector in vectors]
        for vector in words:
            _require_rows(len(vector), files, path)
        return pd.DataFrame(dict(zip(KEYS, words, strict=False))), []
    table = _read(path, selected, files)
    chosen, filled = _chosen(table, selected, path), [tag for tag in KEYS if given[tag].all()]
    labels = [chosen["label"]] if "label" in chosen else headed(table, "label")[:1]
    if table.shape[1] == 1 and not chosen and not _is_known(table.columns[0]):
        labels = [chosen.setdefault("label", table.columns[0])]
    key, lines = _lines(table.drop(columns=labels, errors="ignore"), files, path)
    columns = tag_columns(table, chosen, filled, key, path)
    tags, notes = _cells(table, columns, path)
    notes += [f"{path.name} is matched to the files by `{key}`."] * bool(key)
    if not key and len(files) > 1:
        notes.append(f"{path.name} names no file, so its rows follow the files' natural order.")
    unused = [n for n in table if n != key and n not in columns.values() and not REMARK.match(n)]
    if order := _trial_order(table.iloc[lines][unused], files):
        lines = [lines[place] for place in order[1]]
        unused.remove(order[0])
        notes.append(f"{path.name} is matched to the trials by `{order[0]}`.")
    unnamed = "label" in chosen and table.columns[0] == "1"
    if not (unnamed or "group" in {*columns, *chosen, *filled}):
        # One subject's rows say nothing of a column, so a table of labels is judged whole.
        own = table if "label" in tags else table.iloc[lines].reset_index(drop=True)
        known = tags["label"] if "label" in tags else given["label"]
        refuse_possible_subjects(own, unused, known, columns.get("label", "none"), path)
    notes += [f"{path.name}: `{n}` gives the {tag}." for tag, n in columns.items() if n != tag]
    notes += [f"{path.name}: columns that are not used: {listed(unused, 20)}."] * bool(unused)
    return tags.iloc[lines], notes


def _read(path: Path, selected: str | None, files: Counts) -> pd.DataFrame:
    """The table under its header, whatever the header's names, or with numbered columns."""

    def is_data(names: list[str], below: pd.DataFrame) -> bool:
        cells = (below.iloc[:, place].map(column_name) for place in range(len(names)))
        recurs = any(name and (own == name).any() for name, own in zip(names, cells, strict=True))
        return recurs or any(rows_naming([name for name in names if not _is_known(name)], files))

    read = partial(read_table, path, comment="# ", most_rows=MAX_SEGMENTS)
    wanted = [name for name in map(column_name, (selected or "").split(",")) if not name.isdigit()]
    expect = {*EXPECTED, *wanted} - {"", "none"}
    table = read(expect=expect, header=None)
    if list(table.columns[:1]) != ["1"]:
        if not is_data(list(table.columns), table):
            return table
        table = read(header=None)
    names, below = [column_name(cell) for cell in table.iloc[0]], table.iloc[1:]
    named = any(
        any(rows_naming(below[n].tolist(), files)) for n in below if not is_numeric(below[n])
    )
    has_header = named or any(map(_is_known, names)) or len(below) == sum(files.values())
    if has_header and not is_data(names, below) and not has_ending(names, files):
        return read()
    return table


def _is_known(name: str) -> bool:
    return bool(FILE_HEADER.fullmatch(name) or any(headed([name], tag) for tag in KEYS))


def _chosen(table: pd.DataFrame, selected: str | None, path: Path) -> dict[str, str]:
    """The columns in `table.csv:labels,groups,folds`, where `none` stands for no column."""
    whole = column_name(selected or "") in table
    names = [selected or ""] if whole else (selected or "").split(",")
    return {
        tag: "" if column_name(name) == "none" else chosen_column(table, name, path)
        for tag, name in zip(KEYS, names, strict=False)
        if name.strip()
    }


def _cells(table: pd.DataFrame, columns: dict[str, str], path: Path) -> tuple[pd.DataFrame, list]:
    """The tags of every row, with merged groups and folds filled down, and notes."""
    tags, notes = pd.DataFrame({tag: table[name] for tag, name in columns.items()}, table.index), []
    for tag, name in columns.items():
        cells = tags[tag].tolist()
        if tag == "label":
            refuse_merged(cells, name, path)
        elif looks_merged(cells) or (tag == "group" and cells[1:] and not any(cells[1:])):
            tags[tag] = filled_down(cells)
            notes.append(f"{path.name}: a blank `{name}` is read as the one above it.")
    return tags.mask(tags.isin(UNKNOWN), ""), notes


def _lines(table: pd.DataFrame, files: Counts, path: Path) -> tuple[str, list[int]]:
    """The column that names the files, or "" if none does, and the row of each take."""
    matches, failures = [], []
    for name in (name for name in table if not headed([name], "fold")):
        cells, numeric = table[name].tolist(), is_numeric(table[name])
        called = bool(FILE_HEADER.fullmatch(name))
        found = rows_naming(cells, files)
        exact = any(found)
        if not exact and (not numeric or len(files) > 1 or called or headed([name], "group")):
            found = rows_within(cells, files)
        lines = _dealt(found, files, shared=not numeric and not exact)
        # With a row for each take, a match that leaves rows over is one of chance.
        if lines and (called or len(table) != len(lines) or len(set(lines)) == len(lines)):
            matches.append(
                ((exact, len({cells[n] for n in lines}), called, not numeric), name, lines)
            )
        elif called or has_ending(cells, files) or (not numeric and _mostly(found, exact)):
            failures.append((not called, name, found))
    matches.sort(key=lambda match: match[0], reverse=True)
    if failures and not (matches and (matches[0][0][0] or len(set(matches[0][2])) >= len(files))):
        _, name, found = min(failures)
        pairs = zip(files, found, strict=True)
        file, own = min(pairs, key=lambda pair: len(pair[1]) in (1, files[pair[0]]))
        raise InputError(
            f"{path} has {len(own)} rows for {file.name} in its column `{name}`. "
            "List each file once, or once for each of its trials."
        )
    if not matches:
        _require_rows(len(table), files, path)
        return "", list(range(len(table)))
    (rank, name, lines), *others = matches
    if rivals := [other for same, other, theirs in others if same == rank and theirs != lines]:
        raise InputError(
            f"{path}: both `{name}` and `{rivals[0]}` name the files, and they disagree. "
            "Call the right one `file`."
        )
    return name, lines


def _mostly(found: list[list[int]], exact: bool) -> bool:
    """Whether a column that misses some files was still meant to name them."""
    return exact or 2 * len({own[0] for own in found if len(own) == 1}) > len(found)


def _dealt(found: list[list[int]], files: Counts, *, shared: bool) -> list[int]:
    """Each take's row, or none at all. With `shared`, files of one name take its rows in turn."""
    takes = Counter[tuple[int, ...]]()
    named = list(zip(map(tuple, found), files.values(), strict=True))
    for own, count in named:
        takes[own] += count
    waiting, lines = {own: iter(own) for own in takes}, list[int]()
    for own, count in named:
        if len(own) in (1, count):
            lines += own * (count // len(own))
        elif shared and len(own) == takes[own]:
            lines += [next(waiting[own]) for _ in range(count)]
        else:
            return []
    return lines


def _require_rows(count: int, files: Counts, path: Path) -> None:
    if count != sum(files.values()):
        raise InputError(
            f"{path} has {count:,} rows for {sum(files.values()):,} trials or files. "
            "Give one row for each, or add a `file` column."
        )


def _trial_order(table: pd.DataFrame, files: Counts) -> tuple[str, list[int]] | None:
    """A column that numbers each file's trials without a gap, and the rows in its order."""
    file = np.repeat(np.arange(len(files)), list(files.values()))
    for name in filter(TRIAL_HEADER.fullmatch, table if max(files.values()) > 1 else ()):
        numbers = pd.to_numeric(table[name], errors="coerce").to_numpy()
        order = np.lexsort((numbers, file))
        if (np.diff(numbers[order])[np.diff(file) == 0] == 1).all():
            return name, order.tolist()
    return None
