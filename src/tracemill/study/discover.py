"""From a raw folder to the lines of a sheet, for `tracemill init`."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from natsort import natsorted

from tracemill.errors import InputError
from tracemill.io.annotations.event_tables import DURATIONS, LABELS, ONSETS
from tracemill.io.annotations.spike_formats import UNITS
from tracemill.io.discovery.file_sets import (
    BIDS_NAME,
    SPIKEGLX_NAME,
    as_recordings,
    reader_of,
    recordings_in,
)
from tracemill.io.discovery.formats import format_of
from tracemill.io.read_errors import Unstated, reading
from tracemill.io.read_file import open_file
from tracemill.io.readers.generic.containers import holds_variables, list_variables
from tracemill.io.readers.generic.mat_npy_hdf5 import large_arrays
from tracemill.io.text.header import NoNumbers, read_head
from tracemill.io.text.table import column_name
from tracemill.settings.channels import ChannelSettings
from tracemill.settings.sheet import Row, split_reference
from tracemill.study.discover_sessions import FileSet, find_sets
from tracemill.study.load_sheet import MAX_NAME_LENGTH, UNSAFE
from tracemill.study.path_patterns import expand, split_pattern

Line = dict[str, str]

STAND_INS = {"rate_hz": 1000, "channels": 1, "dtype": "int8", "layout": "trial,time"}
"""Values that let a file open far enough to show what else it leaves unsaid."""
PROBED_BYTES = 32 << 20
"""A larger text file is not parsed here; `check` says what it lacks."""
TIME_IN_NAME = re.compile(r"_\d{6}_\d{6}$")
"""Intan ends a file's name so, and starts a new file every few minutes."""


def scan_folder(raw: Path) -> list[Line]:
    """Sheet lines with absolute paths. A column is blank only where the files cannot tell."""
    with reading(raw):
        paths = [path for path in recordings_in(raw) if _is_recording(path)]
    sets = find_sets(paths, raw)
    in_sets = {path for found in sets for path in found.members}
    in_sets |= {split_reference(found.columns.get("label_table", ""))[0] for found in sets}
    sessions: dict[Path, list[Line]] = defaultdict(list)
    for found in sets:
        sessions[found.folder / found.folder.name] += _set_lines(found)
    for path in paths:
        if path not in in_sets:
            sessions[_session_place(path)].append(
                {"path": str(path), **_group(path), **_blanks(path)}
            )
    names = _session_names(list(sessions), raw)
    lines = [{"session": names[place], **line} for place in sessions for line in sessions[place]]
    return natsorted(lines, key=lambda line: line["session"])


def with_patterns(lines: list[Line]) -> list[Line]:
    """A folder of plain recordings becomes one pattern, so that new files there need no edit."""
    kinds: dict[tuple[Path, str], list[Line]] = defaultdict(list)
    for line in lines:
        path = Path(line["path"])
        kinds[path.parent, path.suffix].append(line)
    merged = []
    for (folder, suffix), alike in kinds.items():
        matches = [path for path, _ in expand(folder, (f"*{suffix}",), {}, folder / "results")]
        plain = [{"session": path.stem, "path": str(path)} for path in as_recordings(matches)]
        whole = suffix and natsorted(plain, key=lambda line: line["session"]) == alike
        merged += [{"path": str(folder / f"*{suffix}")}] if whole else alike
    return merged


def _is_recording(path: Path) -> bool:
    """Not prose, events or annotations alone. A damaged file stays, so that it is reported."""
    reader = reader_of(path)
    if reader == "edf":
        from tracemill.io.readers.eeg.edf import ANNOTATION_LABELS, read_header

        try:
            with reading(path):
                return not set(read_header(path).fields["label"]) <= set(ANNOTATION_LABELS)
        except InputError:
            return True
    if reader != "text" or not path.stat().st_size:
        return True
    try:
        with reading(path):
            head = read_head(path, 1)
    except NoNumbers:
        return False
    except InputError:
        return True
    names = {column_name(name) for name in head.names}
    described = names & {*DURATIONS, *UNITS, *LABELS, *ONSETS}
    is_listing = bool(names) and (described == names or "onset" in names or "path" in names)
    return not is_listing and head.kinds.count("number") >= head.kinds.count("text")


def _set_lines(found: FileSet) -> list[Line]:
    """One line if a pattern gives exactly these files and values; otherwise one for each file."""
    first = next(iter(found.members))
    shared = {**_blanks(first, found.columns), **found.columns}
    if found.pattern:
        folder, parts = split_pattern(found.folder / found.pattern)
        matches = dict(expand(folder, parts, {}, found.folder / "results"))
        if {path: matches.get(path) for path in as_recordings(list(matches))} == found.members:
            return [{"path": str(found.folder / found.pattern), **shared}]
    return [{"path": str(path), **values, **shared} for path, values in found.members.items()]


def _blanks(path: Path, known: Line | None = None) -> Line:
    """The columns that a file needs and does not give."""
    blanks: Line = {}
    values: dict[str, object] = dict(known or {})
    try:
        found = format_of(path, Row())
        if found.origin != "unknown" or (
            found.title == "text" and path.stat().st_size > PROBED_BYTES
        ):
            return blanks
        for _ in range(len(STAND_INS) + 1):
            try:
                open_file(path, Row.model_validate(values), ChannelSettings())
                break
            except Unstated as unstated:
                blanks |= dict.fromkeys(unstated.columns, "")
                values |= {name: _stand_in(name, path) for name in unstated.columns}
    except InputError:
        pass  # `check` reports it, with its fix
    return blanks


def _stand_in(column: str, path: Path) -> object:
    if column == "variable" and holds_variables(path):
        return large_arrays(list_variables(path))[0]
    return STAND_INS.get(column, "*")


def _group(path: Path) -> Line:
    named = BIDS_NAME.fullmatch(path.stem)
    return {"group": named["entities"].split("_")[0]} if named else {}


def _session_place(path: Path) -> Path:
    """A folder and a name, which the consecutive files of one acquisition share."""
    if path.is_dir():
        return path
    if named := SPIKEGLX_NAME.fullmatch(path.name):
        run = re.sub(r"_t(\d+|cat)$", "", named["run"])
        return path.parent / f"{run}_{named['stream'].removesuffix('.ap')}"
    if named := BIDS_NAME.fullmatch(path.stem):
        return path.parent / named["entities"] / path.suffix
    if reader_of(path) == "Intan":
        return path.parent / TIME_IN_NAME.sub("", path.stem)
    return path.parent / path.stem / path.suffix


def _session_names(places: list[Path], raw: Path) -> dict[Path, str]:
    """The shortest safe names that differ: the stem, then with folders, then with the ending."""

    def name(place: Path, depth: int) -> str:
        ending = place.name if place.name.startswith(".") else ""
        parts = (place.parent if ending else place).relative_to(raw.parent).parts
        parts = (
            tuple(dict.fromkeys(parts[-depth:]))
            if depth <= len(parts)
            else (*parts[1:], ending[1:])
        )
        return UNSAFE.sub("_", "_".join(filter(None, parts))[-MAX_NAME_LENGTH + 6 :])

    depths = dict.fromkeys(places, 1)
    for _ in range(max((len(place.parts) for place in places), default=0) - len(raw.parts) + 2):
        counts = Counter(name(place, depth).casefold() for place, depth in depths.items())
        depths = {p: d + (counts[name(p, d).casefold()] > 1) for p, d in depths.items()}
    names, seen = {}, Counter[str]()
    for place, depth in depths.items():
        seen[(chosen := name(place, depth)).casefold()] += 1
        names[place] = (
            chosen if seen[chosen.casefold()] == 1 else f"{chosen}-{seen[chosen.casefold()]}"
        )
    return names
