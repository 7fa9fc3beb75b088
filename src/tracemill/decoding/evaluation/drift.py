"""Whether examples change with their order, as they do where they were recorded in it."""

import numpy as np

from tracemill.core.arrays import Floats32, Indices
from tracemill.decoding.features.design_matrix import eta_squared, strongest
from tracemill.decoding.models.robust_scaler import TanhScaler

DRIFT_FEATURES, DRIFT_Z = 20, 2.5
"""Drift is sought in the features that would carry a score, at this many standard errors."""


def drifts(values: Floats32, labels: Indices) -> bool:
    """Whether neighbouring rows of a class are more alike than any two of its rows (Moran's I)."""
    scores = TanhScaler().fit_transform(values)
    scores = scores[:, strongest(eta_squared(scores, labels), DRIFT_FEATURES)]
    excess = variance = 0.0
    for label in np.unique(labels):
        own = scores[labels == label] - scores[labels == label].mean(axis=0)
        likeness = own @ own.T
        pairs = likeness[np.triu_indices(len(own), 1)]
        excess += float(np.sum(np.diagonal(likeness, 1) - pairs.mean()))
        variance += (len(own) - 1) * float(pairs.var())
    return bool(excess > DRIFT_Z * np.sqrt(variance))
