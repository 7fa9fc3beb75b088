"""Coherence, imaginary coherency and phase-locking value between every pair of channels."""

from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from tracemill.core.arrays import Array, Floats, Floats32, Mask
from tracemill.core.variables import metric, packed, quantity
from tracemill.errors import NotApplicable
from tracemill.numerics.chunks import parallel_map
from tracemill.spectral.psd_estimators import Estimator, to_phasors
from tracemill.spectral.windows import Windows

HELD_ESTIMATES = 64
"""Windows x tapers gathered for each matrix product: fewer would leave BLAS waiting on memory."""

BLOCK_VALUES = 1 << 15
"""Coefficients multiplied at once, so that they and their copies stay in the L2 cache."""

PAIR = ("channel_a", "channel_b")


def coherence_threshold(independent: ArrayLike, confidence: float = 0.95) -> Floats:
    """The coherence that unrelated signals stay under, with so many `independent` estimates."""
    count = np.asarray(independent, np.float64)
    return 1 - (1 - confidence) ** (1 / np.where(count > 1, count - 1, np.nan))


class CrossSpectra:
    """Sums of X_a conj(X_b) over windows, each pair using the windows where both have signal.

    A Hermitian matrix is held as its real part plus its imaginary part, which are its symmetric
    and antisymmetric halves. That takes one real product: half the work of a complex one.
    """

    def __init__(self, n_channels: int, n_frequencies: int, threads: int = 1) -> None:
        shape = (n_frequencies, n_channels, n_channels)
        self.threads = threads
        self.cross = np.zeros(shape, np.float32)
        self.phase = np.zeros(shape, np.float32)
        self.power = np.zeros((*shape[:2], 1), np.float32)
        self.shared = np.zeros(shape[1:])
        self.held: list[NDArray[np.complex64]] = []

    def add(self, coefficients: NDArray[np.complex64]) -> None:
        """Take over `coefficients` (channel, taper, window, frequency), NaN where missing."""
        self.held.append(coefficients.reshape(len(coefficients), -1, coefficients.shape[-1]))
        if sum(part.shape[1] for part in self.held) >= HELD_ESTIMATES:
            self._multiply_held()

    def result(self, estimator: Estimator, windows: Windows, confidence: float) -> xr.Dataset:
        """The pairwise measures shaped (channel_a, channel_b, frequency), and their threshold."""
        self._multiply_held()
        independent = estimator.independent(windows, self.shared / len(estimator.tapers))
        enough = self.shared > 1
        if not np.triu(enough, 1).any():
            raise NotApplicable(
                "No two channels have signal in more than one window, and from one window "
                "coherence is 1 whatever the signals. Shorten spectra.window_s."
            )
        measures = np.empty((3, *self.shared.shape, len(self.cross)), np.float32)
        count = np.where(enough, self.shared, np.nan).astype(np.float32)
        for _ in parallel_map(
            partial(self._finish, measures, count), self._blocks(at_least=32), self.threads
        ):
            pass
        threshold = np.where(enough, coherence_threshold(independent, confidence), np.nan)
        typical = float(np.median(independent[np.triu(enough, 1)]))
        dims = (*PAIR, "frequency")
        return xr.Dataset(
            {
                "coherence": quantity(dims, measures[0], "1", "magnitude-squared coherence"),
                "imaginary_coherency": packed(
                    quantity(dims, measures[1], "1", "imaginary coherency, positive if a leads b")
                ),
                "phase_locking": packed(quantity(dims, measures[2], "1", "phase-locking value")),
                "pair_threshold": quantity(PAIR, threshold, "1", "significance level of the pair"),
                "coherence_threshold": metric(
                    float(coherence_threshold(typical, confidence)),
                    "1",
                    "coherence that unrelated signals stay under, at the confidence level",
                ),
                "coherence_bias": metric(1 / typical, "1", "mean coherence of unrelated signals"),
            }
        )

    def _blocks(self, estimates: int = 0, at_least: int = 8) -> list[slice]:
        n_frequencies, n_channels, _ = self.cross.shape
        step = max(BLOCK_VALUES // (n_channels * max(estimates, n_channels)), at_least)
        return [slice(start, start + step) for start in range(0, n_frequencies, step)]

    def _multiply_held(self) -> None:
        if not self.held:
            return
        present = np.concatenate([_drop_empty(part) for part in self.held], axis=1)
        present = present.astype(np.float32)
        self.shared += present @ present.T
        if not present.all() and self.power.shape[2] == 1:
            self.power = np.repeat(self.power, len(present), axis=2)
        partners = present[: self.power.shape[2]].T
        blocks = self._blocks(present.shape[1])
        shares = [blocks[start :: self.threads] for start in range(self.threads)]
        for _ in parallel_map(partial(self._multiply, partners), shares, self.threads):
            pass
        self.held = []

    def _multiply(self, partners: Floats32, blocks: list[slice]) -> None:
        for block in blocks:
            parts = [part[..., block].transpose(2, 0, 1) for part in self.held]
            values = np.empty((*parts[0].shape[:2], len(partners)), np.complex64)
            np.concatenate(parts, axis=2, out=values)
            self.cross[block] += _hermitian_product(values)
            size = np.abs(values)
            self.power[block] += np.square(size) @ partners
            self.phase[block] += _hermitian_product(to_phasors(values, size))

    def _finish(self, out: Floats32, count: Floats32, block: slice) -> None:
        size = np.sqrt(self.power[block])
        with np.errstate(divide="ignore", invalid="ignore"):
            real, imaginary = _parts(self.cross[block] / (size * size.swapaxes(1, 2)))
        unknown = count * 0
        coherence = np.minimum(real**2 + imaginary**2, 1) + unknown
        out[0, ..., block] = coherence.transpose(1, 2, 0)
        out[1, ..., block] = (imaginary + unknown).transpose(1, 2, 0)
        real, imaginary = _parts(self.phase[block] / count)
        out[2, ..., block] = np.minimum(np.sqrt(real**2 + imaginary**2), 1).transpose(1, 2, 0)


def _drop_empty(coefficients: NDArray[np.complex64]) -> Mask:
    """Zero the missing windows, and say which (channel, window) are neither missing nor flat."""
    coefficients[~np.isfinite(coefficients[..., 0])] = 0
    present = coefficients[..., 1] != 0
    present[~present] = coefficients[~present].any(axis=-1)
    return present


def _hermitian_product(values: NDArray[np.complex64]) -> Floats32:
    """Real plus imaginary part of V V^H, for each matrix V of `values`."""
    turned = values * np.complex64(1 + 1j)
    return values.view(np.float32) @ turned.view(np.float32).swapaxes(1, 2)


def _parts(held: Array) -> tuple[Array, Array]:
    mirrored = held.swapaxes(1, 2)
    return (held + mirrored) / 2, (held - mirrored) / 2
