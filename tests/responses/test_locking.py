from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import scipy.stats
from locked_cells import TAILS, background, encode, free_train, leak, locked_train, rhythm
from scipy.special import i0, i1

from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording
from tracemill.responses.compute import compute_encoding
from tracemill.settings.steps.encoding import EncodingSettings
from tracemill.simulate.spike_trains import merged

KINDS = ("poisson", "bursty", "refractory", "rhythmic", "changing")
SECONDS = 60


def consistency(kappa):
    """Of a von Mises distribution."""
    return (i1(kappa) / i0(kappa)) ** 2


def with_leaks(rng, field, trains, tails):
    return field + sum(
        leak(rng, SECONDS, times, 200 * TAILS[tail])
        for times, tail in zip(trains, tails, strict=False)
    )


def test_poisson_units_with_slow_tails_do_not_lock_and_a_theta_cell_does():
    rng = np.random.default_rng(0)
    theta = rhythm(rng, SECONDS, 5.5, 6.5)
    trains = [free_train(rng, SECONDS, "poisson") for _ in range(15)]
    trains.append(locked_train(rng, theta, 1.0, np.pi / 2))
    field = background(rng, SECONDS) + 200 * theta.real
    result = encode(trains, with_leaks(rng, field, trains, ["short", "long", "hump", "arch"] * 4))
    free, cell = result.isel(unit=slice(15)), result.isel(unit=15)
    assert result.waveform_removed.all() and result.n_locked_units == 1
    assert free.spike_field_peak.isnull().all() and abs(free.ppc).max() < 0.015
    assert (free.locking_p_value < 0.05).mean() < 0.12
    assert cell.spike_field_peak == 6 and cell.locking_p_value.sel(band="theta") < 1e-8
    assert cell.ppc.sel(band="theta") == pytest.approx(consistency(1), abs=0.05)
    assert cell.preferred_phase.sel(band="theta") == pytest.approx(np.pi / 2, abs=0.2)


@pytest.mark.parametrize("tail", ["none", "short", "long"])
@pytest.mark.parametrize("edges", [(42, 48), (35, 70)])
def test_gamma_locking_survives_the_removal(edges, tail):
    rng = np.random.default_rng(1)
    gamma = rhythm(rng, SECONDS, *edges)
    trains = [locked_train(rng, gamma, 1.0, 1.0, rate_hz=20)]
    field = background(rng, SECONDS) + 25 * gamma.real
    sos = scipy.signal.butter(6, (30, 80), "bandpass", fs=1000, output="sos")
    true = scipy.signal.hilbert(scipy.signal.sosfiltfilt(sos, field))
    mean = np.sign(true.take(np.rint(1000 * trains[0]).astype(int), mode="clip")).mean()
    cell = encode(trains, with_leaks(rng, field, trains, [tail])).isel(unit=0).sel(band="gamma")
    assert cell.ppc == pytest.approx(abs(mean) ** 2, rel=0.2)
    assert cell.preferred_phase == pytest.approx(np.angle(mean), abs=0.15)
    assert cell.locking_p_value < 1e-6 and edges[0] - 5 <= cell.spike_field_peak <= edges[1] + 5


@pytest.mark.parametrize(
    "sos",
    [
        scipy.signal.butter(4, 100, fs=1000, output="sos"),
        scipy.signal.butter(4, (1, 300), "bandpass", fs=1000, output="sos"),
        scipy.signal.tf2sos(*scipy.signal.iirnotch(50, 30, 1000)),
    ],
)
def test_a_waveform_is_removed_from_a_filtered_field(sos):
    rng = np.random.default_rng(2)
    trains = [free_train(rng, SECONDS, kind) for kind in KINDS[:3]]
    field = with_leaks(rng, background(rng, SECONDS), trains, ["short", "long", "hump"])
    result = encode(trains, scipy.signal.sosfiltfilt(sos, field))
    assert result.n_locked_units == 0 and result.spike_field_peak.isnull().all()


def test_the_later_spikes_of_bursts_do_not_lock_to_the_first_ones_waveform():
    rng = np.random.default_rng(3)
    firsts = free_train(rng, SECONDS, "refractory")[:-1]
    trains = [firsts, (firsts + rng.uniform(0.004, 0.008, len(firsts)))[::2]]
    result = encode(trains, with_leaks(rng, background(rng, SECONDS), trains, ["short"] * 2))
    assert result.n_locked_units == 0 and abs(result.ppc).max() < 0.01


def test_blanked_pulses_and_a_lost_stretch_cost_only_their_own_spikes():
    rng = np.random.default_rng(4)
    theta = rhythm(rng, SECONDS, 5.5, 6.5)
    trains, pulses = [locked_train(rng, theta, 1.0)], np.arange(0.25, SECONDS, 0.5)
    values = with_leaks(rng, background(rng, SECONDS) + 200 * theta.real, trains, ["short"])
    whole, lost = encode(trains, values), Intervals.of([20, *pulses], [25, *pulses + 0.003])
    values[lost.contains(np.arange(len(values)) / 1000)] = np.nan
    field = replace(Recording.from_arrays(values, 1000), excluded=lost)
    result = compute_encoding(merged(trains), None, field=field)
    assert result.field_window_s == 1 and result.spike_field_peak == 6
    assert result.field_spikes / whole.field_spikes == pytest.approx(0.9, abs=0.03)
    np.testing.assert_allclose(result.ppc, whole.ppc, atol=0.02)


def test_bands_can_be_named_and_few_spikes_give_no_number():
    rng = np.random.default_rng(5)
    trains = [free_train(rng, 20, "poisson"), np.arange(1.0, 11)]
    bands = {"slow": (0.1, 0.4), "ripple": (150, 250), "beyond": (600, 900)}
    result = encode(trains, background(rng, 20), EncodingSettings(bands=bands))
    assert result.band.values.tolist() == ["ripple"]
    assert result.ppc.notnull().values.ravel().tolist() == [True, False]
    only_slow = EncodingSettings(bands={"slow": bands["slow"]})
    assert "skipped_locking" in encode(trains, background(rng, 20), only_slow).attrs


def free_p_values(kind, seeds):
    for seed in seeds:
        rng = np.random.default_rng([seed, KINDS.index(kind)])
        trains = [free_train(rng, SECONDS, kind)]
        field = background(rng, SECONDS) + 40 * rhythm(rng, SECONDS, 6.5, 7.5).real
        tail = list(TAILS)[seed % len(TAILS)]
        yield encode(trains, with_leaks(rng, field, trains, [tail])).locking_p_value.values[0]


def test_p_values_of_unrelated_trains_are_uniform():
    p_values = np.ravel([list(free_p_values(kind, range(4))) for kind in KINDS])
    assert scipy.stats.kstest(p_values, "uniform").pvalue > 0.01


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_the_false_positive_rate_over_many_seeds(kind):
    p_values = np.array(list(free_p_values(kind, range(100, 220))))
    assert 0.02 < np.mean(p_values < 0.05) < 0.08 and np.mean(p_values < 0.01) < 0.025
