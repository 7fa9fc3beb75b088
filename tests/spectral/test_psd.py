from dataclasses import replace

import mne
import numpy as np
import pytest
import scipy.signal
import xarray as xr

from tracemill.core.events import timeline
from tracemill.core.recording import Event, Recording
from tracemill.errors import InputError, NotApplicable
from tracemill.settings.steps.spectra import SpectraSettings
from tracemill.spectral.spectra import compute_psd, compute_spectra

RATE = 200


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def sine(hertz, n_samples, rate=RATE):
    return np.sin(2 * np.pi * hertz * np.arange(n_samples) / rate)


def psd_of(values, rate=RATE, **settings):
    return compute_psd(Recording.from_arrays(values, rate), SpectraSettings(**settings))


@pytest.mark.parametrize(("length", "overlap"), [(400, 0.5), (125, 0.5), (64, 0), (200, 0.9)])
def test_welch_equals_scipy(length, overlap):
    values = 5 + noise((9000, 3))
    result = psd_of(values, window_s=length / RATE, overlap=overlap)
    frequency, expected = scipy.signal.welch(
        values.astype(float).T, RATE, nperseg=length, noverlap=int(length * overlap)
    )
    np.testing.assert_allclose(result.frequency, frequency)
    np.testing.assert_allclose(result.psd, expected, rtol=1e-4)


def test_multitaper_agrees_with_mne():
    values = noise((20, 400)) + 2 * sine(30, 400)
    result = psd_of(list(values), method="multitaper", time_bandwidth=3, window_s=2)
    expected, _ = mne.time_frequency.psd_array_multitaper(
        values, RATE, bandwidth=3, normalization="full", verbose=False
    )
    # MNE weights the tapers by their concentration, which differs from 1 by up to 5%.
    assert result.attrs["n_tapers"] == 5
    assert np.median(np.abs(result.psd[0] / expected.mean(axis=0) - 1)) < 0.005
    assert result.psd[0].max() == pytest.approx(expected.mean(axis=0).max(), rel=0.02)


@pytest.mark.parametrize("method", ["welch", "multitaper"])
def test_white_noise_integrates_to_its_variance(method):
    values = 3 * noise(100_000)
    result = psd_of(values, method=method)
    assert result.frequency[0] == 0 and result.frequency[-1] == RATE / 2
    assert result.psd.sum() * result.resolution_hz == pytest.approx(values.var(), rel=0.01)


@pytest.mark.parametrize("method", ["welch", "multitaper"])
@pytest.mark.parametrize(("overlap", "confidence"), [(0, 0.95), (0.5, 0.95), (0.9, 0.8)])
def test_confidence_band_covers_the_true_density(method, overlap, confidence):
    result = psd_of(noise((4000, 40)), method=method, overlap=overlap, confidence=confidence)
    inner = result.isel(frequency=slice(6, -6))
    covered = (inner.psd_lower < 2 / RATE) & (inner.psd_upper > 2 / RATE)
    assert covered.mean() == pytest.approx(confidence, abs=0.03)


def test_missing_second_is_left_out_of_its_channel_alone():
    clean = noise((20 * RATE, 2))
    holed = clean.copy()
    holed[: 1 * RATE, 1] = np.nan
    result = psd_of(holed)
    np.testing.assert_array_equal(result.psd[0], psd_of(clean).psd[0])
    np.testing.assert_allclose(result.psd[1], psd_of(clean[RATE:]).psd[1], rtol=1e-5)
    np.testing.assert_allclose(result.share_used, [1, 18 / 19])
    assert "18 of 19" in result.attrs["notes"]


def test_windows_avoid_joints_and_edge_transients():
    first, second = noise(2000), noise(2000, 1) + 1000
    first[:200] = first[-200:] = 1e6
    recording = Recording.from_arrays([first, second], RATE)
    segments = (replace(recording.segments[0], edge=200), recording.segments[1])
    result = compute_psd(replace(recording, segments=segments))
    assert result.psd.sum() * result.resolution_hz == pytest.approx(1, rel=0.1)


def test_band_power_and_peak_of_a_sine():
    values = 4 * sine(10.2, 20_000) + 0.01 * noise(20_000)
    result = psd_of(values, bands=["alpha", "beta"]).isel(channel=0)
    assert result.band_power.sel(band="alpha") == pytest.approx(8, rel=1e-3)
    assert result.relative_band_power.sel(band="alpha") == pytest.approx(1, abs=1e-3)
    assert result.band_peak_frequency.sel(band="alpha") == 10
    assert result.peak_frequency == pytest.approx(10.2, abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_the_top_of_a_slope_is_no_peak(seed):
    drift = np.cumsum(noise(40_000, seed))
    assert "peak_hz" not in psd_of(drift)
    assert psd_of(drift + 1.5 * sine(20, 40_000)).peak_hz == pytest.approx(20, abs=0.1)


def test_a_bump_on_a_steep_slope_is_a_peak_and_a_filters_corner_is_not():
    frequency = np.fft.rfftfreq(200_000, 1 / RATE)
    white = np.fft.rfft(noise(200_000))
    bump = 1 + 2.2 * np.exp(-(((frequency - 12) / 1.5) ** 2))
    bumpy = np.fft.irfft(white * np.sqrt(bump / (1 + frequency**2)))
    assert psd_of(bumpy).peak_hz == pytest.approx(12, abs=0.5)
    assert "peak_hz" not in psd_of(np.fft.irfft(white / (1 + (frequency / 30) ** 16)))


def test_spectrogram_follows_a_change_and_averages_to_the_spectrum():
    values = np.concatenate([sine(10, 4000), sine(40, 4000)])
    recording = Recording.from_arrays(np.column_stack([noise(8000), values]), RATE)
    result = compute_spectra(recording, SpectraSettings(detail_channels=["ch1"]))
    image = result.spectrogram.sel(detail_channel="ch1")
    ridge = image.idxmax("spectrogram_frequency")
    assert (ridge[result.time < 19] == 10).all() and (ridge[result.time > 21] == 40).all()
    np.testing.assert_allclose(image.mean("time"), result.psd[1], rtol=1e-4, atol=1e-9)


def test_a_burst_is_the_unusual_window():
    values = noise((600 * RATE, 2))
    values[300 * RATE : 301 * RATE, 0] += 3 * sine(60, RATE)
    result = compute_spectra(Recording.from_arrays(values, RATE))
    farthest = result.isel(window=int(result.example_window.sel(example="farthest")))
    assert farthest.window_unusual and farthest.window_start <= 300.5 <= farthest.window_stop
    assert result.n_unusual_windows <= 3
    assert (np.diff(result.reconstruction_error) < 0).all()


def test_spectra_by_segment_label():
    takes = [noise(1000, seed) * (1 + seed % 2) for seed in range(6)]
    recording = Recording.from_arrays(takes, RATE)
    result = compute_spectra(recording, events=timeline(recording, labels="ababab"))
    np.testing.assert_allclose(result.label_psd.sel(label="b"), psd_of(takes[1::2]).psd, rtol=1e-5)


def test_events_shorter_than_the_window_get_their_own_spectra():
    values = noise(200 * RATE)
    events = [Event(onset + 0.3, 0.5, "ab"[onset % 2]) for onset in range(199)]
    for event in events[1::2]:
        values[round(event.onset_s * RATE) :][: RATE // 2] *= 3
    recording = Recording.from_arrays(values, RATE)
    result = compute_spectra(recording, events=timeline(recording, events=events))
    variance = result.label_psd.sum("frequency") * result.resolution_hz
    np.testing.assert_allclose(variance[:, 0], [1, 9], rtol=0.06)
    assert result.attrs["label_window_s"] == 0.5


def test_batching_and_threads_change_nothing(monkeypatch):
    recording = Recording.from_arrays([noise((n, 5), n) for n in (30_000, 700, 9000)], RATE)
    whole = compute_spectra(recording)
    monkeypatch.setattr("tracemill.spectral.windows.CHUNK_VALUES", 1)
    small = compute_spectra(recording)
    xr.testing.assert_identical(small, compute_spectra(recording, threads=2))
    for name in ("psd", "spectrogram", "coherence", "phase_locking"):
        np.testing.assert_allclose(small[name], whole[name], rtol=1e-4, atol=1e-6)


def test_bad_settings_name_the_fix():
    recording = Recording.from_arrays(noise((2000, 2)), RATE)
    for settings, message in [
        ({"window_s": 0.001}, "spectra.window_s"),
        ({"pair_channels": ["ch0", "chh1"]}, "Did you mean 'ch1'"),
        ({"bands": {"ripple": [150, 250]}}, "Nyquist"),
        ({"envelope_bands": {"ripple": [150, 250]}}, "Nyquist"),
        ({"method": "multitaper", "time_bandwidth": 20, "window_s": 0.1}, "time_bandwidth"),
    ]:
        with pytest.raises(InputError, match=message):
            compute_spectra(recording, SpectraSettings(**settings))
    with pytest.raises(NotApplicable, match="Shorten window_s"):
        compute_spectra(recording, SpectraSettings(window_s=60))
