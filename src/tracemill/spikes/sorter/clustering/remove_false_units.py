"""Telling units from what only looks like one: noise, echoes of larger spikes, and overlaps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tracemill.core.arrays import Floats, Floats32, Mask
from tracemill.spikes.sorter.clustering.split_merge import FEWEST_SPIKES
from tracemill.spikes.sorter.detection.matched_filter import Filters
from tracemill.spikes.sorter.detection.waveform_basis import WINDOW
from tracemill.spikes.sorter.matching.matching_pursuit import Bank, Spikes, match
from tracemill.spikes.sorter.preprocessing.whitening import PADDING

LEAST_GAIN = 3.5
"""The median gain of a unit's spikes. Chance matches in noise have a median near 1.4."""

SELF_GAIN = 100.0
"""What a template gains, over all its spikes together, from having been fitted to their noise."""

ECHO_SHARE = 0.5
"""A cluster is what larger spikes leave behind if this share of it lies close to them."""

ECHO_REACHES = ((1.0, 0.002), (50.0, 0.005))
"""How close, in seconds, by how many times more energy they have. The tails of a huge spike reach
past its template."""

OVERLAP_S, OVERLAP_LEFT = 0.003, 0.25
"""A template is an overlap if two others leave only this share of its energy, and they fire
within this span of each other as often as it does."""


def is_convincing(gain: Floats32) -> bool:
    return len(gain) >= FEWEST_SPIKES and bool(
        np.median(gain) >= LEAST_GAIN + SELF_GAIN / len(gain)
    )


def is_echo(
    time_s: Floats,
    spike_s: Floats,
    spike_unit: NDArray[np.integer],
    energy_ratio: Floats,
    rate_hz: Floats,
) -> bool:
    """Whether `time_s` are locked to the ascending spikes of larger units.

    Each unit has `energy_ratio` times the energy of this cluster, and fires at `rate_hz`.
    """
    time_s = time_s[:: 1 + len(time_s) // 200]
    for ratio, reach_s in ECHO_REACHES:
        first, last = (np.searchsorted(spike_s, time_s + side) for side in (-reach_s, reach_s))
        sizes = last - first
        near = np.arange(sizes.sum()) + np.repeat(first - np.cumsum(sizes) + sizes, sizes)
        chance = rate_hz * 2 * reach_s * len(time_s)
        excess = np.bincount(spike_unit[near], minlength=len(rate_hz)) - chance
        locked = (energy_ratio > ratio) & (excess > 2 + 4 * np.sqrt(chance))
        if excess[locked].sum() > ECHO_SHARE * len(time_s):
            return True
    return False


def find_overlaps(bank: Bank, filters: Filters, counts: Sequence[float], duration_s: float) -> Mask:
    """Which templates are no more than two commoner ones that happened to fire together."""
    count = np.array(counts)
    overlaps = np.zeros(len(count), bool)
    for unit in np.flatnonzero(count < FEWEST_SPIKES + count.max() ** 2 * OVERLAP_S / duration_s):
        trace = np.zeros((bank.channels.max() + 1, WINDOW + 2 * PADDING), np.float32)
        sites = slice(bank.n_sites[unit])
        trace[bank.channels[unit, sites], PADDING:-PADDING] = bank.waves[unit, 0, sites]
        cost = np.where(count > 2 * count[unit], bank.cost, 1e30)
        parts: Spikes = match(trace, bank._replace(cost=cost), filters)
        if len(parts) > 1 and np.sum(trace**2) < OVERLAP_LEFT * bank.energy[unit]:
            expected = np.prod(np.sort(count[parts["unit"]])[-2:]) * OVERLAP_S / duration_s
            overlaps[unit] = count[unit] < FEWEST_SPIKES + expected
    return overlaps
