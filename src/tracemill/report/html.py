"""Filling the HTML templates. Every value is escaped, so users' text stays text."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from tracemill import __version__
from tracemill.io.results.atomic import write_text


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
    write_text(path, _environment().get_template(template).render(version=__version__, **values))
