"""What a unit could not be seen to do is in no PSTH, average or model."""

import numpy as np
import pytest
import xarray as xr

from tracemill.core.events import timeline
from tracemill.core.intervals import Intervals
from tracemill.core.recording import Event, Recording
from tracemill.core.unit_time import left_out_variables
from tracemill.errors import NotApplicable
from tracemill.responses.compute import compute_encoding
from tracemill.settings.steps.encoding import EncodingSettings
from tracemill.simulate.spike_trains import driven_times, merged

EVERY_MS = np.arange(0.0005, 100, 0.001)


def two_units(times, lost_by_all, lost_by_second):
    """As `spikes.nc` holds two cells that fire alike, on the channels `a` and `b`."""
    losses = (lost_by_all, lost_by_all | lost_by_second)
    seen = merged([times[~lost.contains(times)] for lost in losses])
    variables = {
        "spike_time": ("spike", seen.time_s),
        "spike_unit": ("spike", seen.unit),
        "peak_channel": ("unit", ["a", "b"]),
        **left_out_variables({"": lost_by_all, "b": lost_by_second}),
    }
    return xr.Dataset(variables, {"unit": [0, 1]})


def trials(onsets):
    marks = [Event(onset, 0.5, "early" if onset < 50 else "late") for onset in onsets]
    return timeline(Recording.from_arrays(np.zeros(1000), 10), events=marks)


def test_blanked_pulses_and_a_lost_wire_do_not_dent_a_psth():
    onsets = np.arange(0.25, 100)
    spikes = two_units(EVERY_MS, Intervals.of(onsets, onsets + 0.003), Intervals.of(50, 75))
    settings = EncodingSettings(psth_window_s=(-0.1, 0.4))
    result = compute_encoding(spikes, None, settings, trials(onsets))
    np.testing.assert_allclose(result.psth, 1000, rtol=1e-4)
    np.testing.assert_allclose(result.condition_trials_used, [1, 0.75])
    assert result.share_time_used == pytest.approx(0.997 * (1 + 0.75) / 2)


def test_trials_that_are_all_left_out_give_the_reason():
    spikes = two_units(EVERY_MS, Intervals.of(10, 30), Intervals())
    with pytest.raises(NotApplicable, match="Too little valid time"):
        compute_encoding(spikes, None, None, trials([15, 20]))


def test_a_models_rate_counts_only_valid_time():
    rng = np.random.default_rng(0)
    frames = rng.normal(size=10_000)
    times = driven_times(np.exp(np.roll(frames, 3)), 100, 20, rng)
    stimulus = Recording.from_arrays(frames, 100)
    whole, cut = (
        compute_encoding(two_units(times, *lost), stimulus, None, trials([]))
        for lost in [(Intervals(), Intervals()), (Intervals.of(10, 30), Intervals.of(60, 80))]
    )
    np.testing.assert_allclose(cut.sta_peak_lag, -0.03)
    np.testing.assert_allclose(cut.sta_spikes / whole.sta_spikes, 0.6, atol=0.04)
    rates = [(one.nonlinearity * one.prior_density).sum("drive") for one in (cut, whole)]
    np.testing.assert_allclose(*rates, rtol=0.1)
