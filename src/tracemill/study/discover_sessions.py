"""Finding the files whose folders or names show that they form one session."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tracemill.io.discovery.formats import FORMATS
from tracemill.io.discovery.sidecars import BIDS_NAME
from tracemill.io.discovery.suffixes import reader_of

FEWEST_EXAMPLES = 4
"""Files in each class, below which a shared word in their names could be chance."""
LARGEST_EXAMPLE_BYTES = 32 << 20
"""Larger files are sessions in their own right."""
MANY_FILES = 100
"""So many short files in one folder are one session even with no label."""
SHORT_BYTES = 2 << 20
FEWEST_TRIAL_SAMPLES = 20
MOST_FOLDS = 10

SUBJECT = re.compile(
    r"(?i)(subject|subj|participant|patient|speaker|person|user|animal|mouse|monkey)[-_ ]?(\d+|\w)"
    r"|(sub|rat|[smpr])[-_ ]?\d+"
)
SERIAL = re.compile(
    r"(?i)(?!class|label|cond|cat|stage|type|digit)[a-z]+[-_ ]?\d+|\d{4,}.*|\d+[-_.]\d+[-_.]\d+.*"
    r"|train(ing)?|test(ing)?|val(id(ation)?)?"
)
"""Names such as `day2`, `2024-03-01` or `train`, which count or date recordings and label none."""
CHANNEL = re.compile(r"(?i)(.*?)((?<![a-z])ch(?:an(?:nel)?)?[-_ ]?\d+)(.*)")
NUMBERED = re.compile(r"(\D*[^\W\d_])([-_ .(]*)\d+\)?")
SEPARATOR = re.compile(r"([-_ ]+)")


@dataclass(frozen=True)
class FileSet:
    """One session's files, each with its own values of some columns.

    `pattern`, under `folder`, should match just these files. `columns` holds what they share.
    """

    folder: Path
    pattern: str
    members: dict[Path, dict[str, str]]
    columns: dict[str, str] = field(default_factory=dict)


def find_sets(paths: list[Path], raw: Path) -> list[FileSet]:
    """The sets among these recordings; no file is in two, and no folder has two."""
    plain = [path for path in paths if _could_be_example(path)]
    by_folder = _grouped(plain, depth=0)
    sets = [found for files in by_folder for found in _channel_files(files)]
    candidates = (
        (_grouped([path for path in plain if path.parent != raw], depth=1), _labelled_folders),
        (by_folder, _labelled_names),
        (by_folder, _numbered_names),
        (by_folder, _many_short),
    )
    for groups, finder in candidates:
        for files in groups:
            taken = {path for found in sets for path in found.members}
            if taken.isdisjoint(files) and _median_bytes(files) <= LARGEST_EXAMPLE_BYTES:
                sets += finder(files)
    return list({found.folder: found for found in reversed(sets)}.values())


def _could_be_example(path: Path) -> bool:
    found = FORMATS.get(reader_of(path) or "")
    is_plain = found is not None and found.origin != "electrodes"
    return is_plain and path.is_file() and not BIDS_NAME.fullmatch(path.stem)


def _grouped(paths: Iterable[Path], depth: int) -> list[list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[path.parents[depth], path.suffix.lower()].append(path)
    return list(groups.values())


def _median_bytes(files: list[Path]) -> float:
    return statistics.median(path.stat().st_size for path in files)


def _is_label(values: Iterable[str]) -> bool:
    counts = Counter(values)
    counted = all(SUBJECT.fullmatch(value) or SERIAL.fullmatch(value) for value in counts)
    return len(counts) > 1 and min(counts.values()) >= FEWEST_EXAMPLES and not counted


def _labelled_folders(files: list[Path]) -> Iterator[FileSet]:
    """A folder for each class. A small number that starts the names in every folder is a fold."""
    if not _is_label(path.parent.name for path in files):
        return
    members = {path: {"label": path.parent.name} for path in files}
    starts = [re.match(r"(\d\d?)([-_])", path.name) for path in files]
    prefix = ""
    if found := [start for start in starts if start] if all(starts) else []:
        cells = Counter((path.parent, start[1]) for path, start in zip(files, found, strict=True))
        n_folds, n_labels = len({start[1] for start in found}), len({path.parent for path in files})
        if (
            2 < n_folds <= MOST_FOLDS
            and len(cells) == n_folds * n_labels
            and min(cells.values()) > 1
        ):
            prefix = f"{{fold}}{found[0][2]}"
            for path, start in zip(files, found, strict=True):
                members[path]["fold"] = start[1]
    yield FileSet(files[0].parents[1], f"{{label}}/{prefix}*{files[0].suffix.lower()}", members)


def _labelled_names(files: list[Path]) -> Iterator[FileSet]:
    """Names such as `3_ann_07`: a word that repeats is the label, and a second one the group."""
    pieces = [SEPARATOR.split(path.stem) for path in files]
    if len({tuple(parts[1::2]) for parts in pieces}) > 1:
        return
    fields = list(zip(*pieces, strict=True))
    varying = [place for place in range(0, len(fields), 2) if len(set(fields[place])) > 1]
    if varying and all(value.isdigit() for value in fields[varying[-1]]):
        varying.pop()  # it numbers the repeats

    def with_context(place: int) -> list[str]:
        """A bare number after a fixed word, as in `day_2`, is judged with that word."""
        follows_word = place > 0 and len(set(fields[place - 2])) == 1
        lead = fields[place - 2][0] if follows_word and fields[place][0].isdigit() else ""
        return [lead + value for value in fields[place]]

    labels = [place for place in varying if _is_label(with_context(place))]
    subjects = [place for place in varying if all(map(SUBJECT.fullmatch, with_context(place)))]
    if not labels:
        return
    columns = dict(zip([labels[0], *subjects, *labels[1:]], ("label", "group"), strict=False))
    words = [
        f"{{{columns[place]}}}" if place in columns else values[0] if len(set(values)) == 1 else "*"
        for place, values in enumerate(fields)
    ]
    members = {
        path: {column: parts[place] for place, column in columns.items()}
        for path, parts in zip(files, pieces, strict=True)
    }
    yield FileSet(files[0].parent, "".join(words) + files[0].suffix.lower(), members)


def _numbered_names(files: list[Path]) -> Iterator[FileSet]:
    """Names such as `dog12` or `eyes closed (3)`: a label, and then a number."""
    named = [found for path in files if (found := NUMBERED.fullmatch(path.stem))]
    if len(named) < len(files) or len({found[2] for found in named}) > 1:
        return
    if _is_label(found[1] for found in named):
        members = {path: {"label": found[1]} for path, found in zip(files, named, strict=True)}
        pattern = f"{{label}}{named[0][2]}[0-9]*{files[0].suffix.lower()}"
        yield FileSet(files[0].parent, pattern, members)


def _many_short(files: list[Path]) -> Iterator[FileSet]:
    is_clip = FORMATS[reader_of(files[0]) or ""].origin != "scalp"
    one_series = len({re.sub(r"\d+", "", path.stem) for path in files}) == 1
    named_apart = any(SUBJECT.match(path.stem) for path in files)
    is_short = len(files) >= MANY_FILES and _median_bytes(files) <= SHORT_BYTES
    if is_short and is_clip and one_series and not named_apart:
        yield FileSet(files[0].parent, f"*{files[0].suffix.lower()}", {path: {} for path in files})


def _channel_files(files: list[Path]) -> Iterator[FileSet]:
    """A file for each channel: named `ch1`, `ch2` and so on, or tables of trials of one shape."""
    named = [found for path in files if (found := CHANNEL.fullmatch(path.name))]
    if len(named) == len(files) > 1 and len({(found[1], found[3]) for found in named}) == 1:
        members = {path: {"channel": found[2]} for path, found in zip(files, named, strict=True)}
        yield FileSet(files[0].parent, f"{named[0][1]}{{channel}}{named[0][3]}", members)
    elif reader_of(files[0]) == "text" and _median_bytes(files) <= LARGEST_EXAMPLE_BYTES:
        yield from _sensor_tables(files)


def _sensor_tables(files: list[Path]) -> Iterator[FileSet]:
    """Wide tables of one length, beside a narrow one of that length, which holds the labels."""
    widths = {}
    for path in files:
        with path.open("rb") as file:
            widths[path] = len(re.split(rb"[\s,;]+", file.readline().strip()))
    wide = [path for path in files if widths[path] >= FEWEST_TRIAL_SAMPLES]
    narrow = [path for path in files if path not in wide]
    if len(wide) < 2 or len(narrow) != 1 or len({widths[path] for path in wide}) > 1:
        return
    if len({path.read_bytes().strip().count(b"\n") for path in files}) == 1:
        columns = {"layout": "trial,time", "label_table": f"{narrow[0]}:1"}
        members = {path: {"channel": path.stem} for path in wide}
        yield FileSet(files[0].parent, "", members, columns)
