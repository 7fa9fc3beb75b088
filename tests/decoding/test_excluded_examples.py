"""Labels with no signal score at chance, whatever is excluded or blanked in one class."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import xarray as xr
from artefacts import clean_signal, pulses, recording_of
from excluded_time import coloured, intervals, scattered, screened, verdict
from labelled_signals import blocks, quick

from tracemill.core.events import timeline
from tracemill.core.recording import Event, Recording
from tracemill.core.unit_time import EVERY_UNIT, left_out_variables
from tracemill.decoding.features.compute import compute_features
from tracemill.decoding.features.definitions import CATALOGUE
from tracemill.decoding.within_session import evaluate_classifiers
from tracemill.report.sections import features as section
from tracemill.settings.preprocess import PreprocessSettings
from tracemill.signal.preprocess import as_recording, preprocess
from tracemill.spectral.entropy import compute_entropy

RATE, TRIALS = 200, 120
LABELS = np.random.default_rng(0).permutation(["a", "b"] * (TRIALS // 2))
FIRST = np.flatnonzero(LABELS == "a")


def smooth_noise(channels=2, seconds=TRIALS):
    """Oversampled, so that a straight line stands out."""
    values = np.random.default_rng(1).standard_normal((seconds * RATE, channels))
    return scipy.signal.sosfilt(scipy.signal.butter(4, 0.4, output="sos"), values, axis=0)


def features_of(recording, events=None, **settings):
    events = timeline(recording, events=events or blocks(LABELS, 1))
    features = compute_features(recording, events, classify=quick(**settings))
    assert all(features[name].notnull().all() for name in CATALOGUE if name in features)
    assert np.ptp((features.stop - features.start).values) < 1e-6
    return features


def accuracy(features):
    return float(evaluate_classifiers(features, quick(permutations=20)).balanced_accuracy)


@pytest.mark.parametrize("jitter_s", [0, 0.1])
def test_pulses_blanked_in_one_class_tell_nothing(jitter_s):
    rng = np.random.default_rng(0)
    starts = FIRST[:, None] + np.arange(0.1, 0.8, 0.15) + rng.uniform(0, jitter_s, (len(FIRST), 5))
    starts = np.rint(starts.ravel() * RATE) / RATE
    recording = screened(smooth_noise(), RATE, bridged=zip(starts, starts + 0.025, strict=True))
    assert accuracy(features_of(replace(recording, bridged=intervals([])))) > 0.9
    features = features_of(recording)
    assert accuracy(features) < 0.63 and features.n_examples == TRIALS
    assert features.share_time_used == pytest.approx(0.875, abs=0.001)


def test_lone_nans_in_one_class_tell_nothing():
    values = smooth_noise()
    for lag in (20, 21, 22, 90, 91, 92, 150, 151, 152):
        values[FIRST * RATE + lag] = np.nan
    assert accuracy(features_of(Recording.from_arrays(values, RATE))) < 0.63


def test_blanks_that_all_classes_share_are_left_as_they_are():
    recording = screened(smooth_noise(), RATE, bridged=[(n + 0.2, n + 0.22) for n in range(TRIALS)])
    unlisted = replace(recording, bridged=intervals([]))
    xr.testing.assert_identical(features_of(recording), features_of(unlisted))


def test_exclusions_in_one_class_drop_its_examples_and_are_reported():
    lost = scattered(np.random.default_rng(0), 24, 0.6, 1) + FIRST[:24, None]
    features = features_of(screened(smooth_noise(), RATE, lost))
    assert accuracy(features) < 0.63
    np.testing.assert_allclose(features.condition_trials_used, [0.6, 1])
    assert verdict(section, features)[0] == "review"


def test_a_shock_in_every_trial_of_one_class_costs_all_classes_the_same_part():
    features = features_of(screened(smooth_noise(), RATE, [(n, n + 0.2) for n in FIRST]))
    assert features.n_examples == TRIALS and accuracy(features) < 0.63
    np.testing.assert_allclose(features.start % 1, 0.25)


def test_a_window_that_one_class_always_lacks_is_dropped_from_all():
    events = blocks("ab" * 10, 6)
    recording = screened(
        smooth_noise(), RATE, [(start, start + 0.3) for start in range(0, 120, 12)]
    )
    features = features_of(recording, events, window_s=1)
    assert set(features.start.values % 6) == {1, 2, 3, 4, 5} and features.n_examples == 100


def test_a_channel_is_dropped_only_if_it_costs_many_examples():
    own = {1: [(n + 0.3, n + 0.6) for n in FIRST[:40]], 2: [(5.1, 5.2), (50.1, 50.2)]}
    features = features_of(screened(smooth_noise(8), RATE, own=own))
    assert set(features.channel.values) == {f"ch{n}" for n in range(8)} - {"ch1"}
    assert features.n_examples == TRIALS - 2 and "ch1" in features.notes


def test_many_channels_that_each_lose_a_little_leave_most_examples():
    rng = np.random.default_rng(0)
    own = {channel: scattered(rng, 1, 0.2, TRIALS) for channel in range(96)}
    features = features_of(screened(smooth_noise(96), RATE, own=own))
    assert features.share_trials_used > 0.65 and features.sizes["channel"] >= 40


def test_long_recordings_keep_a_clean_part_and_an_unlabelled_one_its_longest():
    lost = [
        (12 * take + at, 12 * take + at + 0.1) for take, at in enumerate([1, 11, 2, 10, 1.5] * 3)
    ]
    recording = screened(smooth_noise(seconds=252), RATE, [*lost, (245, 246)], takes=21)
    features = compute_features(recording, timeline(recording, labels=[*"ab" * 10, ""]))
    np.testing.assert_allclose(features.stop - features.start, [9] * 20 + [6])
    assert features.band_power.notnull().all()


def test_bad_annotations_of_a_raw_recording_cost_their_examples():
    marks = [Event(3.5, 1, "BAD_movement")]
    features = features_of(Recording.from_arrays(smooth_noise(), RATE), blocks(LABELS, 1) + marks)
    assert set(range(TRIALS)) - set(features.start.values) == {3, 4}
    assert set(features.label.values) == {"a", "b"}


def test_spike_rates_count_only_valid_time():
    blind = intervals((n + lag, n + lag + 0.04) for n in FIRST for lag in np.arange(10) / 10)
    blind |= intervals([(7.2, 7.8)])
    times = np.sort(np.random.default_rng(0).uniform(0, TRIALS, 200 * TRIALS))
    times = times[~blind.contains(times)]
    spikes = xr.Dataset(
        {"spike_time": ("spike", times), "spike_unit": ("spike", np.zeros(len(times), int))},
        {"unit": [0]},
    ).assign(left_out_variables({EVERY_UNIT: blind}))
    features = compute_features(None, timeline(None, events=blocks(LABELS, 1)), spikes=spikes)
    np.testing.assert_allclose(features.spike_rate.groupby("label").mean(), 200, rtol=0.04)
    assert 7 not in features.start and accuracy(features) < 0.63


@pytest.mark.parametrize(("size", "with_step"), [(2000, False), (2000, True), (40, True)])
def test_entropy_features_are_as_without_slow_drift(size, with_step):
    values = 10 * coloured(np.random.default_rng(0), 240 * RATE, 2, 0)
    drift = size * np.sin(2 * np.pi * 0.02 * np.arange(len(values)) / RATE + 0.3)[:, None]
    clean, drifted = (
        compute_features(one, entropy=compute_entropy(one) if with_step else None).mean("example")
        for one in (Recording.from_arrays(each, RATE) for each in (values, values + drift))
    )
    for name, within in (("entropy", 0.04), ("total_entropy", 0.01), ("entropy_band_power", 0.05)):
        np.testing.assert_allclose(drifted[name], clean[name], atol=within)


@pytest.mark.parametrize("filters", [{}, {"highpass_hz": 1, "lowpass_hz": 40}])
def test_stimulation_in_one_class_scores_at_chance_after_preprocessing(filters):
    values, rate = clean_signal("lfp", 0), 1000
    for trial in FIRST:
        pulses(values, trial * rate + 100, None, 3000, 600, rate, None)
    signal = preprocess(recording_of(values, rate), PreprocessSettings(**filters))
    features = features_of(as_recording(signal))
    assert features.share_trials_used > 0.9 and accuracy(features) < 0.63


def test_a_unit_whose_wire_is_long_lost_costs_no_example():
    times = np.sort(np.random.default_rng(0).uniform(0, TRIALS, 4000))
    spikes = xr.Dataset(
        {
            "spike_time": ("spike", times),
            "spike_unit": ("spike", np.arange(4000) % 2),
            "peak_channel": ("unit", ["x", "y"]),
        },
        {"unit": [0, 1]},
    ).assign(left_out_variables({"y": intervals([(0, 60)])}))
    features = compute_features(None, timeline(None, events=blocks(LABELS, 1)), spikes=spikes)
    assert features["unit"].values.tolist() == [0] and features.n_examples == TRIALS
