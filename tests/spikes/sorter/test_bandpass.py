import numpy as np
import pytest
import scipy.signal
from sorted_scenes import recording_of, scene

from tracemill.numerics.chunks import iter_chunks
from tracemill.settings.steps.sorter import SorterSettings
from tracemill.spikes.sorter.detection.threshold import detect_peaks
from tracemill.spikes.sorter.preprocessing.bandpass import spike_band
from tracemill.spikes.sorter.preprocessing.whitened_chunks import WhiteStream
from tracemill.spikes.sorter.preprocessing.whitening import PADDING
from tracemill.spikes.sorter.sort import screened


def filtered(recording, settings=None, length=None):
    band = spike_band(recording, settings)
    chunks = iter_chunks(recording, length, band.margin)
    return np.concatenate([band.filter(chunk)[chunk.core] for chunk in chunks])


@pytest.mark.parametrize("length", [1000, 7321, None])
def test_the_band_is_scipys_butterworth_in_chunks_of_any_length(length):
    values = 100 + np.random.default_rng(0).standard_normal((30_000, 2))
    edges = ((300, "high"), (4000, "low"))
    sos = np.vstack([scipy.signal.butter(2, *edge, fs=30e3, output="sos") for edge in edges])
    ours = filtered(recording_of(values), SorterSettings(highpass_hz=300, lowpass_hz=4000), length)
    theirs = scipy.signal.sosfiltfilt(sos, values, axis=0)
    np.testing.assert_allclose(ours[300:-300], theirs[300:-300], atol=1e-3)


def test_a_band_must_be_open():
    with pytest.raises(ValueError, match="above highpass_hz"):
        SorterSettings(highpass_hz=7000)


def test_sampling_delays_are_undone():
    delays = np.array([0, 0.25, 0.5, 12 / 13])
    values = np.sin(2 * np.pi * 2500 * (np.arange(6000)[:, None] + delays) / 30e3)
    aligned = filtered(recording_of(values, delay_samples=delays))[500:-500]
    assert np.abs(aligned - aligned[:, :1]).max() < 0.01


def test_saturation_is_missing_but_a_clipped_tip_is_kept():
    values = 600 * scene([[70, 10]], 1)[0]
    assert (values[:, 0] < -32768).sum() > 20
    values = values.clip(-32768, 32767).astype(np.int16)
    values[20_000:20_300, 1] = np.resize([32767, 32767, -32768], 300)
    lost = np.isnan(filtered(screened(recording_of(values), None, 1)))
    assert not lost[:19_000].any() and not lost[21_000:].any()
    assert lost[20_000:20_300, 1].all() and lost[:, 1].sum() < 500


def test_each_spike_gives_one_peak_on_its_largest_channel():
    values, (times,) = scene([[8, -20, 10]])
    _, sample, channel = detect_peaks(spike_band(recording_of(values)), 6)
    np.testing.assert_allclose(sample, times * 30e3, atol=2)
    assert (channel == 1).all()


def test_coloured_and_shared_noise_comes_out_white():
    white = np.random.default_rng(1).standard_normal((120_000, 4))
    values = scipy.signal.lfilter([1], [1, -0.7], white, axis=0) @ (np.diag([1, 2, 1, 1.5]) + 0.7)
    stream = WhiteStream(spike_band(recording_of(values)), 1)
    trace = next(stream.map(lambda piece: piece.trace, stream.spans()))[:, PADDING : -2 * PADDING]
    np.testing.assert_allclose(np.cov(trace) / stream.whitener.variance, np.eye(4), atol=0.08)
    frequency, power = scipy.signal.welch(trace, 15e3, nperseg=64)
    density = power.mean(axis=0)[(frequency > 600) & (frequency < 4500)] * 15e3 / 2
    np.testing.assert_allclose(density, 1, atol=0.25)
