"""Which channels a figure shows."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.numerics.subsample import evenly_spaced
from tracemill.report.formatting import counted


def primary_rows(dataset: xr.Dataset, most: int) -> NDArray[np.intp]:
    """At most `most` of the good neural channels, evenly spaced."""
    rows = np.flatnonzero(dataset["primary"].values)
    return rows[evenly_spaced(len(rows), most)]


def mean_title(names: NDArray[np.str_]) -> str:
    """What a mean over these channels is of."""
    return str(names[0]) if len(names) == 1 else f"Mean of {counted(len(names), 'channel')}"
