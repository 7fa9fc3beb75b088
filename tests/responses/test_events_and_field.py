import numpy as np
import pytest
import scipy.signal
import scipy.stats
import xarray as xr
from pydantic import ValidationError
from pymatreader import read_mat

from tracemill.core.events import timeline
from tracemill.core.recording import Event, Recording
from tracemill.core.spike_trains import SpikeTrains
from tracemill.errors import InputError, NotApplicable
from tracemill.responses.compute import compute_encoding
from tracemill.settings.steps.encoding import EncodingSettings


def test_psths_and_rasters_count_each_labels_spikes():
    onsets = 1 + 2 * np.arange(40.0)
    marks = [Event(onset, 0, "ab"[index % 2]) for index, onset in enumerate(onsets)]
    times = np.sort(np.r_[0, onsets[::2] + 0.1, onsets[1::4] + 0.33, 90])
    settings = EncodingSettings(psth_window_s=["-0.2", "0.5"], psth_bin_s=0.1)
    result = compute_encoding(SpikeTrains(times), None, settings, timeline(None, events=marks))
    np.testing.assert_allclose(result.psth_time, np.arange(-0.15, 0.5, 0.1))
    np.testing.assert_allclose(result.psth[0], [[0, 0, 0, 10, 0, 0, 0], [0, 0, 0, 0, 0, 5, 0]])
    assert result.psth_error[0, 1, 5] == pytest.approx(scipy.stats.sem([10, 0] * 10))
    restored = result.trial_onset.values[result.raster_trial] + result.raster_time.values
    np.testing.assert_allclose(np.sort(restored), times[1:-1], atol=1e-6)
    assert "skipped_stimulus" in result.attrs


def test_labelled_takes_are_trials_and_only_their_own_time_counts():
    field = Recording.from_arrays([np.zeros(n) for n in (1000, 1000, 500, 1000)], 1000)
    times = np.r_[np.arange(0.005, 1, 0.01), np.arange(2.005, 2.5, 0.01)]
    events = timeline(field, labels=["on", "off", "on", "off"])
    result = compute_encoding(SpikeTrains(times), None, None, events, field).isel(unit=0)
    np.testing.assert_allclose(result.psth.sel(label="on"), 100, rtol=1e-5)
    np.testing.assert_array_equal(result.psth.sel(label="off"), 0)
    assert "skipped_coherence" in result.attrs


def test_silent_trials_after_the_last_spike_count():
    marks = [Event(onset, 0.5, "early" if onset < 5 else "late") for onset in range(10)]
    result = compute_encoding(
        SpikeTrains(np.arange(5) + 0.1), None, None, timeline(None, events=marks)
    )
    assert result.label_trials.values.tolist() == [5, 5]
    np.testing.assert_array_equal(result.psth.sel(label="late"), 0)


def test_a_rare_label_keeps_its_trials_among_very_many():
    marks = [Event(0.1 * index, 0, "frame" if index % 1000 else "tone") for index in range(8000)]
    spikes = SpikeTrains(np.arange(0, 800, 0.5))
    result = compute_encoding(spikes, None, None, timeline(None, events=marks))
    assert result.label_trials.values.tolist() == [4992, 8]
    assert (result.trial_label == "tone").sum() == 8
    with pytest.raises(InputError, match="psth_bin_s"):
        compute_encoding(
            spikes, None, EncodingSettings(psth_bin_s=1e-6), timeline(None, events=marks)
        )
    with pytest.raises(ValidationError, match="start before the end"):
        EncodingSettings(psth_window_s=[1, 0])


@pytest.fixture(scope="module")
def locked():
    """Two channels, and a cell that fires at the troughs of the second one's 20 Hz."""
    rng = np.random.default_rng(0)
    rhythm = np.cos(2 * np.pi * 20 * np.arange(200_000) / 500)
    samples = rng.normal(size=(len(rhythm), 2)) + np.outer(rhythm, [0, 1])
    return samples, rng.poisson(0.04 * (1 - rhythm))


def spikes_of(counts):
    return SpikeTrains(np.repeat(np.arange(len(counts)), counts) / 500)


def test_coherence_matches_scipy_and_gives_the_phase(locked):
    samples, counts = locked
    settings = EncodingSettings(field_channel="ch1", field_window_s=0.5)
    field = Recording.from_arrays(samples, 500)
    result = compute_encoding(spikes_of(counts), None, settings, field=field).isel(unit=0)
    _, expected = scipy.signal.coherence(samples[:, 1], counts, 500, nperseg=250)
    np.testing.assert_allclose(result.spike_field_coherence[1:], expected[1:], atol=1e-5)
    assert result.peak_coherence_hz == 20
    assert abs(result.spike_field_phase.sel(frequency=20)) == pytest.approx(np.pi, abs=0.05)
    wave = -0.5 * np.cos(2 * np.pi * 20 * result.field_lag)
    np.testing.assert_allclose(result.spike_triggered_field, wave, atol=0.06)
    with pytest.raises(InputError, match="Did you mean 'ch1'"):
        compute_encoding(
            spikes_of(counts), None, EncodingSettings(field_channel="ch11"), field=field
        )


def test_an_unrelated_field_with_gaps_passes_the_threshold_at_the_stated_rate(locked):
    samples, counts = locked[0].copy(), locked[1]
    samples[5000:9000] = np.nan
    field = Recording.from_arrays(samples, 500)
    result = compute_encoding(
        spikes_of(counts), None, EncodingSettings(field_window_s=4), field=field
    )
    passing = (result.spike_field_coherence > result.spike_field_threshold).mean()
    assert passing == pytest.approx(0.05, abs=0.025)
    assert result.spike_triggered_field.notnull().all()


def test_sorted_units_use_their_own_channel_and_noise_is_left_out(locked):
    times = spikes_of(locked[1]).time_s
    spikes = xr.Dataset(
        {
            "spike_time": ("spike", times),
            "spike_unit": ("spike", np.array([3, 8, 70_000])[np.arange(len(times)) % 3]),
            "quality": ("unit", ["good", "noise", "good", "multi"]),
            "peak_channel": ("unit", ["ch0", "ch1", "ch1", "ch1"]),
        },
        {"unit": [3, 8, 9, 70_000]},
    )
    result = compute_encoding(spikes, None, field=Recording.from_arrays(locked[0], 500))
    assert result.unit.values.tolist() == [3, 9, 70_000]
    at_rhythm = result.spike_field_coherence.sel(frequency=20).values
    assert at_rhythm[0] < 0.05 and np.isnan(at_rhythm[1]) and at_rhythm[2] > 0.3


def test_spikes_alone_are_not_applicable():
    with pytest.raises(NotApplicable, match="no stimulus"):
        compute_encoding(SpikeTrains(np.arange(9.0)), None)
    with pytest.raises(NotApplicable, match="noise"):
        compute_encoding(SpikeTrains(np.arange(9.0), quality={0: "noise"}), None)


def test_spikes_are_coherent_with_the_teaching_field_at_45_hz(data):
    stored = read_mat(data / "kramer/spikes-LFP-1.mat")
    field = Recording.from_arrays(list(stored["y"]), 1000)
    result = compute_encoding(SpikeTrains(np.flatnonzero(stored["n"]) / 1000), None, field=field)
    assert result.peak_coherence_hz == 45
    assert result.peak_coherence > 10 * result.spike_field_threshold
    assert result.locking_p_value.sel(band="gamma") < 1e-4
    assert result.ppc.idxmax("band") == "gamma" and not result.waveform_removed
