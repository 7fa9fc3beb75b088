"""The body of a text recording. Runs of like rows are samples, and pandas parses those in blocks.

What lies between them is a comment, a marker, or the header again. What follows them is a footer,
or another table. Anything else is a damaged row, and is reported.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from tracemill.core.arrays import Floats, Mask
from tracemill.errors import InputError
from tracemill.io.limits import MAX_EVENTS, MAX_LINE_CHARACTERS, MAX_SEGMENTS, refuse_past
from tracemill.io.text.cells import cell_kind, clock_seconds, column_kind
from tracemill.io.text.column_types import COUNTER_NAME
from tracemill.io.text.header import UNIX_TIME, Head
from tracemill.io.text.numbers import TIME_NAME, to_numbers
from tracemill.io.text.table import HEAD_LINES, SPACES, split_line
from tracemill.io.text.titles import Cells, Titles, read_titles, used_width

BLOCK_VALUES = 1 << 20
CHARACTERS_A_VALUE = 4
COMMENT = re.compile(r"%|#(?![A-Z/0]+[!?]|N/A|#+(\W|$))")
"""How a comment begins, and a spreadsheet's error such as `#DIV/0!` does not."""
CUT_NUMBER = re.compile(r"[+-]|[\d.,+-]+[eE][+-]?")
MARKER_SIGN = re.compile(r"(?:^|\s)#[*\d]*\s+")
"""What stands before each comment at the end of a row: for all channels, or for one."""


class Marker(NamedTuple):
    """`stamps` holds the row's values if it has times of its own, and then `sample` precedes it."""

    sample: int
    label: str
    stamps: Floats | None = None


@dataclass
class Body:
    """What lies among the samples. `restarts` holds each later header by the sample below it."""

    markers: list[Marker] = field(default_factory=list)
    restarts: dict[int, Titles] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class _Line(NamedTuple):
    number: int
    text: str
    cells: Cells
    after_blank: bool


def _worded(frame: pd.DataFrame) -> list[int]:
    return [at for at, dtype in enumerate(frame.dtypes.tolist()) if dtype.kind not in "fiu"]


def _is_stamp(cell: str) -> bool:
    return cell_kind(cell) == "clock" or bool(UNIX_TIME.fullmatch(cell))


class Parser:
    """Reads a file once. `body` is whole when `blocks` has ended."""

    def __init__(self, head: Head, path: Path) -> None:
        self.head, self.path, self.body = head, path, Body()
        self.width, self.n_samples = len(head.kinds), 0
        self.unlike: list[_Line] = []
        self.found: dict[int, list[Titles | str]] = {}
        self.after_blank = self.has_ended = False

    def blocks(self, file: IO[str]) -> Iterator[Floats]:
        """Blocks of samples as floats: clock times in seconds, and text as NaN."""
        for _ in range(self.head.first_line):
            file.readline()
        number = self.head.first_line + 1
        while not self.has_ended and (text := file.read(BLOCK_VALUES * CHARACTERS_A_VALUE)):
            text += (rest := file.readline(MAX_LINE_CHARACTERS + 1))
            refuse_past(
                MAX_LINE_CHARACTERS, len(rest), "characters in a line", self.path, "Mend it."
            )
            text = text if text.endswith("\n") else self._without_cut_row(text)
            lines = range(number, number + text.count("\n"))
            frame = self._tidy_frame(text, lines)
            yield self._samples(self._sorted_frame(text, number) if frame is None else frame)
            self.after_blank = text.endswith("\n\n")
            number = lines.stop
        self._explain_footer()

    def _without_cut_row(self, text: str) -> str:
        """End the last line, or drop it if it is less than the row before, as after a crash."""
        whole, _, last = text.rpartition("\n")
        if not whole:
            return f"{text}\n"
        lines = whole.rpartition("\n")[2], last
        before, row = (split_line(line, self.head.delimiter) for line in lines)
        if not any(row) or not any(before) or cell_kind(row[0]) == "text":
            return f"{text}\n"
        is_short = used_width(row) < min(used_width(before), self.head.used)
        lost_stamp = len(row) == len(before) and _is_stamp(before[-1]) and not _is_stamp(row[-1])
        if not (is_short or lost_stamp or CUT_NUMBER.fullmatch(row[-1])):
            return f"{text}\n"
        self.body.notes.append(f"The last row, '{last[:40]}', is cut short and is left out.")
        return f"{whole}\n"

    def _explain_footer(self) -> None:
        """Lines below the samples are a footer if they start with words. Others are damaged."""
        valued = [line for line in self.unlike if "number" in map(cell_kind, line.cells)]
        for line in () if self._is_another_table() else valued:
            if cell_kind(line.cells[0]) != "text":
                self._refuse(line)
        if valued or self.has_ended:
            first = self.unlike[0]
            self.body.notes.append(
                f"The samples end above line {first.number:,}, '{first.text[:40]}'. "
                "The rest is not read."
            )

    def _is_another_table(self) -> bool:
        """It is set off by an empty line or by a header, and starts with words."""
        lines = self.unlike
        is_set_off = len(lines) > 1 and (lines[0].after_blank or self._has_keys())
        return is_set_off and "number" not in map(cell_kind, lines[0].cells)

    def _has_keys(self) -> bool:
        return any(line.cells[0] in self.head.keys for line in self.unlike)

    def _frame(self, text: str) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if self.head.delimiter == SPACES else self.head.delimiter,
            header=None,
            names=range(self.width + 1),
            index_col=False,
            decimal=self.head.decimal,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )

    def _tidy_frame(self, text: str, lines: range) -> pd.DataFrame | None:
        """The rows, if all are samples or stamped markers. This is the quick way."""
        if (
            self.unlike
            or len(split_line(text[: text.index("\n")], self.head.delimiter)) > self.width + 1
        ):
            return None
        try:
            frame = self._frame(text)
        except pd.errors.ParserError:
            return None
        if len(frame) != len(lines) or frame[self.width].notna().any():
            return None
        worded = _worded(frame)
        if any(self.head.kinds[at] in ("number", "blank") for at in worded):
            return None
        frame.index += lines.start
        # A row of words alone is a title or a comment, unless it starts with a time.
        if worded:
            bare = frame.loc[frame.drop(columns=worded).isna().all(axis=1), worded]
            if any(cell_kind(str(row[0])) != "clock" for row in bare.dropna(how="all").to_numpy()):
                return None
        return frame

    def _sorted_frame(self, text: str, number: int) -> pd.DataFrame:
        """The rows that are like samples, with the others sorted out line by line."""
        kept = {}
        for at, line in enumerate(text.removesuffix("\n").split("\n"), number):
            cells = split_line(line, self.head.delimiter)
            if not any(cells) or (COMMENT.match(line) and cells[0] not in self.head.keys):
                self.after_blank |= not any(cells)
                continue
            if self._is_sample(cells):
                self._explain_unlike(at)
                if any(extra := cells[self.width :]):
                    self.found.setdefault(at, []).append(" ".join(extra))
                kept[at] = [cell.replace('"', "") for cell in cells[: self.width]]
            else:
                self.unlike.append(_Line(at, line, cells, self.after_blank))
                if len(self.unlike) > HEAD_LINES:
                    self._explain_unlike(at)
            self.after_blank = False
            if self.has_ended:
                kept.pop(at, None)
                break
        rows = ('"' + f'"{self.head.delimiter}"'.join(cells) + '"\n' for cells in kept.values())
        return self._frame("".join(rows)).set_axis(list(kept))

    def _is_sample(self, cells: Cells) -> bool:
        kinds = list(map(cell_kind, cells))
        pairs = list(zip(self.head.kinds, kinds, strict=False))
        if cells[0] in self.head.keys or any(
            usual == "number" and kind in ("text", "clock") for usual, kind in pairs
        ):
            return False
        extra = [kind for kind in kinds[self.width :] if kind != "blank"]
        is_titled = self.unlike and used_width(cells) < self.head.used and "clock" not in kinds
        return (
            extra[:1] != ["number"]
            and not is_titled
            and any(k != "text" for k, c in zip(kinds, cells, strict=True) if c)
        )

    def _explain_unlike(self, next_line: int) -> None:
        """Decide what the lines are that lie between two samples."""
        lines, head = self.unlike, self.head
        if not lines:
            return
        rows = [line.cells for line in lines]
        titles = read_titles(rows, self.width, head.used, head.delimiter == SPACES)
        is_same = titles.names[: head.used] in ([], head.titles.names[: head.used])
        if self._has_keys() and is_same and len(lines) <= HEAD_LINES:
            self.found.setdefault(next_line, []).append(titles)
        elif self._is_another_table():
            self.has_ended = True
            return
        else:
            for line in lines:
                if "number" in map(cell_kind, line.cells) or used_width(line.cells) >= head.used:
                    self._refuse(line)
                self.found.setdefault(next_line, []).append(" ".join(line.cells))
        self.unlike = []

    def _refuse(self, line: _Line) -> None:
        for cell, kind in zip(line.cells, self.head.kinds, strict=False):
            if kind == "number":
                to_numbers(pd.Series([cell], [line.number]), self.path, self.head.decimal)
        fault = (
            f"has more than {self.width} values"
            if len(line.cells) > self.width
            else "is unlike the rest"
        )
        raise InputError(f"{self.path}, line {line.number}: a row {fault}. Correct or remove it.")

    def _samples(self, frame: pd.DataFrame) -> Floats:
        """A frame's samples. Its markers, and what was found between its lines, go to `body`."""
        kinds, values = self.head.kinds, frame.to_numpy()[:, : self.width]
        worded = (
            [] if values.dtype.kind == "f" else [at for at in _worded(frame) if at < self.width]
        )
        if worded:
            values = values.copy()
            values[:, worded] = np.nan
        values = np.array(values, np.float64, order="C")
        filled = ~np.isnan(values)
        for at in worded:
            cells = frame[at].fillna("").astype(str).str.strip()
            filled[:, at] = cells != ""
            if kinds[at] == "blank" and filled[:, at].any():
                kinds[at] = column_kind(cells[filled[:, at]].tolist())
            if kinds[at] == "number":
                values[:, at] = to_numbers(cells, self.path, self.head.decimal)
            elif kinds[at] == "clock":
                values[:, at] = clock_seconds(cells)
        is_sample = self._take_markers(frame, values, filled)
        self.n_samples += int(is_sample.sum())
        refuse_past(MAX_EVENTS, len(self.body.markers), "markers", self.path, "Remove them.")
        refuse_past(MAX_SEGMENTS, len(self.body.restarts), "headers", self.path, "Split it.")
        return values if is_sample.all() else values[is_sample]

    def _take_markers(self, frame: pd.DataFrame, values: Floats, filled: Mask) -> Mask:
        """Which rows are samples. A column of text that most of those leave empty holds markers."""
        noted = [at for at, kind in enumerate(self.head.kinds) if kind == "text"]
        has_values = filled[:, self._signal_columns()].any(axis=1) if noted else np.True_
        noted = [at for at in noted if filled[has_values, at].sum() <= has_values.sum() / 2]
        is_noted = filled[:, noted].any(axis=1)
        is_sample = np.asarray(filled.any(axis=1) & (has_values | ~is_noted))
        samples_before = self.n_samples + np.append(0, np.cumsum(is_sample))
        for row in np.flatnonzero(is_noted).tolist():
            text = " ".join(str(frame.iat[row, at]) for at in noted if filled[row, at])
            self._mark(
                max(int(samples_before[row + 1]) - 1, 0),
                text,
                None if is_sample[row] else values[row].copy(),
            )
        for line, items in self.found.items():
            sample = int(samples_before[frame.index.searchsorted(line)])
            for item in items:
                if isinstance(item, Titles):
                    self.body.restarts[sample] = item
                else:
                    self._mark(sample, item)
        self.found = {}
        return is_sample

    def _signal_columns(self) -> list[int]:
        names = [*self.head.titles.names, *[""] * self.width]
        return [
            at
            for at, kind in enumerate(self.head.kinds)
            if kind in ("number", "blank")
            and not (TIME_NAME.fullmatch(names[at]) or COUNTER_NAME.fullmatch(names[at]))
        ]

    def _mark(self, sample: int, text: str, stamps: Floats | None = None) -> None:
        labels = filter(None, map(str.strip, MARKER_SIGN.split(text)))
        self.body.markers += [Marker(sample, label, stamps) for label in labels]
