"""The top of a text recording: its titles, its header, and how its numbers are written."""

import re
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tracemill.errors import InputError
from tracemill.io.read_errors import Unstated
from tracemill.io.text.numbers import MISSING, NUMBER, TIME_NAME, decimal_mark
from tracemill.io.text.table import HEAD_LINES, SPACES, encoding_of, find_delimiter, split_line

CellKind = Literal["number", "clock", "text", "blank"]

HEAD_BYTES = 1 << 16
REGULAR_SHARE = 0.8
"""The share of a column's cells that must be of one kind."""
JUDGED_CELLS = 4000
"""Enough cells to judge a file by, however wide its rows are."""
CLOCK_TIME = re.compile(r"(\d{1,2}):(\d\d):(\d\d(?:[.,]\d+)?)")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d{2,4}")
DRESSED_NUMBER = re.compile(r"\(?[+-]?\d[\d.,]*\s?(\)|-|%|[µμum]?V)")
MEASURED = re.compile(r"-\d.*|\d*[.,]\d+.*")
"""A negative or fractional number, which no one uses as a column's name."""
STATED_RATE = re.compile(
    r"(?i)\b(?:sampl\w*[ _]?(?:rate|freq\w*)|fs)(?:[ _]*[(\[]?(k?hz)[)\]]?)?[\s:=,;\"]+"
    r"(\d+(?:\.\d+|,\d{1,2}(?!\d))?)(?![.,]?\d)[\s,;\"]*(k?hz)?"
)
SETTING = re.compile(r".(=|:(\s|\d\d|$))")
"""As in `gain=2` or `Subject: 4`, and not in a channel's name such as `EEG:Fp1` or `=A1`."""
COMMA_NUMBER = re.compile(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?")
ONLY_A_FRACTION = re.compile(r"^-0,|,0\d|^[^,]*$")
"""Signs of a decimal comma: no whole number is written -0 or 05, and no row lacks a column."""
UNIT = re.compile(
    r"(?i)[(\[]?([munµμ]?(v|volts?|s|sec|a)|p[av]|(micro|milli)volts?|g|°c|k?hz|db|%|m/s.?2?|-)[)\]]?"
)


class NoNumbers(InputError):
    """The file is prose, or a table of something else."""


@dataclass(frozen=True)
class Head:
    """`first_line` counts the lines above the numbers. `names` is empty with no header.

    A column's kind is "blank" until its first value is seen, which may be far down the file.
    """

    encoding: str
    delimiter: str
    decimal: str
    comment: str | None
    first_line: int
    names: list[str]
    units: list[str]
    kinds: list[CellKind]
    rate_hz: float | None


def read_head(path: Path, n_channels: int | None) -> Head:
    encoding, lines = _top_lines(path)
    filled = [line.strip(" ") for line in lines if line.strip(" \t;,") and line[0] not in "#%"]
    delimiter = find_delimiter(filled)
    if delimiter == "," and _commas_are_decimal(filled, n_channels, path):
        delimiter = "\t"
    rows = {
        index: cells
        for index, line in enumerate(lines)
        if any(cells := split_line(line, delimiter))
    }
    data = _data_rows({i: cells for i, cells in rows.items() if lines[i][0] not in "#%"}, path)
    first, width = min(data), statistics.mode(map(len, reversed(data.values())))
    above = [cells for index, cells in rows.items() if index < first]
    used = statistics.median_low(map(_used_width, data.values()))
    names, units = _header(above, max(map(len, data.values())), used, delimiter == SPACES)
    if any(NUMBER.fullmatch(name) and MEASURED.fullmatch(name) for name in names):
        line = max(index for index in rows if index < first) + 1
        raise InputError(
            f"{path}, line {line}: '{lines[line - 1][:60]}' is neither a header nor a row of "
            "numbers. Correct or remove it."
        )
    kinds = [
        column_kind([cells[column] for cells in data.values() if column < len(cells)])
        for column in range(max(width, len(names)))
    ]
    written = [cell for row in data.values() for cell in row]
    # Where a semicolon separates the values, a comma in them can only be the decimal mark.
    comma = delimiter == ";" and not any("." in cell for cell in written)
    decimal = "," if comma else decimal_mark(written, path)
    # Unless it is seen to start comments, # is a spreadsheet's error and must not hide a row.
    marked = [line for line in lines if "#" in line]
    comment = "#" if marked and all(line.startswith("# ") for line in marked) else None
    rate_hz = _stated_rate("\n".join(lines[:first]))
    return Head(encoding, delimiter, decimal, comment, first, names, units, kinds, rate_hz)


def _top_lines(path: Path) -> tuple[str, list[str]]:
    with path.open("rb") as file:
        encoding = encoding_of(file.read(HEAD_BYTES))
    if not encoding:
        raise InputError(f"{path} is not text. For bare samples fill `dtype` in the sheet.")
    with path.open(encoding=encoding, errors="replace") as file:
        lines = [
            line.rstrip("\n")
            for line in (*(file.readline() for _ in range(8)), *file.readlines(HEAD_BYTES))
        ]
    return encoding, lines[:HEAD_LINES]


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


def _cell_kind(cell: str) -> CellKind:
    if NUMBER.fullmatch(cell) and not DOTTED_DATE.fullmatch(cell):
        return "number"
    if cell.lower() in MISSING:
        return "blank"
    return "clock" if CLOCK_TIME.search(cell) or ISO_DATE.match(cell) else "text"


def column_kind(cells: list[str]) -> CellKind:
    """A column of numbers stays one despite a few typing errors, so that those are reported."""
    kinds = ["number" if DRESSED_NUMBER.fullmatch(cell) else _cell_kind(cell) for cell in cells]
    kinds = [kind for kind in kinds if kind != "blank"]
    if not kinds:
        return "blank"
    for kind in ("number", "clock"):
        if kinds.count(kind) >= REGULAR_SHARE * len(kinds):
            return kind
    return "text"


def _used_width(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells) if cell) + 1


def _data_rows(rows: dict[int, list[str]], path: Path) -> dict[int, list[str]]:
    """The rows from the first that has numbers wherever the later rows have them."""
    later = list(rows.values())[len(rows) // 2 :]
    later = later[: max(JUDGED_CELLS // max(map(len, later), default=1), 3)]
    width = max(map(len, later), default=0)
    columns = [[cells[c] for cells in later if c < len(cells) and cells[c]] for c in range(width)]
    judged = {c: column_kind(cells) for c, cells in enumerate(columns) if cells}
    kinds = {c: "number" if kind == "blank" else kind for c, kind in judged.items()}
    regular = [c for c, cells in enumerate(columns) if len(cells) >= REGULAR_SHARE * len(later)]
    for index, cells in rows.items() if "number" in kinds.values() else ():
        found = [(kinds.get(c), _cell_kind(cell)) for c, cell in enumerate(cells) if cell]
        is_data = all(usual in (kind, "text", None) or kind == "blank" for usual, kind in found)
        is_full = len(cells) > max(regular, default=0) and any(k != "text" for _, k in found)
        is_full = is_full and not all(UNIT.fullmatch(cell) for cell in cells if cell)
        if is_data and is_full and not _numbers_columns(cells, later):
            return {later: cells for later, cells in rows.items() if later >= index}
    raise NoNumbers(
        f"{path} has no rows of numbers in its first {HEAD_LINES} lines. Is it a recording?"
    )


def _numbers_columns(cells: list[str], later: list[list[str]]) -> bool:
    """Whether a row is the header `0,1,2` that pandas writes above fractional numbers."""
    labels = cells[1:] if not cells[0] else cells
    counting = len(labels) > 1 and labels == [str(number) for number in range(len(labels))]
    return counting and not any(row[-1].lstrip("-").isdigit() for row in later)


def _header(
    above: list[list[str]], width: int, used: int, spaced: bool
) -> tuple[list[str], list[str]]:
    """The column names and units, from the one or two lines above the numbers."""
    fitting = []
    for cells in reversed(above[-2:]):
        cells = [cells[0].lstrip("#% "), *cells[1:]]
        cells = cells[1:] if len(cells) > width and not cells[0] else cells
        is_setting = SETTING.search(cells[0]) or STATED_RATE.match(" ".join(cells))
        is_title = width == 1 and len(cells[0].split()) > 2 and cells[0][-1] not in ")]"
        # Rows may omit an empty last column, such as one of notes.
        widest = (
            len(cells)
            if width > 1 and not spaced and any(map(TIME_NAME.fullmatch, cells))
            else width
        )
        if is_setting or is_title or not any(cells) or not used <= _used_width(cells) <= widest:
            break
        fitting.append(cells)
    if len(fitting) == 2 and all(UNIT.fullmatch(cell) for cell in fitting[0] if cell):
        return fitting[1], [cell.strip("()[]") for cell in fitting[0]]
    return (fitting[0] if fitting else []), []


def _stated_rate(titles: str) -> float | None:
    """A rate in the lines above the table, if they also give its unit."""
    found = STATED_RATE.search(titles)
    if not found or not (unit := found[1] or found[3]):
        return None
    return float(found[2].replace(",", ".")) * (1e3 if unit.lower() == "khz" else 1.0) or None
