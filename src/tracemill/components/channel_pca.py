"""The variables of the channels' PCA: matrices, spectrum, null, scores and unusual windows."""

import numpy as np
import xarray as xr

from tracemill.components.covariance import Covariance, pass_spans
from tracemill.components.reconstruction import compression_ratio, flag_unusual, residual_variance
from tracemill.core.arrays import Floats, Floats32
from tracemill.core.recording import Recording, Samples
from tracemill.core.variables import metric, quantity, squared
from tracemill.numerics.chunks import Chunk, iter_chunks, parallel_map
from tracemill.numerics.pca import Pca
from tracemill.numerics.subsample import span_samples, subsample_centres, subsample_spans
from tracemill.numerics.surrogates import upper_bound

SHIFTS = 10
"""Surrogates behind the null. Their eigenvalues scatter little, so a few are enough."""

NULL_ROWS = 20_000
"""The most samples in the test against the null."""

NULL_WORK = 1_000_000_000
"""The most multiplications in one surrogate's correlation matrix."""

SCORES = 2000
"""Samples whose scores are stored: as many as a scatter plot shows."""

SCORED_COMPONENTS = 10

WINDOW_S, WINDOW_SAMPLES, MOST_WINDOWS = 1.0, 16, 4000
"""Windows last a second, unless that leaves too few samples in each or gives too many."""


def principal_variables(covariance: Covariance, pca: Pca, unit: str) -> xr.Dataset:
    """What follows from the covariance alone. `channel` runs over the channels used."""
    ks = np.arange(1, len(pca.variance) + 1)
    pair, width = ("channel_a", "channel_b"), len(covariance.used)
    variance_unit = squared(unit) if (pca.scale == 1).all() and unit != "1" else "1"
    ratio = compression_ratio(covariance.count, width, ks)
    error = np.sqrt(residual_variance(pca, ks) / pca.total)
    return xr.Dataset(
        {
            "channel_mean": quantity("channel", covariance.mean, unit, "mean"),
            "covariance": quantity(pair, covariance.matrix, squared(unit), "covariance"),
            "correlation": quantity(pair, covariance.correlation, "1", "Pearson's r"),
            "pca_variance": quantity("pc", pca.variance, variance_unit, "eigenvalue"),
            "pca_explained": quantity("pc", pca.explained, "1", "share of the variance"),
            "pca_loading": quantity(("channel", "pc"), pca.axes.T, "1", "unit eigenvector"),
            "pca_error": quantity(
                "pc", error, "1", "relative RMS error, using components up to it"
            ),
            "pca_compression": quantity("pc", ratio, "1", "compression ratio"),
            "n_channels": metric(width, "1", "channels decomposed"),
            "rank": metric(covariance.rank, "1", "linearly independent directions"),
            "effective_dimension": metric(pca.effective_dimension, "1", "participation ratio"),
            "first_pc_explained": metric(pca.explained[0], "1", "first component's share"),
        },
        {"pc": quantity("pc", ks - 1, "1", "principal component")},
    )


def sample_variables(
    recording: Recording, pca: Pca, unit: str, rng: np.random.Generator
) -> xr.Dataset:
    """Scores of samples from the whole recording, and how many components stand above a null."""
    width = len(recording.channels)
    most = max(min(NULL_ROWS, NULL_WORK // width**2), 4 * width)
    rows, time_s = _spread_rows(recording, most)
    if len(rows) < 2:
        return xr.Dataset(attrs={"skipped_null": "Too many samples are missing."})
    eigenvalue, bound = (part[: len(pca.variance)] for part in _parallel_analysis(rows, rng))
    shown = np.sort(rng.permutation(len(rows))[:SCORES])
    scores = pca.project(rows[shown], SCORED_COMPONENTS)
    score_unit = unit if (pca.scale == 1).all() else "1"
    return xr.Dataset(
        {
            "pca_score": quantity(("sample", "score_pc"), scores, score_unit, "score"),
            "sample_time": quantity("sample", time_s[shown], "s", "time of the sample"),
            "correlation_eigenvalue": quantity("pc", eigenvalue, "1", "correlation eigenvalue"),
            "null_eigenvalue": quantity("pc", bound, "1", "its bound with time-shifted channels"),
            "n_above_null": metric(
                int(np.cumprod(eigenvalue > bound).sum()), "1", "components above the null"
            ),
        },
        {"score_pc": quantity("score_pc", np.arange(scores.shape[1]), "1", "principal component")},
    )


def window_variables(recording: Recording, pca: Pca, k: int, threads: int) -> xr.Dataset:
    """Each window's RMS distance from the first `k` components, over the signal's own RMS."""
    spans = pass_spans(recording)
    length = max(
        round(WINDOW_S * recording.rate_hz), WINDOW_SAMPLES, span_samples(spans) // MOST_WINDOWS
    )
    patterns = pca.axes[:k].astype(np.float32)
    weights = (1 / (pca.scale * np.sqrt(pca.total))).astype(np.float32)

    def measure(chunk: Chunk) -> Floats:
        rows = chunk.values()
        rows -= pca.mean.astype(np.float32)
        rows *= weights
        with np.errstate(invalid="ignore"):
            rows -= rows @ patterns.T @ patterns
        edges = np.linspace(0, len(rows), max(round(len(rows) / length), 1) + 1).astype(int)
        energy = np.add.reduceat(np.einsum("tc,tc->t", rows, rows), edges[:-1], dtype=np.float64)
        centres = chunk.span.start + (edges[:-1] + edges[1:]) / 2
        return np.stack([recording.time_s(chunk.span.segment, centres), energy / np.diff(edges)])

    chunks = iter_chunks(recording, spans=spans)
    time_s, energy = np.hstack(list(parallel_map(measure, chunks, threads)))
    distance = np.sqrt(np.where(np.isfinite(energy), energy, np.nan))
    unusual = flag_unusual(distance, 1.0)
    return xr.Dataset(
        {
            "window_time": quantity("window", time_s, "s", "centre of the window"),
            "window_distance": quantity("window", distance, "1", "distance from the subspace"),
            "window_unusual": quantity("window", unusual, "1", "far from the subspace"),
            "n_unusual_windows": metric(int(unusual.sum()), "1", "windows far from the subspace"),
        },
        attrs={"subspace_components": k},
    )


def _spread_rows(recording: Recording, most: int) -> tuple[Samples, Floats]:
    """Up to `most` complete samples in time order, and their times."""
    spans = subsample_spans(recording.settled_spans(), most // 16 + 1, 4 * most)
    stride = -(-span_samples(spans) // most)
    rows, times = [], []
    for chunk in iter_chunks(recording, spans=spans):
        taken = subsample_centres(len(chunk.stored), -(-len(chunk.stored) // stride))
        rows.append(chunk.scale.apply(chunk.stored[taken]))
        times.append(recording.time_s(chunk.span.segment, chunk.span.start + taken))
    values = np.concatenate(rows)
    complete = np.isfinite(values).all(axis=1)
    return values[complete], np.concatenate(times)[complete]


def _parallel_analysis(rows: Samples, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The correlation matrix's eigenvalues, and their bounds with each channel shifted in time.

    A circular shift keeps a channel's own spectrum. Shuffling would not, and would make any two
    slow channels look related.
    """
    series = rows.T - rows.mean(axis=0, dtype=np.float64)[:, None]
    size = np.linalg.norm(series, axis=1, keepdims=True)
    unit = np.ascontiguousarray(series / np.where(size > 0, size, 1), np.float32)
    rolled = np.lib.stride_tricks.sliding_window_view(np.hstack([unit, unit]), len(rows), axis=1)

    def spectrum(channels: Floats32) -> Floats:
        return np.linalg.eigvalsh((channels @ channels.T).astype(np.float64))[::-1]

    shifts = rng.integers(len(rows), size=(SHIFTS, len(unit)))
    null = [spectrum(rolled[np.arange(len(unit)), shift]) for shift in shifts]
    return spectrum(unit), upper_bound(null)
