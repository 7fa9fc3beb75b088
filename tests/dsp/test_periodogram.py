import numpy as np
import pytest
import scipy.signal

from tracemill.dsp.periodogram import hann, welch_sum


@pytest.mark.parametrize(("channels", "length", "hop"), [(1, 256, 128), (70, 101, 33), (3, 4, 4)])
def test_equals_scipys_welch(channels, length, hop):
    values = np.random.default_rng(0).standard_normal((5000, channels), np.float32) + 100
    total, used = welch_sum(values, 250, hann(length), hop)
    _, expected = scipy.signal.welch(values.T.astype(float), 250, "hann", length, length - hop)
    np.testing.assert_allclose(total / used[:, None], expected, rtol=1e-4)


def test_windows_with_missing_samples_are_left_out_and_constants_have_no_power():
    values = np.random.default_rng(0).standard_normal((1000, 3), np.float32)
    values[950, 0], values[:, 2] = np.nan, 0.1
    total, used = welch_sum(values, 1, hann(100), 100)
    assert used.tolist() == [9, 10, 10]
    np.testing.assert_allclose(total[0], welch_sum(values[:900], 1, hann(100), 100)[0][0], 1e-5)
    assert not total[2].any()
