"""Bursts, pulses, lost wires and marks cost their own spikes and no more."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.signal
from sorted_scenes import accuracies, add_spikes, poisson, recording_of, scene
from studies import artifact, run, write_study

from tracemill.core.events import timeline
from tracemill.core.intervals import Intervals
from tracemill.core.recording import Event
from tracemill.core.spike_trains import SpikeTrains
from tracemill.core.unit_time import left_out_time
from tracemill.errors import NotApplicable
from tracemill.quality.assess import assess_quality
from tracemill.responses.compute import compute_encoding
from tracemill.settings.artefacts import ArtefactsSettings
from tracemill.settings.steps.encoding import EncodingSettings
from tracemill.settings.steps.spikes import SpikesSettings
from tracemill.simulate.spike_trains import merged
from tracemill.spikes.compute import sort_spikes
from tracemill.spikes.sorter.sort import sort

TETRODE = [[14, 7, 3, 2], [3, 12, 9, 2], [5, 2, 4, 20]]
DRIVEN = [9, 2, 13, 6]
STEPS = ("sorting", "spikes", "encoding")
NOISE_UV = 10
LEAST_ACCURACY = {"matching": 0.97, "classic": 0.85}
PULSES = {
    "biphasic": np.r_[-np.ones(6), np.ones(6)],
    "monophasic": np.ones(30),
    "balanced": np.r_[-np.ones(6), np.ones(24) / 4],
    "decaying": np.r_[-np.ones(6), np.ones(6), 0.15 * np.exp(-np.arange(150) / 30)],
}


def scores(trains, spikes):
    found = SimpleNamespace(
        time_s=spikes.spike_time.values, unit=spikes.spike_unit.values, template=spikes.unit
    )
    return accuracies(trains, found)


def with_burst(samples, rate_hz, start_s, shared, rng):
    """0.25 s of noise from 100 to 1,500 Hz, ten times as large as the spike band's."""
    band, noise = (
        scipy.signal.butter(3, edges, "bandpass", fs=rate_hz, output="sos")
        for edges in ((300, 5000), (100, 1500))
    )
    sd = np.median(np.abs(scipy.signal.sosfiltfilt(band, samples[:30_000], axis=0))) / 0.6745
    first, count = round(start_s * rate_hz), round(0.25 * rate_hz)
    burst = scipy.signal.sosfilt(noise, rng.normal(size=(count, 1 if shared else 4)), axis=0)
    values = samples.astype(np.float32)
    values[first : first + count] += 10 * sd * burst / burst.std()
    return values


def stimulated(shape, seconds=20, seed=0):
    """Pulses of 1 mV on all wires twice a second, and a cell that fires 2 ms after most."""
    rng = np.random.default_rng(seed)
    values, trains = scene(TETRODE, seconds, seed=seed)
    onsets = np.arange(0.25, seconds, 0.5)
    driven, own = onsets + rng.normal(0.002, 0.0001, len(onsets)), poisson(rng, 1, seconds)
    own = own[np.abs(own[:, None] - driven).min(axis=1) > 0.004]
    trains.append(np.sort(np.r_[driven[rng.random(len(driven)) < 0.9], own]))
    add_spikes(values, 30e3, trains[-1], DRIVEN)
    values *= NOISE_UV
    for first in np.rint(onsets * 30e3).astype(int):
        pulse = np.outer(PULSES[shape], [1000, 950, 1050, 1020])
        values[first : first + len(pulse)] += pulse
    return values, trains, onsets


@pytest.mark.parametrize("told", [False, True])
@pytest.mark.parametrize("shape", PULSES)
def test_pulses_make_no_unit_and_the_cell_that_they_drive_is_kept(shape, told):
    values, trains, onsets = stimulated(shape)
    recording, quality = recording_of(values, unit=["µV"] * 4), None
    if told:
        events = timeline(recording, events=[Event(onset, 0, "laser") for onset in onsets])
        blank = {"events": ["laser"], "window_ms": [-0.2, 1.2]}
        quality = assess_quality(recording, ArtefactsSettings(blank=blank), events)
    spikes = sort_spikes(recording, quality=quality)
    assert spikes.n_units == 4 and spikes.snr.max() < 40
    assert scores(trains, spikes).min() > 0.9
    assert 0.98 < spikes.share_time_used < 1


@pytest.mark.parametrize("method", ["matching", "classic"])
def test_a_burst_of_noise_costs_only_its_own_spikes(method):
    values, trains = scene(TETRODE)
    values = with_burst(values, 30e3, 4.0, True, np.random.default_rng(0))
    spikes = sort_spikes(recording_of(values), SpikesSettings(method=method))
    (lost,) = set(left_out_time(spikes))
    assert lost.overlap_s(4, 4.25) > 0.24 and lost.duration_s < 0.4
    assert spikes.n_units == spikes.n_good == 3
    assert not lost.contains(spikes.spike_time.values).any()
    kept = [times[~lost.contains(times)] for times in trains]
    assert scores(kept, spikes).min() > LEAST_ACCURACY[method]
    np.testing.assert_allclose(spikes.rate, spikes.spike_count / (10 - lost.duration_s))


@pytest.mark.parametrize("method", ["matching", "classic"])
def test_a_lost_wire_hides_only_the_unit_that_is_largest_on_it(method):
    values, trains = scene([*TETRODE, [10, 3, 13, 2]], 20)
    values += np.random.default_rng(1).standard_normal((len(values), 1), np.float32)
    values[180_000:420_000, 0] = np.nan
    spikes = sort_spikes(recording_of(values), SpikesSettings(method=method))
    trains[0] = trains[0][(trains[0] < 6) | (trains[0] > 14)]
    assert spikes.n_units == 4
    assert scores(trains, spikes).min() > LEAST_ACCURACY[method]
    hidden = spikes.peak_channel == "ch0"
    np.testing.assert_allclose(spikes.valid_duration, np.where(hidden, 12, 20), atol=0.05)
    np.testing.assert_allclose(spikes.rate, 10, rtol=0.25)
    assert (spikes.presence_ratio == 1).all()
    np.testing.assert_array_equal(spikes.binned_rate.isel(time_bin=10).isnull(), hidden)


def test_a_tetrode_that_is_lost_for_a_while_does_not_blind_another():
    (first, trains), (second, others) = scene(TETRODE[:2]), scene(TETRODE[2:], seed=1)
    first[60_000:150_000] = np.nan
    sorting = sort(recording_of(np.hstack([first, second]), group="aaaabbbb"))
    trains = [times[(times < 2) | (times > 5)] for times in trains]
    assert len(sorting.template) == 3 and accuracies([*trains, *others], sorting).min() > 0.97


def test_the_one_verdict_on_channels_reaches_the_sorter():
    values, trains = scene(TETRODE[:2])
    values[:, 3] *= 30
    recording = recording_of(values)
    assert sort(recording).used.tolist() == [True, True, True, False]
    quality = assess_quality(recording, good_channels=("ch3",), bad_channels=("ch2",))
    sorting = sort(recording, quality=quality)
    assert sorting.used.tolist() == [True, True, False, True]
    assert accuracies(trains, sorting).min() > 0.95


@pytest.mark.parametrize("kind", ["spikes", "field"])
def test_given_spikes_in_marked_time_count_nowhere(kind):
    """A steady cell, and a storm of false spikes in the marked time, which holds `b` trials."""
    values, (steady,) = scene(TETRODE[:1], 20, 10e3, firing_hz=40)
    given = merged([np.sort(np.r_[steady, np.arange(10.001, 14, 0.001)])])
    trials = [Event(onset + 0.25, 0.5, "ab"[onset >= 10]) for onset in range(20)]
    events = (*trials, Event(10, 4, "BAD_movement"))
    recording = replace(recording_of(values, 10e3), kind=kind, events=events)
    spikes = sort_spikes(recording, given=given)
    kept = steady[~Intervals.of(10, 14).contains(steady)]
    np.testing.assert_array_equal(spikes.spike_time, kept)
    assert spikes.rate == pytest.approx(len(kept) / 16) and spikes.isi_violations == 0
    assert spikes.share_time_used == pytest.approx(0.8) and "not valid" in spikes.attrs["notes"]
    settings = EncodingSettings(psth_window_s=(0, 0.5))
    encoding = compute_encoding(spikes, None, settings, timeline(recording))
    assert encoding.label_trials.values.tolist() == [10, 6]
    np.testing.assert_allclose(encoding.condition_trials_used, [1, 0.6])
    np.testing.assert_allclose(encoding.psth.mean("psth_time"), spikes.rate.item(), rtol=0.15)
    with pytest.raises(NotApplicable, match="Too little valid time"):
        sort_spikes(recording, given=SpikeTrains(np.array([11.0, 12.0])))


@pytest.mark.parametrize("shared", [True, False])
def test_the_locusts_good_units_outlast_a_burst_at_each_of_ten_places(data, shared):
    samples = np.fromfile(data / "locust-tetrode/locust_trial_01.raw", "<i2").reshape(-1, 4)
    clean, rng = sort_spikes(recording_of(samples, 15e3)), np.random.default_rng(0)
    good = clean.unit.values[clean.quality == "good"]
    trains = [clean.spike_time.values[clean.spike_unit == unit] for unit in good]
    assert len(good) >= 5 and clean.share_time_used > 0.99
    for start_s in np.linspace(1, 27, 10):
        spikes = sort_spikes(recording_of(with_burst(samples, 15e3, start_s, shared, rng), 15e3))
        outside = [times[(times < start_s) | (times > start_s + 0.25)] for times in trains]
        still_good = spikes.spike_unit.isin(spikes.unit[spikes.quality == "good"])
        assert scores(outside, spikes.isel(spike=still_good)).min() > 0.9


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A stimulated tetrode beside two noisy wires, and a session of spikes alone."""
    folder = tmp_path_factory.mktemp("study")
    values, _, onsets = stimulated("biphasic")
    noisy = 400 * np.random.default_rng(0).standard_normal((len(values), 2), np.float32)
    np.save(folder / "raw.npy", np.hstack([values, noisy]))
    header, pulses = "onset,duration,trial_type\n", "".join(f"{at},0,laser\n" for at in onsets)
    (folder / "pulses.csv").write_text(header + pulses)
    (folder / "marks.csv").write_text(header + "20.05,30,BAD_cable\n")
    np.savetxt(folder / "times.csv", np.arange(0, 100.01, 0.1), "%.2f", header="time", comments="")
    traced = {"path": "raw.npy", "rate_hz": 30_000, "kind": "spikes", "unit": "uV"}
    rows = [
        {"session": "traced", **traced, "events": "pulses.csv"},
        {"session": "alone", "spikes": "times.csv", "events": "marks.csv"},
    ]
    config = (
        "artefacts: {blank: {events: [laser], window_ms: [-0.2, 1]}}\n"
        "preprocess: {good_channels: [ch4]}\n"
        "encoding: {psth_window_s: [-0.01, 0.01], psth_bin_s: 0.001}\n"
    )
    write_study(folder, rows, config)
    run(folder, "results/sessions/traced/encoding.nc", "results/sessions/alone/spikes.nc")
    return folder


def test_the_workflow_blanks_pulses_and_takes_the_users_channels(study):
    sorting, spikes, encoding = (artifact(study, "traced", name) for name in STEPS)
    assert sorting.channel_used.values.tolist() == [True] * 5 + [False]
    assert spikes.n_units == 4 and scores(stimulated("biphasic")[1], spikes).min() > 0.9
    assert spikes.share_time_used == pytest.approx(1 - 2 * 0.0012, abs=0.0005)
    psth = encoding.psth.sel(label="laser")
    assert psth.sel(psth_time=0.0005, method="nearest").isnull().all()
    assert psth.sel(psth_time=slice(0.001, 0.003)).sum("psth_time").max() > 750


def test_marks_count_in_a_session_of_spikes_alone(study):
    spikes = artifact(study, "alone", "spikes")
    assert spikes.n_spikes == 701 and spikes.rate == pytest.approx(701 / 70)
