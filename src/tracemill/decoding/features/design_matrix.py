"""Features as the one flat table that models read, and how well each tells the classes."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from tracemill.core.arrays import Array, Floats, Floats32, Indices
from tracemill.decoding.features.definitions import CATALOGUE

SHRINKAGE = 1e-3
"""Added to a correlation matrix's diagonal, since a short example leaves it singular."""


@dataclass(frozen=True, eq=False)
class FeatureBlock:
    """The columns that one variable fills. `axes` names the entries along each of its dims."""

    columns: Indices
    axes: dict[str, list[str]]
    meaning: str
    units: str


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """`values` is shaped (example, feature), with NaN where a channel was flat or missing."""

    values: Floats32
    blocks: dict[str, FeatureBlock]

    def affordable_rows(self, work: float, fewest: int, most: int) -> int:
        """The number of rows whose kernel matrix takes about `work` multiplications."""
        return int(np.clip(np.sqrt(work / self.values.shape[1]), fewest, most))

    def rows(self, rows: Indices) -> "DesignMatrix":
        return (
            self if len(rows) == len(self.values) else DesignMatrix(self.values[rows], self.blocks)
        )

    def columns(self, *names: str) -> Indices:
        """The columns of those variables that the table has."""
        found = [self.blocks[name].columns.ravel() for name in names if name in self.blocks]
        return np.concatenate([np.empty(0, np.intp), *found])

    def only(self, *names: str) -> "DesignMatrix":
        """A table of these variables alone."""
        blocks, width = {}, 0
        for name in names:
            columns = self.blocks[name].columns
            blocks[name] = replace(self.blocks[name], columns=columns - columns.min() + width)
            width += columns.size
        return DesignMatrix(self.values[:, self.columns(*names)], blocks)

    def describe(self, column: int) -> tuple[str, str]:
        """A column's name in words, and its unit."""
        block = next(block for block in self.blocks.values() if column <= block.columns.max())
        place = np.argwhere(block.columns == column)[0]
        words = [names[index] for names, index in zip(block.axes.values(), place, strict=True)]
        return f"{block.meaning}: {', '.join(words)}", block.units


def build_design_matrix(features: xr.Dataset) -> DesignMatrix:
    """Flatten the features, adding those that depend on which channels and bands are present."""
    # Loading a slice keeps the Dataset itself from holding on to a copy.
    variables = {name: features.variables[name][:].load() for name in CATALOGUE if name in features}
    if "band_power" in variables:
        variables["relative_power"] = _relative(variables["band_power"])
    if "waveform" in variables:
        level = variables["waveform"] + variables["mean"]
        attrs = variables["waveform"].attrs | {"long_name": "level"}
        variables["level"] = xr.Variable(level.dims, level.values, attrs)
    if "correlation" in variables:
        variables["log_covariance"] = _log_covariance(
            variables.pop("covariance_power"), variables.pop("correlation")
        )
    blocks, width = {}, 0
    for name, variable in variables.items():
        columns = width + np.arange(np.prod(variable.shape[1:])).reshape(variable.shape[1:])
        axes = {str(dim): _entries(features, str(dim)) for dim in variable.dims[1:]}
        blocks[name] = FeatureBlock(
            columns, axes, variable.attrs["long_name"], variable.attrs["units"]
        )
        width += columns.size
    values = np.empty((features.sizes["example"], width), np.float32)
    for name, block in blocks.items():
        place = slice(block.columns.min(), block.columns.max() + 1)
        values[:, place] = variables.pop(name).values.reshape(len(values), -1)
    return DesignMatrix(values, blocks)


def _entries(features: xr.Dataset, dim: str) -> list[str]:
    if dim == "entry":
        sites = features["site"].values.tolist()
        return [f"{sites[a]} × {sites[b]}" for a, b in np.transpose(np.triu_indices(len(sites)))]
    prefix = "unit " if dim == "unit" else "part " if dim.endswith("_bin") else ""
    return [f"{prefix}{value}" for value in features[dim].values]


def _relative(log_power: xr.Variable) -> xr.Variable:
    values = log_power.values
    shifted = values - values.max(axis=-1, keepdims=True)
    shifted -= np.log10(np.sum(np.exp(shifted * np.float32(np.log(10))), axis=-1, keepdims=True))
    return xr.Variable(log_power.dims, shifted, {"units": "1", "long_name": "log share of power"})


def _log_covariance(log_power: xr.Variable, correlation: xr.Variable) -> xr.Variable:
    """The upper triangle of each covariance's matrix logarithm, in which straight lines work."""
    levels, pairs = log_power.values.transpose(0, 2, 1), correlation.values.transpose(0, 2, 1)
    n_examples, n_bands, n_sites = levels.shape
    above, upper = np.triu_indices(n_sites, 1), np.triu_indices(n_sites)
    result = np.empty((n_examples, n_bands, len(upper[0])), np.float32)
    step = max((1 << 17) // (n_bands * n_sites**2), 1)
    for rows in (slice(start, start + step) for start in range(0, n_examples, step)):
        known = np.isfinite(levels[rows])
        usual = np.nansum(levels[rows], -1, keepdims=True) / np.maximum(known.sum(-1)[..., None], 1)
        spread = 10 ** (np.where(known, levels[rows] - usual, 0) / 2)
        matrices = np.tile(np.eye(n_sites) * (1 + SHRINKAGE), (*known.shape[:2], 1, 1))
        matrices[..., above[0], above[1]] = pairs[rows]
        matrices *= spread[..., :, None] * spread[..., None, :]
        variance, axes = np.linalg.eigh(matrices, "U")
        variance = np.maximum(variance, variance[..., -1:] * np.finfo(float).eps)
        logarithm = (axes * (np.log10(variance) + usual)[..., None, :]) @ axes.swapaxes(-1, -2)
        both = known[..., upper[0]] & known[..., upper[1]]
        result[rows] = np.where(both, logarithm[..., upper[0], upper[1]], np.nan)
    attrs = {"units": "1", "long_name": "log covariance"}
    return xr.Variable(("example", "octave", "entry"), result, attrs)


def class_weights(labels: Indices) -> Floats:
    """Weights of mean 1 that give every class the same total."""
    counts = np.bincount(labels)
    return len(labels) / (np.count_nonzero(counts) * counts[labels])


def eta_squared(scores: Floats32, labels: Indices) -> Array:
    """For each column, the share of its variance that lies between the classes (η², 0 to 1)."""
    members = (labels == np.unique(labels)[:, None]).astype(np.float32)
    counts = members.sum(axis=1)
    means = members @ scores / counts[:, None]
    overall = counts @ means / len(labels)
    total = np.einsum("ef,ef->f", scores, scores) - len(labels) * overall**2
    return counts @ (means - overall) ** 2 / np.where(total > 0, total, np.inf)


def strongest(effect: Array, count: int) -> Indices:
    """Indices of the `count` largest, best first; of equals, the first."""
    least = np.partition(effect, -count)[-count] if 0 < count < len(effect) else -np.inf
    candidates = np.flatnonzero(effect >= least)
    return candidates[np.argsort(-effect[candidates], kind="stable")][:count]
