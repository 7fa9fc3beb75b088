"""Zero-phase filtering of (time, channel) blocks by a cascade of second-order sections.

For a long recording, read chunks with `settling_samples(sos)` of margin, call `zero_phase` on
each chunk's values and keep its core.
"""

import math

import numpy as np
import scipy.fft
from numba import njit
from numpy.typing import NDArray

from tracemill.recording import Samples
from tracemill.signal.missing import bridge_missing

Sections = NDArray[np.float64]
"""Rows of (b0, b1, b2, 1, a1, a2), as SciPy's `output="sos"` gives them."""

SETTLED = 1e-6
"""What is left of a transient at the end of a margin: close to the resolution of float32."""

NARROW = 8
"""With fewer channels than this, vectors stay empty, so each channel is filtered on its own."""


def settling_samples(sos: Sections, residue: float = SETTLED) -> int:
    """The samples in which the slowest pole decays to `residue`: the margin that a chunk needs."""
    root = np.sqrt(sos[:, 4].astype(complex) ** 2 - 4 * sos[:, 5])
    radius = max(np.abs(sos[:, 4] + root).max(), np.abs(sos[:, 4] - root).max()) / 2
    return 2 * len(sos) + (math.ceil(math.log(residue) / math.log(radius)) if radius else 0)


def zero_phase_gain(sos: Sections, cycles: NDArray[np.float64]) -> NDArray[np.float64]:
    """The amplitude gain of both passes together, at frequencies in cycles per sample."""
    delay = np.exp(-2j * np.pi * cycles)
    gain = np.ones(len(cycles))
    for b0, b1, b2, _, a1, a2 in sos:
        gain *= np.abs((b0 + delay * (b1 + delay * b2)) / (1 + delay * (a1 + delay * a2))) ** 2
    return gain


def zero_phase(values: Samples, sos: Sections, lead: int = 0, trail: int = 0) -> Samples:
    """Filter C-ordered float32 `values` forwards and backwards, in place, and return them.

    `lead` and `trail` count the rows at each end that the caller will discard, such as a chunk's
    margins. An end with none is mirrored, so an offset causes no transient. Missing samples are
    bridged, and are NaN in the result.
    """
    if not values.size:
        return values
    missing = bridge_missing(values)
    margin = settling_samples(sos)
    if len(values) <= margin:
        _filter_cosines(values, sos)
    else:
        before = values[: margin if lead < margin else 0][::-1].copy()
        after = values[len(values) - (margin if trail < margin else 0) :][::-1].copy()
        _filter_both_ways([part for part in (before, values, after) if len(part)], sos)
    if missing is not None:
        values[missing] = np.nan
    return values


def _filter_cosines(values: Samples, sos: Sections) -> None:
    """A block shorter than the transient, mirrored without end, is a sum of cosines."""
    level = values[0].astype(np.float64)
    gain = zero_phase_gain(sos, np.arange(len(values)) / (2 * len(values)))
    cosines = scipy.fft.dct(values - level, axis=0) * gain[:, None]
    values[:] = scipy.fft.idct(cosines, axis=0) + level * gain[0]


def _filter_both_ways(parts: list[Samples], sos: Sections) -> None:
    """Each pass filters the departure from its first value, so it starts in the steady state."""
    sweep = _sweep_channels if parts[0].shape[1] < NARROW else _sweep_rows
    sos = np.ascontiguousarray(sos, np.float64)
    dc_gain = float(np.prod(sos[:, :3].sum(axis=1) / sos[:, 3:].sum(axis=1)))
    for backward in (False, True):
        level = (parts[-1][-1] if backward else parts[0][0]).astype(np.float64)
        state = np.zeros((len(sos), 2, len(level)))
        for part in reversed(parts) if backward else parts:
            sweep(part, sos, state, level, dc_gain, backward)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _sweep_rows(
    values: Samples,
    sos: Sections,
    state: NDArray[np.float64],
    level: NDArray[np.float64],
    dc_gain: float,
    backward: bool,
) -> None:
    """One pass with channels as the inner loop. Low cut-offs need the state in float64."""
    n_samples, n_channels = values.shape
    row = np.empty(n_channels)
    for step in range(n_samples):
        time = n_samples - 1 - step if backward else step
        for channel in range(n_channels):
            row[channel] = values[time, channel] - level[channel]
        for section in range(len(sos)):
            b0, b1, b2 = sos[section, 0], sos[section, 1], sos[section, 2]
            a1, a2 = sos[section, 4], sos[section, 5]
            for channel in range(n_channels):
                x = row[channel]
                y = b0 * x + state[section, 0, channel]
                state[section, 0, channel] = b1 * x + state[section, 1, channel] - a1 * y
                state[section, 1, channel] = b2 * x - a2 * y
                row[channel] = y
        for channel in range(n_channels):
            values[time, channel] = row[channel] + dc_gain * level[channel]


@njit(cache=True, nogil=True, fastmath={"contract"})
def _sweep_channels(
    values: Samples,
    sos: Sections,
    state: NDArray[np.float64],
    level: NDArray[np.float64],
    dc_gain: float,
    backward: bool,
) -> None:
    """The same pass with sections as the inner loop."""
    n_samples, n_channels = values.shape
    for step in range(n_samples):
        time = n_samples - 1 - step if backward else step
        for channel in range(n_channels):
            x = values[time, channel] - level[channel]
            for section in range(len(sos)):
                y = sos[section, 0] * x + state[section, 0, channel]
                carried = sos[section, 1] * x + state[section, 1, channel]
                state[section, 0, channel] = carried - sos[section, 4] * y
                state[section, 1, channel] = sos[section, 2] * x - sos[section, 5] * y
                x = y
            values[time, channel] = x + dc_gain * level[channel]
