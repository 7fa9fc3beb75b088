"""Which rows of a table belong to which file, by the names in one of its columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath

from tracemill.core.recording import Segment
from tracemill.io.discovery.file_sets import main_path
from tracemill.settings.sheet import Row, split_reference
from tracemill.spelling import group_key, label_key

FILE_HEADER = re.compile(r"(.*_)?(file|fname|path|recording)s?_?(name|path|id)?")


def by_file(segments: Iterable[Segment], rows: Sequence[Row]) -> dict[Path, list[Segment]]:
    """The segments of each file, in the session's order."""
    named: dict[tuple[int, str], list[Segment]] = defaultdict(list)
    for segment in segments:
        named[segment.row, segment.source].append(segment)
    files: dict[Path, list[Segment]] = defaultdict(list)
    for (row, source), own in named.items():
        file = main_path(split_reference(rows[row].path or "")[0])
        files[file if file.name == source else file / source] += own
    return files


def rows_naming(cells: Sequence[str], files: Collection[Path]) -> list[list[int]]:
    """For each file, the rows that name it: with or without folders, and with any ending or none.

    The name that gives most of the file's path wins. A path from another machine counts by its end.
    """
    lines: dict[tuple[str, ...], list[int]] = defaultdict(list)
    endings: dict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)
    for line, cell in enumerate(cells):
        typed = PureWindowsPath(cell)
        parts = tuple(label_key(part) for part in typed.parts if part != "..")
        lines[parts].append(line)
        if parts and (typed.root or len(parts) < len(typed.parts)):
            for depth in range(1, len(parts)):
                endings[parts[depth:]].add(parts)
        if re.fullmatch(r"\.[a-zA-Z]\w{1,4}", typed.suffix):
            endings[(*parts[:-1], label_key(typed.stem))].add(parts)
    found = []
    for file in files:
        spellings = list(_spellings(file))
        exact = (spelling for spelling in spellings if spelling in lines)
        near = (min(endings[one]) for one in spellings if len(endings.get(one, ())) == 1)
        best = next(exact, None) or next(near, None)
        found.append(lines[best] if best else [])
    return found


def rows_within(cells: Sequence[str], files: Collection[Path]) -> list[list[int]]:
    """For each file, the rows of the one cell that is a part of its name, or its folder's name.

    So `sub-01` finds `sub-01_task-rest.edf`, and `7` finds `clip07.wav`.
    """
    lines = defaultdict(list)
    for line, cell in enumerate(cells):
        lines[group_key(cell)].append(line)
    found = []
    for file in files:
        words = re.findall(r"[^\W_]+", file.stem)
        runs = ["_".join(words[a:b]) for b in range(len(words) + 1) for a in range(b)]
        parts = [*runs, file.parent.name, *re.findall(r"\d+", file.stem)]
        hits = {group_key(part) for part in parts if part} & lines.keys()
        longest = max(hits, key=len, default="")
        found.append(lines[longest] if hits and all(hit in longest for hit in hits) else [])
    return found


def has_ending(cells: Iterable[str], files: Iterable[Path]) -> bool:
    """Whether a cell ends as one of the files does."""
    endings = tuple({file.suffix.lower() for file in files} - {""})
    return any(cell.lower().endswith(endings) for cell in cells)


def _spellings(file: Path) -> Iterator[tuple[str, ...]]:
    folders = tuple(label_key(part) for part in file.parent.parts)
    for depth in range(len(folders) + 1):
        for name in (file.name, file.stem):
            yield (*folders[depth:], label_key(name))
