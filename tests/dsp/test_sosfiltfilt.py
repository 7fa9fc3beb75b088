import numpy as np
import pytest
import scipy.signal

from tracemill.core.recording import Recording
from tracemill.dsp.sosfiltfilt import settling_samples, zero_phase, zero_phase_gain
from tracemill.numerics.chunks import iter_chunks

SPIKE_BAND = scipy.signal.butter(3, [300, 6000], "bandpass", fs=30_000, output="sos")


def mirrored_filtfilt(values, sos):
    pad = 2 * settling_samples(sos)
    padded = np.pad(values.astype(float), ((pad, pad), (0, 0)), "symmetric")
    return scipy.signal.sosfiltfilt(sos, padded, axis=0)[pad:-pad]


@pytest.mark.parametrize("channels", [1, 3, 4, 17, 32, 65, 100])
@pytest.mark.parametrize("length", [1, 5, 300, 1001, 20_003])
def test_equals_scipy_on_the_mirrored_signal(channels, length):
    values = np.random.default_rng(length).standard_normal((length, channels), np.float32) + 5
    expected = mirrored_filtfilt(values, SPIKE_BAND)
    np.testing.assert_allclose(zero_phase(values, SPIKE_BAND), expected, atol=2e-5)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(("exact", "error"), [(True, 1e-5), (False, 1e-4)])
def test_any_design_in_any_chunks_equals_scipy(seed, exact, error):
    random = np.random.default_rng(seed)
    kind = random.choice(["lowpass", "highpass", "bandpass", "bandstop"])
    low = random.uniform(0.01, 0.4)
    edges = [low, low * random.uniform(1.3, 2.2)] if kind.startswith("band") else low
    sos = scipy.signal.butter(random.integers(1, 9), edges, kind, output="sos")
    values = random.standard_normal((random.integers(9000, 30_000), random.integers(1, 12)))
    recording = Recording.from_arrays(values, 2)
    chunks = iter_chunks(recording, random.integers(500, 9000), settling_samples(sos))
    parts = [zero_phase(c.values(), sos, c.lead, c.trail, exact=exact)[c.core] for c in chunks]
    np.testing.assert_allclose(np.concatenate(parts), mirrored_filtfilt(values, sos), atol=error)


def test_gain_is_the_square_of_one_pass():
    frequency, response = scipy.signal.sosfreqz(SPIKE_BAND, fs=1)
    np.testing.assert_allclose(
        zero_phase_gain(SPIKE_BAND, frequency), abs(response) ** 2, atol=1e-9
    )


def test_missing_samples_stay_missing_and_spread_no_further():
    values = np.random.default_rng(0).standard_normal((9000, 2), np.float32)
    clean = zero_phase(values.copy(), SPIKE_BAND)
    values[4000:4100, 0] = np.nan
    filtered = zero_phase(values, SPIKE_BAND)
    assert np.flatnonzero(np.isnan(filtered[:, 0])).tolist() == list(range(4000, 4100))
    np.testing.assert_array_equal(filtered[:, 1], clean[:, 1])
    np.testing.assert_allclose(filtered[4600:], clean[4600:], atol=1e-5)
