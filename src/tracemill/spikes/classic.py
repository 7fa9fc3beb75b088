"""The classic sort: a threshold or given times, PCA of the snippets, then k-means."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2, vq

from tracemill.components.pca import Pca, fit_pca
from tracemill.recording import Samples
from tracemill.settings.spikes import SpikesSettings
from tracemill.spikes.sorter.band import SpikeBand
from tracemill.spikes.sorter.clustering import cluster_unimodal
from tracemill.spikes.sorter.peaks import detect_peaks
from tracemill.spikes.sorter.sites import channel_groups, site_positions
from tracemill.spikes.windows import (
    Indices,
    Places,
    Stretch,
    cut_windows,
    map_stretches,
    sample_spikes,
)

BLOCK_SITES = 8
"""PCA over many more sites than see one spike is mostly noise, so probes are sorted in blocks."""
TRAINING_SPIKES = 5000
TRAINING_VALUES = 1 << 24
SMALLEST_SHARE = 0.02
"""A mode with fewer of the spikes than this is taken for overlaps, and gets no centre."""
RESTARTS = 10
STEPS = 25


@dataclass(frozen=True, eq=False)
class Clusters:
    """k-means `centres` (cluster, component) among the scores of `pca`."""

    pca: Pca
    centres: NDArray[np.float64]

    def label(self, snippets: Samples) -> Indices:
        """The nearest centre of each snippet (spike, lag, site)."""
        scores = self.pca.project(snippets.reshape(len(snippets), -1))
        return vq(scores.astype(np.float64), self.centres)[0].astype(np.intp)


def fit_clusters(snippets: Samples, settings: SpikesSettings, seed: int = 0) -> Clusters:
    """PCA and k-means of snippets (spike, lag, site). Unless given, k is the number of modes."""
    rows = snippets.reshape(len(snippets), -1)[:: -(-len(snippets) // TRAINING_SPIKES)]
    pca = fit_pca(rows, settings.n_components or min(max(2 * snippets.shape[2], 3), 12))
    scores = pca.project(rows).astype(np.float64)
    modes = cluster_unimodal(scores)
    sizes = np.bincount(modes)
    kept = np.flatnonzero(sizes >= min(SMALLEST_SHARE * len(rows), sizes.max()))
    if settings.n_units in (None, len(kept)):
        starts = [np.array([np.median(scores[modes == mode], axis=0) for mode in kept])]
    else:
        starts = _random_starts(scores, settings.n_units or 1, np.random.default_rng(seed))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")  # it gives no unit
        fits = [kmeans2(scores, start, STEPS, minit="matrix")[0] for start in starts]
    return Clusters(pca, min(fits, key=lambda centres: np.sum(vq(scores, centres)[1] ** 2)))


def sort_classic(
    band: SpikeBand,
    given: Places | None,
    lags: Indices,
    settings: SpikesSettings,
    *,
    seed: int = 0,
    threads: int = 1,
) -> tuple[Places, Indices]:
    """The given or detected spikes, and a cluster for each. Some numbers may go unused."""
    sites = _site_blocks(band)
    places, block = _assign_blocks(band, given, lags, sites, settings.threshold_sd, threads)
    each = min(TRAINING_SPIKES, TRAINING_VALUES // (len(lags) * sites.size) + 100)
    chosen = sample_spikes(places, block, len(sites), each)
    snippets = cut_windows(band, places.take(chosen), lags, sites[block[chosen]], threads=threads)
    clusters = {
        index: fit_clusters(snippets[block[chosen] == index], settings, seed)
        for index in np.unique(block)
    }
    stride = max((len(fit.centres) for fit in clusters.values()), default=0)
    labels = block * stride

    def label(stretch: Stretch) -> None:
        blocks = block[stretch.spikes]
        windows = stretch.cut(sites[blocks])
        for index in np.unique(blocks):
            mine = blocks == index
            labels[stretch.spikes][mine] += clusters[index].label(windows[mine])

    list(map_stretches(label, band, places, lags, threads=threads))
    return places, labels


def _random_starts(
    scores: NDArray[np.float64], count: int, rng: np.random.Generator
) -> list[NDArray[np.float64]]:
    distinct = np.unique(scores, axis=0)
    if len(distinct) <= count:
        return [distinct]
    return [kmeans2(distinct, count, 1, minit="++", rng=rng)[0] for _ in range(RESTARTS)]


def _site_blocks(band: SpikeBand) -> Indices:
    """Channels shaped (block, site), padded with -1: each tetrode, or neighbours along a shank."""
    positions = site_positions(band.recording)
    blocks: list[Indices] = []
    for channels in channel_groups(band.recording, band.used).values():
        if positions is not None:
            along = positions[channels, np.ptp(positions[channels], axis=0).argmax()]
            channels = channels[np.argsort(along, kind="stable")]
        blocks += np.array_split(channels, -(-len(channels) // BLOCK_SITES))
    width = max(map(len, blocks))
    return np.array(
        [np.pad(block, (0, width - len(block)), constant_values=-1) for block in blocks]
    )


def _assign_blocks(
    band: SpikeBand,
    given: Places | None,
    lags: Indices,
    sites: Indices,
    threshold_sd: float,
    threads: int,
) -> tuple[Places, Indices]:
    """Each spike belongs to the block that holds the channel on which it is largest."""
    owner = np.zeros(len(band.used), np.intp)
    owner[sites[sites >= 0]] = np.nonzero(sites >= 0)[0]
    if given is None:
        segment, sample, channel = detect_peaks(band, threshold_sd, threads=threads)
        return Places(segment, sample), owner[channel]
    if len(sites) == 1:
        return given, np.zeros(len(given.sample), np.intp)
    weight = np.divide(1, band.noise, out=np.zeros_like(band.noise), where=band.used)

    def largest(stretch: Stretch) -> Indices:
        sizes = np.abs(stretch.values) * weight
        return np.array([sizes[rows].max(axis=0).argmax() for rows in stretch.rows])

    channels = map_stretches(largest, band, given, lags, threads=threads)
    return given, owner[np.concatenate([np.empty(0, np.intp), *channels])]
