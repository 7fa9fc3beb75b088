"""The input-output function along one filter and along two, and its score on held-out time."""

import numpy as np

from tracemill.core.arrays import Floats, Indices
from tracemill.numerics.pca import pca_from_covariance, peak_signs
from tracemill.responses.receptive_fields.lagged_stimulus import Hits
from tracemill.responses.receptive_fields.stc import Ensemble
from tracemill.responses.receptive_fields.stimulus_covariance import StimulusCovariance, unit_length

DRIVE = np.linspace(-4, 4, 33)
"""Bin centres along one filter, in the prior's standard deviations. The outer bins are open."""

PLANE = np.linspace(-3, 3, 13)
"""The same along each of two filters."""

FEWEST_WINDOWS = 10
"""A bin of the prior with fewer windows than this gives no rate."""

PSEUDO_SPIKES = 3.0
"""For scoring, each bin gets this many spikes from the simpler model, so that none predicts 0."""

DISTINCT = 0.5
"""A second filter must keep this much of its length once the first is taken out of it."""


def eigen_noise(eigenvalue: float, count: float) -> float:
    """The sampling variance in each entry of an eigenvector that stands apart from those at 1."""
    return min(max(eigenvalue, 0.01) / (count * (eigenvalue - 1) ** 2 + 1), 1.0)


def choose_filters(prior: StimulusCovariance, ensemble: Ensemble, count: float) -> Floats:
    """The two most informative whitened directions, orthonormal; a row of zeros if there is none.

    The candidates are the average and the outer two eigenvectors at each end. Each is rated by how
    far its normal fit diverges from the prior, less what `count` unrelated spikes would give.
    """
    covariance, width = ensemble.covariance, len(ensemble.mean)
    candidates = [(prior.regularised(ensemble.mean, 1 / count), width / (2 * count))]
    if covariance is not None:
        pca = pca_from_covariance(covariance, ensemble.mean)
        for rank in sorted({0, 1 % width, -2 % width, width - 1}):
            noise = eigen_noise(pca.variance[rank], count)
            candidates.append((prior.regularised(pca.axes[rank], noise), width / count))

    def information(direction: Floats) -> float:
        variance = (
            1.0 if covariance is None else max(float(direction @ covariance @ direction), 1e-3)
        )
        return float((direction @ ensemble.mean) ** 2 + variance - np.log(variance) - 1) / 2

    chosen = np.zeros((2, width))
    for index in range(2):
        rests = [(vector - (chosen @ vector) @ chosen, chance) for vector, chance in candidates]
        options = [(unit_length(v), chance) for v, chance in rests if np.linalg.norm(v) > DISTINCT]
        if options:
            best = max(options, key=lambda option: information(option[0]) - option[1])[0]
            chosen[index] = best * (np.sign(best @ ensemble.mean) or peak_signs(best[None])[0])
    return chosen


def static_nonlinearity(
    prior: StimulusCovariance,
    filters: Floats,
    hits: tuple[Hits, Hits],
    sample: tuple[Indices, Indices],
) -> dict[str, Floats | float]:
    """Bayes' rule, gain(x) = P(x | spike) / P(x), along the first of `filters` and along both.

    `hits` are the spikes and `sample` some windows of the prior, each as (fitted, held out).
    """
    spikes = [_tables(prior.project(part.windows, filters), part.counts) for part in hits]
    windows = [_tables(prior.project(part, filters), None) for part in sample]
    (spike_line, spike_plane), (prior_line, prior_plane) = spikes[0], windows[0]
    per_window = spike_line.sum() / prior_line.sum()
    smooth_line = _shrunk(spike_line, per_window * prior_line, 1.0)
    simpler = np.interp(PLANE, DRIVE, smooth_line)[:, None]
    smooth_plane = _shrunk(spike_plane, per_window * prior_plane, simpler)
    step = DRIVE[1] - DRIVE[0]
    result: dict[str, Floats | float] = {
        "prior_density": prior_line / (prior_line.sum() * step),
        "spike_density": spike_line / (spike_line.sum() * step),
        "nonlinearity": _gain(spike_line, prior_line),
        "bits_per_spike": _bits(smooth_line, spikes[1][0], windows[1][0]),
    }
    if filters[1].any():
        result["nonlinearity_2d"] = _gain(spike_plane, prior_plane)
        result["bits_per_spike_2d"] = _bits(smooth_plane, spikes[1][1], windows[1][1])
    return result


def _tables(drive: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Histograms of `drive` (window, 2) on `DRIVE` and on `PLANE` x `PLANE`."""
    line = np.bincount(_nearest(drive[:, 0], DRIVE), weights, len(DRIVE))
    cells = _nearest(drive, PLANE)
    plane = np.bincount(cells[:, 0] * len(PLANE) + cells[:, 1], weights, len(PLANE) ** 2)
    return line.astype(np.float64), plane.astype(np.float64).reshape(len(PLANE), -1)


def _nearest(values: Floats, centres: Floats) -> Indices:
    steps = np.rint((values - centres[0]) / (centres[1] - centres[0]))
    return np.clip(steps, 0, len(centres) - 1).astype(np.intp)


def _gain(spikes: Floats, windows: Floats) -> Floats:
    known = np.where(windows >= FEWEST_WINDOWS, windows, np.nan)
    return (spikes / spikes.sum()) / (known / windows.sum())


def _shrunk(spikes: Floats, expected: Floats, simpler: Floats | float) -> Floats:
    return (spikes + PSEUDO_SPIKES) / (expected + PSEUDO_SPIKES / simpler)


def _bits(gain: Floats, spikes: Floats, windows: Floats) -> float:
    """Poisson log-likelihood a spike above a constant rate, with both at the held-out mean rate."""
    if not spikes.any() or not windows.any():
        return np.nan
    mean_gain = np.sum(gain * windows) / windows.sum()
    return float(np.sum(spikes * np.log2(gain / mean_gain)) / spikes.sum())
