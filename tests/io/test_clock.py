import numpy as np
import pytest

from tracemill.errors import InputError
from tracemill.io.assemble.timestamps import stamp_clock


@pytest.mark.parametrize("seed", range(20))
def test_gaps_and_rate_are_found_in_stamps_of_any_length(seed):
    rng = np.random.default_rng(seed)
    rate_hz = rng.choice([173.61, 256, 24414.0625, 29997.17])
    count = rng.choice([2000, 700_000])
    breaks = np.sort(rng.choice(np.arange(1, count), rng.integers(6), replace=False))
    jumps = np.zeros(count)
    jumps[breaks] = rng.choice([0.01, 0.5, 700], len(breaks))
    stamps = 50 + np.arange(count) / rate_hz + np.cumsum(jumps)
    clock = stamp_clock(stamps, "file")
    assert clock.bounds.tolist() == [0, *breaks, count]
    assert clock.rate_hz == pytest.approx(rate_hz, rel=1e-6)
    np.testing.assert_allclose(clock.starts_s, stamps[clock.bounds[:-1]])


@pytest.mark.parametrize(
    ("rate_hz", "resolution_s"), [(256, 1e-3), (900, 1e-3), (997, 1e-3), (30000, 1e-3), (128, 1.0)]
)
def test_rounded_stamps_make_no_gaps(rate_hz, resolution_s):
    stamps = np.floor(np.arange(40000) / rate_hz / resolution_s) * resolution_s
    stamps[30000:] += 60
    clock = stamp_clock(stamps, "file")
    assert clock.bounds.tolist() == [0, 30000, 40000]
    assert clock.rate_hz == pytest.approx(rate_hz, rel=1e-4)


def test_buffered_arrival_is_jitter():
    delays = np.random.default_rng(0).exponential(0.005, 20000)
    clock = stamp_clock(np.maximum.accumulate(np.arange(20000) / 250 + delays), "file", 1, 250)
    assert (clock.rate_hz, len(clock.starts_s)) == (250, 1)
    assert "Timing error" in clock.notes[0]


def test_one_dropped_sample_is_a_gap():
    assert stamp_clock(np.delete(np.arange(1000), 400) / 250, "file").bounds.tolist() == [
        0,
        400,
        999,
    ]


def test_a_clock_that_restarts_is_noted():
    clock = stamp_clock(np.tile(np.arange(100) / 100, 3), "file")
    assert (clock.rate_hz, clock.bounds.tolist()) == (100, [0, 100, 200, 300])
    assert "steps back" in clock.notes[0]


@pytest.mark.parametrize("stamps", [np.zeros(9), -np.arange(9.0), np.array([0, np.nan, 2])])
def test_stamps_that_tell_no_time_are_refused(stamps):
    with pytest.raises(InputError):
        stamp_clock(stamps, "file")
