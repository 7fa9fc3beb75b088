from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from labelled_signals import RATE_HZ, blocks, features_of, noise, quick, recordings
from scipy import linalg, stats

from tracemill.core.events import timeline
from tracemill.core.recording import Event, Recording
from tracemill.decoding.features.compute import compute_features
from tracemill.decoding.features.definitions import CATALOGUE
from tracemill.decoding.features.design_matrix import build_design_matrix
from tracemill.errors import NotApplicable
from tracemill.settings.steps.entropy import EntropySettings
from tracemill.settings.steps.features import FeaturesSettings
from tracemill.spectral.entropy import compute_entropy

WHOLE = quick(examples="whole")


def test_a_tone_has_its_power_frequency_and_steady_envelope():
    values = noise(np.random.default_rng(0), 16, 11.0, amplitude=30) + 5
    found = features_of(values, WHOLE).isel(example=0)
    tone = found.sel(channel="ch0", fine_band="10.1-12.7 Hz")
    assert 10 ** tone["band_power"] == pytest.approx(30**2 / 2, rel=0.03)
    assert tone["peak_frequency"] == pytest.approx(11)
    assert tone["envelope_variability"] < 0.25
    assert tone["mean"] == pytest.approx(values[:, 0].mean(), rel=1e-5)
    assert 10 ** tone["kurtosis"] == pytest.approx(stats.kurtosis(values[:, 0]) + 3, rel=1e-4)
    assert tone["slope_skew"] == pytest.approx(stats.skew(np.diff(values[:, 0])), abs=1e-2)
    rayleigh = found["envelope_variability"].sel(channel="ch1")[-4:].mean()
    assert rayleigh == pytest.approx(np.sqrt(4 / np.pi - 1), abs=0.08)


def test_log_covariance_is_the_matrix_logarithm():
    mixing = np.array([[1, 0.5, 0], [0, 2, 1], [0.3, 0, 1]])
    values = np.random.default_rng(0).normal(size=(60_000, 3)) @ mixing
    table = build_design_matrix(features_of(values, WHOLE))
    top_octave = table.values[0, table.blocks["log_covariance"].columns[-1]]
    expected = linalg.logm(mixing.T @ mixing / 2)[np.triu_indices(3)] / np.log(10)
    np.testing.assert_allclose(top_octave, expected, atol=0.02)


@pytest.mark.parametrize("averages", [1, 3])
def test_entropy_follows_the_entropy_steps_bands_and_window(averages):
    recording = Recording.from_arrays(recordings("abab", seconds=4), RATE_HZ)
    asked = EntropySettings(window_s=1, bands={"width_hz": 16}, averages=averages)
    entropy = compute_entropy(recording, asked)
    features = compute_features(recording, None, classify=WHOLE, entropy=entropy)
    assert list(features["band"].values) == list(entropy["band"].values)
    expected = entropy["entropy"].values.reshape(4, 4, 2, -1).mean(axis=1)
    np.testing.assert_allclose(features["entropy"], expected, atol=1e-4)
    power = entropy["band_power"].values.reshape(4, 4, 2, -1).mean(axis=1)
    np.testing.assert_allclose(10 ** features["entropy_band_power"], power, rtol=1e-3)


@pytest.mark.parametrize("scale", [1e-20, 1e15])
def test_scale_only_shifts_the_logarithms(scale):
    arrays = recordings("ab")
    plain, scaled = (features_of([k * a for a in arrays], WHOLE) for k in (1, scale))
    for name in ("entropy", "envelope_level", "correlation", "skew", "centroid"):
        np.testing.assert_allclose(scaled[name], plain[name], rtol=1e-3, atol=1e-3)
    shift = scaled["band_power"] - plain["band_power"]
    np.testing.assert_allclose(shift, 2 * np.log10(scale), atol=1e-3)


def test_an_example_depends_on_its_own_samples_alone():
    values = noise(np.random.default_rng(0), 24)
    changed = values.copy()
    changed[round(2 * RATE_HZ) :] *= 50
    before, after = (features_of(v, events=blocks("ab" * 6, 2)) for v in (values, changed))
    xr.testing.assert_allclose(before.isel(example=0), after.isel(example=0))


def test_threads_change_nothing():
    recording = Recording.from_arrays(noise(np.random.default_rng(0), 2400), RATE_HZ)
    xr.testing.assert_equal(compute_features(recording), compute_features(recording, threads=2))


def test_missing_flat_and_bad_channels_leave_the_others_alone():
    clean = noise(np.random.default_rng(0), 8, channels=4)
    values = clean.copy()
    values[:200, 1], values[:, 2] = np.nan, 3.0
    recording = Recording.from_arrays(values, RATE_HZ)
    channels = (*recording.channels[:3], replace(recording.channels[3], bad=True))
    features = compute_features(replace(recording, channels=channels))
    assert list(features["channel"].values) == ["ch0", "ch2"]
    measured = np.isfinite(features["band_power"]).all("fine_band").values
    assert measured.tolist() == [[True, False]] * 4
    np.testing.assert_allclose(features["entropy"][:, 0], features_of(clean)["entropy"][:, 0], 1e-5)


@pytest.mark.parametrize("name", ["entropy", "power", "peak", "envelope", "waveform", "covariance"])
def test_the_settings_pick_the_sets(name):
    recording = Recording.from_arrays(recordings("ab"), RATE_HZ)
    features = compute_features(recording, None, FeaturesSettings(sets=[name]))
    assert {CATALOGUE[found].set for found in features if found in CATALOGUE} == {name}
    assert np.isfinite(build_design_matrix(features).values).all()


def test_spikes_are_counted_without_a_trace_and_noise_units_are_not():
    spikes = xr.Dataset(
        {
            "spike_time": ("spike", [0.1, 0.2, 0.3, 2.5, 2.6]),
            "spike_unit": ("spike", [4, 4, 9, 4, 7]),
            "quality": ("unit", ["good", "multi", "noise"]),
        },
        {"unit": [4, 7, 9]},
    )
    events = timeline(None, events=[Event(0, 0, "a"), Event(2.2, 0, "b")])
    features = compute_features(None, events, classify=quick(trial_s=(0, 0.5)), spikes=spikes)
    assert features["spike_rate"].values.tolist() == [[4, 0], [2, 2]]
    with pytest.raises(NotApplicable, match="no trace or spikes"):
        compute_features(None, events)


@pytest.mark.parametrize(("rate_hz", "length"), [(1, 8), (1, 700), (192_000, 9), (192_000, 4000)])
def test_extreme_rates_and_lengths_are_measured(rate_hz, length):
    features = features_of(np.random.default_rng(0).normal(size=length), rate_hz=rate_hz)
    assert np.isfinite(build_design_matrix(features).values).all()


def test_five_samples_are_too_few():
    with pytest.raises(NotApplicable, match="8 samples"):
        features_of(np.arange(5.0))
