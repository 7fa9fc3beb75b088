"""Writing a new study's config folder."""

import csv
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tracemill.errors import InputError
from tracemill.messages import listed
from tracemill.pipeline.workers import forkserver
from tracemill.settings.sheet import Row
from tracemill.study import paths
from tracemill.study.load_sheet import FEEDS

TEMPLATE = paths.BUNDLE / "config" / "template.yaml"
NAMED_FILES = 5
"""Of the files that are left out for one reason, so many are named."""


def start_study(raw: Path) -> str:
    """Write whichever of the sheet and the config is absent, and say what to do next."""
    from tracemill.study.discover import scan_folder, with_patterns

    if not raw.is_dir():
        raise InputError(f"{raw} is not a folder. Name the folder that holds the recordings.")
    if Path.cwd().resolve().is_relative_to(raw.resolve()):
        raise InputError(
            f"This folder lies inside {raw.resolve()}, and Tracemill never writes into a raw "
            "folder. Make a folder for the study somewhere else, and run the command there."
        )
    if paths.sheet().exists():
        raise InputError(
            f"{paths.sheet()} exists, and was left as it is. "
            "Add lines to it, or run the command in another folder."
        )
    forkserver.preload(["tracemill.study.examine"])
    raw = Path(os.path.normpath(raw.absolute()))
    found, left_out = scan_folder(raw, _in_workers)
    omissions = [
        f"Left out ({reason}): {listed((file.relative_to(raw) for file in files), NAMED_FILES)}."
        for reason, files in left_out.items()
    ]
    rows = [_from_here(row) for row in with_patterns(found)]
    if not rows:
        problem = f"{raw} holds no recording that Tracemill knows. See docs/formats.md."
        raise InputError("\n".join([problem, *omissions]))
    columns = [name for name in Row.model_fields if any(name in row for row in rows)]
    paths.SHEET.parent.mkdir(exist_ok=True)
    with paths.SHEET.open("x", encoding="utf-8", newline="") as sheet:
        writer = csv.DictWriter(sheet, columns, delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    lines = [f"Wrote {paths.SHEET}, with {len(rows)} line{'s' * (len(rows) != 1)}."]
    if not paths.CONFIG.exists():
        shutil.copyfile(TEMPLATE, paths.CONFIG)
        lines.append(f"Wrote {paths.CONFIG}.")
    lines += omissions
    if blank := [name for name in columns if any(row.get(name) == "" for row in rows)]:
        lines.append(f"The files do not tell everything. Fill in the sheet's {', '.join(blank)}.")
    return "\n".join([*lines, "Next: `tracemill check`, then `tracemill run`."])


def _in_workers(function: Callable[[list[Any]], list[Any]], items: list[Any]) -> list[Any]:
    """A file that crashes its reader is found by halving, and is left for `check` to report."""
    try:
        return forkserver.call(f"{function.__module__}:{function.__name__}", items) if items else []
    except forkserver.WorkerFailed:
        if len(items) == 1:
            return [None]
    half = len(items) // 2
    return _in_workers(function, items[:half]) + _in_workers(function, items[half:])


def _from_here(row: dict[str, str]) -> dict[str, str]:
    """Paths inside the study's folder become relative, so that the folder can be moved."""
    here = f"{Path.cwd()}{os.sep}"
    return {
        name: value.removeprefix(here) if name in FEEDS and FEEDS[name].names_file else value
        for name, value in row.items()
    }


def copy_demo(folder: Path) -> None:
    """A folder that already holds a demo keeps it as it is, edits included."""
    from tracemill.study.load_config import load_config

    wanted = (paths.CONFIG, paths.SHEET)
    if any((folder / path).exists() for path in wanted):
        if not load_config(folder / paths.CONFIG).demo:
            raise InputError(f"{folder} holds another study. Name a new folder for the demo.")
        return
    (folder / paths.CONFIG).parent.mkdir(parents=True, exist_ok=True)
    for path in wanted:
        shutil.copyfile(paths.BUNDLE / path, folder / path)
