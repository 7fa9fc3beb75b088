"""Each unit's rate in each example, over the time in which its spikes could be seen."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from tracemill.core.arrays import Array
from tracemill.core.intervals import Intervals
from tracemill.core.unit_time import left_out_time
from tracemill.core.variables import quantity
from tracemill.decoding.features.blank_alike import Blanks
from tracemill.decoding.features.definitions import CATALOGUE

LONGEST_BLANK_S = 0.05
"""A longer time with no view of the spikes costs its example, as excluded time does."""

MOST_EXTRA_LOSS = 0.1
"""A unit that lacks this much more of the session than others would cost too many examples."""


@dataclass(frozen=True, eq=False)
class CountedUnits:
    """The `units` of `spikes` that give features, and the time that any of them is `unseen`."""

    spikes: xr.Dataset
    units: Array
    unseen: Intervals

    @classmethod
    def of(cls, spikes: xr.Dataset) -> "CountedUnits":
        indices = np.arange(spikes.sizes["unit"])
        if "quality" in spikes:
            indices = indices[spikes["quality"].values != "noise"]
        by_unit = left_out_time(spikes)
        if not any(lost := [by_unit[index] for index in indices]):
            return cls(spikes, spikes["unit"].values[indices], Intervals())
        lost_s, times_s = np.array([each.duration_s for each in lost]), spikes["spike_time"].values
        length_s = np.ptp(times_s) if len(times_s) else 0
        kept = np.flatnonzero(lost_s <= lost_s.min() + MOST_EXTRA_LOSS * length_s)
        unseen = Intervals.union(dict.fromkeys(lost[index] for index in kept))
        return cls(spikes, spikes["unit"].values[indices[kept]], unseen)

    @property
    def excluded(self) -> Intervals:
        lasting = self.unseen.stop_s - self.unseen.start_s > LONGEST_BLANK_S
        return Intervals(self.unseen.start_s[lasting], self.unseen.stop_s[lasting])

    def with_rates(self, features: xr.Dataset, blanks: Blanks) -> xr.Dataset:
        """Counts over the valid time, since a plain count would give that length away."""
        if not len(self.units):
            return features
        start, stop = features["start"].values, features["stop"].values
        owner, time_s = self.spikes["spike_unit"].values, self.spikes["spike_time"].values
        order = np.lexsort((time_s, owner))
        owner, time_s = owner[order], time_s[order]
        first, last = (start[blanks.example] + lag_s for lag_s in (blanks.start_s, blanks.stop_s))
        valid_s = np.maximum(stop - start - blanks.total_s(len(start)), np.finfo(np.float32).eps)
        rates = np.empty((len(start), len(self.units)), np.float32)
        for column, unit in enumerate(self.units):
            train = time_s[np.searchsorted(owner, unit) : np.searchsorted(owner, unit, "right")]
            counts = np.searchsorted(train, stop) - np.searchsorted(train, start)
            blanked = np.searchsorted(train, last) - np.searchsorted(train, first)
            rates[:, column] = (counts - np.bincount(blanks.example, blanked, len(start))) / valid_s
        feature = CATALOGUE["spike_rate"]
        return features.assign(
            spike_rate=quantity(("example", "unit"), rates, feature.units, feature.meaning)
        ).assign_coords(unit=quantity("unit", self.units, "1", "sorted unit"))
