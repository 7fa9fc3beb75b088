"""The top of a text recording: where its run of like rows begins, and how those are written."""

import io
import re
import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from tracemill.errors import InputError
from tracemill.io.limits import MAX_LINE_CHARACTERS, MAX_SPIKE_ROWS, refuse_past
from tracemill.io.read_errors import Unstated
from tracemill.io.text.cells import REGULAR_SHARE, CellKind, cell_kind, column_kind
from tracemill.io.text.decoding import encoding_of
from tracemill.io.text.numbers import NUMBER, decimal_mark
from tracemill.io.text.spreadsheets import is_text, pages_of
from tracemill.io.text.table import HEAD_LINES, SPACES, find_delimiter, split_line
from tracemill.io.text.titles import UNIT, Cells, Titles, read_titles, used_width
from tracemill.messages import suggestion

HEAD_BYTES = 1 << 16
FEWEST_LINES = 8
"""So many are looked at, however long they are."""
JUDGED_CELLS = 4000
"""Enough cells to judge a file by, however wide its rows are."""
SHORTEST_RUN = 3
"""Fewer rows of numbers with lines of text below them are part of the header."""
MEASURED = re.compile(r"-\d.*|\d*[.,]\d+.*")
"""A negative or fractional number, which no one uses as a column's name."""
UNIX_TIME = re.compile(r"[1-3]\d{9}(\d{3})*(\.\d*)?|[1-3]\.\d+[eE]\+?(09|9|12)")
ZERO = re.compile(r"0([.,]0*)?([eE][+-]?0+)?")
COMMA_NUMBER = re.compile(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?")
ONLY_A_FRACTION = re.compile(r"^-0,|,0\d|^[^,]*$")
"""Signs of a decimal comma: no whole number is written -0 or 05, and no row lacks a column."""


class NoNumbers(InputError):
    """The file is prose, or a table of something else."""


@dataclass(frozen=True)
class Head:
    """`first_line` counts the lines above the samples, and `keys` holds how those lines begin.

    A column's kind is "blank" until its first value is seen, which may be far down the file.
    `used` is how many columns a usual row fills.
    """

    delimiter: str
    decimal: str
    first_line: int
    keys: frozenset[str]
    kinds: list[CellKind]
    used: int
    titles: Titles


def open_lines(path: Path, page: str | None = None) -> tuple[IO[str], list[str]]:
    """A file's text, or that of one of its worksheets; and the names of those, this one first."""
    if is_text(path):
        with path.open("rb") as file:
            encoding = encoding_of(file.read(HEAD_BYTES))
        if not encoding:
            raise InputError(f"{path} is not text. For bare samples fill `dtype` in the sheet.")
        return path.open(encoding=encoding, errors="replace"), [""]
    pages = dict(pages_of(path, MAX_SPIKE_ROWS)) or {"": ""}
    name = page or max(pages, key=lambda name: len(pages[name]))
    if name not in pages:
        raise InputError(f"{path} has no worksheet '{page}'. {suggestion(name, pages)}")
    return io.StringIO(pages[name]), list(dict.fromkeys([name, *pages]))


def read_head(file: IO[str], path: Path, n_channels: int | None) -> Head:
    lines = _top_lines(file, path)
    filled = [line.strip(" ") for line in lines if line.strip(" \t;,") and line[0] not in "#%"]
    delimiter = find_delimiter(_alike(filled)) if is_text(path) else "\t"
    if delimiter == "," and _commas_are_decimal(filled, n_channels, path):
        delimiter = "\t"
    rows = {at: cells for at, line in enumerate(lines) if any(cells := split_line(line, delimiter))}
    data = _data_rows({i: cells for i, cells in rows.items() if lines[i][0] not in "#%"}, path)
    first, width = min(data), statistics.mode(map(len, reversed(data.values())))
    above = [cells for index, cells in rows.items() if index < first and not _are_zeros(cells)]
    starts = {cells[0] for cells in above if cell_kind(cells[0]) == "text"} - {data[first][0]}
    keys = frozenset(key for key in starts if any(map(str.isalpha, key)))
    data = {index: cells for index, cells in data.items() if cells[0] not in keys}
    valued = [cells for cells in data.values() if "number" in map(cell_kind, cells)]
    used = statistics.median_low(map(used_width, valued or data.values()))
    titles = read_titles(above, max(map(len, data.values())), used, delimiter == SPACES)
    if any(NUMBER.fullmatch(name) and MEASURED.fullmatch(name) for name in titles.names):
        line = max(index for index in rows if index < first) + 1
        raise InputError(
            f"{path}, line {line}: '{lines[line - 1][:60]}' is neither a header nor a row of "
            "numbers. Correct or remove it."
        )
    if titles.has_counts and len(data) > 1 and all(c.isdecimal() for c in data[first] if c):
        del data[first]
        first += 1
    width = max(statistics.mode(map(len, valued[::-1])) if valued else width, len(titles.names))
    kinds = [
        column_kind([cells[column] for cells in data.values() if column < len(cells)])
        for column in range(width)
    ]
    written = [cell for row in data.values() for cell in row]
    # Where a semicolon separates the values, a comma in them can only be the decimal mark.
    comma = delimiter == ";" and not any("." in cell for cell in written)
    decimal = "," if comma else decimal_mark(written, path)
    return Head(delimiter, decimal, first, keys, kinds, used, titles)


def _top_lines(file: IO[str], path: Path) -> list[str]:
    lines, size = list[str](), 0
    while len(lines) < HEAD_LINES and (size < HEAD_BYTES or len(lines) < FEWEST_LINES):
        if not (line := file.readline(MAX_LINE_CHARACTERS + 1)):
            break
        refuse_past(
            MAX_LINE_CHARACTERS,
            len(line),
            "characters or more in a line",
            path,
            "Save time down the rows.",
        )
        lines.append(line.rstrip("\n"))
        size += len(line) * (len(lines) > 1)
    file.seek(0)
    return lines


def _alike(lines: list[str]) -> list[str]:
    """The lines with the commonest count of separators. Those that are markers have others."""
    counts = [sum(map(line.count, "\t;,|")) for line in lines]
    usual = Counter(counts[len(counts) // 2 :]).most_common(1)
    alike = [line for line, count in zip(lines, counts, strict=True) if count == usual[0][0]]
    # In one column of numbers, only the fractions have a decimal comma.
    return alike if usual and usual[0][0] else lines


def _commas_are_decimal(filled: list[str], n_channels: int | None, path: Path) -> bool:
    """Whether rows such as `12,5` are one number each. Raises if they could as well be two."""
    numbers = [line for line in filled if NUMBER.fullmatch(line.split(",")[0])]
    if not numbers or not all(map(COMMA_NUMBER.fullmatch, numbers)):
        return False
    above = filled[: filled.index(numbers[0])]
    if above and len([cell for cell in split_line(above[-1], ",") if cell]) == 2:
        return False
    if any(map(ONLY_A_FRACTION.search, numbers)) or n_channels == 1:
        return True
    if n_channels:
        return False
    raise Unstated(
        f"{path}: '{numbers[0]}' could be one number with a decimal comma, or two channels. "
        "Set `channels` to 1 or 2 in the sheet.",
        "channels",
    )


def _are_zeros(cells: Cells) -> bool:
    """A date among them is that of time 0, in whichever zone."""
    zeros = [bool(ZERO.fullmatch(cell)) for cell in cells if cell and cell_kind(cell) != "clock"]
    return len(zeros) > 1 and all(zeros)


def _data_rows(rows: dict[int, Cells], path: Path) -> dict[int, Cells]:
    """The rows from the first run that has numbers wherever the later rows have them."""
    later = _later_rows(rows)
    width = max(map(len, later), default=0)
    columns = [[cells[c] for cells in later if c < len(cells) and cells[c]] for c in range(width)]
    judged = {c: column_kind(cells) for c, cells in enumerate(columns) if cells}
    kinds = {c: "number" if kind == "blank" else kind for c, kind in judged.items()}
    regular = {c for c, cells in enumerate(columns) if len(cells) >= REGULAR_SHARE * len(later)}
    # Above Unix times, a row of zeros is no sample.
    is_stamped = any(UNIX_TIME.fullmatch(cell) for cells in later[:1] for cell in cells)
    lines = list(rows)
    for place, line in enumerate(lines) if "number" in kinds.values() else ():
        cells, following = rows[line], [rows[at] for at in lines[place : place + SHORTEST_RUN + 1]]
        is_title = all(UNIT.fullmatch(cell) for cell in cells if cell)
        if _is_like(cells, kinds, regular) and not (
            is_title
            or _numbers_columns(cells, later)
            or _leads_titles(following)
            or (is_stamped and _are_zeros(cells))
        ):
            return {line: rows[line] for line in lines[place:]}
    raise NoNumbers(
        f"{path} has no rows of numbers in its first {HEAD_LINES} lines. Is it a recording?"
    )


def _later_rows(rows: dict[int, Cells]) -> list[Cells]:
    """Some of the later half of the rows that hold a number, and are no `key=value`."""
    valued = [
        cells
        for cells in rows.values()
        if "number" in map(cell_kind, cells) and not cells[0].endswith(("=", ":"))
    ]
    later = valued[len(valued) // 2 :]
    return later[: max(JUDGED_CELLS // max(map(len, later), default=1), 3)]


def _is_like(cells: Cells, kinds: Mapping[int, str], regular: set[int]) -> bool:
    """Whether a row fills the `regular` columns, with cells of the columns' kinds.

    Text at its start is a key, unless every row has some there.
    """
    found = {c: cell_kind(cell) for c, cell in enumerate(cells) if cell}
    if found.get(0) == "text" and 0 not in regular:
        return False
    fits = all(kinds.get(c) in (kind, "text", None) or kind == "blank" for c, kind in found.items())
    return fits and len(cells) > max(regular, default=0) and set(found.values()) != {"text"}


def _leads_titles(rows: list[Cells]) -> bool:
    """Whether a few whole numbers, such as a version or a size, are followed by lines of text."""
    is_text = [all(cell_kind(cell) == "text" for cell in cells if cell) for cells in rows]
    run = is_text.index(True) if True in is_text else len(rows)
    are_whole = all(cell.isdecimal() for cells in rows[:run] for cell in cells if cell)
    return are_whole and is_text[run : run + 2] == [True, True]


def _numbers_columns(cells: Cells, later: list[Cells]) -> bool:
    """Whether a row is the header `0,1,2` that pandas writes above fractional numbers."""
    labels = cells[1:] if not cells[0] else cells
    counting = len(labels) > 1 and labels == [str(number) for number in range(len(labels))]
    return counting and not any(row[-1].lstrip("-").isdigit() for row in later)
