"""Filling the HTML templates. Every value is escaped, so users' text stays text."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from tracemill import __version__


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def write_page(path: Path, template: str, **values: Any) -> None:
    write_whole(path, _environment().get_template(template).render(version=__version__, **values))


def write_whole(path: Path, text: str) -> None:
    """Write under another name first, so that an interrupted run leaves no half of a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8", errors="replace", newline="")
    partial.replace(path)
