"""The mean and covariance of the windows before spikes, and their test with shifted spikes."""

from dataclasses import dataclass

import numpy as np

from tracemill.core.arrays import Floats
from tracemill.numerics.surrogates import upper_bound
from tracemill.responses.receptive_fields.lagged_stimulus import Hits
from tracemill.responses.receptive_fields.stimulus_covariance import StimulusCovariance

LEAST_SHIFT = 0.1
"""As a share of the session, so that shifted spikes lie several windows from their causes."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Whitened moments of the windows before `count` spikes. With no effect they are 0 and I.

    `second` is the mean outer product, about the prior's mean.
    """

    count: float
    mean: Floats
    second: Floats | None

    @property
    def covariance(self) -> Floats | None:
        return None if self.second is None else self.second - np.outer(self.mean, self.mean)

    def __add__(self, other: "Ensemble") -> "Ensemble":
        count = self.count + other.count
        own, others = self.count / count, other.count / count
        second = None
        if self.second is not None and other.second is not None:
            second = own * self.second + others * other.second
        return Ensemble(count, own * self.mean + others * other.mean, second)


@dataclass(frozen=True)
class Bounds:
    """What unrelated spikes rarely pass: the whitened average's length, and extreme eigenvalues."""

    length: float
    lowest: float
    highest: float


def spike_triggered_covariance(
    prior: StimulusCovariance, hits: Hits, *, second: bool = True
) -> Ensemble:
    """The moments of these windows, each weighted by its spikes; without `second`, the mean."""
    width, count = prior.windows.width, hits.counts.sum()
    roots, weighted = np.sqrt(hits.counts, dtype=np.float32), count > len(hits.counts)
    sums, products = np.zeros(width), np.zeros((width, width) if second else 0)
    for place, rows in prior.windows.gather(hits.windows):
        if weighted:
            rows *= roots[place, None]
        sums += roots[place] @ rows
        if second:
            products += rows.T @ rows
    mean = sums / max(count, 1)
    whitened = prior.whitener @ (mean - prior.mean)
    if not second:
        return Ensemble(count, whitened, None)
    covariance = products / max(count, 1) - np.outer(mean, mean)
    covariance = prior.whitener @ covariance @ prior.whitener.T
    return Ensemble(count, whitened, covariance + np.outer(whitened, whitened))


def shifted_statistics(
    prior: StimulusCovariance, hits: Hits, share: float, *, second: bool
) -> Floats:
    """The figures that `Bounds` limits, with the train moved around the session by `share` of it.

    The shift keeps the train's own intervals, bursts included, and breaks its tie to the stimulus.
    """
    total = len(prior.windows)
    moved = Hits((hits.windows + round(share * total)) % total, hits.counts)
    ensemble = spike_triggered_covariance(prior, moved, second=second)
    covariance = ensemble.covariance
    spectrum = np.full(1, np.nan) if covariance is None else np.linalg.eigvalsh(covariance)
    return np.array([np.linalg.norm(ensemble.mean), spectrum[0], spectrum[-1]])


def draw_shifts(count: int, rng: np.random.Generator) -> Floats:
    """Shares of the session: random, so that none is a multiple of a repeated stimulus's period."""
    return rng.uniform(LEAST_SHIFT, 1 - LEAST_SHIFT, count)


def null_bounds(statistics: Floats) -> Bounds:
    """From `shifted_statistics`, a row for each shift."""
    # Departures from no effect have long upper tails, and their cube roots are close to normal.
    length, fall, rise = upper_bound(np.cbrt(np.abs(statistics - np.array([0, 1, 1])))) ** 3
    return Bounds(length, np.maximum(1 - fall, 0), 1 + rise)
