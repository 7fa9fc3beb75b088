"""Folds that cannot leak, and the blocks that a permutation test may shuffle.

A block is the smallest stretch that is taken to be independent of the others: a trial, a
recording, or a run of trials where the labels come in runs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from tracemill.core.arrays import Array, Indices, Mask
from tracemill.errors import NotApplicable
from tracemill.numerics.subsample import stratified_subsample
from tracemill.settings.steps.classify import ClassifySettings

GIVEN, BLOCKS = "given folds", "contiguous blocks with a gap"

INSEPARABLE = "cannot be told apart"
"""In every note on a class that is one with its session, recording or stretch of time."""

RUNS_Z = 2.5
"""Labels come in runs if neighbours agree this many standard errors more often than by chance."""


@dataclass(frozen=True, eq=False)
class Split:
    """For each labelled example: its class, trial, block, fold and where it may be shuffled to.

    Blocks exchange labels only within a `stratum`. `trains` is shaped (fold, example).
    """

    classes: list[str]
    labels: Indices
    trial: Indices
    block: Indices
    stratum: Indices
    fold: Indices
    trains: Mask
    counts_trials: bool
    name: str
    notes: list[str]

    def folds(self) -> Iterator[tuple[Indices, Indices]]:
        """Training and test rows of each fold that has both."""
        for index, train in enumerate(self.trains):
            test = np.flatnonzero(self.fold == index)
            if len(test) and train.any():
                yield np.flatnonzero(train), test

    def rows(self, rows: Indices) -> "Split":
        """The same folds over some of the examples."""
        names = ("labels", "trial", "block", "stratum", "fold")
        parts: dict[str, Any] = {name: getattr(self, name)[rows] for name in names}
        return replace(self, trains=self.trains[:, rows], **parts)

    def sample(self, at_most: int) -> Indices:
        """Rows spread evenly within each class, taking most away from the largest classes."""
        return stratified_subsample(self.labels, at_most, 2 * len(self.trains))


def factorize(*keys: Array) -> Indices:
    """Number the distinct combinations of the keys from 0, in order of first appearance."""
    combined = np.zeros(len(keys[0]), np.intp)
    for key in keys:
        values, index = np.unique(key, return_inverse=True)
        _, first, combined = np.unique(combined * len(values) + index, True, True)
    return np.argsort(np.argsort(first))[combined]


def groups_per_class(labels: Indices, units: Array) -> Indices:
    """For each value of `labels`, the number of distinct units that it occurs in."""
    return np.bincount(labels[np.unique(factorize(labels, units), return_index=True)[1]])


def make_split(examples: xr.Dataset, classes: list[str], settings: ClassifySettings) -> Split:
    """Folds from the sheet's fold or group, else sessions, recordings, trials or blocks of time."""
    labels = np.argmax(examples["label"].values[:, None] == np.array(classes), axis=1)
    trial, take = factorize(examples["trial"].values), factorize(examples["take"].values)
    file = factorize(examples["file"].values)
    block, lone = _blocks(labels, trial, file, settings.folds)
    outer, name, notes = _outer_units(examples, labels, take)
    if outer is None:
        outer = np.zeros_like(take)
        fold, name = _block_folds(labels, block, file, settings.folds)
    elif name == GIVEN:
        fold = factorize(examples["given_fold"].values)
    else:
        fold = _unit_folds(labels, outer, 2 * settings.folds)
        name = f"leave one {name} out" if fold.max() == outer.max() else f"folds of whole {name}s"
    # A group of one class is shuffled whole; one of several keeps its labels to itself.
    mixed = groups_per_class(outer, labels)[outer] > 1
    block = factorize(np.where(mixed, block, -1), outer)
    # Trials that stand alone need only not overlap: a neighbour's label says nothing of theirs.
    gap_s = 0.0 if settings.gap_s is None and block.max() + 1 == len(block) else settings.gap_s
    trains = _training_rows(examples, take, fold, gap_s)
    if any(len(np.unique(labels[train])) < 2 for train in trains):
        raise NotApplicable(
            f"With {name}, a fold would be trained on fewer than two classes. "
            "There are too few examples, or a class lies in one fold alone."
        )
    notes += _inseparable(classes, labels, take, lone, fold)
    counts_trials = bool(groups_per_class(labels, trial).min() > 1)
    stratum = factorize(np.where(mixed, outer, -1))
    return Split(classes, labels, trial, block, stratum, fold, trains, counts_trials, name, notes)


def _blocks(
    labels: Indices, trial: Indices, file: Indices, n_folds: int
) -> tuple[Indices, list[int]]:
    """Each example's block, and the classes whose only block had to be cut up.

    Trials of one file that follow each other in runs of a class share the file's slow drift.
    """
    first = np.unique(trial, return_index=True)[1]
    neighbours = np.diff(file[first]) == 0
    repeats = neighbours & (np.diff(labels[first]) == 0)
    chance = np.sum((np.bincount(labels[first]) / len(first)) ** 2)
    excess = repeats.sum() - chance * neighbours.sum()
    in_runs = excess > RUNS_Z * np.sqrt(neighbours.sum() * chance * (1 - chance))
    block = np.cumsum(np.append(False, ~repeats))[trial] if in_runs else trial.copy()
    lone = np.flatnonzero(groups_per_class(labels, block) == 1).tolist()
    for label in lone:
        members = np.flatnonzero(labels == label)
        parts = factorize(trial[members])
        parts = parts if parts.max() else np.arange(len(members))
        block[members] = block.max() + 1 + parts * n_folds // (parts.max() + 1)
    return factorize(block), lone


def _outer_units(
    examples: xr.Dataset, labels: Indices, take: Indices
) -> tuple[Indices | None, str, list[str]]:
    """The largest unit that can be left out whole, what it is called, and what to tell the user."""
    pooled = "session" in examples
    session = factorize(examples["session"].values) if pooled else np.zeros_like(take)
    named, given = examples["group"].values, factorize(examples["given_fold"].values)
    group = factorize(named, np.where(named == "", session if pooled else take, -1))
    grouped = (named != "").any() and group.max() > 0
    together = group if grouped else session if pooled else take
    notes: list[str] = []
    if given.max() > 0 and groups_per_class(together, given).max() == 1:
        return together if grouped or pooled else given, GIVEN, notes
    if grouped:
        if given.max() > 0:
            notes.append("The given folds would split a group, so whole groups are left out.")
        return group, "group", notes
    if groups_per_class(labels, session).min() > 1:
        return session, "session", notes
    if session.max() > 0:
        notes.append("A class has just one session, so class and session cannot be told apart.")
    if given.max() > 0 and groups_per_class(take, given).max() == 1:
        return given, GIVEN, notes
    if (
        groups_per_class(labels, take).min() > 1
        and groups_per_class(take, examples["trial"].values).max() > 1
    ):
        return take, "recording", notes
    return None, "", notes


def _unit_folds(labels: Indices, unit: Indices, n_folds: int) -> Indices:
    """One fold for each unit, or else units dealt out so that every fold has every class."""
    if unit.max() < n_folds:
        return unit
    counts = np.zeros((unit.max() + 1, labels.max() + 1))
    np.add.at(counts, (unit, labels), 1)
    order = np.lexsort(counts.T > 0)
    return np.argsort(order)[unit] % n_folds


def _block_folds(
    labels: Indices, block: Indices, file: Indices, n_folds: int
) -> tuple[Indices, str]:
    """Folds of neighbouring blocks: one stretch of time each, or else one stretch of each class."""
    of_block = labels[np.unique(block, return_index=True)[1]]
    counts = np.bincount(of_block)
    n_folds = max(min(n_folds, int(counts.min())), 2)
    continuous = groups_per_class(file, block).max() > 1
    name = "contiguous folds of whole trials" if len(of_block) == len(block) else BLOCKS
    name = name if continuous else "folds of whole recordings"
    fold = np.arange(len(of_block)) * n_folds // len(of_block)
    tested = np.zeros((n_folds, len(counts)))
    np.add.at(tested, (fold, of_block), 1)
    if not continuous or (tested > np.ceil(counts / n_folds) + counts // 5).any():
        for label, count in enumerate(counts):
            fold[of_block == label] = np.arange(count) * n_folds // count
    return fold[block], name


def _training_rows(examples: xr.Dataset, take: Indices, fold: Indices, gap_s: float | None) -> Mask:
    """For each fold, the other folds' examples that lie a gap away from all of its own."""
    start, stop = examples["start"].values, examples["stop"].values
    length_s = float(np.median(stop - start))
    # The slack keeps rounding from deciding about an example that lies exactly one gap away.
    gap_s = (length_s if gap_s is None else gap_s) - 1e-6 * length_s
    apart = take * (stop.max() - start.min() + 2 * (gap_s + length_s))
    start, stop = start + apart, stop + apart
    trains = np.empty((fold.max() + 1, len(fold)), bool)
    for index in range(len(trains)):
        test = fold == index
        begun = np.searchsorted(np.sort(start[test]), stop + gap_s)
        ended = np.searchsorted(np.sort(stop[test]), start - gap_s, "right")
        trains[index] = ~test & (begun == ended)
    return trains


def _inseparable(
    classes: list[str], labels: Indices, take: Indices, lone: list[int], fold: Indices
) -> list[str]:
    """Notes on the classes that have one recording, or one stretch of time, to themselves."""
    notes = []
    alone = groups_per_class(take, labels)[take] == 1
    for label, name in enumerate(classes):
        members = labels == label
        if len(np.unique(fold[members])) == 1:
            notes.append(f"Class '{name}' lies in one fold, so no model that is tested knows it.")
        elif len(np.unique(take[members])) == 1 and alone[members].all():
            notes.append(
                f"Class '{name}' has just one recording, so class and recording cannot be told "
                "apart: the score and p-value show only that the recordings differ."
            )
        elif label in lone:
            notes.append(
                f"Class '{name}' fills just one stretch of a recording, so class and time cannot "
                "be told apart: slow drift alone could give this score and p-value."
            )
    return notes
