"""Spike trains with known rates, refractory periods and stimulus filters."""

from collections.abc import Sequence

import numpy as np

from tracemill.core.arrays import Floats
from tracemill.core.spike_trains import SpikeTrains

REFRACTORY_S = 0.003


def poisson_times(
    rate_hz: float, duration_s: float, rng: np.random.Generator, refractory_s: float = REFRACTORY_S
) -> Floats:
    """Ascending times of a steady Poisson process, less those within the refractory period."""
    times = np.sort(rng.uniform(0, duration_s, rng.poisson(rate_hz * duration_s)))
    return _spaced(times, refractory_s)


def driven_times(
    drive: Floats, bin_rate_hz: float, mean_rate_hz: float, rng: np.random.Generator
) -> Floats:
    """Ascending times of a refractory Poisson process whose rate is proportional to `drive`.

    `drive[i]` holds from time i / `bin_rate_hz` until the next bin.
    """
    counts = rng.poisson(drive / drive.mean() * mean_rate_hz / bin_rate_hz)
    bins = np.repeat(np.arange(len(drive)), counts)
    return _spaced(np.sort(bins + rng.random(len(bins))) / bin_rate_hz, REFRACTORY_S)


def biphasic_filter(rate_hz: float, latency_s: float, length_s: float = 0.25) -> Floats:
    """A causal filter of unit norm: a peak at `latency_s`, and a weaker, opposite lobe after it."""
    lag = np.arange(round(length_s * rate_hz)) / rate_hz / latency_s
    lobes = np.exp(-0.5 * ((lag - 1) / 0.3) ** 2) - 0.4 * np.exp(-0.5 * ((lag - 2.2) / 0.5) ** 2)
    return lobes / np.linalg.norm(lobes)


def merged(times_by_unit: Sequence[Floats]) -> SpikeTrains:
    """One ascending train, with the units numbered from 0."""
    times = np.concatenate([np.empty(0), *times_by_unit])
    lengths = np.array([len(train) for train in times_by_unit], np.intp)
    order = np.argsort(times, kind="stable")
    return SpikeTrains(times[order], np.repeat(np.arange(len(lengths)), lengths)[order])


def _spaced(times: Floats, refractory_s: float) -> Floats:
    return times[np.diff(times, prepend=-np.inf) >= refractory_s]
