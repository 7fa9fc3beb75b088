import numpy as np
import pytest
import scipy.signal

from tracemill.core.recording import Recording
from tracemill.settings.steps.spectra import SpectraSettings
from tracemill.spectral.full_rate import hilbert_transform
from tracemill.spectral.spectra import compute_spectra

RATE = 500
TIME = np.arange(120 * RATE) / RATE
DEPTH = 3 + np.cos(2 * np.pi * 2 * TIME)
PHASE = 2 * np.pi * 40 * TIME + 2 * np.sin(2 * np.pi * 0.5 * TIME)
CARRIER = DEPTH * np.cos(PHASE)
OTHERS = 100 + 5 * np.sin(2 * np.pi * 8 * TIME) + np.sin(2 * np.pi * 150 * TIME)
INNER = slice(RATE, -RATE)


def test_amplitude_phase_and_frequency_of_a_modulated_carrier():
    result = hilbert_transform(CARRIER + OTHERS, RATE, (30, 50)).isel(time=INNER)
    np.testing.assert_allclose(result.amplitude, DEPTH[INNER], atol=2e-3)
    assert np.abs(np.angle(np.exp(1j * (result.phase.values - PHASE[INNER])))).max() < 1e-3
    expected_hz = 40 + np.cos(2 * np.pi * 0.5 * TIME[INNER])
    np.testing.assert_allclose(result.instantaneous_frequency, expected_hz, atol=0.03)
    np.testing.assert_allclose(
        result.filtered, scipy.signal.hilbert(CARRIER).real[INNER], atol=2e-3
    )


def test_a_band_from_zero_to_nyquist_is_scipys_hilbert_transform():
    result = hilbert_transform(np.column_stack([CARRIER, -CARRIER]), RATE, (0, RATE / 2))
    expected = np.abs(scipy.signal.hilbert(CARRIER))[3 * RATE : -3 * RATE]
    np.testing.assert_allclose(result.amplitude[1, 3 * RATE : -3 * RATE], expected, atol=2e-3)


def test_envelopes_in_the_artifact():
    values = CARRIER + OTHERS
    values[10 * RATE : 12 * RATE] = np.nan
    settings = SpectraSettings(envelope_bands={"gamma": [30, 50], "theta": [6, 10]})
    result = compute_spectra(Recording.from_arrays(values, RATE), settings).isel(detail_channel=0)
    gamma, theta = (result.sel(envelope_band=name) for name in ("gamma", "theta"))
    assert np.sqrt((gamma.envelope**2).mean()) == pytest.approx(np.sqrt(9.5), rel=0.005)
    assert theta.envelope.median() == pytest.approx(5, rel=1e-3)
    assert theta.envelope_mean_frequency.median() == pytest.approx(8, rel=1e-3)
    assert theta.envelope.sel(envelope_time=slice(10.2, 11.8)).isnull().all()
    assert result.envelope_peak_hz == pytest.approx(2, abs=0.05)
    assert gamma.envelope_psd.sum() * result.resolution_hz == pytest.approx(0.5, rel=0.03)
    expected = np.interp(result.excerpt_time, TIME, DEPTH)
    np.testing.assert_allclose(gamma.excerpt_amplitude, expected, atol=2e-3)


def test_a_band_too_narrow_for_the_recording_is_skipped():
    settings = SpectraSettings(envelope_bands={"line": [40, 40.0001]})
    result = compute_spectra(Recording.from_arrays(CARRIER, RATE), settings)
    assert "cannot resolve" in result.attrs["skipped_envelopes"]


def test_the_default_band_surrounds_the_peak():
    result = compute_spectra(Recording.from_arrays(OTHERS, RATE))
    assert result.envelope_band_low_hz < 8 < result.envelope_band_high_hz < 12
    assert result.envelope.median() == pytest.approx(5, rel=1e-3)
