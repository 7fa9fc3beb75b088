import mne
import numpy as np
import pytest
import pywt

from tracemill.dsp.wavelets import load_wavelet
from tracemill.errors import InputError
from tracemill.spectral.full_rate import wavelet_transform

RATE = 1000
TIME = np.arange(20 * RATE) / RATE
MIDDLE = slice(8 * RATE, 12 * RATE)
FAMILIES = ["cmor1.5-1.0", "cmor1.0-0.5", "cmor20-2", "morl", "mexh", "gaus1", "gaus8", "cgau1"]
FAMILIES += ["cgau8", "shan1.5-1.0", "fbsp2-1.0-1.5"]


@pytest.mark.parametrize("hertz", [2, 7.3, 40, 200, 450, 490])
def test_unit_sines_read_one_with_their_true_phase(hertz):
    phase = 2 * np.pi * hertz * TIME + 0.7
    coefficients = wavelet_transform(np.cos(phase), RATE, hertz).values[0]
    np.testing.assert_allclose(coefficients[MIDDLE], np.exp(1j * phase[MIDDLE]), atol=3e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_reads_a_sine_whatever_its_offset(name):
    phase = 2 * np.pi * 40 * TIME
    result = wavelet_transform(3 * np.cos(phase) + 50 * (TIME > 2), RATE, 40, name).values[0]
    np.testing.assert_allclose(result[MIDDLE], 3 * np.exp(1j * phase[MIDDLE]), atol=0.01)


@pytest.mark.parametrize("name", ["cmor1.5-1.0", "morl", "mexh", "gaus2", "cgau8", "fbsp2-1.0-1.5"])
def test_shape_is_that_of_pywavelets(name):
    """PyWavelets scales by the root of the scale and is half a sample late; the rest is equal."""
    values = np.random.default_rng(0).standard_normal(6000)
    scale = load_wavelet(name).centre * RATE / 10
    expected = pywt.cwt(values, scale, name, method="fft", precision=18)[0][0, 2000:4000]
    ours = wavelet_transform(values, RATE, 10, name).values[0, 2000:4000]
    if np.iscomplexobj(expected):
        likeness = max(abs(np.vdot(each, expected)) for each in (ours, ours.conj()))
    else:
        ours = ours.real
        likeness = abs(ours @ expected)
    assert likeness / np.linalg.norm(ours) / np.linalg.norm(expected) > 0.995


def test_coefficients_are_mnes_but_for_their_scale():
    values = np.random.default_rng(0).standard_normal(40_000)
    values -= values.mean()
    frequencies = np.array([3.0, 30, 150, 390])
    cycles = 2 * np.pi * np.sqrt(1.5 / 2)
    expected = mne.time_frequency.tfr_array_morlet(values[None, None], RATE, frequencies, cycles)
    for ours, theirs in zip(
        wavelet_transform(values, RATE, frequencies).values, expected[0, 0], strict=True
    ):
        theirs *= np.linalg.norm(ours) / np.linalg.norm(theirs)
        assert np.abs(ours - theirs).max() < 2e-3 * np.abs(ours).mean()


def test_an_impulse_at_a_very_large_scale_gives_a_smooth_gaussian():
    values = np.zeros(200_001)
    values[100_000] = 1
    envelope = np.abs(wavelet_transform(values, RATE, 0.05, padding="mirror").values[0])
    cycles = (np.arange(len(values)) - 100_000) * 0.05 / RATE
    np.testing.assert_allclose(envelope / envelope.max(), np.exp(-(cycles**2) / 1.5), atol=2e-4)


@pytest.mark.parametrize("name", ["cmor1.5-1.0", "cmor2.0-0.9549", "morl", "mexh", "cgau3"])
def test_the_ridge_lies_at_the_sines_frequency(name):
    values = np.sin(2 * np.pi * 40 * TIME[:3000])
    amplitude = abs(wavelet_transform(values, RATE, np.linspace(39, 41, 101), name))
    assert amplitude[:, 1000:2000].mean("time").idxmax() == pytest.approx(40, rel=0.002)


def test_cone_of_a_morlet_is_the_root_of_its_bandwidth():
    assert load_wavelet("cmor2.0-0.9549").e_folding == pytest.approx(2**0.5 * 0.9549, rel=1e-3)


def test_channels_are_separate_and_missing_samples_stay_missing():
    values = np.random.default_rng(0).standard_normal((50_000, 3))
    values[100:200, 1] = np.nan
    result = wavelet_transform(values, RATE, [5, 50], padding="mirror", threads=2)
    alone = wavelet_transform(values[:, 2], RATE, [5, 50], padding="mirror")
    np.testing.assert_allclose(result[2], alone, atol=1e-6)
    np.testing.assert_array_equal(np.isnan(result[1, 0]), np.isnan(values[:, 1]))


def test_bad_input_is_named():
    with pytest.raises(InputError, match="Nyquist"):
        wavelet_transform(TIME, RATE, [10, 500])
    with pytest.raises(InputError, match="not a continuous wavelet"):
        wavelet_transform(TIME, RATE, 10, "db4")
