"""A recording with some of its independent components taken out, as it is read."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import xarray as xr

from tracemill.components.missing_channels import complete, precision_of
from tracemill.core.arrays import Floats, Indices
from tracemill.core.recording import Recording, Samples, Scale, Segment
from tracemill.errors import InputError

BESIDE_S, FEWEST_BESIDE = 0.25, 8
"""How much signal beside a channel's gap shows the offset between the channel and its estimate."""

OFFSET_SDS = 2.0
"""An offset of this many times the estimate's scatter would show as a step in other channels."""


def cleaned(recording: Recording, components: xr.Dataset) -> Recording:
    """The lazy recording less the components that `ica_removed` marks. Means are kept.

    Channels that took no part in ICA are unchanged. A missing sample stays missing, and neither
    it nor a step that it hides spreads to other channels.
    """
    if "ica_removed" not in components or not components["ica_removed"].values.any():
        return recording
    if components["channel"].values.tolist() != recording.names:
        raise InputError("These components were fitted on other channels than the recording's.")
    removed = components["ica_removed"].values.astype(bool)
    used = np.flatnonzero(components["channel_used"].values)
    remover = _Remover(
        used,
        components["channel_mean"].values[used].astype(np.float32),
        components["ica_unmixing"].values[np.ix_(removed, used)].T.astype(np.float32),
        components["ica_mixing"].values[:, removed].T.astype(np.float32),
        precision_of(components["covariance"].values[np.ix_(used, used)]),
    )
    scale = Scale.uniform(len(recording.channels))

    def clean(segment: Segment) -> Segment:
        seams = cache(lambda: remover.seams(recording, segment))

        def load(start: int, stop: int) -> Samples:
            values = segment.read(start, stop)
            sources, (places, offsets) = remover.sources(values), seams()
            if len(places):
                sources += offsets[np.searchsorted(places, start + np.arange(len(values)), "right")]
            values -= sources @ remover.patterns
            return values

        return replace(segment, load=load, scale=scale)

    return replace(recording, segments=tuple(map(clean, recording.segments)))


@dataclass(frozen=True, eq=False)
class _Remover:
    """`filters` (used channel, ic) find the sources, and `patterns` (ic, channel) place them."""

    used: Indices
    mean: Samples
    filters: Samples
    patterns: Samples
    precision: Floats

    def sources(self, values: Samples) -> Samples:
        centred = values.take(self.used, axis=1)
        centred -= self.mean
        if not np.isfinite(centred).all():
            complete(centred, self.precision)
        return centred @ self.filters

    def seams(self, recording: Recording, segment: Segment) -> tuple[Indices, Floats]:
        """The samples at which the sources would jump, and the offsets (before, between, after).

        They jump where a channel with drift or a step of its own gives way to its estimate.
        """
        rate_hz, count = recording.rate_hz, segment.n_samples
        beside = max(round(BESIDE_S * rate_hz), FEWEST_BESIDE)
        within_s = segment.start_s + np.array([[0], [count / rate_hz]])
        places, jumps = [], [np.zeros(self.filters.shape[1])]
        for channel in self.used:
            if not (own := recording.channels[channel].excluded):
                continue
            ends_s = np.column_stack(own.parts_in(*within_s)[1:])
            for start, stop in np.rint((ends_s - segment.start_s) * rate_hz).astype(int).tolist():
                before, after = (
                    self._offset(segment, channel, *np.clip(ends, 0, count))
                    for ends in ((start - beside, start), (stop, stop + beside))
                )
                if before[1] or after[1]:
                    places += [start, stop]
                    jumps += [before[0], -after[0]]
        order = np.argsort(places, kind="stable")
        return np.array(places, np.intp)[order], np.cumsum(np.array(jumps)[np.r_[0, order + 1]], 0)

    def _offset(self, segment: Segment, channel: int, start: int, stop: int) -> tuple[Floats, bool]:
        """The sources with a channel less those with its estimate, and if that is beyond doubt."""
        values = segment.read(start, stop) if stop > start else np.empty((0, channel + 1), "f4")
        values = values[np.isfinite(values[:, channel])]
        if len(values) < 2:
            return np.zeros(self.filters.shape[1]), False
        known = self.sources(values)
        values[:, channel] = np.nan
        change = known - self.sources(values)
        offset = change.mean(axis=0, dtype=np.float64)
        return offset, bool(np.any(np.abs(offset) > OFFSET_SDS * change.std(axis=0)))
