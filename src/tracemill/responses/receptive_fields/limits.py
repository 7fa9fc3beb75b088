"""The window and the limits that keep the stimulus analysis quick at any size."""

import math
from dataclasses import dataclass

import numpy as np

from tracemill.core.arrays import Floats
from tracemill.core.recording import Recording
from tracemill.settings.steps.encoding import EncodingSettings

LONG_WINDOW_S, SHORT_WINDOW_S, FEWEST_LAGS = 0.3, 0.1, 10
"""Most sensory neurons integrate for less than the first, and few for less than the second."""

EASY_WIDTH = 256
"""Values in a window whose covariance some thousands of spikes estimate well."""

MOST_LAGS, STORED_VALUES = 1024, 20_000_000
"""Frames are averaged so that the stored averages have no more lags or values than this."""

AVERAGE_WORK, FEWEST_AVERAGED = 3_000_000_000, 2000
"""Values summed into all the averages; and spikes that each unit keeps all the same."""

EIGEN_WORK, WIDTH_RANGE = 500_000_000, (64, 1024)
"""The most that units x width³ may be, and the range in which that sets the width."""

COVARIANCE_WORK, FEWEST_HITS_A_DIMENSION = 30_000_000_000, 10
"""The most that spikes x width² may be over all units; and what each keeps all the same."""

TEST_WORK, SHIFT_RANGE, EIGEN_COST = 12_000_000_000, (8, 20), 20
"""Multiplications in the test, where eigenvalues cost as much as `EIGEN_COST` x width spikes."""

PRIOR_WORK, PRIOR_RANGE = 500_000_000, (10_000, 200_000)
"""Values projected for all the prior histograms, and the range of windows in one."""

CROPPED_WIDTH, CROPPED_LAGS, CROPPED_UNITS = 400, 16, 24
"""With too many features, the best-driven units each get a model of their own best features."""


@dataclass(frozen=True)
class Lags:
    """A window of `count` frames, each the mean of `factor` frames of the stimulus."""

    count: int
    factor: int = 1

    def at_most(self, most: int) -> "Lags":
        """The same stretch of time in coarser frames, if that is needed."""
        factor = math.ceil(self.count / most)
        return Lags(math.ceil(self.count / factor), self.factor * factor)

    def seconds(self, rate_hz: float) -> Floats:
        return np.arange(1 - self.count, 1) * self.factor / rate_hz


@dataclass(frozen=True)
class ModelPlan:
    """The size of the covariance and the model, and the effort spent on each unit."""

    lags: Lags
    n_features: int
    most_hits: int
    shifts: int
    prior_windows: int


def average_lags(stimulus: Recording, n_units: int, before_s: float | None) -> Lags:
    """Lags from `before_s` before the spike up to the spike's own frame."""
    n_features, rate_hz = len(stimulus.channels), stimulus.rate_hz
    count = round((before_s or LONG_WINDOW_S) * rate_hz) + 1
    if before_s is None:
        shortest = max(round(SHORT_WINDOW_S * rate_hz), FEWEST_LAGS)
        # Past twice the easy width even a short window is reduced, so shortening gains nothing.
        if n_features > 1 and shortest * n_features <= 2 * EASY_WIDTH:
            count = min(count, EASY_WIDTH // n_features)
        longest = max(segment.n_samples for segment in stimulus.segments)
        count = min(max(count, shortest), max(longest // 2, 1))
    room = STORED_VALUES // (n_units * n_features)
    return Lags(count).at_most(min(max(room, FEWEST_LAGS), MOST_LAGS))


def averaged_spikes(n_units: int, width: int) -> int:
    """The most spikes of one unit in its average."""
    return max(AVERAGE_WORK // (n_units * width), FEWEST_AVERAGED)


def plan_model(
    lags: Lags, n_features: int, counts: Floats, settings: EncodingSettings
) -> ModelPlan:
    """For units with these `counts` of spikes: first give up fine lags, and then features."""
    n_units = max(int(np.count_nonzero(counts)), 1)
    affordable = min((EIGEN_WORK / n_units) ** (1 / 3), max(counts.max() / 4, EASY_WIDTH))
    limit = settings.max_dimensions or int(np.clip(affordable, *WIDTH_RANGE))
    coarse, kept = lags.at_most(max(limit // n_features, FEWEST_LAGS)), n_features
    if coarse.count * n_features > (settings.max_dimensions or max(limit, EASY_WIDTH)):
        limit = settings.max_dimensions or CROPPED_WIDTH
        coarse = lags.at_most(min(CROPPED_LAGS, limit))
        kept, n_units = min(limit // coarse.count, n_features), min(n_units, CROPPED_UNITS)
    elif not settings.max_dimensions and n_units * (coarse.count * kept) ** 3 > 4 * EIGEN_WORK:
        coarse = lags.at_most(FEWEST_LAGS // 2)
    width = coarse.count * kept
    most_hits = settings.max_spikes or max(
        COVARIANCE_WORK // (n_units * width**2), FEWEST_HITS_A_DIMENSION * width
    )
    hits = np.minimum(np.sort(counts)[-n_units:], most_hits)
    cost = np.sum(hits + EIGEN_COST * width) * width**2
    return ModelPlan(
        coarse,
        kept,
        int(most_hits),
        settings.shifts or int(np.clip(TEST_WORK / cost, *SHIFT_RANGE)),
        int(np.clip(PRIOR_WORK / (n_units * width), *PRIOR_RANGE)),
    )
