"""The base of every model: strict about names and ranges, tolerant of how people type."""

import re
from collections.abc import Collection, Iterator
from importlib import import_module
from pkgutil import walk_packages
from types import ModuleType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from tracemill.messages import suggestion

DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Undeclared(Exception):
    """A step read what it did not declare. No AttributeError, which a default could swallow."""


class SettingsModel(BaseModel):
    """A group of settings. The docstring under a field is its entry in the reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _read_as_typed(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {} if given is None else given
        values: dict[str, Any] = {}
        problems = []
        for key, value in given.items():
            name = str(key).strip().lower()
            if name.isdigit() and value is None:
                problems.append(f"',{name}' is read as a new key. Write a decimal point.")
            elif name not in cls.model_fields:
                problems.append(f"unknown key '{key}'. {suggestion(name, cls.model_fields)}")
            elif name in values:
                problems.append(f"'{name}' is given twice. Keep one.")
            else:
                values[name] = _tidy(name, value, cls.model_fields[name].annotation)
        if problems:
            raise ValueError(" Also ".join(problems))
        return values

    def only(self, keys: Collection[str]) -> Self:
        """A copy in which reading any but these keys raises. `a.b` is a key of the section `a`."""
        view = self.model_copy()
        for name, value in self:
            if inner := [key.partition(".")[2] for key in keys if key.startswith(f"{name}.")]:
                vars(view)[name] = value.only(inner)
            elif name not in keys:
                del vars(view)[name]
        return view

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in type(self).model_fields:
                raise Undeclared(
                    f"`{name}` of {type(self).__name__} is not declared by this step, whose result "
                    "would go stale. Add it to the `settings` or `sheet` of the script's STEP."
                )
            return super().__getattr__(name)


def modules_in(package: str) -> Iterator[ModuleType]:
    """Every module under a package, imported, so that no list of steps need be kept."""
    for found in walk_packages(import_module(package).__path__, f"{package}."):
        yield import_module(found.name)


def explain(error: ValidationError) -> list[str]:
    """One plain line for each thing that is wrong."""
    lines = []
    for item in error.errors():
        place = ".".join(str(part) for part in item["loc"] if str(part).isidentifier())
        message = item["msg"].removeprefix("Value error, ")
        if item["type"] not in ("value_error", "missing"):
            message = f"{message}, not {item['input']!r}."
        lines.append(f"{place}: {message}" if place else message)
    return list(dict.fromkeys(lines))


def _options(annotation: Any) -> Iterator[Any]:
    """The plain types that an annotation allows."""
    if get_origin(annotation) in (Union, UnionType):
        for option in get_args(annotation):
            yield from _options(option)
    elif get_origin(annotation) is Annotated:
        yield from _options(get_args(annotation)[0])
    else:
        yield annotation


def _tidy(name: str, value: Any, annotation: Any) -> Any:
    """Accept a choice in any letter case, a decimal comma, and one item in place of a list."""
    options = list(_options(annotation))
    if isinstance(value, str):
        typed = re.sub(r"\s*,\s*", ",", value.strip().lower())
        if any(get_origin(option) is Literal and typed in get_args(option) for option in options):
            return typed
        if float in options and DECIMAL_COMMA.fullmatch(typed):
            if THOUSANDS_OR_DECIMAL.fullmatch(typed):
                readings = f"{typed.replace(',', '')} or {typed.replace(',', '.')}"
                raise ValueError(f"{name}: '{value}' could mean {readings}. Write one of these.")
            return typed.replace(",", ".")
    lists = [option for option in options if get_origin(option) in (list, tuple)]
    if lists and isinstance(value, str | int | float) and not {str, int, float} & set(options):
        value = [value]
    if lists and isinstance(value, list | tuple):
        return [_tidy(name, item, get_args(lists[0])[0]) for item in value]
    return value
