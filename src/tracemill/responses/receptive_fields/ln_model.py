"""One unit against one prior: its filters, their test, and the model that they give."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from tracemill.core.arrays import Floats, Indices, Mask
from tracemill.numerics.chunks import parallel_map
from tracemill.numerics.pca import pca_from_covariance, peak_signs
from tracemill.numerics.subsample import subsample_centres
from tracemill.responses.receptive_fields.lagged_stimulus import Hits
from tracemill.responses.receptive_fields.nonlinearity import (
    choose_filters,
    eigen_noise,
    static_nonlinearity,
)
from tracemill.responses.receptive_fields.stc import (
    Bounds,
    Ensemble,
    null_bounds,
    shifted_statistics,
    spike_triggered_covariance,
)
from tracemill.responses.receptive_fields.stimulus_covariance import StimulusCovariance

FEWEST_HITS = 20
"""Frames with spikes that a unit needs, in the fitted time, for any filter."""

HITS_A_DIMENSION = 2
"""With fewer frames of spikes than this for each dimension, the covariance is nearly singular."""

FILTERS = 8
"""Eigenvectors kept at each end of the spectrum."""

POINTS = 1000
"""Spikes kept for the plot of the ensemble."""


@dataclass(frozen=True, eq=False)
class Setup:
    """What the units of one fit share.

    `held_out` marks windows, and `sample` holds some fitted and some held-out ones to stand for
    the prior. With `selected` the features were picked by the fitted spikes' average, so only the
    held-out spikes can test that average.
    """

    prior: StimulusCovariance
    held_out: Mask
    sample: tuple[Indices, Indices]
    shifts: Floats
    most_hits: int
    selected: bool


def fit_unit(setup: Setup, train: Floats, threads: int = 1) -> dict[str, ArrayLike]:
    """The unit's values of the model variables, by name. Those that need more spikes are absent."""
    prior = setup.prior
    every = prior.windows.hits(train)
    hits = every.thinned(setup.most_hits)
    fitted, held = hits[~setup.held_out[hits.windows]], hits[setup.held_out[hits.windows]]
    if len(fitted.windows) < FEWEST_HITS or setup.held_out.all():
        return {}
    second = len(hits.windows) >= HITS_A_DIMENSION * len(prior.variance)
    fitting, testing = (
        spike_triggered_covariance(prior, part, second=second) for part in (fitted, held)
    )
    whole, bounds = fitting + testing, _bounds(setup, hits, second, threads)
    length = float(np.linalg.norm(whole.mean))
    if setup.selected:
        length = float(np.linalg.norm(testing.mean)) if testing.count else 0.0
        bounds = replace(bounds, length=_bounds(setup, held, False, threads).length)
    filters = choose_filters(prior, fitting, fitted.effective_count)
    result: dict[str, ArrayLike] = {
        "model_spikes": whole.count,
        "sta_whitened": prior.as_filter(prior.regularised(whole.mean, 1 / hits.effective_count)),
        "sta_significant": length > bounds.length,
        "model_filter": [prior.as_filter(direction) for direction in filters if direction.any()],
        **static_nonlinearity(prior, filters, (fitted, held), setup.sample),
        **_covariance_results(prior, whole, hits, bounds),
    }
    fitted_spikes = every.counts[~setup.held_out[every.windows]].sum()
    rate_hz = fitted_spikes / (np.count_nonzero(~setup.held_out) * prior.windows.frame_s)
    for name in {"nonlinearity", "nonlinearity_2d"} & result.keys():
        result[name] = np.multiply(result[name], rate_hz)
    return result


def _bounds(setup: Setup, hits: Hits, second: bool, threads: int) -> Bounds:
    def statistics(share: float) -> Floats:
        return shifted_statistics(setup.prior, hits, share, second=second)

    return null_bounds(np.array(list(parallel_map(statistics, setup.shifts, threads))))


def _covariance_results(
    prior: StimulusCovariance, ensemble: Ensemble, hits: Hits, bounds: Bounds
) -> dict[str, ArrayLike]:
    covariance = ensemble.covariance
    if covariance is None:
        return {}
    pca = pca_from_covariance(covariance, ensemble.mean)
    ranks = np.arange(len(pca.variance))
    outer = ranks[:FILTERS], ranks[::-1][:FILTERS]
    count = hits.effective_count
    directions, filters = {}, {}
    for rank in {*outer[0], *outer[1]}:
        direction = prior.regularised(pca.axes[rank], eigen_noise(pca.variance[rank], count))
        weights = prior.as_filter(direction)
        sign = peak_signs(weights.reshape(1, -1))[0]
        directions[rank], filters[rank] = sign * direction, sign * weights
    spikes = np.repeat(hits.windows, hits.counts.astype(int))
    plane = np.array([directions[rank] for rank in ranks[:2]])
    return {
        "stc_eigenvalue": pca.variance,
        "stc_null_low": bounds.lowest,
        "stc_null_high": bounds.highest,
        "n_excitatory": np.sum(pca.variance > bounds.highest),
        "n_suppressive": np.sum(pca.variance < bounds.lowest),
        "excitatory_filter": [filters[rank] for rank in outer[0]],
        "suppressive_filter": [filters[rank] for rank in outer[1]],
        "ensemble": prior.project(spikes[subsample_centres(len(spikes), POINTS)], plane),
    }
