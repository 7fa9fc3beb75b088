"""How far a unit's waveforms stand from the noise, from other units and from the threshold."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import ndtri

from tracemill.core.arrays import Floats, Floats32, Indices
from tracemill.core.recording import Samples
from tracemill.numerics.robust_stats import d_prime, held_out_scores, robust_sd
from tracemill.spikes.snippets import indices_by_unit
from tracemill.spikes.waveforms import UnitWaveforms

NEIGHBOURS = 5
QUIET_SD = 4.0
"""Samples under this many SDs on every site count as noise."""
RIDGE = 0.05
"""The share of the mean variance added before whitening: stop bands and bridged sites have none."""
NOISE_WINDOWS = 2000
CUTOFF_QUANTILES = (0.02, 0.5, 0.9)
"""Not the extremes, since overlaps put a few amplitudes far out on both sides."""
CUTOFF_SPIKES = 100
"""With fewer, the lowest quantile is mostly chance."""


def template_similarity(template: Samples) -> Floats32:
    """The cosine between every two templates, shaped (unit, unit)."""
    largest = np.abs(template).max(axis=(1, 2), keepdims=True, initial=np.finfo("f4").tiny)
    rows = (template / largest).reshape(len(template), template.shape[1] * template.shape[2])
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    return rows @ rows.T


def nearest_units(similarity: Floats32, sites: Indices) -> list[Indices]:
    """For each unit, the few most alike among those that share at least half of its sites."""
    member = np.zeros((len(sites), sites.max(initial=0) + 2), np.float32)
    np.put_along_axis(member, sites, 1, axis=1)
    shared = member[:, :-1] @ member[:, :-1].T
    near = (2 * shared >= np.diag(shared)[:, None]) & ~np.eye(len(sites), dtype=bool)
    order = np.argsort(-similarity, axis=1, kind="stable")
    return [ranked[row[ranked]][:NEIGHBOURS] for ranked, row in zip(order, near, strict=True)]


def neighbour_distances(
    shapes: UnitWaveforms, unit: Indices, neighbours: list[Indices]
) -> list[Floats]:
    """Each unit's d′ from each of its neighbours, on the sites that they share."""
    clouds = _clouds(shapes, unit)

    @cache
    def distance(first: int, second: int) -> float:
        shared, mine, theirs = np.intersect1d(*shapes.sites[[first, second]], return_indices=True)
        known = shared >= 0
        return d_prime(clouds[first][..., mine[known]], clouds[second][..., theirs[known]])

    return [
        np.array([distance(*sorted((index, other))) for other in others.tolist()])
        for index, others in enumerate(neighbours)
    ]


def against_noise(shapes: UnitWaveforms, unit: Indices, rate_hz: float) -> tuple[Floats, Floats]:
    """For each unit: its median spike's matched-filter output in SDs of the background, and how
    many times a second Gaussian noise would give as much, by Rice's formula."""
    clouds = _clouds(shapes, unit)
    score, chance_hz = np.full((2, len(clouds)), np.nan)
    if shapes.background is None:
        return score, chance_hz
    background = shapes.background.T.copy()
    for index, cloud in enumerate(clouds):
        known = shapes.sites[index] >= 0
        sites = shapes.sites[index, known]
        trace = background[sites] / shapes.noise[sites, None]
        trace = trace.compress(np.isfinite(trace).all(axis=0), axis=1)
        if len(cloud) >= 2 and trace.shape[1] >= 20 * len(shapes.lags):
            score[index], cycles = _matched_filter(cloud[:, :, known] / shapes.noise[sites], trace)
            chance_hz[index] = cycles * rate_hz * np.exp(-(score[index] ** 2) / 2)
    return score, chance_hz


def amplitude_cutoff(amplitudes: NDArray[np.floating]) -> float:
    """The share of a unit's spikes that were too small to be found, from 0 to 0.5.

    It is the share to cut from the bottom of a normal distribution so that the rest is as
    lopsided as the amplitudes are.
    """
    if len(amplitudes) < CUTOFF_SPIKES:
        return np.nan
    below, above = np.diff(np.quantile(amplitudes.astype(np.float64), CUTOFF_QUANTILES))
    if not above > 0:
        return 0.0
    lost = np.linspace(0.5, 0, 101)
    normal = np.diff(ndtri(lost[:, None] + np.outer(1 - lost, CUTOFF_QUANTILES)), axis=1)
    return float(np.interp(below / above, normal[:, 0] / normal[:, 1], lost))


def _clouds(shapes: UnitWaveforms, unit: Indices) -> list[Samples]:
    members = indices_by_unit(unit[shapes.sampled], len(shapes.template))
    return [shapes.snippets[rows] for rows in members]


def _matched_filter(cloud: Samples, trace: Samples) -> tuple[float, float]:
    """The spikes' median output in SDs, and the output's mean frequency in cycles a sample.

    `cloud` is (spike, lag, site) and `trace` is (site, time), both in noise SDs.
    """
    quiet = trace * (np.abs(trace).max(axis=0) < QUIET_SD)
    across = _whitener(quiet @ quiet.T)
    pieces = (across @ quiet)[:, : quiet.shape[1] // cloud.shape[1] * cloud.shape[1]]
    pieces = pieces.reshape(-1, cloud.shape[1])
    along = _whitener(pieces.T @ pieces)
    white = along @ cloud @ across.T
    mean = white.mean(axis=0)
    weights = along.T @ mean @ across
    windows = sliding_window_view(trace, len(mean), axis=1)
    stride = max(windows.shape[1] // NOISE_WINDOWS, 1)
    spread = robust_sd(np.einsum("swl,ls->w", windows[:, ::stride], weights))
    if not spread > 0:
        return np.nan, np.nan
    scores = held_out_scores(white.reshape(len(white), -1))
    # The noise in a mean of few spikes widens the output, which the true template's would not.
    signal_share = np.clip(scores.mean() / np.sum(mean**2), 0.5, 1)
    cycles = np.linalg.norm(np.diff(mean, axis=0)) / np.linalg.norm(mean) / (2 * np.pi)
    return max(float(np.median(scores)), 0.0) / spread / np.sqrt(signal_share), float(cycles)


def _whitener(scatter: NDArray[np.floating]) -> Floats32:
    """The matrix that whitens noise with this covariance, up to a factor."""
    level = np.diag(scatter).mean() or 1.0
    regular = scatter.astype(np.float64) / level + RIDGE * np.eye(len(scatter))
    return np.linalg.inv(np.linalg.cholesky(regular)).astype(np.float32)
