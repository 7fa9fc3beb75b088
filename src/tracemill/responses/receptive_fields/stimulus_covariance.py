"""The stimulus's own distribution of windows, against which the spikes' windows are compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracemill.core.arrays import Floats, Indices
from tracemill.core.recording import Recording, Span
from tracemill.errors import NotApplicable
from tracemill.numerics.pca import pca_from_covariance
from tracemill.numerics.subsample import subsample_centres, subsample_spans
from tracemill.responses.receptive_fields.lagged_stimulus import (
    LaggedStimulus,
    iter_windows,
    joined,
)
from tracemill.responses.receptive_fields.sta import MOMENT_FRAMES, frame_sums

SAMPLE_VALUES, SAMPLE_FRAMES = 1 << 24, 1 << 21
"""Bounds on the stimulus held in memory. A longer one is sampled in pieces spread over it."""

PIECES = 50

WINDOWS_A_DIMENSION, WINDOWS_A_LAG = 3, 20
"""Fewer windows than this give no covariance to whiten by, or no room to shift spikes in."""

EXPLORED_SHARE = 1e-5
"""Directions with less of the largest variance than this are lost in float32 sums."""

RIDGES = np.logspace(-3, 8, 45)
"""Ratios of a filter's variance to the noise's, among which the likeliest is chosen."""


@dataclass(frozen=True, eq=False)
class StimulusCovariance:
    """A sample of `windows` whose features were centred and divided by `scale`, and its whitening.

    `whitener` (direction, width) maps a window less `mean` to unit covariance. Its directions are
    principal axes, whose variances before whitening are `variance`.
    """

    windows: LaggedStimulus
    scale: Floats
    mean: Floats
    variance: Floats
    whitener: Floats

    def regularised(self, direction: Floats, noise: float) -> Floats:
        """A whitened estimate with `noise` variance in each entry, ridge-shrunk to unit length.

        Whitening magnifies noise where the stimulus is weak. The ridge is that of a filter with
        independent normal weights, of the size under which the estimate is likeliest.
        """
        gains = RIDGES[:, None] * (self.variance / self.variance[0])
        misfit = np.sum(np.log1p(gains) + direction**2 / (noise * (1 + gains)), axis=1)
        gain = gains[np.argmin(misfit)]
        return unit_length(direction * gain / (1 + gain))

    def as_filter(self, direction: Floats) -> Floats:
        """The weights (lag, feature) on the stored stimulus, at unit length."""
        weights = (direction @ self.whitener).reshape(self.windows.n_lags, -1) / self.scale
        return unit_length(weights)

    def project(self, windows: Indices, directions: Floats) -> Floats:
        """Windows along whitened unit `directions`, in the prior's standard deviations."""
        filters = directions @ self.whitener
        return self.windows.project(windows, filters) - filters @ self.mean


def unit_length(vector: Floats) -> Floats:
    return vector / (np.linalg.norm(vector) or 1.0)


def sample_prior(stimulus: Recording, n_lags: int, spans: Sequence[Span]) -> StimulusCovariance:
    """From the windows that end in `spans`, or from a bounded sample of them."""
    n_features = len(stimulus.channels)
    most = min(SAMPLE_VALUES // n_features, SAMPLE_FRAMES)
    parts = list(iter_windows(stimulus, n_lags, subsample_spans(spans, most // PIECES + 1, most)))
    if sum(map(len, parts)) < n_lags * max(WINDOWS_A_DIMENSION * n_features, WINDOWS_A_LAG):
        raise NotApplicable("The stimulus is too short to estimate its own covariance.")
    windows = joined(parts)
    del parts
    values = windows.values
    values -= np.median(values[windows.starts[subsample_centres(len(windows), 101)]], axis=0)
    mean, squares = frame_sums(windows) / len(windows)
    scale = np.sqrt(np.where(squares > mean**2, squares - mean**2, 1.0))
    values -= mean.astype(np.float32)
    values /= scale.astype(np.float32)
    pca = pca_from_covariance(*window_covariance(windows))
    explored = pca.variance > EXPLORED_SHARE * pca.variance[0]
    if not explored.any():
        raise NotApplicable("The stimulus does not vary.")
    variance = pca.variance[explored]
    return StimulusCovariance(
        windows, scale, pca.mean, variance, pca.axes[explored] / np.sqrt(variance)[:, None]
    )


def window_covariance(windows: LaggedStimulus) -> tuple[Floats, Floats]:
    """The exact covariance and mean of all the windows, without forming them.

    Moving both frames of a product one lag later changes its sum only by the terms at the ends of
    each run of windows. So the first frame's products give all the others.
    """
    values, starts, n_lags = windows.values, windows.starts, windows.n_lags
    step, width = values.shape[1], windows.width
    leads = np.zeros((len(values) - n_lags + 1, 1), np.float32)
    leads[starts] = 1
    sums, products = np.zeros(width), np.zeros((width, width))
    for first in range(0, len(leads), MOMENT_FRAMES):
        mask = leads[first : first + MOMENT_FRAMES]
        leading = (values[first : first + len(mask)] * mask).T
        sums[:step] += leading.sum(axis=1, dtype=np.float64)
        later = np.lib.stride_tricks.sliding_window_view(values[first:], len(mask), axis=0)[:n_lags]
        products[:step] += np.hstack(list(leading @ later.swapaxes(1, 2)))
    breaks = np.flatnonzero(np.diff(starts) > 1)
    sum_change, change = np.zeros(width - step), np.zeros((width - step, width - step))
    for sign, ends, kept in (
        (1, np.r_[breaks, len(starts) - 1], slice(step, None)),
        (-1, np.r_[0, breaks + 1], slice(width - step)),
    ):
        for _, rows in windows.gather(ends):
            edge = rows[:, kept].astype(np.float64)
            sum_change += sign * edge.sum(axis=0)
            change += sign * (edge.T @ edge)
    for start in range(0, width - step, step):
        this, following = slice(start, start + step), slice(start + step, start + 2 * step)
        sums[following] = sums[this] + sum_change[this]
        products[following, start + step :] = products[this, start:-step] + change[this, start:]
    products = np.triu(products) + np.triu(products, 1).T
    mean = sums / len(starts)
    return products / len(starts) - np.outer(mean, mean), mean
