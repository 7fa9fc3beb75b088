"""A fingerprint of each example's samples, whatever their file, format, gain or place.

Two recordings of one tone or one response are alike, and only copies also share their noise.
So each example is reduced to what its own past does not predict, and that is compared.
"""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from tracemill.core.arrays import Array, Floats32
from tracemill.core.variables import quantity

FINGERPRINTS = {
    "sketch": (("sketch_entry",), "the unpredictable part of the example, folded to a unit vector"),
    "landmarks": (("landmark", "landmark_word"), "bits: its signs around peaks, then where known"),
    "landmark_sample": (("landmark",), "where in the example each landmark starts"),
}

ORDER, FITTED_ROWS, RIDGE = 8, 512, 1e-3
"""The linear predictor. Without the ridge it would magnify each format's own rounding."""

SKETCH = 17
"""Entries of a sketch: a prime, so that hum does not fold onto itself."""

PEAKS, PEAK_SPACING, BITS = 8, 8, 256
"""Excerpts that overlap by half almost always have one of this many peaks in common."""

SILENT = 1e-4
"""Relative to the largest value, what is left of digital silence after a filter."""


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
    return {"sketch": folded / np.where(length > 0, length, np.nan), **_landmarks(rest)}


def fingerprint_variables(arrays: Mapping[str, Array]) -> dict[str, xr.Variable]:
    """The fingerprints among measured arrays, as variables of `features.nc`."""
    stored = {**arrays, "landmarks": arrays["landmarks"].astype(np.uint16)}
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


def _landmarks(rest: Floats32) -> dict[str, Array]:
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
    bits = np.packbits(np.concatenate([known & (values > 0), known], axis=2), axis=2)
    return {"landmarks": bits.view("<u2"), "landmark_sample": places[..., 0]}
