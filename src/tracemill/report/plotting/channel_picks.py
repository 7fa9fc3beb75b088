"""Which channels a figure shows."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.core.arrays import Indices
from tracemill.numerics.subsample import subsample_linspace
from tracemill.report.formatting import pluralize


def primary_rows(dataset: xr.Dataset, most: int) -> Indices:
    """At most `most` of the good neural channels, evenly spaced."""
    rows = np.flatnonzero(dataset["primary"].values)
    return rows[subsample_linspace(len(rows), most)]


def mean_title(names: NDArray[np.str_]) -> str:
    """What a mean over these channels is of."""
    return str(names[0]) if len(names) == 1 else f"Mean of {pluralize(len(names), 'channel')}"
