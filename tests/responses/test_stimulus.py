from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import xarray as xr
from model_neurons import LAGS, RATE_HZ, biphasic, cosine, filtered, fire, population
from numpy.lib.stride_tricks import sliding_window_view
from pymatreader import read_mat

from tracemill.core.recording import Recording
from tracemill.core.spike_trains import SpikeTrains
from tracemill.errors import NotApplicable
from tracemill.io.results.netcdf import save_artifact
from tracemill.responses.compute import compute_encoding
from tracemill.responses.receptive_fields import lagged_stimulus, stimulus_covariance
from tracemill.settings.steps.encoding import EncodingSettings


def encode(spikes, frames, rate_hz=RATE_HZ, *, threads=1, **settings):
    settings = EncodingSettings(**{"before_s": (LAGS - 1) / RATE_HZ, **settings})
    return compute_encoding(
        spikes, Recording.from_arrays(frames, rate_hz), settings, threads=threads
    )


def n_significant(result):
    return (result.sta_significant + result.n_excitatory + result.n_suppressive).values


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("seed", range(4))
def test_moments_match_a_direct_computation_across_gaps_and_chunks(seed, monkeypatch):
    monkeypatch.setattr(lagged_stimulus, "CHUNK_VALUES", 997)
    rng = np.random.default_rng(seed)
    takes = [rng.normal(size=(n, 3)).cumsum(axis=1) * [1, 20, 0.1] + 50 for n in (900, 7, 1500, 40)]
    takes[0][300:320, 1] = np.nan
    counts = [rng.poisson(0.7, len(take)) for take in takes]
    counts[0][0] = counts[-1][-1] = 1
    times = np.repeat(np.arange(2447), np.concatenate(counts)) / RATE_HZ
    result = encode(SpikeTrains(times), takes).isel(unit=0)

    long = [index for index, take in enumerate(takes) if len(take) >= LAGS]
    rows = np.vstack([sliding_window_view(takes[i], (LAGS, 3)).reshape(-1, 3 * LAGS) for i in long])
    weights = np.concatenate([counts[i][LAGS - 1 :] for i in long])
    rows, weights = rows[np.isfinite(rows).all(axis=1)], weights[np.isfinite(rows).all(axis=1)]
    assert result.sta_spikes == weights.sum()
    np.testing.assert_allclose(result.sta.values.ravel(), weights @ rows / weights.sum(), rtol=1e-6)
    error = np.sqrt(np.diag(np.cov(rows.T, aweights=weights)) * (weights @ weights)) / weights.sum()
    np.testing.assert_allclose(result.sta_error.values.ravel(), error, rtol=1e-3)
    pencil = np.cov(rows.T, fweights=weights, bias=True), np.cov(rows.T, bias=True)
    np.testing.assert_allclose(
        result.stc_eigenvalue, scipy.linalg.eigvalsh(*pencil)[::-1], rtol=1e-3
    )


def test_one_filter_and_its_nonlinearity_are_recovered(rng):
    def sigmoid(drive):
        return 80 / (1 + np.exp(-2 * (drive - 1)))

    frames = rng.normal(size=150_000)
    rates = sigmoid(filtered(frames, biphasic()))
    result = encode(fire(rates, rng), 7 * frames + 100).isel(unit=0)
    assert result.sta_significant
    for found in (result.sta - result.stimulus_mean, result.sta_whitened, result.model_filter[0]):
        assert cosine(found.values, biphasic()) > 0.995
    curve = result.nonlinearity.sel(drive=slice(-2, 2))
    np.testing.assert_allclose(curve, sigmoid(curve.drive), rtol=0.08, atol=0.5)
    gain = rates / rates.mean()
    assert result.bits_per_spike == pytest.approx(np.mean(gain * np.log2(gain)), abs=0.04)


def test_whitening_undoes_a_correlated_stimulus(rng):
    frames = scipy.signal.lfilter([1], [1, -0.9], rng.normal(size=150_000))
    drive = filtered(frames, biphasic())
    result = encode(fire(15 * np.exp(drive / drive.std()), rng), frames)
    assert cosine(result.sta.values, biphasic()) < 0.85
    assert cosine(result.sta_whitened.values, biphasic()) > 0.98


def test_an_on_off_cell_has_a_flat_average_and_one_excitatory_filter(rng):
    frames = rng.normal(size=100_000)
    result = encode(fire(3 * filtered(frames, biphasic()) ** 4, rng), frames).isel(unit=0)
    assert not result.sta_significant
    assert np.abs(result.sta / result.sta_error).max() < 4
    assert (result.n_excitatory, result.n_suppressive) == (1, 0)
    assert result.stc_eigenvalue[0] == pytest.approx(5, rel=0.05)
    assert abs(cosine(result.excitatory_filter[0].values, biphasic())) > 0.99
    along = result.ensemble.values[:, 0]
    assert min(np.mean(along > 1), np.mean(along < -1)) > 0.4
    assert result.bits_per_spike > 1.3


def test_a_second_suppressive_filter_improves_the_model(rng):
    frames = rng.normal(size=(100_000, 2))
    excites, divides = np.outer(biphasic(), [1, 0]), np.outer(biphasic()[::-1], [0, 1])
    rates = 30 * filtered(frames, excites) ** 2 / (1 + 3 * filtered(frames, divides) ** 2)
    result = encode(fire(rates, rng), frames).isel(unit=0)
    assert (result.n_excitatory, result.n_suppressive) == (1, 1)
    assert abs(cosine(result.suppressive_filter[0].values, divides)) > 0.98
    assert result.bits_per_spike_2d > result.bits_per_spike + 0.15
    assert result.nonlinearity_2d.sel(drive_1=1, drive_2=0) == pytest.approx(28, rel=0.2)


def unrelated_cells(rng, count, kind):
    frames = rng.normal(size=(20_000, 2))
    if kind == "smooth":
        frames = scipy.signal.lfilter([1], [1, -0.95], frames, axis=0)
    elif kind == "sparse":
        frames = (frames > 2).astype(float)
    bursts = [np.repeat(rng.exponential(size=1000) ** 2, 20) for _ in range(count)]
    return population(*(fire(5 * rates, rng) for rates in bursts)), frames


@pytest.mark.parametrize("kind", ["white", "smooth", "sparse"])
def test_unrelated_spikes_give_no_filter(rng, kind):
    frames = unrelated_cells(rng, 1, kind)[1]
    cells = [fire(np.full(len(frames), rate_hz), rng) for rate_hz in (2.0, 5.0, 10.0, 30.0, 80.0)]
    result = encode(population(*cells), frames)
    assert result.n_driven_units == n_significant(result).sum() == 0
    assert result.bits_per_spike.mean() < 0.01


def test_bursts_are_not_taken_for_filters(rng):
    """At a rate of 0.3%, two of 40 cells would pass once in 150 runs."""
    assert encode(*unrelated_cells(rng, 40, "smooth")).n_driven_units <= 1


@pytest.mark.long
@pytest.mark.parametrize("shifts", [8, 20])
@pytest.mark.parametrize("kind", ["white", "smooth", "sparse"])
def test_false_filters_are_rare(kind, shifts):
    cells = (unrelated_cells(np.random.default_rng(seed), 40, kind) for seed in range(10))
    assert np.mean([n_significant(encode(*cell, shifts=shifts)) > 0 for cell in cells]) < 0.01


@pytest.mark.parametrize("rate_hz", [250, 1000, 20_000])
def test_a_pulse_on_another_clock_peaks_20_ms_before_the_spike(rng, rate_hz):
    at = np.sort(rng.choice(np.arange(100, 15_000, 25), 200, replace=False)) / 250
    frames = np.zeros(61 * rate_hz)
    frames[np.rint(at * rate_hz).astype(int)] = 1
    stimulus = Recording.from_arrays(frames, rate_hz)
    stimulus = replace(stimulus, segments=(replace(stimulus.segments[0], start_s=100.0),))
    result = compute_encoding(SpikeTrains(np.r_[5.0, 100.02 + at, 300.0]), stimulus)
    assert result.peak_lag_s == pytest.approx(-0.02, abs=3e-4)
    assert result.sta_spikes.item() == 200


def test_two_spikes_in_a_bin_count_twice():
    result = encode(SpikeTrains(np.array([0.2, 0.5, 0.505])), np.arange(100.0), before_s=0.01)
    np.testing.assert_allclose(result.sta.values.ravel(), [39, 40])
    assert "skipped_model" in result.attrs


def test_many_features_are_cropped_to_each_units_own(rng):
    frames = rng.standard_normal((20_000, 150), np.float32)
    driven = [fire(20 * np.exp(filtered(frames[:, at], biphasic())), rng) for at in (7, 120)]
    unrelated = fire(np.full(len(frames), 20.0), rng)
    result = encode(population(*driven, unrelated), frames, max_dimensions=64, shifts=8)
    assert result.sizes["feature"] == 150
    assert result.sta_significant.values.tolist() == [1, 1, 0]
    assert result.bits_per_spike[2] < 0.02
    for unit, at in enumerate((7, 120)):
        own = result.filter_feature_index.values[unit] == at
        assert cosine(result.sta_whitened.values[unit][:, own], biphasic()) > 0.98
    assert "4 features" in result.notes


def test_a_long_stimulus_and_many_spikes_are_sampled(rng, monkeypatch):
    monkeypatch.setattr(stimulus_covariance, "SAMPLE_FRAMES", 30_000)
    frames = rng.normal(size=100_000)
    spikes = fire(20 * np.exp(filtered(frames, biphasic())), rng)
    result = encode(spikes, frames, max_spikes=3000).isel(unit=0)
    assert 2990 <= result.sta_spikes <= 3000
    assert cosine(result.sta_whitened.values, biphasic()) > 0.98
    assert result.nonlinearity.sel(drive=0) == pytest.approx(20, rel=0.2)


def test_results_depend_on_neither_scale_nor_threads(rng, tmp_path):
    frames = np.column_stack([rng.normal(size=20_000), np.full(20_000, 0.1)])
    spikes = population(*(fire(hz * np.exp(frames[:, 0]), rng) for hz in (10, 0.1, 0.005)))
    first = encode(spikes, frames)
    xr.testing.assert_identical(first, encode(spikes, frames, threads=2))
    np.testing.assert_allclose(
        encode(spikes, frames * 1e-9).stc_eigenvalue, first.stc_eigenvalue, rtol=1e-3
    )
    assert first.sizes["rank"] == LAGS
    save_artifact(first, tmp_path / "encoding.nc")
    with xr.open_dataset(tmp_path / "encoding.nc") as saved:
        assert all("units" in v.attrs for v in saved.variables.values() if v.dtype.kind in "fiub")


@pytest.mark.parametrize(
    ("features", "rate_hz", "lags"),
    [(1, 500, 151), (24, 100, 10), (4, 100, 31), (1, 1, 10), (90, 100, 31)],
)
def test_the_default_window_suits_the_stimulus(rng, features, rate_hz, lags):
    stimulus = Recording.from_arrays(rng.normal(size=(400, features)), rate_hz)
    result = compute_encoding(SpikeTrains(np.array([200, 300]) / rate_hz), stimulus)
    np.testing.assert_allclose(result.lag, np.arange(1 - lags, 1) / rate_hz)


def test_spikes_outside_the_stimulus_name_both_clocks():
    with pytest.raises(NotApplicable, match="from 0 to 1 s, and the spikes from 50 to 60 s"):
        encode(SpikeTrains(np.array([50.0, 60.0])), np.ones(100))


def test_a_constant_stimulus_has_an_average_and_no_model(rng):
    result = encode(fire(np.full(2000, 20.0), rng), np.full(2000, 0.3))
    np.testing.assert_allclose(result.sta, 0.3)
    assert result.skipped_model == "The stimulus does not vary."


def stored_cell(path, counts, rate_hz):
    stored = read_mat(path, ["stim", counts])
    frames = np.repeat(np.arange(len(stored[counts])), stored[counts].astype(int))
    stimulus = Recording.from_arrays(stored["stim"], rate_hz)
    return compute_encoding(SpikeTrains(frames / rate_hz), stimulus).isel(unit=0)


def test_the_fly_average_peaks_at_28_ms(data):
    result = stored_cell(data / "fly-h1/c1p8.mat", "rho", 500)
    assert result.peak_lag_s == pytest.approx(-0.028)
    assert result.sta.max() == pytest.approx(29.47, rel=0.01)


def test_the_complex_cell_has_its_known_eigenvalues(data):
    result = stored_cell(data / "v1-complex-rust2005/544l029.p21_stc.mat", "spikes_per_frm", 100)
    known = [1.588, 1.566, 1.338, 1.311, 0.773, 0.765]
    np.testing.assert_allclose(result.stc_eigenvalue[[0, 1, 2, 3, -2, -1]], known, rtol=0.01)
    assert result.n_excitatory >= 4
    assert result.n_suppressive >= 2
