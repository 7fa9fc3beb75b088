"""Tables of results as tab-separated text that is safe to open in a spreadsheet."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from tracemill.io.results.atomic import write_text

FORMULA_STARTS = ("=", "+", "-", "@")


def write_spreadsheet(
    path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, object]]
) -> None:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(_field, columns))
    writer.writerows([_field(row.get(column)) for column in columns] for row in rows)
    write_text(path, text.getvalue())


def _field(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if not isinstance(value, str):
        return value
    line = " ".join(value.split())
    return f"'{line}" if line.startswith(FORMULA_STARTS) else line
