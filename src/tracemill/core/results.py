"""A result that is put together from parts, any of which the data may not support."""

from collections.abc import Callable, Iterable, Mapping

import xarray as xr

from tracemill.errors import NotApplicable


def assemble(core: xr.Dataset, parts: Mapping[str, Callable[[], xr.Dataset]]) -> xr.Dataset:
    """`core` with each part's variables and attributes, or the reason in `skipped_<part>`."""
    variables = {name: core.variables[name] for name in core.data_vars}
    coordinates = {name: core.variables[name] for name in core.coords}
    attrs = dict(core.attrs)
    notes = [attrs.pop("notes", "")]
    for name, compute in parts.items():
        try:
            part = compute()
        except NotApplicable as reason:
            attrs[f"skipped_{name}"] = str(reason)
            continue
        variables |= {name: part.variables[name] for name in part.data_vars}
        coordinates |= {name: part.variables[name] for name in part.coords}
        attrs |= part.attrs
        notes.append(attrs.pop("notes", ""))
    return with_notes(xr.Dataset(variables, coordinates, attrs), notes)


def with_notes(result: xr.Dataset, notes: Iterable[str]) -> xr.Dataset:
    """`result` with these lines, empty ones aside, added to its `notes` for the report."""
    lines = "\n".join(filter(None, [result.attrs.get("notes"), *notes]))
    return result.assign_attrs(notes=lines) if lines else result
