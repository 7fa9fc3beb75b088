"""From collected spikes to clusters: split what has two modes, then merge what has one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tracemill.core.arrays import Floats, Floats32, Indices
from tracemill.numerics.pca import fit_pca
from tracemill.numerics.robust_stats import robust_sd
from tracemill.spikes.sorter.clustering.unimodal_split import cluster_unimodal, deepest_valley
from tracemill.spikes.sorter.detection.collect_waveforms import (
    DetectedWaveforms,
    concatenate,
    indices_by,
)
from tracemill.spikes.sorter.detection.waveform_basis import (
    FEATURES,
    PHASES,
    feature_delays,
    without_jitter,
)
from tracemill.spikes.sorter.matching.template_interpolation import TemplateInterpolator
from tracemill.spikes.sorter.matching.templates import Template, fit_template
from tracemill.spikes.sorter.preprocessing.neighbourhoods import NEAREST

FEWEST_SPIKES = 10
"""Fewer spikes than this give no usable template."""

FAINTEST_SD = 4.0
"""Peaks of one shape have a mean above the threshold. A smaller mean is of a jumble."""

ROW_LENGTH = 48
"""The numbers that describe a spike for clustering: a few for each of the nearest channels."""

NOISE_VARIANCE = 1.3
"""A margin over the unit variance of white noise. Two clusters with a valley vary far more."""

MERGE_FEATURES = 12
"""Clusters are compared on this many features of each site; the rest hold little but noise."""

ALIKE = 0.7
"""The cosine between two templates that makes them worth a test."""

SAME_DISTANCE = 0.4
"""The relative distance under which clusters that are never present together are one unit."""

APART = 2.5
"""The depth, in standard errors, of a valley that parts clusters along their main direction."""

SCALED_APART = (-3.0, 0.0, 3.0), (APART, 3.4, 4.5)
"""That depth, by refractory evidence, for clusters that differ in size alone, as the spikes of one
neuron often do."""

LEAST_GAP_SD = 2.6
"""Noise fills the valley between clusters closer than this, so one seen there is chance."""

CLEAR_GAP = 4.5
"""Clusters this many of their own deviations apart are two, even if too small to show a valley."""

REFRACTORY_S, SHOULDER_S = (0.001, 0.0025), (0.01, 0.1)
"""Lags that one neuron avoids, past those that detection hides; and lags that show the chance."""

REFRACTORY_LEAK = 0.1
"""The share of the chance rate that one neuron may show at those lags, through errors."""

TWO_NEURONS = -6.0
"""Evidence that keeps two clusters apart even with no valley between them."""

EVIDENCE_NEEDED = (0.05, 0.15, 0.4), (-6.0, 0.0, 4.5)
"""By the relative distance of two templates, the refractory evidence that merges them in spite of a
valley. In a large spike, errors of a few percent in the model open valleys of their own."""

DRIFT_TOLERANCE = 1.6
"""Those errors are this much larger on a drifting probe."""

SHIFT_REACH, POOLED_SHIFT = 12, 2
"""Samples by which two clusters may be out of step, and up to which their spikes can be pooled."""


class Cluster(NamedTuple):
    waveforms: DetectedWaveforms
    template: Template


@dataclass(frozen=True, eq=False)
class SplitMerge:
    """Makes clusters on the channels' `patch`es, with templates that follow `interpolator`."""

    patch: Indices
    interpolator: TemplateInterpolator

    def cluster(self, waveforms: DetectedWaveforms) -> Cluster:
        return Cluster(waveforms, fit_template(waveforms, self.patch, self.interpolator))

    def split_peaks(self, waveforms: DetectedWaveforms) -> list[Cluster]:
        """Clusters among peaks that share a home, compared as they would be with no drift."""
        near = waveforms.features[:, :NEAREST]
        if self.interpolator.from_knot is not None:
            sites = self.patch[waveforms.home[0]]
            undo = self.interpolator.from_knot[:, sites[:NEAREST, None], sites]
            near = np.tensordot(self._shares(waveforms), undo, 1) @ waveforms.features
        return self._split(waveforms, near)

    def split_unit(self, waveforms: DetectedWaveforms) -> list[Cluster]:
        """Clusters among one template's spikes, once its change between knots is taken off."""
        whole = self.cluster(waveforms)
        sites = np.argsort(-whole.template.site_power, kind="stable")[:NEAREST]
        change = (whole.template.knots - whole.template.usual)[:, sites]
        near = waveforms.features[:, sites] - np.tensordot(self._shares(waveforms), change, 1)
        return self._split(waveforms, without_jitter(near, whole.template.usual[sites]), whole)

    def merge(self, clusters: Sequence[Cluster]) -> list[Cluster]:
        """Each cluster, from the largest down, joins the most alike larger one that it fits."""
        clusters = [one for one in clusters if one.template.energy >= FAINTEST_SD**2]
        clusters = sorted(clusters, key=lambda one: -one.template.count)
        footprint = np.zeros((len(clusters), len(self.patch)), np.float32)
        for row, (_, template) in zip(footprint, clusters, strict=True):
            row[template.channels] = np.linalg.norm(template.knots, axis=(0, 2))
        footprint /= np.linalg.norm(footprint, axis=1, keepdims=True)
        overlap = footprint @ footprint.T
        kept: dict[int, Cluster] = {}
        for index, small in enumerate(clusters):
            hosts = [
                host for host in np.flatnonzero(overlap[index] > ALIKE).tolist() if host in kept
            ]
            similarity = [(*_compare(kept[host].template, small.template), host) for host in hosts]
            for cosine, distance, shift, host in sorted(similarity, key=lambda one: one[1])[:3]:
                if cosine > ALIKE and (
                    merged := self._merged(kept[host], small, cosine, distance, shift)
                ):
                    kept[host] = merged
                    break
            else:
                kept[index] = small
        return list(kept.values())

    def _shares(self, waveforms: DetectedWaveforms) -> Floats32:
        return self.interpolator.weights(self.interpolator.state(waveforms.time_s))

    def _split(
        self, waveforms: DetectedWaveforms, near: Floats32, whole: Cluster | None = None
    ) -> list[Cluster]:
        rows = _rows(near)
        parts = indices_by(cluster_unimodal(rows, APART, NOISE_VARIANCE))
        if whole and len(parts) == 1:
            parts = _cut_by_refractoriness(rows, waveforms.time_s) or parts
        if whole and len(parts) == 1:
            return [whole]
        return [self.cluster(waveforms[part]) for part in parts if len(part) >= FEWEST_SPIKES]

    def _merged(
        self, large: Cluster, small: Cluster, cosine: float, distance: float, shift: int
    ) -> Cluster | None:
        """The two as one cluster, or None if they are two. `_compare` gives the other arguments."""
        moved = small.waveforms.around(large.waveforms.home[0], self.patch)
        if shift:
            delay = feature_delays(SHIFT_REACH)[SHIFT_REACH * PHASES + shift]
            shifted = moved.features.reshape(-1, FEATURES) @ delay
            moved = replace(moved, features=shifted.reshape(moved.features.shape))
        tolerance = 1 if self.interpolator.to_knot is None else DRIFT_TOLERANCE
        apart = np.sqrt(max(distance, 0)) / tolerance
        needed = np.interp(apart, *EVIDENCE_NEEDED, right=np.inf)
        evidence = _one_neuron_evidence(large.waveforms.time_s, moved.time_s)
        if (
            evidence < min(needed, TWO_NEURONS)
            and distance * large.template.energy > LEAST_GAP_SD**2
        ):
            return None
        if evidence < needed:
            size = np.sqrt(large.template.energy * small.template.energy)
            scaled = 2 * (1 - cosine) * size < LEAST_GAP_SD**2
            depth = np.interp(evidence, *SCALED_APART) if scaled else APART
            one_mode = self._one_mode(large, moved, small.template, float(depth))
            if not (apart < SAME_DISTANCE if one_mode is None else one_mode):
                return None
        if abs(shift) > POOLED_SHIFT * PHASES:
            return large
        return self.cluster(concatenate([large.waveforms, moved]))

    def _one_mode(
        self, large: Cluster, moved: DetectedWaveforms, other: Template, depth: float
    ) -> bool | None:
        """Whether the two have no valley between them. None if they never share a state."""
        counts = np.stack([large.template.occupancy, other.occupancy])
        shared = np.all(counts > 0.25 * counts.max(axis=1, keepdims=True), axis=0)
        theirs = other.on(large.template.channels)[other.occupancy.argmax()]
        power = np.sum(large.template.usual**2 + theirs**2, axis=1)
        sites = np.argsort(-power, kind="stable")[:NEAREST]
        sides, usual = [], large.template.knots[np.argmax(counts.min(axis=0))]
        for waveforms in (large.waveforms, moved):
            shares = self._shares(waveforms)
            there = np.flatnonzero(shares @ shared > 0.5)
            expected = np.tensordot(shares[there], large.template.knots[:, sites], 1)
            left = without_jitter(
                waveforms.features[there[:, None], sites] - expected, usual[sites]
            )
            sides.append(
                left[..., :MERGE_FEATURES].reshape(len(there), len(sites) * MERGE_FEATURES)
            )
        if min(map(len, sides)) < FEWEST_SPIKES:
            return None
        means = [side.mean(axis=0) for side in sides]
        # Each spike's own pull on its cluster's mean is taken off: it would open a false valley.
        along = [
            side @ (means[0] - means[1]) - sign * np.sum((side - mean) ** 2, axis=1) / len(side)
            for side, mean, sign in zip(sides, means, (1, -1), strict=True)
        ]
        low, high = np.median(along[1]), np.median(along[0])
        if high - low < LEAST_GAP_SD * np.linalg.norm(means[0] - means[1]):
            return True
        scatter = [robust_sd(side) for side in along]
        if high - low > CLEAR_GAP * np.sqrt(np.mean(np.square(scatter))):
            return False
        both = np.concatenate(along)
        between = both[np.abs(both - (low + high) / 2) < 1.5 * (high - low)]
        return not deepest_valley(between[None], depth).depth


def _cut_by_refractoriness(rows: Floats32, time_s: Floats) -> list[Indices]:
    """Two parts with no valley between them, if one is refractory and the other ignores that."""
    if _one_neuron_evidence(time_s, time_s) > TWO_NEURONS:
        return []
    order = np.argsort(fit_pca(rows, 1).project(rows)[:, 0], kind="stable")
    best, record = [], 0.0
    for eighth in range(1, 8):
        parts = np.split(order, [len(order) * eighth // 8])
        low, high = (time_s[part] for part in parts)
        clean = max(_one_neuron_evidence(low, low), _one_neuron_evidence(high, high))
        if clean > record and _one_neuron_evidence(low, high) < TWO_NEURONS:
            best, record = parts, clean
    return best


def _one_neuron_evidence(first_s: Floats, second_s: Floats) -> float:
    """The log odds that the two avoid each other at short lags, as parts of one neuron must."""
    times = np.sort(first_s)

    def pairs_per_s(nearest_s: float, furthest_s: float) -> float:
        edges = np.array([-furthest_s, -nearest_s, nearest_s, furthest_s])
        below = np.searchsorted(times, second_s + edges[:, None]).sum(axis=1)
        return float(below[1] - below[0] + below[3] - below[2]) / (furthest_s - nearest_s)

    width_s = np.ptp(REFRACTORY_S)
    seen, expected = pairs_per_s(*REFRACTORY_S) * width_s, pairs_per_s(*SHOULDER_S) * width_s
    return float(seen * np.log(REFRACTORY_LEAK) + expected * (1 - REFRACTORY_LEAK))


def _rows(near: Floats32) -> Floats32:
    """Each spike on the few waveforms that matter most to these spikes."""
    main = near[:: 1 + len(near) // 500, :4].reshape(-1, FEATURES)
    shapes = np.linalg.eigh(main.T @ main)[1][:, ::-1][:, : min(ROW_LENGTH // near.shape[1], 12)]
    return (near.reshape(-1, FEATURES) @ shapes).reshape(len(near), -1)


def _compare(large: Template, small: Template) -> tuple[float, float, int]:
    """The cosine, the relative squared distance, and the delay of `small` that aligns the two.

    They are compared at the knot that both come nearest to occupying.
    """
    knot = np.arange(len(large.knots))
    blur = np.exp(-np.abs(knot[:, None] - knot))
    meeting = np.argmax((blur @ large.occupancy) * (blur @ small.occupancy))
    first, second = large.knots[meeting], small.on(large.channels)[meeting]
    delays = feature_delays(SHIFT_REACH)
    dots = delays.reshape(len(delays), -1) @ (second.T @ first).ravel()
    energies = np.sum(first**2), np.sum(small.knots[meeting] ** 2)
    scale = np.sqrt(energies[0] * energies[1])
    distance = (sum(energies) - 2 * dots.max()) / scale
    return dots.max() / scale, distance, int(dots.argmax()) - SHIFT_REACH * PHASES
