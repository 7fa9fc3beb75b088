"""The spike band of a recording: filtered on demand, in physical units, on one sampling clock."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from tracemill.core.arrays import Floats, Floats32, Indices, Mask
from tracemill.core.recording import Recording, Samples
from tracemill.dsp.sosfiltfilt import Sections, settling_samples, zero_phase
from tracemill.errors import NotApplicable
from tracemill.numerics.chunks import Chunk, iter_chunks, subsample_chunks
from tracemill.numerics.robust_stats import MAD_PER_SD
from tracemill.quality.bad_channels import sample_pieces, screen_pieces
from tracemill.settings.steps.sorter import SorterSettings

LOWEST_RATE_HZ = 5000.0
"""Below this a spike's trough falls between two samples."""

TOP_SHARE_OF_RATE = 0.45

SETTLED = 1e-4
"""What is left of a filter transient after the margin: far under the noise."""

STUCK_SAMPLES = 24
"""This many equal samples in a row, or at the converter's limits, are saturation or a dropout.
The clipped tip of a large spike is shorter."""

GUARD_S = 0.003
"""Left out on each side of saturation: the amplifier's swing into the limit and out of it."""

DELAY_TAPS = 8
NOISE_PIECES, NOISE_PIECE_SAMPLES = 24, 1024


@dataclass(frozen=True, eq=False)
class SpikeBand:
    """A recording seen through a zero-phase band-pass filter.

    `used` marks the channels fit for sorting, and `noise` is each one's standard deviation, from
    the median absolute value. Read chunks of `recording` with at least `margin` samples of
    margin, and pass them to `filter` on any thread.
    """

    recording: Recording
    band_hz: tuple[float, float]
    sos: Sections
    used: Mask
    noise: Floats32

    @property
    def margin(self) -> int:
        return settling_samples(self.sos, SETTLED)

    def select(self, channels: ArrayLike) -> Self:
        """The same band of only the channels at these indices."""
        indices = np.asarray(channels, np.intp)
        recording = self.recording.select(indices)
        return replace(
            self, recording=recording, used=self.used[indices], noise=self.noise[indices]
        )

    def filter(self, chunk: Chunk) -> Samples:
        """The chunk's band, margins included. Missing and saturated samples are NaN."""
        values = chunk.values()
        guard = round(GUARD_S * self.recording.rate_hz)
        for channel in _suspect_channels(chunk):
            if self.noise[channel] > 0:
                values[_saturated(chunk, channel, guard), channel] = np.nan
        # Margins of any length are real samples, so only a segment's own ends need mirroring.
        lead, trail = (len(values) * (side >= self.margin) for side in (chunk.lead, chunk.trail))
        values = zero_phase(values, self.sos, lead, trail)
        delays = np.array([channel.delay_samples for channel in self.recording.channels])
        if not delays.any():
            return values
        lags = np.arange(DELAY_TAPS)[:, None] - DELAY_TAPS // 2
        taps = sinc_weights(lags + delays, DELAY_TAPS / 2).astype(np.float32)
        aligned = np.zeros_like(values)
        _filter_each_channel(values, taps, aligned)
        return aligned


def spike_band(recording: Recording, settings: SorterSettings | None = None) -> SpikeBand:
    """Design the filter, screen the channels and measure their noise, on a small sample."""
    settings = settings or SorterSettings()
    rate = recording.rate_hz
    low, high = settings.highpass_hz, min(settings.lowpass_hz, TOP_SHARE_OF_RATE * rate)
    if rate < LOWEST_RATE_HZ or high <= low:
        raise NotApplicable(f"A rate of {rate:g} Hz is too low to show spikes above {low:g} Hz.")
    if not recording.n_samples:
        raise NotApplicable("The recording has no samples.")
    screening = screen_pieces(recording, sample_pieces(recording))
    wanted = np.array([one.role == "neural" and not one.bad for one in recording.channels])
    sos = np.array([_butterworth(low / rate, highpass=True), _butterworth(high / rate)])
    band = SpikeBand(recording, (low, high), sos, wanted, screening.noise.astype(np.float32))
    noise = _noise(band)
    return replace(band, used=wanted & ~screening.bad_in_spike_band & (noise > 0), noise=noise)


def sinc_weights(offset: NDArray[np.floating], half_width: float) -> Floats:
    """Lanczos weights of the samples that lie `offset` samples from the point to interpolate."""
    return np.sinc(offset) * np.sinc(offset / half_width) * (np.abs(offset) < half_width)


def _butterworth(cycles: float, highpass: bool = False) -> list[float]:
    """One second-order section, by the bilinear transform. The low order keeps ringing short."""
    # scipy.signal has the same, but takes over half a second to import.
    warped = np.tan(np.pi * cycles)
    square, damping = warped**2, np.sqrt(2) * warped
    zeros = [1, -2, 1] if highpass else [square, 2 * square, square]
    poles = [1 + damping + square, 2 * (square - 1), 1 - damping + square]
    return [term / poles[0] for term in (*zeros, *poles)]


def _noise(band: SpikeBand) -> Floats32:
    spans = subsample_chunks(band.recording.spans(), NOISE_PIECE_SAMPLES, NOISE_PIECES)
    chunks = iter_chunks(band.recording, NOISE_PIECE_SAMPLES, band.margin, spans)
    sizes = np.abs(np.concatenate([band.filter(chunk)[chunk.core] for chunk in chunks]).T.copy())
    valid = np.isfinite(sizes).sum(axis=1)
    sizes.sort(axis=1)
    return np.nan_to_num(sizes[np.arange(len(sizes)), valid // 2]) / np.float32(MAD_PER_SD)


def _at_limits(chunk: Chunk, rows: slice, channels: slice | int) -> Mask:
    stored = chunk.stored[rows, channels]
    if chunk.scale.limits is not None:
        lowest, highest = chunk.scale.limits[:, channels]
    elif stored.dtype.kind in "iu":
        lowest, highest = np.iinfo(stored.dtype).min + 1, np.iinfo(stored.dtype).max
    else:
        return np.zeros(stored.shape, bool)
    return (stored <= lowest) | (stored >= highest)


def _suspect_channels(chunk: Chunk) -> Indices:
    """Channels that may be stuck, from a look at a few rows of every possible stretch."""
    rows = slice(None, None, STUCK_SAMPLES // 2)
    first, second, third = (chunk.stored[start:][rows] for start in range(3))
    same = (first[: len(third)] == third) & (second[: len(third)] == third)
    same |= _at_limits(chunk, rows, slice(None))[: len(third)]
    return np.unique(np.flatnonzero(same[1:] & same[:-1]) % same.shape[1])


def _saturated(chunk: Chunk, channel: int, guard: int) -> Mask:
    stored = chunk.stored[:, channel]
    stuck = _at_limits(chunk, slice(None), channel)
    stuck[1:] |= stored[1:] == stored[:-1]
    edges = np.flatnonzero(np.diff(stuck, prepend=False, append=False)).reshape(-1, 2)
    lost = np.zeros(len(stored), bool)
    for start, stop in edges[edges[:, 1] - edges[:, 0] >= STUCK_SAMPLES]:
        lost[max(start - guard, 0) : stop + guard] = True
    return lost


@njit(cache=True, nogil=True, fastmath={"contract"})
def _filter_each_channel(values: Samples, taps: Floats32, out: Samples) -> None:
    for time in range(len(values)):
        for tap in range(len(taps)):
            source = min(max(time + tap - len(taps) // 2, 0), len(values) - 1)
            for channel in range(values.shape[1]):
                out[time, channel] += taps[tap, channel] * values[source, channel]
