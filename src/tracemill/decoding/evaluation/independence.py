"""What ties examples together, so that a model could recognise one by another.

That is a subject, a session, a file, a run of trials of one class, or samples in common.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tracemill.core.arrays import Array, Floats, Indices, Mask
from tracemill.decoding.copies import components, shared_pieces
from tracemill.spelling import fold_roles

RUNS_Z = 2.5
"""Labels come in runs if neighbours agree this many standard errors more often than by chance."""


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


@dataclass(frozen=True, eq=False)
class Origins:
    """Where each example comes from. `shared` marks the pieces of signal that several hold."""

    label: NDArray[np.str_]
    group: NDArray[np.str_]
    given_fold: NDArray[np.str_]
    session: NDArray[np.str_]
    source: NDArray[np.str_]
    file: Indices
    take: Indices
    trial: Indices
    start: Floats
    stop: Floats
    shared: csr_array

    @classmethod
    def of(cls, features: xr.Dataset) -> Self:
        blank = np.full(features.sizes["example"], "")
        columns: dict[str, Any] = {
            column.name: features[column.name].values if column.name in features else blank
            for column in fields(cls)[:-1]
        }
        keys = factorize(columns["label"]), factorize(columns["trial"])
        return cls(**columns, shared=shared_pieces(features, *keys))

    def __getitem__(self, rows: Indices) -> Self:
        return replace(self, **{name: column[rows] for name, column in vars(self).items()})

    @property
    def roles(self) -> tuple[Mask, Mask] | None:
        """The examples to train on and those to score, where the given folds say which."""
        named = fold_roles(self.given_fold.tolist())
        if named is None:
            return None
        return np.isin(self.given_fold, list(named[0])), np.isin(self.given_fold, list(named[1]))

    @property
    def copied(self) -> Mask:
        """The examples that have samples in common with another trial."""
        return self.shared @ (self.shared.sum(axis=0) > 1).astype(np.int32) > 0

    def joined(self, units: Array, within: Array | None = None) -> Indices:
        """The units numbered anew, as one where they share samples (at one value of `within`)."""
        units, held = factorize(units), self.shared.tocoo()
        if not held.nnz:
            return units
        piece = factorize(held.col, held.col if within is None else within[held.row])
        count = units.max() + 1
        linked = components(count + piece.max() + 1, units[held.row], count + piece)
        return factorize(linked[units])

    def largest_units(self) -> tuple[str, Indices]:
        """The first of group, session and recording of which there are several, and each one's."""
        grouped = factorize(self.group, np.where(self.group == "", self.session, ""))
        levels = {"group": grouped * (self.group != "").any(), "session": factorize(self.session)}
        for name, units in levels.items():
            if (joined := self.joined(units)).max():
                return name, joined
            # One file that all of them list, such as a baseline, does not make them one.
            if units.max() and self.copied.mean() <= 0.5:
                return name, units
        return "recording", self.joined(self.file)

    def blocks(self) -> Indices:
        """The smallest stretches that are independent of each other. Each is of one class.

        Trials of one file that follow each other in runs of a class share the file's slow drift.
        """
        labels, trial = factorize(self.label), factorize(self.trial)
        first = np.unique(trial, return_index=True)[1]
        neighbours = np.diff(self.file[first]) == 0
        repeats = neighbours & (np.diff(labels[first]) == 0)
        chance = np.sum((np.bincount(labels[first]) / len(first)) ** 2)
        excess = repeats.sum() - chance * neighbours.sum()
        run = np.cumsum(np.append(False, ~repeats))[trial]
        in_runs = excess > RUNS_Z * np.sqrt(neighbours.sum() * chance * (1 - chance))
        # However few the trials, one run for each class is no mixed order.
        return self.joined(run if in_runs or run.max() == labels.max() else trial, labels)
