"""The names of array types in annotations, each with one meaning."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""Of any type, or of whichever type the caller gave."""

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

Times = NDArray[np.float64]
"""In seconds."""
