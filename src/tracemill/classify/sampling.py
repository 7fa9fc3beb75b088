"""Bounding the work on many examples without losing a rare class."""

import numpy as np
from numpy.typing import NDArray

from tracemill.signal.sampling import evenly_spaced


def even_sample(labels: NDArray[np.generic], at_most: int, at_least: int = 1) -> NDArray[np.intp]:
    """Ascending rows, spread evenly within each label and taken away from the commonest first.

    A label keeps `at_least` rows if it has them, even where that exceeds `at_most`.
    """
    _, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    kept = []
    for rank, label in enumerate(np.argsort(counts, kind="stable")):
        share = min(counts[label], max(at_most // (len(counts) - rank), at_least))
        members = np.flatnonzero(index == label)
        kept.append(members[evenly_spaced(len(members), share)])
        at_most -= share
    return np.sort(np.concatenate(kept))
