"""The identity of what a session's rows name: their values, and their files' content."""

from dataclasses import dataclass, field
from pathlib import Path

from tracemill.errors import InputError
from tracemill.io.files import event_files, sample_files
from tracemill.settings.sheet import Row, Topic, split_reference
from tracemill.study.cache import Cache
from tracemill.study.digests import digest, file_digest
from tracemill.study.sheet import FEEDS


@dataclass
class Source:
    """Digests of the columns that feed one topic, and of the files that they name."""

    columns: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


def identify(rows: list[Row], cache: Cache) -> dict[Topic, Source]:
    """Raises InputError, naming them all, if files are missing or cannot be read."""
    sources: dict[Topic, Source] = {feeds.topic: Source() for feeds in FEEDS.values()}
    problems = []

    def add(topic: Topic, paths: list[Path]) -> list[str]:
        found = {str(path): file_digest(path, cache) for path in paths}
        sources[topic].files.update(found)
        return list(found.values())

    for column, feeds in FEEDS.items():
        values = [getattr(row, column) for row in rows]
        if all(value is None for value in values):
            continue
        for index, value in enumerate(values):
            if value is None or not feeds.names_file:
                continue
            path, variable = split_reference(value)
            try:
                path.stat()
                values[index] = [
                    path.suffix.lower(),
                    variable,
                    add(feeds.topic, _files(path, column)),
                ]
                if column == "path":
                    add("events", event_files(path))
            except OSError as error:
                fix = f"Mend the sheet's `{column}`, or mount the disk."
                problems.append(f"{error.filename or path}: {error.strerror}. {fix}")
        sources[feeds.topic].columns[column] = digest(values)
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
    # Counts lie in the stimulus's bins, and with no trace the stimulus is the session's clock.
    untraced = not any(row.path for row in rows)
    counted = "spike_counts" in sources["spikes"].columns
    for source in [sources["spikes"]] * (counted or untraced) + [sources["events"]] * untraced:
        source.columns |= sources["stimulus"].columns
        source.files |= sources["stimulus"].files
    # Events list each recording by name, and a label table may look that name up.
    sources["events"].columns["file names"] = digest([Path(row.path or "").name for row in rows])
    return sources


def _files(path: Path, column: str) -> list[Path]:
    if column in ("path", "stimulus"):
        return sample_files(path)
    return sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
