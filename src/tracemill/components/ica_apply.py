"""A recording with some of its independent components taken out, as it is read."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from tracemill.core.arrays import Floats, Indices
from tracemill.core.recording import Recording, Samples, Scale, Segment
from tracemill.errors import InputError

RIDGE = 1e-6
"""Added to the correlation matrix, which has no inverse after an average reference."""


def cleaned(recording: Recording, components: xr.Dataset) -> Recording:
    """The lazy recording less the components that `ica_removed` marks. Means are kept.

    Channels that took no part in ICA are unchanged. A missing sample stays missing, and does not
    spread to other channels.
    """
    if "ica_removed" not in components or not components["ica_removed"].values.any():
        return recording
    if components["channel"].values.tolist() != recording.names:
        raise InputError("These components were fitted on other channels than the recording's.")
    removed = components["ica_removed"].values.astype(bool)
    used = np.flatnonzero(components["channel_used"].values)
    covariance = components["covariance"].values[np.ix_(used, used)]
    remover = _Remover(
        used,
        components["channel_mean"].values[used].astype(np.float32),
        components["ica_unmixing"].values[np.ix_(removed, used)].T.astype(np.float32),
        components["ica_mixing"].values[:, removed].T.astype(np.float32),
        np.linalg.inv(covariance + RIDGE * np.diag(np.diag(covariance))),
    )
    scale = Scale.uniform(len(recording.channels))

    def clean(segment: Segment) -> Segment:
        return replace(
            segment, load=lambda start, stop: remover.apply(segment.read(start, stop)), scale=scale
        )

    return replace(recording, segments=tuple(map(clean, recording.segments)))


@dataclass(frozen=True, eq=False)
class _Remover:
    """`filters` (used channel, ic) find the sources, and `patterns` (ic, channel) place them."""

    used: Indices
    mean: Samples
    filters: Samples
    patterns: Samples
    precision: Floats

    def apply(self, values: Samples) -> Samples:
        centred = values.take(self.used, axis=1)
        centred -= self.mean
        if not np.isfinite(centred).all():
            self._fill_missing(centred)
        values -= centred @ self.filters @ self.patterns
        return values

    def _fill_missing(self, centred: Samples) -> None:
        """Put in each missing value's place its regression on the channels that are there."""
        missing = ~np.isfinite(centred)
        centred[missing] = 0
        rows = np.flatnonzero(missing.any(axis=1))
        changes = np.flatnonzero((missing[rows[1:]] != missing[rows[:-1]]).any(axis=1)) + 1
        for alike in np.split(rows, changes):
            absent = missing[alike[0]]
            pull = self.precision[absent] @ centred[alike].T
            guess = -np.linalg.solve(self.precision[np.ix_(absent, absent)], pull)
            centred[np.ix_(alike, absent)] = guess.T
