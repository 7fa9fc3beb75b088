"""Sessions with a known fault get the verdict that the manual gives for it."""

from dataclasses import replace

import numpy as np
import pytest
from labelled_signals import classified, recordings
from report_sessions import noise, odd_session

from tracemill.core.recording import Recording
from tracemill.core.spike_trains import SpikeTrains
from tracemill.report.registry import SECTIONS
from tracemill.report.sections.classify import POOLED
from tracemill.report.sections.spikes import notes as spike_notes
from tracemill.settings.preprocess import PreprocessSettings
from tracemill.signal.preprocess import preprocess
from tracemill.spikes.compute import sort_spikes

RATE_HZ = 250


def levels(step, dataset):
    section = next(section for section in SECTIONS if section.step == step)
    return {verdict.check: verdict.level for verdict in section.verdicts(dataset)}


def signal_levels(values, **settings):
    raw = Recording.from_arrays(values, RATE_HZ, kind="field")
    return levels("signal", preprocess(raw, PreprocessSettings(**settings)))


@pytest.mark.parametrize(("dead", "level"), [(0, "pass"), (2, "pass"), (3, "review"), (11, "fail")])
def test_dead_channels(dead, level):
    values = noise(2500, 20)
    values[:, :dead] = 0
    assert signal_levels(values) == {"Channels": level, "Samples": "pass"}


@pytest.mark.parametrize(("share", "level"), [(0.05, "pass"), (0.3, "review"), (0.7, "fail")])
def test_missing_samples(share, level):
    values = noise(5000, 4)
    values[: int(share * len(values))] = np.nan
    assert signal_levels(values)["Samples"] == level


def test_mains_needs_review_until_it_is_notched():
    values = noise(15_000, 2) + np.sin(2 * np.pi * 50 * np.arange(15_000) / RATE_HZ)[:, None]
    assert signal_levels(values)["Mains"] == "review"
    assert signal_levels(values, notch_hz=[50])["Mains"] == "pass"


def test_a_signal_on_few_levels_needs_review():
    assert signal_levels(np.round(2 * noise(2500, 2)))["Resolution"] == "review"


@pytest.mark.parametrize(("pause_s", "level"), [(0.1, "pass"), (5, "review")])
def test_gaps(pause_s, level):
    raw = Recording.from_arrays([noise(2500), noise(2500, seed=1)], RATE_HZ)
    first, second = raw.segments
    paused = replace(raw, segments=(first, replace(second, start_s=10 + pause_s, take=0)))
    assert levels("signal", preprocess(paused))["Gaps"] == level


@pytest.mark.parametrize(
    ("step", "changes", "check", "level"),
    [
        ("spikes", {}, "Units", "pass"),
        ("spikes", {"n_good": 0, "n_multi": 2}, "Units", "review"),
        ("spikes", {"n_good": 0, "n_multi": 0}, "Units", "fail"),
        ("spikes", {"accuracy": 0.7}, "True spikes", "review"),
        ("spikes", {"drift": (("drift_time", "shank"), [[-30], [20]])}, "Drift", "review"),
        ("components", {"ica_converged": 0}, "ICA", "review"),
        ("spectra", {"n_windows": 3}, "Spectra", "review"),
        ("encoding", {}, "Stimulus", "pass"),
        ("encoding", {"n_driven_units": 0}, "Stimulus", "review"),
        ("classify", {"balanced_accuracy_low": 0.6, "p_value": 0.01}, "Classification", "pass"),
        ("classify", {"balanced_accuracy_low": 0.6, "p_value": 0.2}, "Classification", "review"),
        ("classify", {"balanced_accuracy_low": 0.4, "p_value": 0.01}, "Classification", "review"),
    ],
)
def test_results(step, changes, check, level):
    assert levels(step, odd_session()[0][step].assign(changes))[check] == level


def test_a_confound_needs_review():
    classify = odd_session()[0]["classify"].assign_attrs(confounds="length")
    assert levels("classify", classify)["Confound"] == "review"


def test_binned_spikes_are_noted_and_others_are_not():
    times = np.sort(np.random.default_rng(0).uniform(0, 60, 900))
    binned, exact = (sort_spikes(None, given=SpikeTrains(at)) for at in (times.round(2), times))
    assert "grid of 10 ms" in " ".join(spike_notes(binned))
    assert not list(spike_notes(exact))


def test_a_class_of_one_recording_gets_a_review_and_no_score():
    result = classified(recordings("ab", 60), labels="ab")
    (verdict,) = POOLED.verdicts(result)
    assert verdict.level == "review"
    assert verdict.evidence.startswith("No score.") and "%" not in verdict.evidence
