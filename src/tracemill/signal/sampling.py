"""Bounded, evenly spread samples of long data."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tracemill.recording import Span


def evenly_spaced(count: int, most: int) -> NDArray[np.intp]:
    """Up to `most` of the indices below `count`, the first and the last among them."""
    return np.rint(np.linspace(0, count - 1, min(count, most))).astype(np.intp)


def usual_length(spans: Sequence[Span], share: float = 0.5) -> int:
    """The length of span up to which `share` of all the samples lie."""
    lengths = [span.stop - span.start for span in spans]
    return int(np.quantile(lengths, share, weights=lengths, method="inverted_cdf"))
