from itertools import pairwise

import numpy as np
import pytest
import scipy.signal

from tracemill.core.recording import Recording
from tracemill.dsp.resample import resampled, resampler
from tracemill.errors import InputError

RATES = [
    (30_000, 1000),
    (29_997.17, 1000),
    (30_003, 1000),
    (24_414.0625, 1000),
    (44_100, 8000),
    (1024, 1000),
    (2000, 1000),
    (192_000, 50),
]


def sines(frequencies, rate_hz, count):
    return np.sin(2 * np.pi * np.outer(np.arange(count) / rate_hz, frequencies) + 1)


def settled(values, from_hz, to_hz):
    segment = resampled(Recording.from_arrays(values, from_hz), to_hz).segments[0]
    return segment.read()[segment.edge : -segment.edge], slice(segment.edge, -segment.edge)


@pytest.mark.parametrize(("from_hz", "to_hz"), [*RATES, (160, 250), (173.61, 1000)])
def test_flat_with_no_delay_to_four_fifths_of_nyquist(from_hz, to_hz):
    frequencies = np.linspace(0, 0.4 * min(from_hz, to_hz), 9)
    count = round(150 * max(from_hz / to_hz, 1))
    result, kept = settled(sines(frequencies, from_hz, count), from_hz, to_hz)
    expected = sines(frequencies, to_hz, len(result) + 2 * kept.start)[kept]
    np.testing.assert_allclose(result, expected, atol=2e-4)


@pytest.mark.parametrize(("from_hz", "to_hz"), RATES)
def test_80_db_down_from_the_new_nyquist_upward(from_hz, to_hz):
    dense = np.linspace(to_hz / 2, from_hz / 2, 200_001)
    gain = resampler(from_hz, to_hz).gain(dense)
    assert gain.max() < 1e-4
    worst = np.append(dense[::20_000], dense[gain.argmax()])
    result, _ = settled(sines(worst, from_hz, round(100 * from_hz / to_hz)), from_hz, to_hz)
    assert np.abs(result).max() < 1e-4


def test_agrees_with_scipy_within_the_band():
    noise = np.random.default_rng(0).standard_normal(60_000)
    slow = scipy.signal.sosfiltfilt(scipy.signal.butter(12, 250, fs=30_000, output="sos"), noise)
    result, kept = settled(slow, 30_000, 1000)
    expected = scipy.signal.resample_poly(slow, 1, 30, window=("kaiser", 9))[kept]
    np.testing.assert_allclose(result[:, 0], expected, atol=1e-3 * slow.std())


@pytest.mark.parametrize("seed", range(12))
def test_any_slice_at_any_ratio_equals_that_slice_of_the_whole(seed):
    random = np.random.default_rng(seed)
    values = random.standard_normal((random.integers(1, 20_000), 2))
    values[len(values) // 2 :][:40, 0] = np.nan
    rate_hz = 10 ** random.uniform(1, 3.5)
    segment = resampled(Recording.from_arrays(values, 1000), rate_hz).segments[0]
    assert segment.n_samples == np.ceil(len(values) * rate_hz / 1000)
    cuts = [0, *np.sort(random.integers(0, segment.n_samples + 1, 5)), segment.n_samples]
    parts = [segment.read(start, stop) for start, stop in pairwise(cuts)]
    np.testing.assert_allclose(np.concatenate(parts), segment.read(), atol=1e-5)


@pytest.mark.parametrize("count", [1, 5, 31])
def test_a_few_samples_keep_their_level(count):
    segment = resampled(Recording.from_arrays(np.full(count, 7.0), 30_000), 1000).segments[0]
    np.testing.assert_allclose(segment.read(), np.full((-(-count // 30), 1), 7), rtol=1e-6)


def test_a_rate_that_differs_by_rounding_is_not_filtered():
    recording = Recording.from_arrays(np.arange(9.0), 25_000.000000000004)
    assert resampled(recording, 25_000).segments == recording.segments


def test_a_rate_must_be_positive():
    with pytest.raises(InputError, match="positive"):
        resampled(Recording.from_arrays(np.arange(9.0), 10), 0)
