import numpy as np
import pytest

from tracemill.simulate.spike_trains import poisson_times
from tracemill.spikes.metrics import correlograms


@pytest.mark.parametrize("seed", range(3))
def test_correlograms_equal_a_count_of_all_pairs(seed, monkeypatch):
    monkeypatch.setattr(correlograms, "PAIR_BLOCK", 64)
    first, second = np.sort(np.random.default_rng(seed).uniform(0, 3, (2, 300)))
    edges = correlograms.DELAY_EDGES_S
    cross = np.histogram(second[None] - first[:, None], edges)[0]
    auto = np.histogram((first[None] - first[:, None])[~np.eye(300, dtype=bool)], edges)[0]
    assert np.array_equal(correlograms.correlogram(first, second), cross)
    assert np.array_equal(correlograms.correlogram(first, first), auto)


def test_intervals_of_exactly_the_refractory_period_are_no_violations_hours_in():
    times = 10_000 + np.arange(0, 600_000, 60) / 30000
    counts = correlograms.histogram(correlograms.intervals(times), correlograms.INTERVAL_EDGES_S)
    assert counts[4] == len(times) - 1
    assert correlograms.short_interval_share(times, 0.002) == 0
    assert correlograms.refractory_pairs(times, 20, 0.002)[0] == 0


@pytest.mark.parametrize("share", [0, 0.1, 0.3])
def test_contamination_recovers_the_share_of_intruders(share):
    rng = np.random.default_rng(1)
    own = poisson_times(20, 3000, rng)
    intruders = rng.uniform(0, 3000, round(len(own) * share / (1 - share)))
    seen, chance = correlograms.refractory_pairs(np.sort([*own, *intruders]), 3000, 0.002)
    estimate = correlograms.contamination(np.array([seen], float), np.array([chance]))
    assert estimate == pytest.approx(share, abs=0.03)


def test_presence_is_the_share_of_the_recording_with_spikes():
    assert correlograms.presence_ratio(np.arange(0, 900, 0.5), 3600) == 0.25
    assert correlograms.presence_ratio(np.array([10.0]), 10) == 0.1


def test_a_shadow_is_told_from_an_independent_unit():
    rng = np.random.default_rng(2)
    host, other = poisson_times(60, 100, rng), poisson_times(5, 100, rng)
    assert correlograms.shadow_share(host[::10] + 0.0012, [host]) > 0.95
    assert correlograms.shadow_share(other, [host]) == 0
