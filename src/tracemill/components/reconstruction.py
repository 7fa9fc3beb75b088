"""Curves and images rebuilt as their mean plus k principal components."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tracemill.core.arrays import Array, Floats, Mask
from tracemill.core.variables import quantity
from tracemill.errors import InputError, NotApplicable
from tracemill.numerics.pca import Pca, fit_pca
from tracemill.numerics.robust_stats import MAD_PER_SD

UNUSUAL_Z = 3.5
"""Robust z-score of the log distance that flags a row: about 1 in 4,000 ordinary ones."""

ROUNDING_SHARE = 1e-5
"""Distances under this share of the data's spread are float32 rounding, and flag nothing."""


def reconstruct_curves(
    curves: ArrayLike, ks: Sequence[int] = (1, 3, 10), *, unit: str = "1"
) -> xr.Dataset:
    """Rebuild `curves` shaped (curve, point), such as spectra, trials or waveforms.

    Returns `reconstruction(k, curve, point)`, `mean(point)`, `axes(component, point)`,
    `scores(curve, component)`, `explained(component)`, `error(k)`, `relative_error(k)`,
    `compression(k)`, and each curve's `distance` from the subspace of the largest k, with the flag
    `unusual`. A k above the number of components is lowered to it. Curves with a missing value stay
    out of the fit and come back as NaN.
    """
    rows = _as_floats(curves)
    pca, kept, complete = _fit(rows, ks)
    rebuilt = np.stack([pca.reconstruct(rows, k) for k in kept])
    distance = np.sqrt(np.mean((rows - rebuilt[np.argmax(kept)]) ** 2, axis=1))
    spread = np.sqrt(pca.total / rows.shape[1])
    return _summary(pca, kept, int(complete.sum()), unit).assign(
        mean=quantity("point", pca.mean, unit, "mean curve"),
        axes=quantity(("component", "point"), pca.axes, "1", "principal axes"),
        scores=quantity(("curve", "component"), pca.project(rows), unit, "scores"),
        reconstruction=quantity(("k", "curve", "point"), rebuilt, unit, "mean plus k components"),
        distance=quantity("curve", distance, unit, "RMS distance from the subspace"),
        unusual=quantity("curve", flag_unusual(distance, spread), "1", "far from the subspace"),
    )


def reconstruct_patches(
    image: ArrayLike, size: int = 12, ks: Sequence[int] = (60, 16, 3, 1), *, unit: str = "1"
) -> xr.Dataset:
    """Rebuild an `image` shaped (row, column) from the PCA of its `size` x `size` tiles.

    Returns `original(row, column)`, cut to whole tiles, `reconstruction(k, row, column)`,
    `mean(tile_row, tile_column)`, `axes(component, tile_row, tile_column)`, and `explained`,
    `error`, `relative_error` and `compression` as `reconstruct_curves` does.
    """
    pixels = _as_floats(image)
    if size < 1:
        raise InputError(f"A patch must be at least 1 value wide, not {size}.")
    down, across = pixels.shape[0] // size, pixels.shape[1] // size
    if down * across < 2:
        raise NotApplicable(f"The array holds fewer than two patches of {size} x {size}.")
    pixels = pixels[: down * size, : across * size]
    rows = pixels.reshape(down, size, across, size).swapaxes(1, 2).reshape(down * across, -1)
    pca, kept, complete = _fit(rows, ks)
    rebuilt = np.stack([pca.reconstruct(rows, k) for k in kept])
    rebuilt = rebuilt.reshape(-1, down, across, size, size).swapaxes(2, 3)
    plane, tile = ("row", "column"), ("tile_row", "tile_column")
    return _summary(pca, kept, int(complete.sum()), unit).assign(
        mean=quantity(tile, pca.mean.reshape(size, size), unit, "mean patch"),
        axes=quantity(("component", *tile), pca.axes.reshape(-1, size, size), "1", "patch axes"),
        original=quantity(plane, pixels, unit, "the array, cut to whole patches"),
        reconstruction=quantity(
            ("k", *plane), rebuilt.reshape(-1, *pixels.shape), unit, "mean plus k components"
        ),
    )


def residual_variance(pca: Pca, ks: ArrayLike) -> Floats:
    """The variance that is left out by the first k components, for each k."""
    held = np.concatenate([[0.0], np.cumsum(pca.variance)])
    return np.maximum(pca.total - held[np.asarray(ks)], 0.0)


def compression_ratio(count: int, width: int, ks: ArrayLike) -> Floats:
    """Values in `count` rows of `width`, over those in their mean, k axes and k scores a row."""
    return count * width / (width + np.asarray(ks, np.float64) * (count + width))


def flag_unusual(distance: Array, spread: float) -> Mask:
    """Which distances lie far above the rest, in data whose standard deviation is `spread`."""
    if not spread > 0 or np.isnan(distance).all():
        return np.zeros(len(distance), bool)
    level = np.log(np.maximum(distance / spread, ROUNDING_SHARE))
    excess = level - np.nanmedian(level)
    return excess > UNUSUAL_Z * np.nanmedian(np.abs(excess)) / MAD_PER_SD


def _as_floats(array: ArrayLike) -> Array:
    values = np.asarray(array)
    if values.ndim != 2:
        raise InputError(f"Give an array with two axes, not one shaped {values.shape}.")
    return np.where(np.isfinite(values), values, np.float32(np.nan))


def _fit(rows: Array, ks: Sequence[int]) -> tuple[Pca, list[int], Mask]:
    """The PCA of the complete rows, the distinct ks that it can serve, and which rows those are."""
    if not len(ks) or min(ks) < 0:
        raise InputError(f"Give one or more numbers of components, none negative, not {ks}.")
    complete = np.count_nonzero(np.isnan(rows), axis=1) == 0
    if complete.sum() < 2:
        raise NotApplicable("Fewer than two curves or patches are free of missing values.")
    pca = fit_pca(rows[complete], max(*ks, 1))
    return pca, list(dict.fromkeys(min(int(k), len(pca.axes)) for k in ks)), complete


def _summary(pca: Pca, ks: list[int], count: int, unit: str) -> xr.Dataset:
    width = len(pca.mean)
    left = residual_variance(pca, ks)
    error = np.sqrt(left * (count - 1) / (count * width))
    relative = np.sqrt(left / pca.total) if pca.total > 0 else left
    return xr.Dataset(
        {
            "explained": quantity("component", pca.explained, "1", "share of the variance"),
            "error": quantity("k", error, unit, "RMS error"),
            "relative_error": quantity("k", relative, "1", "RMS error over that of the mean alone"),
            "compression": quantity(
                "k", compression_ratio(count, width, ks), "1", "values over values stored"
            ),
        },
        {"k": quantity("k", ks, "1", "components kept")},
    )
