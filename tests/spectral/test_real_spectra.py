"""Known answers in public recordings, with default settings unless a test says otherwise."""

import numpy as np
import pytest
from scipy.io import loadmat

from tracemill.core.recording import Recording
from tracemill.io.read_session import read_recording
from tracemill.settings.preprocess import PreprocessSettings
from tracemill.signal.preprocess import as_recording, preprocess
from tracemill.spectral.full_rate import wavelet_transform
from tracemill.spectral.scalogram import compute_scalogram
from tracemill.spectral.spectra import compute_psd, compute_spectra


def test_ecog_has_power_at_8_hz_but_coherence_only_at_24(data):
    file = loadmat(data / "kramer/ECoG-1.mat")
    result = compute_spectra(
        Recording.from_arrays(list(np.stack([file["E1"], file["E2"]], 2)), 500)
    )
    coherence = result.coherence[0, 1]
    assert result.peak_hz == pytest.approx(8, abs=0.1)
    assert coherence.sel(frequency=24) == pytest.approx(0.46, abs=0.01)
    assert coherence.sel(frequency=8) < result.coherence_threshold < 0.04


def test_mains_peak_is_gone_after_a_notch(data):
    recording = Recording.from_arrays(loadmat(data / "kramer/03_EEG-1.mat")["EEG"].ravel(), 1000)
    before = compute_psd(recording)
    after = compute_psd(as_recording(preprocess(recording, PreprocessSettings(notch_hz=[60]))))
    assert before.peak_hz == pytest.approx(60, abs=0.1)
    density = after.psd[0].sel(frequency=slice(30, 90))
    assert density.sel(frequency=60, method="nearest") < 2 * density.median()


@pytest.mark.parametrize("name", ["lfpHG", "lfpHFO"])
def test_hippocampal_theta(data, name):
    recording = Recording.from_arrays(loadmat(data / "tort-lfp/LFP_HG_HFO.mat")[name].ravel(), 1000)
    spectra = compute_spectra(recording)
    assert spectra.peak_hz == pytest.approx(8.25, abs=0.15)
    assert spectra.envelope_mean_frequency.median() == pytest.approx(8.25, abs=0.3)
    assert compute_scalogram(recording).global_amplitude[0].idxmax() == pytest.approx(
        8.25, rel=0.06
    )


def test_bearing_fault_shows_in_the_envelope(data):
    values = loadmat(data / "cwru/105_0.mat")["X105_DE_time"]
    result = compute_spectra(Recording.from_arrays(values, 12_000))
    assert result.envelope_peak_hz == pytest.approx(161.75, abs=0.25)


def test_global_wavelet_spectrum_of_torrence_and_compo(data):
    values = np.loadtxt(data / "nino3/sst_nino3.dat")
    lines = (data / "nino3/wavetest_output.txt").read_text().splitlines()
    first = next(number for number, line in enumerate(lines) if "Global" in line) + 1
    table = np.loadtxt(lines[first + 6 : first + 30])
    scale, expected = table[:, 1], table[:, 6]
    coefficients = wavelet_transform(values, 4, 0.9549 / scale, "cmor2.0-0.9549")
    # Their wavelet has unit energy at each scale; ours has a gain of 2 at its centre.
    power = (abs(coefficients) ** 2).mean("time") * np.sqrt(np.pi) * scale * 4 / 2
    np.testing.assert_allclose(power, expected, rtol=0.02)


@pytest.mark.parametrize(("subject", "ratio"), [("S001", 11.5), ("S002", 9.2), ("S003", 15.3)])
def test_closing_the_eyes_raises_occipital_alpha(data, subject, ratio):
    def alpha(run):
        recording = read_recording(data / f"eegmmidb/{subject}/{subject}{run}.edf")
        psd = compute_spectra(as_recording(preprocess(recording))).psd
        occipital = [name for name in recording.names if name.strip(".") in ("O1", "Oz", "O2")]
        return psd.sel(channel=occipital, frequency=slice(8, 13)).mean()

    assert alpha("R02") / alpha("R01") == pytest.approx(ratio, rel=0.1)
