from dataclasses import replace

import numpy as np
import pytest
import scipy.signal

from tracemill.core.recording import Recording
from tracemill.settings.steps.spectra import SpectraSettings
from tracemill.spectral.spectra import compute_spectra

RATE = 100


def spectra_of(values, **settings):
    return compute_spectra(Recording.from_arrays(values, RATE), SpectraSettings(**settings))


def coupled(n_samples=20_000, seed=0):
    """Three channels that share a source, which reaches the second two samples late."""
    rng = np.random.default_rng(seed)
    source = rng.standard_normal(n_samples)
    return rng.standard_normal((n_samples, 3)) + np.column_stack(
        [source, np.roll(source, 2), source]
    )


def test_measures_equal_those_from_scipy():
    values = coupled()
    pair = spectra_of(values * [1, 1e6, 1e-6]).sel(channel_a="ch0", channel_b="ch1")
    a, b = values.T[:2]
    expected = scipy.signal.coherence(a, b, RATE, nperseg=200)[1]
    np.testing.assert_allclose(pair.coherence, expected, atol=1e-5)
    fa, fb = scipy.signal.spectrogram(values.T[:2], RATE, "hann", 200, 100, mode="complex")[2]
    cross = fa * fb.conj()
    coherency = cross.mean(1) / np.sqrt((abs(fa) ** 2).mean(1) * (abs(fb) ** 2).mean(1))
    np.testing.assert_allclose(pair.imaginary_coherency, coherency.imag, atol=1e-5)
    np.testing.assert_allclose(pair.phase_locking, abs((cross / abs(cross)).mean(1)), atol=1e-4)


def test_imaginary_coherency_is_positive_for_the_leader_and_blind_to_mixing():
    value = spectra_of(coupled(100_000)).imaginary_coherency.sel(frequency=12.5)
    np.testing.assert_allclose(value[0], [0, 0.5, 0], atol=0.08)
    np.testing.assert_allclose(value, -value.T, atol=1e-6)


@pytest.mark.parametrize("count", [2, 5, 30])
def test_independent_noises_average_one_over_k(count):
    values = np.random.default_rng(count).standard_normal((200 * count, 12))
    result = spectra_of(values, window_s=2, overlap=0)
    between = result.coherence.values[np.triu_indices(12, 1)][:, 2:-2]
    assert between.mean() == pytest.approx(1 / count, rel=0.05)
    assert result.coherence_bias == pytest.approx(1 / count)
    assert result.coherence_threshold == pytest.approx(1 - 0.05 ** (1 / (count - 1)))


@pytest.mark.parametrize("method", ["welch", "multitaper"])
@pytest.mark.parametrize("overlap", [0, 0.5, 0.8])
def test_threshold_is_crossed_by_chance_as_often_as_stated(method, overlap):
    values = np.random.default_rng(1).standard_normal((4000, 16))
    result = spectra_of(values, overlap=overlap, method=method)
    between = result.coherence.values[np.triu_indices(16, 1)][:, 5:-5]
    assert np.mean(between > float(result.coherence_threshold)) == pytest.approx(0.05, abs=0.012)


def test_one_window_gives_no_coherence():
    result = spectra_of(coupled(200), window_s=2)
    assert "coherence" not in result and "psd" in result
    assert "one window" in result.attrs["skipped_coherence"]


def test_each_pair_uses_the_windows_in_which_both_have_signal():
    clean = coupled(40_000)
    clean[30_000:, 0] *= 50
    holed = np.column_stack([clean, np.full(len(clean), 7.0)])
    holed[30_000:, 1] = np.nan
    result = spectra_of(holed)
    shorter = spectra_of(clean[:30_000])
    np.testing.assert_allclose(result.coherence[0, 1], shorter.coherence[0, 1], atol=1e-5)
    np.testing.assert_allclose(result.phase_locking[1, 0], shorter.phase_locking[1, 0], atol=1e-5)
    np.testing.assert_allclose(result.coherence[0, 2], spectra_of(clean).coherence[0, 2], atol=1e-5)
    assert result.pair_threshold[0, 1] > result.pair_threshold[0, 2]
    assert result.coherence[3].isnull().all() and result.phase_locking[:, 3].isnull().all()


def test_many_channels_are_paired_by_sixty_four_good_ones_or_by_name():
    recording = Recording.from_arrays(np.random.default_rng(0).standard_normal((300, 100)), RATE)
    channels = (replace(recording.channels[0], bad=True), *recording.channels[1:])
    recording = replace(recording, channels=channels)
    result = compute_spectra(recording)
    assert result.psd.shape[0] == 100 and result.coherence.shape[:2] == (64, 64)
    assert list(result.channel_a.values[[0, -1]]) == ["ch1", "ch99"]
    named = compute_spectra(recording, SpectraSettings(pair_channels=["ch99", "ch1"]))
    np.testing.assert_allclose(named.coherence[0, 1], result.coherence[-1, 0], atol=1e-5)
    assert "coherence" not in compute_spectra(recording, SpectraSettings(pair_channels=[]))
