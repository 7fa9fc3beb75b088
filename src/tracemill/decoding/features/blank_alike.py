"""Blanking the same moments in every class, so that the blanks themselves tell nothing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from tracemill.core.arrays import Floats, Floats32, Indices
from tracemill.core.intervals import Intervals
from tracemill.decoding.features.band_features import WAVEFORM_BINS
from tracemill.decoding.features.design_matrix import eta_squared
from tracemill.dsp.fill_missing import bridge_missing

CHANCE = 0.05
"""Classes differ in their blanks if chance would part them this rarely, overall or at some lag."""

ALIKE = 0.75
"""Nor do they differ while the least blanked class has this share of the most blanked one's."""

ROUNDING = 0.01
"""The share of a sample by which a time may miss it through rounding alone."""


@dataclass(frozen=True, eq=False)
class Blanks:
    """Moments within examples: whose each is, in ascending order, and its lags from the start."""

    example: Indices
    start_s: Floats
    stop_s: Floats

    @classmethod
    def within(cls, moments: Intervals, start_s: Floats, stop_s: Floats) -> "Blanks":
        example, first, last = moments.parts_in(start_s, stop_s)
        return cls(example, first - start_s[example], last - start_s[example])

    def total_s(self, n_examples: int) -> Floats:
        return np.bincount(self.example, self.stop_s - self.start_s, n_examples).astype(float)

    def draw(self, values: Floats32, examples: Indices, rate_hz: float) -> None:
        """Replace the blanks of these `examples` by lines in `values` (example, channel, time)."""
        ends = np.searchsorted(self.example, [examples, examples + 1])
        for example, own in zip(values, map(slice, *ends), strict=True):
            firsts = np.floor(self.start_s[own] * rate_hz + ROUNDING).astype(int)
            lasts = np.ceil(self.stop_s[own] * rate_hz - ROUNDING).astype(int)
            for first, last in zip(firsts, lasts, strict=True):
                example[:, first:last] = np.nan
            bridge_missing(example.T)


def blanks_alike(
    moments: Intervals, start_s: Floats, stop_s: Floats, labels: NDArray[np.str_]
) -> Blanks | None:
    """Each example's own `moments`, and those of a partner in every other class.

    Every example then has one set from each class, at fixed lags or not. Gives None if the
    moments are alike in all classes as they are.
    """
    if not moments or not _tell_classes(moments, start_s, stop_s, labels):
        return None
    own, lengths_s = Blanks.within(moments, start_s, stop_s), stop_s - start_s
    # With the examples laid out on one axis, a set of intervals holds the blanks of all.
    pitch_s = 2 * lengths_s.max()
    origins_s = np.arange(len(labels)) * pitch_s
    laid = Intervals(origins_s[own.example] + own.start_s, origins_s[own.example] + own.stop_s)
    position = np.empty(len(labels))
    for members in (labels == label for label in set(labels)):
        position[members] = (np.arange(members.sum()) + 0.5) / members.sum()
    sets = [laid]
    for label in set(labels[own.example]) - {""}:
        donors = np.flatnonzero(labels == label)
        from_s = origins_s[donors[(position * len(donors)).astype(np.intp)]]
        lent = Blanks.within(laid, from_s, from_s + lengths_s)
        at_s = origins_s[lent.example]
        sets.append(Intervals(at_s + lent.start_s, at_s + lent.stop_s))
    return Blanks.within(Intervals.union(sets), origins_s, origins_s + lengths_s)


def _tell_classes(
    moments: Intervals, start_s: Floats, stop_s: Floats, labels: NDArray[np.str_]
) -> bool:
    """An analysis of variance of the blanked share, in all and in parts as fine as the features."""
    start_s, stop_s, labels = (each[labels != ""] for each in (start_s, stop_s, labels))
    names, index = np.unique(labels, return_inverse=True)
    if not 1 < len(names) < len(labels):
        return False
    edges_s = np.linspace(start_s, stop_s, WAVEFORM_BINS + 1, axis=1)
    shares = moments.overlap_s(edges_s[:, :-1], edges_s[:, 1:]) / np.diff(edges_s)
    shares = np.column_stack([shares.mean(axis=1), shares])
    means = np.array([shares[index == each].mean(axis=0) for each in range(len(names))])
    between = eta_squared(shares.astype(np.float32), index).clip(0, 1 - 1e-6)
    freedom = len(names) - 1, len(labels) - len(names)
    chance = fdtrc(*freedom, between / (1 - between) * freedom[1] / freedom[0])
    chance[1:] *= WAVEFORM_BINS
    return bool(np.any((chance < CHANCE) & (means.min(axis=0) < ALIKE * means.max(axis=0))))
