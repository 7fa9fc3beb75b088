"""Spreadsheets and Parquet tables as tab-separated text, so that one set of rules reads all."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from tracemill.io.discovery.suffixes import reader_of
from tracemill.io.limits import MAX_TABLE_BYTES, MAX_TABLE_CELLS, refuse_past
from tracemill.io.read_errors import reading

DIMENSION = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d+)"')
"""The last cell of a worksheet, as its first lines state it."""
WITH_MERGES = (".xls", ".xlsx", ".xlsm")
"""Those whose merged cells calamine can tell."""
SAVE_AS_TEXT = "Save what is needed as CSV."


def is_text(path: Path) -> bool:
    return reader_of(path) not in ("spreadsheet", "parquet")


def pages_of(path: Path, most_rows: int) -> Iterator[tuple[str, str]]:
    """The name and the text of each visible worksheet that holds something."""
    refuse_past(MAX_TABLE_BYTES, path.stat().st_size, "bytes", path, SAVE_AS_TEXT)
    with reading(path):
        pages = _parquet if reader_of(path) == "parquet" else _worksheets
        for name, rows in pages(path, most_rows):
            text = io.StringIO()
            lines = ([_written(cell) for cell in row] for row in rows)
            csv.writer(text, delimiter="\t", lineterminator="\n").writerows(lines)
            if text.getvalue().strip('\t\n"'):
                yield name, text.getvalue()


def _parquet(path: Path, most_rows: int) -> Iterator[tuple[str, Iterable[Any]]]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level")]
        refuse_past(most_rows, file.metadata.num_rows, "rows", path, "Is it the right file?")
        refuse_past(
            MAX_TABLE_CELLS, file.metadata.num_rows * len(names), "cells", path, SAVE_AS_TEXT
        )
        columns = file.read(names, use_threads=False).to_pydict().values()
    yield "", [names, *zip(*columns, strict=True)]


def _worksheets(path: Path, most_rows: int) -> Iterator[tuple[str, Iterable[Any]]]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    _refuse_large(path)
    with CalamineWorkbook.from_path(path) as book:
        for page in book.sheets_metadata:
            if page.visible != SheetVisibleEnum.Visible or page.typ != SheetTypeEnum.WorkSheet:
                continue
            sheet = book.get_sheet_by_name(page.name)
            refuse_past(most_rows, sheet.height, "rows", path, "Is it the right file?")
            rows = sheet.to_python(skip_empty_area=False)
            # A cell that is merged downwards stands for each of its rows.
            merged = sheet.merged_cell_ranges if path.suffix.lower() in WITH_MERGES else None
            for (top, column), (bottom, _) in merged or ():
                for row in rows[top + 1 : bottom + 1] if column < len(rows[0]) else ():
                    row[column] = rows[top][column]
            yield page.name, (row[(sheet.start or (0, 0))[1] :] for row in rows)


def _refuse_large(path: Path) -> None:
    """A worksheet is held in memory as a full grid, however well it compresses."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        refuse_past(MAX_TABLE_BYTES, size, "bytes when unpacked", path, SAVE_AS_TEXT)
        for name in filter(re.compile("xl/worksheets/.*xml$").match, archive.namelist()):
            with archive.open(name) as page:
                if last := DIMENSION.search(page.read(4096)):
                    width = sum(26**at * (letter - 64) for at, letter in enumerate(last[1][::-1]))
                    refuse_past(MAX_TABLE_CELLS, width * int(last[2]), "cells", path, SAVE_AS_TEXT)


def _written(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).removesuffix(".0")
    return "" if cell is None else " ".join(str(cell).splitlines())
