"""The waveforms that one pass collects for learning, in bounded memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from tracemill.core.arrays import Array, Floats, Floats32, Indices
from tracemill.spikes.sorter.detection.waveform_basis import FEATURES

Columns = TypeVar("Columns")

LEAST_BYTES, BYTES_PER_CHANNEL = 100e6, 1e6
"""What a pass may hold: enough for a few hundred spikes of every unit on a long probe."""

REFILL = 0.8
"""The share of that which stays after thinning."""

MOVED_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class DetectedWaveforms:
    """Spikes, each with `features` (spike, site, feature) on the patch around its `home` channel.

    `source` is the template that matched a spike, or the number of templates plus the home channel
    for a peak that none explained. `lot` is a random number from 0 to 1 that decides which spikes
    of a prolific source are kept, and `weight` is how many spikes a kept spike stands for.
    """

    source: Indices
    home: Indices
    time_s: Floats
    lot: Floats
    weight: Floats
    features: Floats32

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: Array | slice) -> Self:
        return type(self)(*(column[index] for column in vars(self).values()))

    def around(self, home: int, patch: Indices) -> Self:
        """The same spikes on the patch of another channel. Sites that were not cut are zero."""
        if (self.home == home).all():
            return self
        site = np.full((len(patch), len(patch)), -1, np.int16)
        homes = np.unique(self.home)
        site[homes[:, None], patch[homes]] = np.arange(patch.shape[1])
        sites = site[self.home[:, None], patch[home]]
        features = self.features[np.arange(len(self))[:, None], sites]
        features[sites < 0] = 0
        return replace(self, home=np.full(len(self), home), features=features)


def concatenate(parts: Sequence[Columns]) -> Columns:
    """One dataclass of arrays from several, with each field's rows end to end."""
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*map(np.concatenate, columns))


def indices_by(label: NDArray[np.integer]) -> list[Indices]:
    """For each label that occurs, in ascending order, where it does."""
    order = np.argsort(label, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(label[order])) + 1) if len(label) else []


def collect(
    batches: Iterable[DetectedWaveforms], n_sources: int, patch: Indices
) -> DetectedWaveforms:
    """Join the batches. If they are too many, the most prolific sources are thinned at random."""
    shape = patch.shape[1], FEATURES
    capacity = int(max(LEAST_BYTES, BYTES_PER_CHANNEL * len(patch)) / (4 * np.prod(shape) + 40))
    source, home = np.empty((2, capacity), np.intp)
    time_s, lot, weight = np.empty((3, capacity))
    features = np.empty((capacity, *shape), np.float32)
    store = DetectedWaveforms(source, home, time_s, lot, weight, features)
    seen, share, held = np.zeros(n_sources), np.ones(n_sources), 0
    for batch in batches:
        seen += np.bincount(batch.source, minlength=n_sources)
        if held + len(batch) > capacity:
            caps = np.geomspace(1, seen.max(), 200)
            totals = np.minimum(seen, caps[1:, None]).sum(axis=1)
            cap = caps[np.searchsorted(totals, REFILL * capacity)]
            share = np.minimum(share, cap / seen.clip(1))
            old, held = store[:held], 0
            for start in range(0, len(old), MOVED_AT_ONCE):
                held = _append(store, held, old[start : start + MOVED_AT_ONCE], share)
        held = _append(store, held, batch, share)
    store.weight[:held] = 1 / share[store.source[:held]]
    return store[:held]


def _append(
    store: DetectedWaveforms, held: int, waveforms: DetectedWaveforms, share: Floats
) -> int:
    """Copy the spikes whose lot is under their source's share. Returns how many are then held."""
    kept = np.flatnonzero(waveforms.lot < share[waveforms.source])[: len(store) - held]
    for name, column in vars(waveforms if len(kept) == len(waveforms) else waveforms[kept]).items():
        getattr(store, name)[held : held + len(kept)] = column
    return held + len(kept)
