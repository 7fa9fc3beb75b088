"""Reading the study's config file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from tracemill.errors import InputError
from tracemill.io.text.table import read_text
from tracemill.settings.base import explain
from tracemill.settings.config import Config, merged

NULLS = ("", "~", "null", "Null", "NULL")


class TextLoader(yaml.BaseLoader):
    """Leaves scalars as text for the models to convert, so `007` and `no` can be names."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in NULLS else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"'{key.value}' is given twice; put its keys under one entry"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_config(path: Path, changes: Mapping[str, Any] | None = None) -> Config:
    """The file's settings, with `changes` from Snakemake's own `--config` or `--configfile`."""
    try:
        given = yaml.load(read_text(path), TextLoader) if path.exists() else None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Write `key: value` lines, indented with spaces."
        raise InputError(f"{path}{line}: {error.problem}. {fix}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {error}. Save it as plain text.") from None
    if not isinstance(given, dict | None):
        raise InputError(f"{path}: write `key: value` lines, such as `seed: 0`.")
    place = ""
    try:
        config = Config.model_validate(merged(given or {}, changes) if changes else given)
        for session in config.overrides or {}:
            place = f"overrides.{session}: "
            config.for_session(session)
    except ValidationError as error:
        raise InputError("\n".join(f"{path}: {place}{line}" for line in explain(error))) from None
    return config
