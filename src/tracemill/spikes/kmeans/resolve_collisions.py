"""Labelling two spikes together where their waveforms overlap."""

import numpy as np

from tracemill.core.arrays import Floats, Indices
from tracemill.core.recording import Samples
from tracemill.spikes.snippets import SpikeChunk, SpikeSamples, map_spike_chunks
from tracemill.spikes.sorter.preprocessing.bandpass import SpikeBand


def relabel_overlaps(
    band: SpikeBand,
    places: SpikeSamples,
    labels: Indices,
    means: Samples,
    lags: Indices,
    sites: Indices,
    *,
    threads: int = 1,
) -> Indices:
    """Give each close pair the two of `means` (label, lag, site) whose sum fits the trace best.

    On its own, each spike of such a pair would take the label of the larger.
    """
    gaps = np.diff(places.sample)
    reach = np.abs(lags).max()
    first = np.flatnonzero((gaps <= reach) & (np.diff(places.segment) == 0))
    if not len(first):
        return labels
    involved = np.union1d(first, first + 1)
    templates = means.astype(np.float64)
    rows = templates.reshape(len(templates), -1)

    def gains(chunk: SpikeChunk) -> Floats:
        windows = chunk.cut(sites[None]).reshape(len(chunk.rows), -1)
        return windows @ rows.T - np.sum(rows**2, axis=1) / 2

    parts = map_spike_chunks(gains, band, places.take(involved), lags, threads=threads)
    gain = np.concatenate(list(parts))
    labels = labels.copy()
    # In a run of three, the closer pair comes last and decides the spike that they share.
    for gap in np.unique(gaps[first])[::-1]:
        early = first[gaps[first] == gap]
        row = np.searchsorted(involved, early)
        shared = np.einsum("als,bls->ab", templates[:, gap:], templates[:, : len(lags) - gap])
        joint = gain[row, :, None] + gain[row + 1, None, :] - shared
        best = joint.reshape(len(row), -1).argmax(axis=1)
        labels[early], labels[early + 1] = np.divmod(best, len(templates))
    return labels
