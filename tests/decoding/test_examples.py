import numpy as np
import pytest
from labelled_signals import RATE_HZ, blocks, quick
from pydantic import ValidationError

from tracemill.core.events import timeline
from tracemill.core.recording import Event, Recording
from tracemill.decoding.features.examples import choose_examples


def examples_of(seconds, settings=None, at_most=10_000, **labels):
    takes = [np.zeros(round(length * RATE_HZ)) for length in seconds]
    recording = Recording.from_arrays(takes, RATE_HZ)
    return choose_examples(recording, timeline(recording, **labels), settings or quick(), at_most)


def lengths(examples):
    return set((examples.lengths / RATE_HZ).tolist())


@pytest.mark.parametrize(
    ("seconds", "labels", "kind", "length"),
    [
        ([20] * 10, {"labels": "ab" * 5}, "recordings", 20),
        ([60] * 10, {"labels": "ab" * 5}, "windows", 2),
        ([20] * 4, {"labels": "abab"}, "windows", 2),
        ([20], {"labels": "a"}, "windows", 2),
        ([20], {}, "windows", 2),
        ([60], {"events": blocks("ab" * 6, 5)}, "trials", 5),
        ([60], {"events": blocks("abab", 15)}, "windows", 2),
        ([60], {"events": [Event(3 * i, 0, "ab"[i % 2]) for i in range(19)]}, "trials", 1),
    ],
)
def test_the_kind_of_example_follows_from_the_data(seconds, labels, kind, length):
    examples = examples_of(seconds, **labels)
    assert examples.dataset.attrs["examples"] == kind
    assert lengths(examples) == {length}


def test_trials_of_the_named_classes_count_from_their_event_and_stay_in_their_file():
    settings = quick(classes=["T1", "T2"], trial_s=[1, 4])
    events = [Event(0, 4, "T0"), Event(4, 4, "T1"), Event(8, 1, "T2"), Event(12, 4, "T2")]
    examples = examples_of([10, 10], settings, events=events)
    assert examples.dataset["start"].values.tolist() == [5, 13]
    assert examples.dataset["stop"].values.tolist() == [8, 16]
    assert examples.dataset["label"].values.tolist() == ["T1", "T2"]
    assert "1 of 3 trials were left out" in examples.notes[0]


def test_stored_trials_are_cropped():
    examples = examples_of([3] * 10, quick(trial_s=[1, 2]), labels="ab" * 5)
    assert examples.spans[:, 1:].tolist() == [[RATE_HZ, 2 * RATE_HZ]] * 10


def test_the_sheets_label_outranks_a_single_annotation():
    examples = examples_of([60], labels=["open"], events=[Event(0, 60, "T0")])
    assert set(examples.dataset["label"].values) == {"open"}


def test_a_stray_annotation_does_not_hide_the_rest_of_the_recording():
    events = [Event(3, 2, "cough"), Event(9, 2, "BAD_movement")]
    assert examples_of([60], events=events).dataset["label"].values.tolist() == [""] * 30


def test_window_length_and_overlap_are_settings():
    examples = examples_of([4] * 10, quick(window_s=1, overlap=0.5), labels="ab" * 5)
    assert examples.dataset["start"].values[:8].tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 3, 4]
    assert lengths(examples_of([4] * 10, quick(examples="windows"), labels="ab" * 5)) == {2}
    assert lengths(examples_of([60] * 2, quick(examples="whole"), labels="ab")) == {60}


def test_nearly_equal_lengths_are_made_equal():
    assert lengths(examples_of([4, 4.25] * 5, labels="ab" * 5)) == {4}


def test_a_recording_with_no_events_gets_windows_as_long_as_the_trials():
    found = examples_of([30, 9], events=blocks("ab" * 5, 3)).dataset
    assert found["start"].values[found["label"].values == ""].tolist() == [30, 33, 36]


def test_thinning_spares_the_rare_class():
    found = examples_of([2000, 20], at_most=100, labels="ab").dataset
    assert np.unique(found["label"], return_counts=True)[1].tolist() == [90, 10]


@pytest.mark.parametrize(
    "wrong",
    [{"trial_s": [4, 1]}, {"classes": ["a", "a"]}, {"examples": "whole", "window_s": 1}],
)
def test_contradictory_settings_are_refused(wrong):
    with pytest.raises(ValidationError, match=next(iter(wrong))):
        quick(**wrong)
