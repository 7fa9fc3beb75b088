"""The classic sort: a threshold or given times, PCA of the snippets, then k-means."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from tracemill.core.arrays import Floats, Indices
from tracemill.core.recording import Samples
from tracemill.numerics.pca import Pca, fit_pca
from tracemill.settings.steps.spikes import SpikesSettings
from tracemill.spikes.kmeans.merge_duplicates import join_repeats
from tracemill.spikes.kmeans.resolve_collisions import relabel_overlaps
from tracemill.spikes.snippets import (
    SpikeChunk,
    SpikeSamples,
    extract_snippets,
    map_spike_chunks,
    sample_spikes,
    whole_windows,
)
from tracemill.spikes.sorter.clustering.unimodal_split import cluster_unimodal
from tracemill.spikes.sorter.detection.threshold import DEAD_TIME_S, detect_peaks
from tracemill.spikes.sorter.preprocessing.bandpass import SpikeBand
from tracemill.spikes.sorter.preprocessing.probe_geometry import channel_groups, site_positions

BLOCK_SITES = 8
"""PCA over many more sites than see one spike is mostly noise, so probes are sorted in blocks."""
CLUSTERED_S = 0.005
"""Beyond this, and one period of the high-pass, a snippet holds only noise and other spikes."""
TIMED_SPIKES = 200
TRAINING_SPIKES = 5000
TRAINING_VALUES = 1 << 24
SMALLEST_SHARE = 0.02
"""A mode with fewer of the spikes than this is taken for overlaps, and gets no centre."""
RESTARTS = 10
STEPS, STEPS_FROM_MODES = 25, 1
"""The modes are where centres belong: more steps pull those of small clusters into large ones."""


@dataclass(frozen=True, eq=False)
class Clusters:
    """k-means `centres` (centre, component) among the scores of `pca`.

    `means` (centre, lag, site) are their waveforms. Each centre belongs to a `unit`, whose spikes
    lie `shift` samples after the centre's snippets.
    """

    pca: Pca
    centres: Floats
    means: Samples
    unit: Indices
    shift: Indices

    def nearest(self, snippets: Samples, missing: Samples | None = None) -> Indices:
        """The nearest centre of each snippet (spike, lag, site), where it is not `missing`."""
        scores = self.pca.project(snippets.reshape(len(snippets), -1))
        nearest = vq(scores.astype(np.float64), self.centres)[0].astype(np.intp)
        if missing is not None:
            broken = missing.any(axis=(1, 2))
            fit = 2 * np.tensordot(snippets[broken], self.means, ((1, 2), (1, 2)))
            fit -= np.tensordot(1 - missing[broken], self.means**2, ((1, 2), (1, 2)))
            nearest[broken] = fit.argmax(axis=1)
        return nearest


def fit_clusters(
    snippets: Samples, rate_hz: float, settings: SpikesSettings, seed: int = 0
) -> Clusters:
    """PCA and k-means of snippets (spike, lag, site). Unless given, k is the number of modes."""
    snippets = snippets[:: -(-len(snippets) // TRAINING_SPIKES)]
    rows = snippets.reshape(len(snippets), -1)
    pca = fit_pca(rows, settings.n_components or min(max(2 * snippets.shape[2], 3), 12))
    scores = pca.project(rows).astype(np.float64)
    modes = cluster_unimodal(scores)
    sizes = np.bincount(modes)
    kept = np.argsort(-sizes, kind="stable")
    kept = kept[sizes[kept] >= min(SMALLEST_SHARE * len(rows), sizes.max())]
    reach = min(round(DEAD_TIME_S * rate_hz), snippets.shape[1] // 3)
    unit, shift = join_repeats([snippets[modes == mode] for mode in kept], pca, reach)
    from_modes = settings.n_units in (None, len(set(unit)))
    steps = STEPS_FROM_MODES if from_modes else STEPS
    if from_modes:
        starts = [np.array([np.median(scores[modes == mode], axis=0) for mode in kept])]
    else:
        starts = _random_starts(scores, settings.n_units or 1, np.random.default_rng(seed))
        unit, shift = np.arange(len(starts[0])), np.zeros(len(starts[0]), np.intp)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")  # it gives no unit
        fits = [kmeans2(scores, start, steps, minit="matrix")[0] for start in starts]
    centres = min(fits, key=lambda fit: np.sum(vq(scores, fit)[1] ** 2))
    nearest = vq(scores, centres)[0]
    used = np.unique(nearest)
    means = np.array([snippets[nearest == centre].mean(axis=0) for centre in used])
    return Clusters(pca, centres[used], means, unit[used], shift[used])


def sort_classic(
    band: SpikeBand,
    given: SpikeSamples | None,
    lags: Indices,
    settings: SpikesSettings,
    *,
    seed: int = 0,
    threads: int = 1,
) -> tuple[SpikeSamples, Indices]:
    """The given or detected spikes, and a cluster for each. Some numbers may go unused."""
    reach_s = max(CLUSTERED_S, 1 / band.band_hz[0])
    lags = lags[np.abs(lags) <= round(reach_s * band.recording.rate_hz)]
    sites = _site_blocks(band)
    places, block = _assign_blocks(band, given, lags, sites, settings.threshold_sd, threads)
    each = min(TRAINING_SPIKES, TRAINING_VALUES // (len(lags) * sites.size) + 100)
    # A threshold may catch a spike's second lobe too, so only given times tell which are alone.
    clearance = 0 if given is None else np.abs(lags).max() + len(lags) // 10
    whole = whole_windows(band, places, lags, block, sites)
    chosen = sample_spikes(places, block, len(sites), each, clearance, whole)
    snippets = extract_snippets(
        band, places.take(chosen), lags, sites[block[chosen]], threads=threads
    )
    training = {index: snippets[block[chosen] == index] for index in np.unique(block)}
    clusters = {
        index: fit_clusters(rows, band.recording.rate_hz, settings, seed)
        for index, rows in training.items()
    }
    centres = np.zeros_like(block)

    def assign(chunk: SpikeChunk) -> None:
        blocks = block[chunk.spikes]
        windows = chunk.cut(sites[blocks])
        gaps = None
        if chunk.missing is not None:
            gaps = replace(chunk, values=chunk.missing.astype(np.float32)).cut(sites[blocks])
        for index in np.unique(blocks):
            mine = blocks == index
            missing = None if gaps is None else gaps[mine]
            centres[chunk.spikes][mine] = clusters[index].nearest(windows[mine], missing)

    list(map_spike_chunks(assign, band, places, lags, threads=threads))
    labels, shifts = np.zeros((2, len(block)), np.intp)
    for index, fit in clusters.items():
        own = np.flatnonzero(block == index)
        if given is not None:
            centres[own] = relabel_overlaps(
                band, places.take(own), centres[own], fit.means, lags, sites[index], threads=threads
            )
        labels[own] = labels.max() + 1 + fit.unit[centres[own]]
        shifts[own] = fit.shift[centres[own]]
    return (places, labels) if given is not None else _shifted(band, places, labels, shifts)


def _shifted(
    band: SpikeBand, places: SpikeSamples, labels: Indices, shifts: Indices
) -> tuple[SpikeSamples, Indices]:
    lengths = np.array([segment.n_samples for segment in band.recording.segments])
    samples = np.clip(places.sample + shifts, 0, lengths[places.segment] - 1)
    order = np.lexsort((samples, places.segment))
    return SpikeSamples(places.segment, samples).take(order), labels[order]


def _random_starts(scores: Floats, count: int, rng: np.random.Generator) -> list[Floats]:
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
    given: SpikeSamples | None,
    lags: Indices,
    sites: Indices,
    threshold_sd: float,
    threads: int,
) -> tuple[SpikeSamples, Indices]:
    """Each spike belongs to the block that holds the channel on which it is largest."""
    owner = np.zeros(len(band.used), np.intp)
    owner[sites[sites >= 0]] = np.nonzero(sites >= 0)[0]
    if given is None:
        segment, sample, channel = detect_peaks(band, threshold_sd, threads=threads)
        return SpikeSamples(segment, sample), owner[channel]
    if len(sites) == 1:
        return given, np.zeros(len(given.sample), np.intp)
    weight = np.divide(1, band.noise, out=np.zeros_like(band.noise), where=band.used)

    def sizes(chunk: SpikeChunk) -> Samples:
        return np.abs(chunk.values) * weight

    # Somewhere on a probe another spike is always near, so look only where the given ones peak.
    few = given.take(sample_spikes(given, np.zeros_like(given.sample), 1, TIMED_SPIKES))
    profiles = map_spike_chunks(lambda part: sizes(part).max(axis=1)[part.rows], band, few, lags)
    peak = lags[[np.concatenate(list(profiles)).mean(axis=0).argmax()]]
    channels = map_spike_chunks(
        lambda part: sizes(part).argmax(axis=1)[part.rows[:, 0]], band, given, peak, threads=threads
    )
    return given, owner[np.concatenate(list(channels))]
