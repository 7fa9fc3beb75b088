"""The sheet's path patterns: globs, and placeholders that fill columns."""

import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path

PLACEHOLDER = re.compile(r"\{(\w+)\}")
TOKEN = re.compile(r"(\{\w+\}|\*|\?|\[[^\]]+\])")


def split_pattern(pattern: Path) -> tuple[Path, tuple[str, ...]]:
    """The fixed start of an absolute pattern, and the parts after it.

    A part that exists is fixed whatever its characters, so a folder may be called `rat [1]`.
    """
    fixed = Path(pattern.anchor)
    for index, part in enumerate(pattern.parts[1:], 1):
        if TOKEN.search(part) and not (fixed / part).exists():
            return fixed, pattern.parts[index:]
        fixed /= part
    return fixed, ()


def expand(
    folder: Path, parts: tuple[str, ...], values: dict[str, str], skip: Path
) -> Iterator[tuple[Path, dict[str, str]]]:
    """Each match under `folder`, with the values of its placeholders.

    Letter case is ignored, as it is on the computers that record. Hidden entries and the folder
    `skip` never match.
    """
    if not parts:
        yield folder, values
        return
    part, rest = parts[0], parts[1:]
    if not folder.is_dir():
        return
    if not TOKEN.search(part) and (folder / part).exists():
        yield from expand(folder / part, rest, values, skip)
        return
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if entry.name[0] != "." and entry.path != str(skip)]
    if part == "**":
        yield from expand(folder, rest or ("*",), values, skip)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from expand(Path(entry.path), parts, values, skip)
        return
    matcher = _matcher(part, values)
    for entry in entries:
        if found := matcher.fullmatch(entry.name):
            yield from expand(Path(entry.path), rest, values | found.groupdict(), skip)


def fill(text: str, values: dict[str, str]) -> str:
    """`text` with the placeholders that have a value replaced."""
    return PLACEHOLDER.sub(lambda found: values.get(found[1].lower(), found[0]), text)


def _matcher(part: str, values: dict[str, str]) -> re.Pattern[str]:
    """A placeholder takes as little as it can, and the same value wherever it recurs."""
    pieces, seen = [], set()
    for token in TOKEN.split(part):
        name = token[1:-1].lower()
        if token == "*":
            pieces.append(".*")
        elif not PLACEHOLDER.fullmatch(token):
            glob = fnmatch.translate(token)[:-2]  # without its end-of-text anchor
            pieces.append(glob if TOKEN.fullmatch(token) else re.escape(token))
        elif name in values:
            pieces.append(re.escape(values[name]))
        else:
            pieces.append(f"(?P={name})" if name in seen else f"(?P<{name}>.+?)")
            seen.add(name)
    return re.compile("".join(pieces), re.IGNORECASE)
