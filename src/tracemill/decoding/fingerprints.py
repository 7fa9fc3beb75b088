"""Telling which examples hold the same samples, whatever their file, format, gain or place.

Two recordings of one tone or one response are alike, and only copies also share their noise.
So each example is reduced to what its own past does not predict, and that is compared.
"""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from tracemill.core.arrays import Array, Floats32, Indices, Mask
from tracemill.core.variables import quantity

FINGERPRINTS = {
    "sketch": (("sketch_entry",), "the unpredictable part of the example, folded to a unit vector"),
    "landmarks": (("landmark", "landmark_word"), "bits: its signs around peaks, then where known"),
}

ORDER, FITTED_ROWS, RIDGE = 8, 512, 1e-3
"""The linear predictor. Without the ridge it would magnify each format's own rounding."""

SKETCH, SAME_SKETCH = 17, 0.02
"""Entries of a sketch, and the distance that rounding to 16 bits stays well within."""

PEAKS, PEAK_SPACING, BITS = 8, 8, 256
"""Excerpts that overlap by half almost always have one of this many peaks in common."""

AGREEMENT, LEAST_Z = 0.75, 7.5
"""Lossy codecs keep this share of the signs. Chance passes the z-score once in 1e13 pairs."""

SILENT = 1e-4
"""Relative to the largest value, what is left of digital silence after a filter."""

NEIGHBOURS = 2
"""Landmarks are sorted by each of their words in turn, and compared with this many that follow."""

FEWEST_ALIKE = 4
"""A landmark in this many trials, and in most of their class, is the class's own waveform."""


def fingerprints(samples: Floats32, names: Sequence[str]) -> dict[str, Array]:
    """The arrays of `FINGERPRINTS` for equally long examples, shaped (example, channel, time)."""
    # Weights by name are the same in any order of channels, and survive an average reference.
    weights = np.array([0.5 + zlib.crc32(name.encode()) / 2**32 for name in names], np.float32)
    steps = np.diff(weights @ samples)
    if not np.isfinite(steps).all():
        steps = weights @ np.nan_to_num(np.diff(samples), posinf=0, neginf=0)
    rest = _unpredicted(steps)
    folded = _in_rows(rest, SKETCH).sum(axis=1)
    length = np.linalg.norm(folded, axis=1, keepdims=True)
    return {"sketch": folded / np.where(length > 0, length, np.nan), "landmarks": _landmarks(rest)}


def fingerprint_variables(arrays: Mapping[str, Array]) -> dict[str, xr.Variable]:
    """The fingerprints among measured arrays, as variables of `features.nc`."""
    stored = {"sketch": arrays["sketch"], "landmarks": arrays["landmarks"].astype(np.uint16)}
    return {
        name: quantity(("example", *dims), stored[name], "1", meaning)
        for name, (dims, meaning) in FINGERPRINTS.items()
    }


def _unpredicted(steps: Floats32) -> Floats32:
    """Each row less its least-squares prediction from the values before, at a peak of 1 or so."""
    order = min(ORDER, steps.shape[1] // ORDER)
    steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    lagged = sliding_window_view(steps, order + 1, axis=1)
    some = lagged[:, :: -(-lagged.shape[1] // FITTED_ROWS)].astype(np.float64)
    products = some.swapaxes(1, 2) @ some
    ridge = (RIDGE * products[:, -1:, -1:] + np.finfo(float).eps) * np.eye(order)
    taps = np.linalg.solve(products[:, :-1, :-1] + ridge, products[:, :-1, -1:])[..., 0]
    kernels = np.column_stack([-taps, np.ones(len(taps))]).astype(np.float32)
    return np.array([np.correlate(row, kernel) for row, kernel in zip(steps, kernels, strict=True)])


def _in_rows(values: Array, width: int, at_least: int = 0) -> Array:
    """The last axis cut into rows of this width, with zeros after its end."""
    count = max(-(-values.shape[1] // width), at_least)
    padded = np.zeros((len(values), count * width), values.dtype)
    padded[:, : values.shape[1]] = values
    return padded.reshape(len(values), count, width)


def _landmarks(rest: Floats32) -> Array:
    """Signs around the largest peaks, relative to the peak's own, and at the example's start."""
    rows, size = np.arange(len(rest))[:, None], _in_rows(np.abs(rest), PEAK_SPACING, PEAKS)
    tops = np.maximum.reduce([size[..., at] for at in range(PEAK_SPACING)])
    best = np.argpartition(tops, -PEAKS, axis=1)[:, -PEAKS:]
    peaks = np.minimum(best * PEAK_SPACING + size[rows, best].argmax(axis=2), rest.shape[1] - 1)
    places = np.column_stack([peaks - BITS // 2, 0 * rows])[..., None] + np.arange(BITS)
    values = rest[rows[..., None], places.clip(0, rest.shape[1] - 1)]
    values[:, :PEAKS] *= np.sign(rest[rows, peaks])[..., None]
    known = np.abs(values) > SILENT * tops.max(axis=1)[:, None, None]
    known &= (places >= 0) & (places < rest.shape[1])
    return np.packbits(np.concatenate([known & (values > 0), known], axis=2), axis=2).view("<u2")


def shared_pieces(prints: xr.Dataset, labels: Indices, trial: Indices) -> csr_array:
    """Which example (row) holds which piece of signal (column), for pieces in several trials.

    `prints` holds the examples' fingerprints and times, and `labels` and `trial` count from 0.
    Trials that merely overlap in one take are left to the gap between folds.
    """
    count = len(labels)
    if "sketch" not in prints:
        return csr_array((count, 0), dtype=np.int32)
    whole, near = (
        _same_sketches(prints["sketch"].values),
        _same_landmarks(prints["landmarks"].values),
    )
    holder = np.repeat(np.arange(count), prints.sizes["landmark"])
    usual = _of_the_class(near, trial[holder], labels[holder])
    kept = (_in_several_places(near, holder, prints) & ~usual)[near]
    holder, piece = np.r_[np.arange(count), holder[kept]], np.r_[whole, near[kept] + count]
    stride = trial.max() + 1
    several = np.bincount(np.unique(piece * stride + trial[holder]) // stride)[piece] > 1
    names, column = np.unique(piece[several], return_inverse=True)
    entries = np.ones(len(column), np.int32), (holder[several], column)
    return csr_array(entries, shape=(count, len(names)))


def components(count: int, first: Array, second: Array) -> Indices:
    """Number `count` items so that each of `first` has the number of its `second`."""
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1].astype(np.intp)


def _same_sketches(sketch: Floats32) -> Indices:
    rows = np.flatnonzero(np.isfinite(sketch).all(axis=1))
    distinct, first, owner = np.unique(sketch[rows], True, True, axis=0)
    near = rows[first[KDTree(distinct).query_pairs(SAME_SKETCH, output_type="ndarray")]]
    return components(len(sketch), np.r_[rows, near[:, 0]], np.r_[rows[first[owner]], near[:, 1]])


def _same_landmarks(landmarks: Array) -> Indices:
    words = np.ascontiguousarray(landmarks, np.uint16).reshape(-1, landmarks.shape[-1])
    signs, known = (np.ascontiguousarray(half) for half in np.hsplit(words, 2))
    pairs = [np.empty((2, 0), np.intp)]
    for word in range(signs.shape[1]):
        rows = np.flatnonzero(known[:, word] == np.iinfo(np.uint16).max)
        rows = rows[np.lexsort((signs[rows, word - 1], signs[rows, word]))]
        for step in range(1, NEIGHBOURS + 1):
            both = np.stack([rows[:-step], rows[step:]])
            both = both[:, np.equal(*signs[both, word])]
            pairs.append(both[:, _agree(signs.view(np.uint64)[both], known.view(np.uint64)[both])])
    return components(len(words), *np.hstack(pairs))


def _agree(signs: Array, known: Array) -> Mask:
    """For pairs of landmarks, shaped (2, pair, word): whether they are the same beyond chance."""
    common = known[0] & known[1]
    count = np.bitwise_count(common).sum(axis=1, dtype=np.int64)
    lead = count - 2 * np.bitwise_count((signs[0] ^ signs[1]) & common).sum(axis=1, dtype=np.int64)
    return (lead >= (2 * AGREEMENT - 1) * count) & (lead >= LEAST_Z * np.sqrt(count))


def _in_several_places(piece: Indices, holder: Indices, prints: xr.Dataset) -> Mask:
    """For each piece, whether two of its examples have no moment of one take in common."""
    take, start, stop = (prints[name].values[holder] for name in ("take", "start", "stop"))
    first = np.unique(piece, return_index=True)[1][piece]
    apart = (take != take[first]) | (start >= stop[first]) | (stop <= start[first])
    return np.bincount(piece, apart) > 0


def _of_the_class(piece: Indices, trial: Indices, labels: Indices) -> Mask:
    """For each piece, whether it recurs as a played sound or a simulated waveform does."""
    first = np.unique(piece * (trial.max() + 1) + trial, return_index=True)[1]
    held = csr_array((np.ones(len(first)), (piece[first], labels[first]))).tocoo()
    trials = np.bincount(labels[np.unique(trial, return_index=True)[1]])
    usual = (held.data >= FEWEST_ALIKE) & (2 * held.data > trials[held.col])
    return np.bincount(held.row[usual], minlength=piece.max() + 1) > 0
