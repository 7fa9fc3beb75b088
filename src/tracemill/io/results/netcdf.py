"""Saving and opening artifacts: NetCDF files that plain `xarray.open_dataset` reads."""

from pathlib import Path

import xarray as xr

from tracemill.errors import InputError

FORMAT_VERSION = 1


def save_artifact(dataset: xr.Dataset, path: Path, *, append: bool = False) -> None:
    """Write a Dataset. With `append` it joins the variables already streamed into `path`."""
    stamped = dataset.assign_attrs(format_version=FORMAT_VERSION)
    stamped.to_netcdf(path, mode="a" if append else "w", engine="netcdf4")


def open_artifact(path: str | Path, *, indexed: bool = True) -> xr.Dataset:
    """Open an artifact lazily. Without `indexed`, long coordinates are left unread too."""
    dataset = xr.open_dataset(
        path,
        engine="netcdf4",
        decode_times=False,
        decode_timedelta=False,
        create_default_indexes=indexed,
    )
    if dataset.attrs.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        dataset.close()
        raise InputError(f"{path} was written by a later release. Upgrade Tracemill to open it.")
    return dataset
