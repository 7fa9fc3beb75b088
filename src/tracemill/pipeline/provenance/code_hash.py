"""Which code a step uses, found from its imports without running any of it."""

import ast
import importlib.metadata
import re
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tracemill.pipeline.provenance.hash_cache import Cache
from tracemill.pipeline.provenance.hashing import digest, file_digest
from tracemill.study import paths

NOT_FOLLOWED = (
    *("tracemill.pipeline.step", "tracemill.pipeline.job"),
    *("tracemill.settings.config", "tracemill.settings.steps.spikes"),
)
"""These compute nothing for any step. Through them, every step would use every section of the
settings, and a new metric or quality limit would sort again."""
FORMATS = "tracemill.io.discovery.formats"
"""It names each reader in a string, to import it when a file needs it."""

DISTRIBUTIONS = {"pywt": "PyWavelets", "sklearn": "scikit-learn", "yaml": "PyYAML", "PIL": "pillow"}
"""Libraries that are installed under another name than they are imported by."""

MODULE_NAME = re.compile(r'"(tracemill(?:\.\w+)+)"')


@dataclass(frozen=True)
class Code:
    """A digest of a step's own source, and the versions of the libraries that it imports."""

    source: str
    libraries: dict[str, str]

    def __add__(self, other: "Code") -> "Code":
        return Code(digest([self.source, other.source]), self.libraries | other.libraries)


@cache
def reader_files() -> tuple[Path, ...]:
    named = MODULE_NAME.findall(files_of(FORMATS)[0].read_text("utf-8"))
    return tuple(path for module in named for path in files_of(module))


def code_of(
    entries: Iterable[Path], files: Cache, imports: Cache, skip: Collection[Path] = ()
) -> Code:
    """Follow the imports of these files through the package, as far as the files to `skip`."""
    sources: dict[Path, str] = {}
    libraries: set[str] = set()
    pending = list(entries)
    while pending:
        path = pending.pop()
        if path in sources or path in skip:
            continue
        sources[path] = file_digest(path, files)
        if path.suffix != ".py":
            continue
        names = imports.get(str(path), sources[path])
        if names is None:
            imports.put(str(path), sources[path], names := imported_names(path))
        for name in names:
            top = name.partition(".")[0]
            if top == "tracemill":
                pending.extend(files_of(name))
            elif top not in sys.stdlib_module_names:
                libraries.add(DISTRIBUTIONS.get(top, top))
    return Code(digest(sorted(sources.values())), {name: _version(name) for name in libraries})


def imported_names(path: Path) -> list[str]:
    """What a file imports anywhere in it."""
    names: set[str] = set()
    nodes: list[ast.AST] = [ast.parse(path.read_bytes())]
    for node in nodes:
        # Expressions are most of a file, and hold no import.
        nodes += [part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.expr)]
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.update([node.module, *(f"{node.module}.{alias.name}" for alias in node.names)])
    return sorted(names)


@cache
def files_of(module: str) -> tuple[Path, ...]:
    """A module's source, with the page templates that lie beside it. Other names have none."""
    path = paths.PACKAGE.joinpath(*module.split(".")[1:])
    if module == "tracemill" or module in NOT_FOLLOWED:
        return ()
    for source in (path.with_suffix(".py"), path / "__init__.py"):
        if source.is_file():
            return (source, *source.parent.glob("templates/*.*"))
    return ()


@cache
def _version(library: str) -> str:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return "absent"
