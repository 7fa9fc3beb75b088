"""Each take's label, group and fold: from the sheet, or from a `label_table`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import pandas as pd

from tracemill.core.recording import Recording, Segment
from tracemill.errors import InputError
from tracemill.io.discovery.file_sets import main_path
from tracemill.io.readers.generic.containers import holds_variables, read_arrays
from tracemill.io.text.table import chosen_column, column_name, read_table
from tracemill.settings.sheet import Row, split_reference

TAGS = ("label", "group", "fold")
HEADERS = {
    "label": ("label", "class", "category", "condition", "trial_type", "target"),
    "group": ("group", "subject", "participant", "participant_id", "speaker", "animal"),
    "fold": ("fold",),
    "file": ("file", "filename", "file_name", "path", "recording"),
}


def take_labels(rows: Sequence[Row], recording: Recording) -> list[list[str]]:
    """The labels, the groups and the folds of the takes. The sheet overrides a table."""
    takes = list({segment.take: segment for segment in recording.segments}.values())
    tags = [{tag: getattr(rows[take.row], tag) or "" for tag in TAGS} for take in takes]
    users = defaultdict(list)
    for place, take in enumerate(takes):
        if reference := rows[take.row].label_table:
            users[reference].append(place)
    for reference, places in users.items():
        path, selected = split_reference(reference)
        table = _read(path, selected, len(places))
        if "file" in table:
            table = _by_file(table, [takes[place] for place in places], rows, path)
        if len(table) != len(places):
            raise InputError(
                f"{path} has {len(table):,} rows for {len(places):,} trials or files. "
                "Give one row for each, or add a `file` column."
            )
        for place, entry in zip(places, table.to_dict("records"), strict=True):
            tags[place] = {tag: tags[place][tag] or entry.get(tag, "") for tag in TAGS}
    return [[entry[tag] for entry in tags] for tag in TAGS]


def _read(path: Path, selected: str | None, n_takes: int) -> pd.DataFrame:
    """A table with some of the columns that `HEADERS` names."""
    if holds_variables(path):
        vectors = [array.ravel().tolist() for array in read_arrays(path, selected)]
        words = [["" if pd.isna(v) else f"{v:.15g}" for v in vector] for vector in vectors]
        return pd.DataFrame(dict(zip(TAGS, map(pd.Series, words), strict=False))).fillna("")
    wanted = column_name(selected or "")
    expected = [name for names in HEADERS.values() for name in names]
    expected += [wanted] if wanted and not wanted.isdigit() else []
    table = read_table(path, expect=expected, header=None, comment="# ")
    if list(table.columns[:1]) == ["1"] and len(table) == n_takes + 1:
        first, rest = table.iloc[0], table.iloc[1:]
        if not any((rest[column] == first[column]).any() for column in table):
            table = rest  # a header of unknown names
    found = {
        tag: table[present[0]]
        for tag, names in HEADERS.items()
        if (present := [name for name in names if name in table])
    }
    if wanted:
        found["label"] = table[chosen_column(table, wanted, path)]
    elif table.shape[1] == 1:
        found = found or {"label": table.iloc[:, 0]}
    elif not found.keys() & set(TAGS):
        raise InputError(
            f"{path} has the columns {', '.join(table.columns[:12])}. "
            f"Choose the one with the labels, as in {path.name}:{table.columns[-1]}."
        )
    return pd.DataFrame(found).replace("n/a", "")


def _by_file(
    table: pd.DataFrame, takes: list[Segment], rows: Sequence[Row], path: Path
) -> pd.DataFrame:
    """The table's rows for these takes. A file may be listed with folders, or with no ending."""
    lines = defaultdict(list)
    for line, name in table["file"].items():
        lines[PureWindowsPath(name.casefold()).parts].append(line)
    files = defaultdict(list)
    for take in takes:
        file = main_path(split_reference(rows[take.row].path or "")[0])
        files[file if file.name == take.source else file / take.source].append(take)
    chosen = []
    for file, own in files.items():
        parts = tuple(part.casefold() for part in file.parts)
        spellings = [(*parts[:-1], name) for name in (parts[-1], file.stem.casefold())]
        endings = [spelling[depth:] for depth in range(len(parts)) for spelling in spellings]
        found = next((lines[ending] for ending in endings if ending in lines), [])
        if len(found) not in (1, len(own)):
            raise InputError(
                f"{path} has {len(found)} rows for {file.name}. "
                "List each file once, or once for each of its trials."
            )
        chosen += found * (len(own) // len(found))
    return table.loc[chosen]
