"""A unit's template, estimated from its spikes, and the bank in which templates are matched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tracemill.core.arrays import Floats32, Indices
from tracemill.spikes.sorter.detection.collect_waveforms import DetectedWaveforms
from tracemill.spikes.sorter.detection.matched_filter import FIRST_TAP, TAPS, Filters, make_filters
from tracemill.spikes.sorter.detection.waveform_basis import PHASES, basis, phase_bases
from tracemill.spikes.sorter.matching.matching_pursuit import CORE, PARTNER_SIMILARITY, Bank
from tracemill.spikes.sorter.matching.template_interpolation import TemplateInterpolator
from tracemill.spikes.sorter.preprocessing.neighbourhoods import NEAREST

CHANGE_SHARE, CHANGE_KNOTS = 0.002, 2.0
"""The prior on how a template departs from its predicted change: each feature's variance as a
share of the template's energy, and the number of knots over which the departure is smooth."""

SPREAD = (0.04, 0.3)
"""Limits on the standard deviation of a unit's amplitudes."""

FAINT_ENERGY, FAINT_SHARE = 0.6, 0.004
"""A site is left out of matching if its energy is under both this and this share of the whole."""

RIVAL_PUSH_SD = 6.0
"""Units with unlike footprints are still rivals if one can push the other's score this far."""

EAGERNESS = 1.5
"""Gain given to every spike. A faint unit's rate is counted too low, and a spike with odds a little
under even still does its unit more good than harm."""

LEFT_SHARE = 1e-3
"""What a template keeps of its part on a lost channel: far too little to match anything."""

SCAN_SD, SCAN_SHARE = 3.2, 0.45
"""A crest is looked at if it passes both this many deviations and this share of a spike's own."""


@dataclass(frozen=True, eq=False)
class Template:
    """A white waveform on the patch `channels`, as `knots` (knot, site, feature) without noise.

    `mean` (site, feature) is the plain estimate at the unit's usual state, and `occupancy` counts
    its spikes at each knot. `spread` is the standard deviation of its amplitudes.
    """

    channels: Indices
    knots: Floats32
    mean: Floats32
    occupancy: Floats32
    spread: float

    @property
    def count(self) -> float:
        return float(self.occupancy.sum())

    @property
    def usual(self) -> Floats32:
        return self.knots[self.occupancy.argmax()]

    @property
    def energy(self) -> float:
        return float(np.sum(self.usual**2))

    @property
    def site_power(self) -> Floats32:
        """The energy on each site, summed over the unit's spikes."""
        return np.einsum("j,jsk->s", self.occupancy, self.knots**2)

    def without(self, blind: Floats32) -> "Template":
        """What is left outside the columns of `blind` (channel, direction)."""
        local = np.sqrt(np.float32(1 - LEFT_SHARE)) * blind[self.channels]
        return replace(self, knots=self.knots - local @ (local.T @ self.knots))

    def on(self, channels: Indices) -> Floats32:
        """The knots on other channels, zero where those are outside the patch."""
        same = channels[:, None] == self.channels
        return self.knots[:, same.argmax(axis=1)] * same.any(axis=1)[:, None]


def fit_template(
    waveforms: DetectedWaveforms, patch: Indices, interpolator: TemplateInterpolator
) -> Template:
    """The template of spikes that share a home. Misfits, mostly overlaps, are left out."""
    channels = patch[waveforms.home[0]]
    share = interpolator.weights(interpolator.state(waveforms.time_s))
    near = waveforms.features[:, :NEAREST, :10].reshape(len(waveforms), -1)
    expected = share @ (share.T @ near / (share.sum(axis=0)[:, None] + np.float32(1e-3)))
    misfit = np.sum((near - expected) ** 2, axis=1)
    middle = np.median(misfit)
    fitting = share * (misfit <= middle + 6 * np.median(np.abs(misfit - middle)))[:, None]
    sums = np.tensordot(fitting.T, waveforms.features, 1)
    knots = _regress(sums, fitting.T @ fitting, channels, interpolator)
    occupancy = share.T @ waveforms.weight.astype(np.float32)
    clean = _denoised(knots, fitting.sum(axis=0))
    expected = share @ clean[:, :NEAREST, :10].reshape(len(clean), -1)
    energy = np.sum(expected**2, axis=1) + 1
    amplitude = np.sum(near * expected, axis=1) / energy
    # The upper side alone shows the spread, because detection cuts off the lower.
    scatter = np.ptp(np.quantile(amplitude, (0.5, 0.933))) / 1.5
    spread = np.sqrt(np.clip(scatter**2 - 1 / energy.mean(), *np.square(SPREAD)))
    return Template(channels, clean, knots[occupancy.argmax()], occupancy, float(spread))


def _regress(
    sums: Floats32, gram: Floats32, channels: Indices, interpolator: TemplateInterpolator
) -> Floats32:
    """The knots that fit best: a predicted change, plus a smooth departure from it."""
    if interpolator.to_knot is None or interpolator.from_knot is None:
        predicted = np.repeat(sums.sum(axis=0, keepdims=True) / gram.sum(), len(sums), axis=0)
    else:
        local = (slice(None), channels[:, None], channels)
        at_rest = np.sum(interpolator.from_knot[local] @ sums, axis=0)
        predicted = interpolator.to_knot[local] @ at_rest / gram.sum()
    if len(sums) == 1:
        return predicted
    knot = np.arange(len(sums))
    apart = np.abs(knot[:, None] - knot) / CHANGE_KNOTS
    variance = CHANGE_SHARE * np.sum(predicted**2) / len(sums)
    prior = variance * (1 + (1 + apart) * np.exp(-apart))
    gain = prior @ np.linalg.inv(gram @ prior + np.eye(len(sums)))
    left = sums - np.tensordot(gram, predicted, 1)
    return (predicted + np.tensordot(gain, left, 1)).astype(np.float32)


def _denoised(knots: Floats32, counts: Floats32) -> Floats32:
    """Shrink each knot's singular values by what the noise of a mean would add to them."""
    left, values, right = np.linalg.svd(knots, full_matrices=False)
    sites, features = knots.shape[1:]
    pooled = np.convolve(counts, np.ones(3))[1:-1].clip(counts.max() / 4)
    noise = (np.sqrt(sites) + np.sqrt(features)) ** 2 / pooled[:, None]
    kept = values * np.sqrt(np.maximum(1 - noise**2 / np.maximum(values**4, noise**2), 0))
    kept[:, 0] = np.maximum(kept[:, 0], values[:, 0] / 2)
    return (left * kept[:, None] @ right).astype(np.float32)


def build_bank(
    templates: Sequence[Template], weights: Floats32, samples: float, dead: int, variance: float
) -> tuple[Bank, Filters, Floats32]:
    """The bank at the state with these knot `weights`, its filters, and its templates' features.

    The templates' counts were made in this many working `samples`.
    """
    features = np.stack([np.tensordot(weights, one.knots, 1) for one in templates])
    channels = np.stack([one.channels for one in templates])
    power = np.sum(features**2, axis=2)
    strong = power >= np.minimum(FAINT_ENERGY, FAINT_SHARE * power.sum(axis=1, keepdims=True))
    features *= strong[..., None]
    power *= strong
    n_sites, energy = strong.sum(axis=1), power.sum(axis=1, dtype=np.float64)
    order = np.argsort(-power, axis=1, kind="stable")[:, : n_sites.max()]
    unit = np.arange(len(templates))[:, None]
    spare = (0, -order.shape[1] % CORE)
    sparse = np.pad(features[unit, order], ((0, 0), spare, (0, 0)))
    sites = np.pad(channels[unit, order], ((0, 0), spare), "edge")
    core_energy = np.einsum("usk->u", sparse[:, :CORE] ** 2, dtype=np.float64)
    waves = sparse[:, None] @ phase_bases().transpose(0, 2, 1).copy()
    flat = waves.reshape(len(templates), PHASES, -1)
    flat *= np.sqrt(energy[:, None] / np.vecdot(flat, flat)).astype(np.float32)[..., None]
    stiffness = np.array([one.spread for one in templates]) ** -2.0
    # A spike's time is uncertain by about a sample, so this is the chance of one there.
    chance = np.minimum(np.array([one.count for one in templates]) / samples, 0.01)
    cost = np.log1p(energy / stiffness) - 2 * np.log(chance) - EAGERNESS
    footprint = np.zeros((len(templates), channels.max() + 1), np.float32)
    footprint[unit, channels] = np.sqrt(power / energy[:, None])
    overlap, norm = footprint @ footprint.T, np.sqrt(energy)
    rivals = (overlap > PARTNER_SIMILARITY) | (
        overlap * np.maximum.outer(norm, norm) > RIVAL_PUSH_SD
    )
    bank = Bank(
        waves, sites, n_sites, energy, core_energy, stiffness, cost, rivals, overlap, dead, variance
    )
    return bank, _rank_one(sparse @ basis()[:, FIRST_TAP : FIRST_TAP + TAPS], sites), features


def _rank_one(waves: Floats32, channels: Indices) -> Filters:
    """The best separable filter for each of `waves` (unit, site, tap), by power iteration."""
    taps = waves[:, 0]
    for _ in range(3):
        weights = np.einsum("ust,ut->us", waves, taps / np.linalg.norm(taps, axis=1, keepdims=True))
        taps = np.einsum("ust,us->ut", waves, weights)
    threshold = np.maximum(SCAN_SD, SCAN_SHARE * np.linalg.norm(weights, axis=1))
    return make_filters(channels, weights, taps, threshold)
