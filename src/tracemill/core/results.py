"""A result that is put together from parts, any of which the data may not support."""

from collections.abc import Callable, Mapping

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
    if any(notes):
        attrs["notes"] = "\n".join(filter(None, notes))
    return xr.Dataset(variables, coordinates, attrs)
