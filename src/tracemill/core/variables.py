"""Variables that carry their unit, as every analysis returns them."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

STEPS = 16_384
"""Steps from 0 to the limit: a power of two, so that 0, 0.5 and 1 come back exactly."""


def quantity(dims: str | Sequence[str], data: ArrayLike, units: str, meaning: str) -> xr.Variable:
    """A numeric variable. Pure numbers, counts, indices and flags have the unit "1"."""
    return xr.Variable(dims, np.asarray(data), {"units": units, "long_name": meaning})


def text(dims: str | Sequence[str], data: ArrayLike, meaning: str) -> xr.Variable:
    """A variable of names or labels."""
    return xr.Variable(dims, np.asarray(data, dtype=str), {"long_name": meaning})


def metric(value: float, units: str, meaning: str) -> xr.Variable:
    """A variable with no dimension. Each one is copied to the session's `metrics.json`."""
    return quantity((), value, units, meaning)


def squared(unit: str) -> str:
    """The unit of a variance or a power."""
    return f"{unit}²" if unit.isalpha() else f"({unit})²"


def packed(variable: xr.Variable, limit: float = 1.0) -> xr.Variable:
    """`variable`, within ±`limit`, marked to be saved in steps of limit / 16,384.

    xarray turns it back into floats on opening, NaN included.
    """
    variable.encoding = {
        "dtype": "int16",
        "scale_factor": np.float32(limit) / np.float32(STEPS),
        "_FillValue": np.int16(-32_768),
    }
    return variable
