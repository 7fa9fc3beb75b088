"""The study's page, and `metrics.tsv` with the same numbers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import xarray as xr

from tracemill.report.catalogue import SECTIONS
from tracemill.report.pages import write_page
from tracemill.report.records import Cell, Table
from tracemill.report.spreadsheet import write_spreadsheet
from tracemill.report.standings import Column, Standing, rank_sessions
from tracemill.report.wording import MISSING
from tracemill.settings.report import ReportSettings

LEADING_COLUMNS = ("session", "status", "verdict", "checks", "outlier_in", "failed_step", "cause")
RUNNING_COSTS = ("wall_s", "cpu_s", "peak_mb")
"""They describe the machine rather than the recording, and would differ between equal runs."""


def write_index(
    results: Path,
    sessions: Mapping[str, dict[str, Any]],
    pooled: xr.Dataset | None,
    pooled_skipped: str,
    settings: ReportSettings,
) -> None:
    """Write `index.html` and `metrics.tsv` from each session's metrics and the pooled classifier."""
    standings, columns = rank_sessions(sessions)
    rows = [_flat_metrics(standing) for standing in standings]
    steps = [section.step for section in SECTIONS]
    measured = dict.fromkeys(name for row in rows for name in row if name not in LEADING_COLUMNS)
    by_step = sorted(measured, key=lambda name: steps.index(name.partition(".")[0]))
    write_spreadsheet(results / "metrics.tsv", [*LEADING_COLUMNS, *by_step], rows)
    write_page(
        results / "index.html",
        "index.html",
        counts=Counter(standing.verdict for standing in standings),
        unusual=sum(bool(standing.unusual) for standing in standings),
        failures=[standing for standing in standings if standing.failed],
        table=_session_table(standings, columns),
        pictures=[],
        pooled=None,
        pooled_skipped=pooled_skipped,
    )


def _flat_metrics(standing: Standing) -> dict[str, object]:
    leading = (
        standing.name,
        "failed" if standing.failed else "ok",
        "" if standing.failed else standing.verdict,
        "; ".join(standing.concerns),
        "; ".join(f"{step}.{headline.metric}" for step, headline in standing.unusual),
        standing.failure.get("step", ""),
        standing.failure.get("cause", ""),
    )
    return dict(zip(LEADING_COLUMNS, leading, strict=True)) | {
        f"{section.step}.{name}": value
        for section in SECTIONS
        for name, value in standing.metrics.get(section.step, {}).items()
        if isinstance(value, int | float) and name not in RUNNING_COSTS
    }


def _session_table(standings: Sequence[Standing], columns: Sequence[Column]) -> Table:
    rows = [
        [
            _name_cell(standing),
            Cell(standing.verdict, standing.urgency, mark=f"badge {standing.verdict}"),
            Cell(_what_to_look_at(standing), mark="prose"),
            *(_number_cell(standing, column) for column in columns),
        ]
        for standing in standings
    ]
    return Table(
        "",
        "Failures and outliers come first. A shaded number is far from those of the other sessions. "
        "Click a heading to sort.",
        ["Session", "Verdict", "Look at", *(headline.label for _, headline in columns)],
        rows,
    )


def _name_cell(standing: Standing) -> Cell:
    page = f"sessions/{quote(standing.name, safe='')}/report.html"
    return Cell(standing.name, link="#failures" if standing.failed else page)


def _what_to_look_at(standing: Standing) -> str:
    if standing.failed:
        return f"Stopped at: {standing.failure.get('step', 'unknown step')}"
    unusual = [f"{headline.label} (outlier)" for _, headline in standing.unusual]
    return ", ".join([*standing.concerns, *unusual])


def _number_cell(standing: Standing, column: Column) -> Cell:
    if column not in standing.numbers:
        return Cell(MISSING, float("nan"))
    key = standing.numbers[column]
    return Cell(key.text, key.value, mark="outlier" if column in standing.unusual else "")
