"""The one table reader, for sheets, events and recordings as people and spreadsheets save them."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from tracemill.errors import InputError
from tracemill.io.limits import MAX_EVENTS, MAX_TABLE_BYTES, MAX_TABLE_CELLS, refuse_past
from tracemill.io.read_errors import reading
from tracemill.io.read_errors import require_file as require_file
from tracemill.io.text.decoding import read_text as read_text
from tracemill.io.text.spreadsheets import is_text, pages_of
from tracemill.messages import suggestion

SPACES = " "
"""The delimiter that stands for any run of white space."""
DELIMITERS = "\t;,|"
"""In order of preference: a tab or a semicolon is hardly ever part of a value, a comma often."""
SPACED_DECIMALS = r"^ *[+-]?\d+(,\d[\deE+-]*)?( +[+-]?\d+(,\d[\deE+-]*)?)+ *$"
NO_SEPARATORS = re.compile(rf'(?m)"[^"\n]*"|["\']|(?<=,)\t|{SPACED_DECIMALS}')
"""Quotations, a tab that pads a comma, and a row of decimal commas with spaces between them."""

HEAD_LINES = 200
"""How far down a header is looked for."""
SNIFFED_LINES = 20
COUNTED_BYTES = 4 << 20


def split_line(line: str, delimiter: str) -> list[str]:
    """One line's cells, stripped and unquoted."""
    if '"' in line:
        return next((cells for _, cells in _rows([line], 0, delimiter)), [])
    return list(map(str.strip, line.split(None if delimiter == SPACES else delimiter)))


def find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that cuts the later rows evenly. A single column counts as tab-separated."""
    later = lines[len(lines) // 2 :]
    sample = NO_SEPARATORS.sub("_", "\n".join(later[:: 1 + len(later) // SNIFFED_LINES]))
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    with suppress(csv.Error):
        if any(delimiter in sample for delimiter in DELIMITERS):
            return sniffer.sniff(sample, DELIMITERS).delimiter
    return SPACES if all(len(line.split()) > 1 for line in later) else "\t"


def column_name(cell: str) -> str:
    """A header cell in lower case, with underscores for spaces and no comment sign."""
    return re.sub(r"[\s-]+", "_", cell.lstrip("#% ").strip().lower())


def read_table(
    path: str | Path,
    *,
    expect: Collection[str] = (),
    header: bool | None = True,
    comment: str = "#",
    most_rows: int = MAX_EVENTS,
) -> pd.DataFrame:
    """A table as stripped text with "" for a blank, indexed by line number.

    Headers are as `column_name` gives them. The line with most of the names in `expect` is the
    header, so titles above it do no harm. If no line has any, the first full row is the header
    when `header` is true; otherwise the columns are called "1", "2" and so on.

    Of a spreadsheet, the first worksheet with such a header is read. A file of far more than
    `most_rows` rows is refused before it is parsed.
    """
    try:
        lines = _lines(Path(path), set(expect), comment, most_rows + HEAD_LINES)
        start, delimiter, named = _find_start(lines[:HEAD_LINES], set(expect), comment)
        body = ["" if line.startswith(comment) else line for line in lines[start + 1 :]]
        rows = dict(_rows([lines[start], *body, ""], start, delimiter))
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Check its quotation marks.") from error
    if not rows:
        raise InputError(f"{path} is empty. It needs a header and at least one row.")
    width = max(map(len, rows.values()))
    if named or header:
        names = [column_name(cell) for cell in rows.pop(next(iter(rows)))]
        names += [""] * (width - len(names))
    else:
        names = [str(number + 1) for number in range(width)]
    cells = [row + [""] * (width - len(row)) for row in rows.values()]
    table = pd.DataFrame(cells, index=list(rows), columns=names, dtype=object)
    return _named_columns(table, path)


def chosen_column(table: pd.DataFrame, selected: str, path: Path) -> str:
    """The column that `table.csv:name` selects, by its header or by its number from 1."""
    name = column_name(selected)
    if name in table:
        return name
    if name.isdecimal() and 0 < int(name) <= table.shape[1]:
        return str(table.columns[int(name) - 1])
    raise InputError(f"{path} has no column '{selected}'. {suggestion(name, table.columns)}")


def _lines(path: Path, known: set[str], comment: str, most_rows: int) -> list[str]:
    require_file(path)
    if is_text(path):
        _refuse_large(path, most_rows)
        return read_text(path, MAX_TABLE_BYTES).split("\n")
    first = None
    for _, text in pages_of(path, most_rows):
        lines = text.split("\n")
        if not known or _find_start(lines[:HEAD_LINES], known, comment)[2]:
            return lines
        first = first or lines
    return first or [""]


def _refuse_large(path: Path, most_rows: int) -> None:
    """Rows and cells are counted in the bytes, which takes no memory."""
    fix, n_rows, n_cells = "Is it the right file?", 0, 0
    refuse_past(MAX_TABLE_BYTES, path.stat().st_size, "bytes", path, fix)
    with reading(path), path.open("rb") as file:
        while block := file.read(COUNTED_BYTES):
            values = block.translate(None, b"\t;,|")
            n_cells += len(block) - len(values) + block.count(b"\n")
            n_rows += len(values.translate(None, b" \0").split())
            if n_rows > most_rows:
                raise InputError(
                    f"{path} has over {most_rows - HEAD_LINES:,} rows, the limit. {fix}"
                )
            refuse_past(MAX_TABLE_CELLS, n_cells, "cells or more", path, fix)


def _find_start(lines: list[str], known: set[str], comment: str) -> tuple[int, str, bool]:
    """The index of the first line to read, the delimiter, and whether a known name is on it."""
    headers = []
    for index, line in enumerate(lines if known else ()):
        for delimiter in (find_delimiter([line]), "\t"):
            names = [column_name(cell) for cell in split_line(line, delimiter) if cell]
            hits = len({name for name in names if {name, re.sub(r"_[^_,;|]*$", "", name)} & known})
            if hits and (delimiter != SPACES or hits == len(names)):
                # A comment that lists the columns yields to a real header.
                is_plain = not line.startswith(comment) and 2 * hits >= len(names)
                headers.append((is_plain, hits, len(names), -index, delimiter))
    if headers:
        return -max(headers)[-2], max(headers)[-1], True
    rows = ["" if line.startswith(comment) else line for line in lines]
    delimiter = find_delimiter([line for line in rows if line.strip(" \t;,")])
    widths = [min(sum(map(bool, split_line(line, delimiter))), 2) for line in rows]
    return widths.index(max(widths)), delimiter, False


def _rows(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds something, with its line number. A quoted cell may span lines."""
    if delimiter == SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    number = start + 1
    for row in reader:
        if row and row[-1].endswith("\n\n") and reader.line_num == len(lines):
            raise csv.Error(f"a quotation that opens on line {number} never closes")
        if any(cells := [cell.strip() for cell in row]):
            yield number, cells
        number = start + reader.line_num + 1


def _named_columns(table: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    """Drop empty unnamed columns and a leading one of row numbers; refuse other unclear ones."""
    for place, name in enumerate(table.columns):
        if name:
            continue
        filled = table.iloc[:, place][table.iloc[:, place] != ""]
        if len(filled) and not (place == 0 and filled.str.isdigit().all()):
            raise InputError(
                f"{path}, line {filled.index[0]}: '{filled.iloc[0]}' is in column {place + 1}, "
                "which has no header. Name the column, or quote a value that holds the separator."
            )
    table = table.loc[:, table.columns != ""]
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{path} has two columns called '{twice}'. Keep one.")
    return table
