"""The reference of the sheet and the settings, and the config's JSON schema, from the models.

`python -m tracemill.settings.reference` prints the reference; with `schema` it prints the schema.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

from tracemill.settings.config import Config
from tracemill.settings.sheet import Row

INTRODUCTION = """\
# The sheet and the settings

A study is a folder with `config/sessions.tsv` and `config/config.yaml`.
[A first study](first-study.md) explains patterns and session names, and
[Formats and layouts](formats.md) gives recipes. `make docs` generates this page from the models.

Every key is optional. An unknown key is an error that suggests the nearest one. `null` leaves the
choice to the data, as the key's entry says. `python -m tracemill.settings.reference schema` prints
a JSON schema for editors.
"""
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
TYPES = {"string": "text", "boolean": "true or false", "object": "mapping"}


def reference() -> str:
    schema = Config.model_json_schema()
    models = schema["$defs"]
    sections = {name: key["$ref"] for name, key in schema["properties"].items() if "$ref" in key}
    top = {name: key for name, key in schema["properties"].items() if name not in sections}
    columns = Row.model_json_schema()["properties"]
    lines = [INTRODUCTION, "## The sheet's columns\n", *_table(columns, "Column", defaults=False)]
    lines += ["\n## Top-level keys\n", *_table(top, "Key")]
    for name, target in sections.items():
        model = models.pop(target.rpartition("/")[2])
        lines += [
            f"\n## `{name}`\n",
            f"{model['description']}\n",
            *_table(model["properties"], "Key"),
        ]
    for name, model in models.items():
        lines += [
            f"\n## {name}\n",
            f"{model['description']}\n",
            *_table(model["properties"], "Key"),
        ]
    return "\n".join(lines)


def _table(keys: dict[str, Any], title: str, defaults: bool = True) -> Iterator[str]:
    heads = [title, "Takes", *["Default"] * defaults, "Meaning"]
    yield f"| {' | '.join(heads)} |\n|{' --- |' * len(heads)}"
    for name, key in keys.items():
        default = f"`{json.dumps(key['default'])}`" if "default" in key else ""
        meaning = " ".join(key["description"].split())
        yield f"| {' | '.join([f'`{name}`', _takes(key), *[default] * defaults, meaning])} |"


def _takes(key: dict[str, Any]) -> str:
    if options := key.get("anyOf") or key.get("oneOf"):
        return " or ".join(_takes(option) for option in options if option.get("type") != "null")
    if "$ref" in key:
        name = key["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "enum" in key or "const" in key:
        return ", ".join(f"`{choice}`" for choice in key.get("enum", [key.get("const")]))
    if "prefixItems" in key:
        return f"[{', '.join(map(_takes, key['prefixItems']))}]"
    if key["type"] == "array":
        return f"list of {_takes(key['items'])}"
    bounds = [f"{sign} {key[name]:.10g}" for name, sign in BOUNDS.items() if name in key]
    return " ".join([TYPES.get(key["type"], key["type"]), " and ".join(bounds)]).strip()


if __name__ == "__main__":
    wants_schema = sys.argv[1:] == ["schema"]
    print(json.dumps(Config.model_json_schema(), indent=2) if wants_schema else reference())
