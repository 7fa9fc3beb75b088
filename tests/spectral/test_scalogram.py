from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from pydantic import ValidationError

from tracemill.core.events import timeline
from tracemill.core.recording import Event, Recording
from tracemill.errors import InputError
from tracemill.settings.steps.scalogram import ScalogramSettings
from tracemill.spectral.full_rate import wavelet_transform
from tracemill.spectral.scalogram import compute_scalogram

RATE = 1000


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def scalogram_of(values, events=None, **settings):
    recording = Recording.from_arrays(values, RATE)
    events = events and timeline(recording, events=events)
    return compute_scalogram(recording, ScalogramSettings(**settings), events)


def test_sines_read_their_amplitude_on_the_default_grid():
    hertz = np.array([2, 16, 64, 256, 2 ** (69 / 8)])
    result = scalogram_of(500 + 7 * np.sin(2 * np.pi * hertz * np.arange(60_000)[:, None] / RATE))
    np.testing.assert_allclose(np.diff(np.log2(result.frequency)), 1 / 8)
    for channel, frequency in enumerate(hertz):
        row = result.amplitude[channel].sel(frequency=frequency, method="nearest")
        np.testing.assert_allclose(row.sel(time=slice(3, 57)), 7, rtol=2e-3)


@pytest.mark.parametrize("samples", [1, 7, 20, 147, 1009, 5000])
def test_bins_are_the_rms_of_the_full_rate_coefficients(samples):
    values = noise(40 * RATE) + np.cumsum(noise(40 * RATE, 1)) / 10
    values[::3001] += 30
    result = scalogram_of(values, bin_s=samples / RATE, start_hz=1, stop_hz=480, per_octave=2)
    power = abs(wavelet_transform(values, RATE, result.frequency, padding="mirror").values) ** 2
    count = len(values) // samples
    expected = np.sqrt(power[:, : count * samples].reshape(len(power), count, samples).mean(axis=2))
    error = np.abs(result.amplitude.values[0, :, :count] - expected)
    error /= np.maximum(expected, np.median(expected, axis=1, keepdims=True))
    assert np.quantile(error, 0.99, axis=1).max() < 0.01
    assert np.median(error, axis=1).max() < 0.002
    np.testing.assert_allclose(result.time[:count], (np.arange(count) + 0.5) * samples / RATE)


def test_a_brief_burst_is_averaged_into_a_long_bin_wherever_it_falls():
    energies = []
    for place in (10_000, 10_337, 16_384, 19_999):
        values = np.zeros(40_000)
        values[place] = 1
        energies.append((scalogram_of(values, bin_s=2, start_hz=8).amplitude[0] ** 2).sum("time"))
    np.testing.assert_allclose(energies, [energies[0]] * 4, rtol=5e-3)


def test_size_is_bounded_however_long_or_broken_up():
    assert scalogram_of(noise(1_000_000)).sizes["time"] <= 2048
    many = scalogram_of(
        list(3 * np.cos(np.pi / 4 * (np.arange(64) + 0.5)) * np.ones((4000, 1))), start_hz=125
    )
    assert many.sizes["time"] <= 3072
    np.testing.assert_allclose(many.amplitude[0, 0], 3, rtol=2e-3)


def test_segments_stay_apart_and_each_has_its_cone():
    recording = Recording.from_arrays([noise(10_000), np.full(10_000, 900.0)], RATE)
    segments = (
        replace(recording.segments[0], edge=1000),
        replace(recording.segments[1], start_s=15),
    )
    result = compute_scalogram(replace(recording, segments=segments), ScalogramSettings(bin_s=0.01))
    assert (result.amplitude.sel(time=slice(15, None)) == 0).all()
    time = result.time.values
    assert time[0] == pytest.approx(1.005) and not ((time > 9) & (time < 15)).any()
    from_end = np.abs(time[:, None] - [1, 9, 15, 25]).min(axis=1)
    expected = from_end < np.sqrt(1.5) / result.frequency.values[:, None]
    assert np.mean(result.cone_of_influence.values != expected) < 1e-3


def test_missing_stretch_is_blank_in_its_channel_alone():
    clean = noise((30_000, 2))
    holed = clean.copy()
    holed[10_000:11_000, 1] = np.nan
    result, expected = (scalogram_of(each, bin_s=0.1).amplitude for each in (holed, clean))
    np.testing.assert_allclose(result[0], expected[0], rtol=1e-5)
    np.testing.assert_array_equal(np.flatnonzero(result[1, 0].isnull()), np.arange(100, 110))
    np.testing.assert_allclose(result[1, :, 160:], expected[1, :, 160:], atol=1e-4)


def test_piece_length_and_threads_change_nothing(monkeypatch):
    recording = Recording.from_arrays(noise((100_000, 2)), RATE)
    settings = ScalogramSettings(start_hz=4, bin_s=0.5)
    usual = compute_scalogram(recording, settings)
    monkeypatch.setattr("tracemill.dsp.overlap_save.MIN_CORE", 1)
    other = compute_scalogram(recording, settings)
    np.testing.assert_allclose(other.amplitude, usual.amplitude, rtol=2e-3)
    xr.testing.assert_identical(other, compute_scalogram(recording, settings, threads=2))


def evoked_and_induced():
    """32 Hz bursts from 0.2 to 0.8 s after each event: in phase, or at random."""
    rng = np.random.default_rng(0)
    values = noise(243 * RATE)
    events = [Event(3 + 3 * index, 0, ("evoked", "induced")[index % 2]) for index in range(80)]
    for event in events:
        phase = 0 if event.label == "evoked" else rng.uniform(0, 2 * np.pi)
        burst = 4 * np.sin(2 * np.pi * 32 * np.arange(600) / RATE + phase)
        values[round(event.onset_s * RATE) + 200 :][:600] += burst
    return values, events


def test_event_locked_amplitude_and_phase_coherence():
    values, events = evoked_and_induced()
    values[3500:3504] = np.nan
    result = scalogram_of(values, events).sel(frequency=32).isel(event_channel=0)
    during = result.sel(lag=slice(0.35, 0.65)).mean("lag")
    np.testing.assert_allclose(during.event_amplitude, 4, rtol=0.03)
    assert during.phase_coherence[0] > 0.99 and during.phase_coherence[1] < 0.3
    assert result.phase_coherence.sel(lag=slice(None, 0)).mean() < 0.2
    expected_db = 20 * np.log10(4 / result.baseline_amplitude)
    np.testing.assert_allclose(during.event_change, expected_db, atol=0.3)
    rise = result.lag[np.argmax(result.event_amplitude.values[0] > 2)]
    assert rise == pytest.approx(0.2, abs=0.01)
    assert list(result.event_count) == [39, 40]


def test_chosen_extent_and_baseline():
    values, events = evoked_and_induced()
    settings = {"before_s": 0.2, "after_s": 0.8, "start_hz": 32, "stop_hz": 32}
    result = scalogram_of(values, events, baseline_s=[0.4, 0.6], **settings)
    assert (result.attrs["before_s"], result.attrs["after_s"]) == (0.2, 0.8)
    np.testing.assert_allclose(result.baseline_amplitude, 4, rtol=0.03)
    with pytest.raises(InputError, match="baseline_s"):
        scalogram_of(values, events, baseline_s=[-2, -1], **settings)
    assert "two events" in scalogram_of(values, events[:2], **settings).attrs["skipped_events"]


def test_patches_are_rebuilt_better_with_more_components():
    result = scalogram_of(noise(30_000), wavelet="Morl")
    assert list(result.k) == [60, 16, 3, 1] and result.attrs["wavelet"] == "morl"
    error = np.sqrt(((result.patch_reconstruction - result.patch_original) ** 2).mean(axis=(1, 2)))
    np.testing.assert_allclose(error, result.patch_error, rtol=1e-3)
    assert (np.diff(error) > 0).all()


def test_bad_settings_name_the_fix():
    with pytest.raises(InputError, match="at or above the Nyquist"):
        scalogram_of(noise(1000), stop_hz=500)
    with pytest.raises(InputError, match="Raise it"):
        scalogram_of(noise(1000), start_hz=1e-6)
    with pytest.raises(InputError, match="GB"):
        scalogram_of(np.broadcast_to(0.0, (10**7, 1)), bin_s=0.001)
    for name in ("db4", "cmor", "cmor0-1"):
        with pytest.raises(ValidationError, match="not a continuous wavelet"):
            ScalogramSettings(wavelet=name)
