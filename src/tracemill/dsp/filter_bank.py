"""Many analytic band-pass filters applied through the FFT, each at the rate that its band needs.

A filter's output holds only its own band, so the inverse FFT need only be as long as that band is
wide. Frequencies here are in cycles a sample.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import erfc

from tracemill.core.arrays import Floats, Floats32
from tracemill.dsp.periodogram import squared_modulus

EDGE_SIGMAS = 3.7
"""Half the width of a smooth edge, in its Gaussian's deviations: it ends 1e-4 from 1 and from 0."""

SKIRT_SHARE = 0.5
"""A band-pass falls to nothing over this share of its width: sharper skirts would ring longer."""

END_SHARE = 0.01
"""The share of its width that a band keeps clear of 0 and of Nyquist."""

SHORT_REACH = 128
TIER_RATIOS = (64, 8)
"""Filters up to SHORT_REACH samples share one forward FFT, as does each such step in reach. The
smaller step is for cores shorter than their margins, where a needless margin costs the most."""

MIN_FRAME = 1024
"""Shorter frames would spend more on NumPy's loops than they save in the FFT."""

BLOCK_VALUES = 1 << 16
"""Complex values in one inverse FFT call, so that they stay in the L2 cache."""

LONG_DOT = 24
"""From this many values a cell, one dot product for each is quicker than squaring them all."""

OVERSAMPLING = 5.0
"""Keeps the RMS over a bin typically within 0.1% of that at the full rate; see `_steps`."""


@dataclass(frozen=True)
class AnalyticFilter:
    """A real `response` that is 0 outside `low` to `high`, and lasts `reach` samples each way.

    `breadth` is the width of the part that matters for power: the rate that its output needs.
    """

    response: Callable[[Floats], Floats]
    low: float
    high: float
    reach: float
    breadth: float


def falling_edge(frequency: Floats, start: float, end: float) -> Floats:
    """A smooth step from 1 at `start` to 0 at `end`, which may lie on either side."""
    return erfc((2 * frequency - start - end) / (end - start) * EDGE_SIGMAS / math.sqrt(2)) / 2


def edge_reach(width: float) -> float:
    """How many samples a smooth edge of this width rings for."""
    return EDGE_SIGMAS**2 / (math.pi * width)


def band_pass(low: float, high: float) -> AnalyticFilter:
    """A filter that is flat from `low` to `high`, with smooth skirts outside them.

    A band that reaches 0 or Nyquist is drawn in a little, to leave room for its skirt.
    """
    room = (min(high, 0.5) - low) * END_SHARE
    low, high = max(low, room), min(high, 0.5 - room)
    skirt = (high - low) * SKIRT_SHARE
    start, end = max(low - skirt, 0), min(high + skirt, 0.5)
    return AnalyticFilter(
        lambda frequency: falling_edge(frequency, low, start) * falling_edge(frequency, high, end),
        start,
        end,
        edge_reach(min(low - start, end - high)),
        end - start,
    )


def longest_reach(filters: Sequence[AnalyticFilter], cell: int = 1) -> int:
    """The margin that the filters need, as a whole number of cells, in samples."""
    return math.ceil(max(each.reach for each in filters) / cell) * cell


@dataclass(frozen=True, eq=False)
class _Band:
    """Filter number `index`, as `weights` on the bins from `first`, giving `steps` a cell."""

    index: int
    first: int
    weights: NDArray[np.complex64]
    steps: int

    def apply(
        self, spectra: NDArray[np.complex64], out: NDArray[np.complex64]
    ) -> NDArray[np.complex64]:
        """The filtered band, wrapped round `out`, whose inverse FFT then samples the output."""
        length, last = out.shape[-1], self.first + len(self.weights)
        origin = 0 if last <= length else self.first
        start, stop = self.first - origin, min(last - origin, length)
        out[..., :start] = 0
        out[..., stop:] = 0
        passed = spectra[..., self.first : last]
        np.multiply(passed[..., :length], self.weights[:length], out=out[..., start:stop])
        for turn in range(length, len(self.weights), length):
            tail = passed[..., turn : turn + length] * self.weights[turn : turn + length]
            out[..., : tail.shape[-1]] += tail
        return out


@dataclass(frozen=True, eq=False)
class _Tier:
    """Filters of like reach, run on frames of `hop` samples with a `margin` on either side."""

    hop: int
    margin: int
    n_fft: int
    bands: list[_Band]


class FilterBank:
    """Filters for rows of `margin + core + margin` samples, where `core` is whole cells.

    Each filter gives the same number of evenly spaced values for every cell: enough for their mean
    power over `cells_per_bin` cells to be right. With a cell of 1 that is the full rate, and the
    phase is true; otherwise the phase is shifted, in the same way for every row.
    """

    def __init__(
        self, filters: Sequence[AnalyticFilter], core: int, cell: int = 1, cells_per_bin: int = 1
    ):
        self.size, self.core, self.cell = len(filters), core, cell
        self.margin = longest_reach(filters, cell)
        short = max(min(SHORT_REACH, core // 8), cell)
        ratio = TIER_RATIOS[self.margin > core]
        levels = [math.ceil(math.log(max(each.reach / short, 1), ratio)) for each in filters]
        self._tiers = []
        for level in sorted(set(levels)):
            members = {index: filters[index] for index, at in enumerate(levels) if at == level}
            self._tiers.append(self._tier(members, cells_per_bin))

    def transform(
        self, rows: Floats32, whole: bool = False
    ) -> Iterator[tuple[int, slice, NDArray[np.complex64]]]:
        """Blocks of (filter, rows, output). A sine of amplitude A in the pass band has modulus A.

        The output is shaped (row, frame, value), the frames following each other over the core.
        The caller may overwrite it, and it is valid until the next block. With `whole`, each
        block has all the rows.
        """
        for tier in self._tiers:
            spectra = self._forward(tier, rows)
            n_frames, n_cells = spectra.shape[1], tier.n_fft // self.cell
            for band in tier.bands:
                length = n_cells * band.steps
                # The FFT is vectorised over four transforms at a time.
                step = max(BLOCK_VALUES // (n_frames * length) // 4 * 4, -(-4 // n_frames))
                step = len(rows) if whole else step
                buffer = np.empty((min(step, len(rows)), n_frames, length), np.complex64)
                lead, kept = (n // self.cell * band.steps for n in (tier.margin, tier.hop))
                for start in range(0, len(rows), step):
                    passed = spectra[start : start + step]
                    block = band.apply(passed, buffer[: len(passed)])
                    block = scipy.fft.ifft(block, norm="forward", overwrite_x=True)
                    yield band.index, slice(start, start + step), block[..., lead : lead + kept]

    def power(self, rows: Floats32) -> Floats32:
        """The mean squared modulus in each cell, shaped (filter, row, cell)."""
        power = np.empty((self.size, len(rows), self.core // self.cell), np.float32)
        for index, which, output in self.transform(rows):
            power[index, which] = cell_power(output, power.shape[2])
        return power

    def fill(self, rows: Floats32, out: NDArray[np.complex64]) -> None:
        """Write the output of a full-rate bank into `out`, shaped (filter, row, core)."""
        for index, which, output in self.transform(rows):
            out[index, which].reshape(output.shape)[...] = output

    def _forward(self, tier: _Tier, rows: Floats32) -> NDArray[np.complex64]:
        span = tier.hop + 2 * tier.margin
        first = self.margin - tier.margin
        used = rows[:, first : first + self.core + 2 * tier.margin]
        frames = sliding_window_view(used, span, axis=1)[:, :: tier.hop]
        padded = np.empty((*frames.shape[:2], tier.n_fft), np.float32)
        padded[..., span:] = 0
        # No filter passes an offset, and without it a flat stretch gives exactly 0.
        np.subtract(frames, frames[..., span // 2, None], out=padded[..., :span])
        highest = max(band.first + len(band.weights) for band in tier.bands)
        return (scipy.fft.rfft if highest <= tier.n_fft // 2 else scipy.fft.fft)(padded)

    def _tier(self, filters: dict[int, AnalyticFilter], cells_per_bin: int) -> _Tier:
        cell, n_cells = self.cell, self.core // self.cell
        margin = longest_reach(list(filters.values()), cell)

        def framing(count: int) -> tuple[float, int, int]:
            n_fft = cell * scipy.fft.next_fast_len(n_cells // count + 2 * margin // cell, real=True)
            return count * n_fft * math.log(n_fft), self.core // count, n_fft

        counts = range(1, max(self.core // MIN_FRAME, 1) + 1)
        _, hop, n_fft = min(framing(count) for count in counts if n_cells % count == 0)
        bands = []
        for index, each in filters.items():
            first = max(math.ceil(each.low * n_fft), 1)
            frequency = np.arange(first, min(int(each.high * n_fft) + 1, n_fft)) / n_fft
            steps = _steps(each.breadth * cell, cell, cells_per_bin)
            # Each value is moved to the middle of the stretch of samples that it stands for.
            delay = np.exp(1j * np.pi * frequency * (cell / steps - 1)) if steps < cell else 1
            weights = each.response(frequency) * delay * (2 / n_fft)
            bands.append(_Band(index, first, weights.astype(np.complex64), steps))
        return _Tier(hop, margin, n_fft, bands)


def cell_power(output: NDArray[np.complex64], n_cells: int) -> Floats32:
    """The mean squared modulus (row, cell) of one block of a bank's output."""
    count = output[0].size // n_cells
    if count == 1:
        return squared_modulus(output).reshape(len(output), n_cells)
    parts = output.view(np.float32).reshape(*output.shape[:2], -1, 2 * count)
    if count >= LONG_DOT:
        return np.vecdot(parts, parts).reshape(len(output), n_cells) / np.float32(count)
    mean = np.square(parts).reshape(-1, 2 * count) @ np.full(2 * count, 1 / count, np.float32)
    return mean.reshape(len(output), n_cells)


def _steps(needed: float, cell: int, cells_per_bin: int) -> int:
    """Values a cell, for a band that holds `needed` independent values in each.

    The mean over a bin errs only at the bin's two ends, by the square of the spacing. So a bin
    that holds few values needs them closer together than the band alone would ask.
    """
    spare = max(OVERSAMPLING / math.sqrt(needed * cells_per_bin), 1)
    return min(scipy.fft.next_fast_len(max(math.ceil(needed * spare), 1), real=True), cell)
