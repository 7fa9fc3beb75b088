"""Interval sets against boolean masks on a grid."""

from dataclasses import replace

import numpy as np
import pytest

from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording

GRID = np.arange(-50, 250) + 0.5


def drawn(rng):
    start = rng.integers(-40, 200, rng.integers(0, 12))
    stop = start + rng.integers(-2, 40, len(start))
    mask = ((start[:, None] < GRID) & (stop[:, None] > GRID)).any(axis=0)
    return Intervals.of(start, stop), mask


@pytest.mark.parametrize("seed", range(30))
def test_set_operations_equal_those_of_masks(seed):
    rng = np.random.default_rng(seed)
    (a, in_a), (b, in_b) = drawn(rng), drawn(rng)
    for result, mask in ((a | b, in_a | in_b), (a & b, in_a & in_b), (a - b, in_a & ~in_b)):
        np.testing.assert_array_equal(result.contains(GRID), mask)
        assert result.duration_s == mask.sum()
        assert (result.start_s[1:] > result.stop_s[:-1]).all()
    starts = rng.integers(-50, 200, (3, 5))
    expected = [[in_a[50 + start : 80 + start].sum() for start in row] for row in starts]
    np.testing.assert_array_equal(a.overlap_s(starts, starts + 30), expected)


@pytest.mark.parametrize("seed", range(10))
def test_valid_spans_hold_every_valid_sample_and_no_other(seed):
    excluded, mask = drawn(np.random.default_rng(seed))
    numbers = np.arange(200.0)
    recording = replace(Recording.from_arrays(np.split(numbers, [70, 71]), 1), excluded=excluded)
    read = [recording.segments[s].read(a, b)[:, 0] for s, a, b in recording.valid_spans()]
    np.testing.assert_array_equal(np.concatenate([[], *read]), numbers[~mask[50:250]])
    assert recording.valid().duration_s == (~mask[50:250]).sum()
