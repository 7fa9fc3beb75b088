"""Variables of bounded range that take 16 bits a value on disk."""

import numpy as np
import xarray as xr

STEPS = 16_384
"""Steps from 0 to the limit: a power of two, so that 0, 0.5 and 1 come back exactly."""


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
