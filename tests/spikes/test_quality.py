from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from tracemill.core.recording import Recording
from tracemill.core.spike_trains import SpikeTrains
from tracemill.numerics.robust_stats import d_prime
from tracemill.settings.steps.spikes import SpikesSettings
from tracemill.simulate.extracellular import simulate_extracellular
from tracemill.simulate.spike_trains import merged, poisson_times
from tracemill.spikes import sorting
from tracemill.spikes.compute import sort_spikes
from tracemill.spikes.metrics.isolation import amplitude_cutoff


def noise(seed, seconds=10, channels=4):
    samples = np.random.default_rng(seed).standard_normal((30000 * seconds, channels), "f4")
    return Recording.from_arrays(samples, 30000)


def judged(made, trains, monkeypatch):
    """The verdicts on these trains, had a sorter found them."""
    found = merged(trains)
    monkeypatch.setattr(sorting, "sort_classic", lambda _, places, *a, **k: (places, found.unit))
    return sort_spikes(made.recording, given=SpikeTrains(found.time_s))


@pytest.mark.parametrize("apart", [0, 3, 8])
def test_discriminability_is_d_prime_even_for_few_long_waveforms(apart):
    first, second = np.random.default_rng(apart).standard_normal((2, 300, 50, 4))
    second[:, 20, 1] += apart
    assert d_prime(first, second) == pytest.approx(apart, rel=0.15, abs=0.3)
    assert d_prime(first[:20], first[20:40]) < 1.5


@pytest.mark.parametrize("lost", [0, 0.1, 0.3])
def test_the_cutoff_is_the_share_under_the_threshold(lost):
    amplitudes = np.random.default_rng(0).standard_normal(5000)
    kept = 50 + 5 * amplitudes[amplitudes > norm.ppf(lost)]
    assert amplitude_cutoff(np.append(kept, [3, 9, 400])) == pytest.approx(lost, abs=0.05)


@pytest.mark.parametrize(
    "settings", [{}, {"method": "classic"}, {"method": "classic", "threshold_sd": 3.5}]
)
def test_pure_noise_gives_only_noise(settings):
    spikes = sort_spikes(noise(0), SpikesSettings(**settings))
    assert spikes.n_good == spikes.n_multi == 0


@pytest.mark.long
@pytest.mark.parametrize("method", ["matching", "classic"])
@pytest.mark.parametrize("seed", range(12))
def test_pure_noise_gives_no_good_unit_on_many_seeds(seed, method):
    settings = SpikesSettings(method=method, threshold_sd=(3.5, 4, 4.5)[seed % 3])
    assert sort_spikes(noise(seed, 40, (1, 2, 4, 16)[seed % 4]), settings).n_good == 0


def test_snr_rate_and_amplitude_follow_the_simulation():
    made = simulate_extracellular(4, 15, 2, firing_hz=12, field=False)
    wide = SpikesSettings(highpass_hz=20, lowpass_hz=13000)
    spikes = sort_spikes(made.recording, wide, made.spikes)
    depth = -made.waveforms.min(axis=(1, 2))
    assert spikes.peak_amplitude.values == pytest.approx(depth, rel=0.05)
    assert spikes.snr.values == pytest.approx(depth / 8, rel=0.15)
    assert spikes.spike_amplitude.groupby(spikes.spike_unit).median().values == pytest.approx(
        depth, rel=0.05
    )
    assert spikes.rate.values == pytest.approx(np.bincount(made.spikes.unit) / 15)
    assert spikes.n_good == 2


def test_false_units_are_noise_and_flawed_or_weak_ones_are_multi(monkeypatch):
    made = simulate_extracellular(8, 30, 5, firing_hz=15, amplitudes_uv=(100, 200))
    made.waveforms[4] *= 20 / np.abs(made.waveforms[4]).max()
    true = [made.spikes.time_s[made.spikes.unit == unit] for unit in range(5)]
    true = [train[train < 29.9] for train in true]
    trains = {
        "": np.delete(true[0], np.s_[::10]),
        "a fragment of a larger unit": true[0][::10],
        "repeats another unit's spikes": true[0][1::10] + 0.0007,
        "noise alone gives as many spikes": poisson_times(3, 30, np.random.default_rng(9)),
        "violates the refractory period": np.sort([*true[1], *true[2]]),
        "silent for most of the recording": true[3][true[3] < 9],
        "too few spikes": true[3][-4:],
        "small against the noise": true[4],
    }
    spikes = judged(made, list(trains.values()), monkeypatch)
    assert spikes.quality_reason.values.tolist() == list(trains)
    assert " ".join(spikes.quality.values) == "good noise noise noise multi multi noise multi"


def test_one_cell_cut_in_half_is_poorly_isolated(monkeypatch):
    made = simulate_extracellular(4, 10, 1, firing_hz=20)
    spikes = judged(made, [made.spikes.time_s[::2], made.spikes.time_s[1::2]], monkeypatch)
    assert spikes.quality_reason.values.tolist() == ["poorly isolated"] * 2


def test_given_verdicts_stand_and_no_other_given_unit_is_noise():
    made = simulate_extracellular(4, 8, 2)
    strays = merged([made.spikes.time_s[made.spikes.unit == unit] for unit in (0, 1)] + [[1.0]])
    given = replace(strays, unit=strays.unit * 10, quality={0: "noise"}, names={10: "PV cell"})
    spikes = sort_spikes(made.recording, given=given)
    assert spikes.quality.to_series().to_dict() == {0: "noise", 10: "good", 20: "multi"}
    assert spikes.unit_name.values.tolist() == ["0", "PV cell", "20"]


def test_the_refractory_period_is_a_setting():
    given = SpikeTrains(poisson_times(30, 60, np.random.default_rng(0), refractory_s=0.003))
    strict = sort_spikes(None, SpikesSettings(refractory_ms=6), given)
    assert sort_spikes(None, given=given).quality == "good"
    assert strict.quality == "multi"
    assert strict.isi_violations == np.mean(np.diff(given.time_s) < 0.006)


def test_the_locust_tetrode_has_three_good_units(data):
    samples = np.fromfile(data / "locust-tetrode/locust_trial_01.raw", "<i2").reshape(-1, 4)
    spikes = sort_spikes(Recording.from_arrays(samples, 15000))
    good = spikes.unit.values[spikes.quality == "good"]
    assert len(good) >= 3
    for unit in good:
        assert np.mean(np.diff(spikes.spike_time[spikes.spike_unit == unit]) < 0.002) < 0.01
