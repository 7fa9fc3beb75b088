import numpy as np
import pytest
from labelled_signals import RATE_HZ, blocks, quick

from tracemill.core.events import timeline
from tracemill.core.recording import Recording
from tracemill.decoding.evaluation.cross_validation import make_split
from tracemill.decoding.evaluation.independence import Origins
from tracemill.decoding.evaluation.permutation_test import shuffled_labels
from tracemill.decoding.features.examples import choose_examples


def split_of(seconds, settings=None, one_file=False, **labels):
    settings = settings or quick()
    recording = Recording.from_arrays([np.zeros(round(s * RATE_HZ)) for s in seconds], RATE_HZ)
    events = timeline(recording, **labels)
    if one_file:  # as in the workflow, where only the events know the file's name
        events["source"] = ("segment", ["trials.npy"] * len(seconds))
    examples = choose_examples(recording, events, settings, 9999).dataset
    return examples, make_split(
        Origins.of(examples), sorted(set(examples["label"].values)), settings
    )


def straddling(split, units):
    units = np.asarray(units)
    return {unit for train, test in split.folds() for unit in set(units[train]) & set(units[test])}


def test_given_folds_are_followed():
    examples, split = split_of([2] * 12, labels="ab" * 6, folds="xxxxyyyyzzzz")
    assert split.name == "given folds"
    assert not straddling(split, examples["given_fold"])
    assert len(split.trains) == 3


def test_a_group_outranks_a_fold_that_would_split_it():
    examples, split = split_of([2] * 12, labels="ab" * 6, groups="ppppqqqqrrrr", folds="xxyy" * 3)
    assert split.name == "leave one group out"
    assert not straddling(split, examples["group"])
    assert "would split a group" in split.notes[0]


def test_many_groups_share_folds_that_hold_every_class():
    groups = np.repeat(np.arange(24), 2)
    examples, split = split_of([2] * 48, quick(folds=3), labels=groups % 2, groups=groups)
    assert not straddling(split, examples["group"])
    assert [set(split.labels[test]) for _, test in split.folds()] == [{0, 1}] * 6


def test_runs_with_trials_are_left_out_whole():
    examples, split = split_of([20] * 3, events=blocks("ab" * 15, 2))
    assert split.name == "leave one recording out"
    assert not straddling(split, examples["take"])


@pytest.mark.parametrize("seed", range(10))
def test_no_trial_and_no_sample_lies_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(rng.integers(9, 20)) % 3)
    gap_s = [None, 0, 3][seed % 3]
    settings = quick(window_s=1, overlap=rng.uniform(0, 0.9), gap_s=gap_s)
    examples, split = split_of([10 * len(labels)], settings, events=blocks(labels, 10))
    assert not straddling(split, examples["trial"])
    start, stop = examples["start"].values, examples["stop"].values
    for train, test in split.folds():
        apart = np.maximum(start[train, None] - stop[test], start[test] - stop[train, None])
        assert apart.min() >= (1 if gap_s is None else gap_s) - 1e-6
    assert sorted(np.concatenate([test for _, test in split.folds()])) == list(range(len(start)))


@pytest.mark.parametrize("stored", [False, True])
def test_trials_in_runs_of_a_class_are_one_block(stored):
    labels = np.repeat(list("abbaabab"), 8)
    if stored:
        _, split = split_of([2] * 64, one_file=True, labels=labels)
    else:
        _, split = split_of([128], events=blocks(labels, 2))
    runs = np.cumsum(np.append(0, labels[1:] != labels[:-1]))
    assert split.block.tolist() == runs.tolist()
    assert not straddling(split, runs)


@pytest.mark.parametrize("folds", [None, "xx" * 4 + "yy" * 4])
def test_shuffles_move_groups_of_one_class_whole(folds):
    groups = np.repeat(np.arange(8), 2)
    _, split = split_of([2] * 16, labels=groups % 2, groups=groups, folds=folds)
    shuffles = shuffled_labels(split, 50, seed=0)
    assert (shuffles[::2] == shuffles[1::2]).all()
    assert (shuffles.sum(axis=0) == 8).all()
    assert len(np.unique(shuffles.T, axis=0)) > 20


def test_shuffles_keep_windows_together_and_labels_within_their_group():
    examples, split = split_of([60] * 8, labels="aaababbb", groups="ppppqqqq")
    shuffles = shuffled_labels(split, 50, seed=0).reshape(8, -1, 51)
    assert examples.sizes["example"] == 8 * 30
    assert (shuffles == shuffles[:, :1]).all()
    assert (shuffles[:4, 0].sum(axis=0) == 1).all()
