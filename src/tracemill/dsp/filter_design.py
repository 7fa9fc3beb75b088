"""The filter that the `preprocess` settings ask for: its design, its use and its response."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import scipy  # it loads `signal` on first use, which spares `check` a second

from tracemill.core.arrays import Floats
from tracemill.core.recording import Samples
from tracemill.dsp.fill_missing import bridge_missing
from tracemill.dsp.notch import Notches
from tracemill.dsp.padding import mirrored
from tracemill.dsp.resample import STOP_DB
from tracemill.dsp.sosfiltfilt import Sections, settling_samples, zero_phase, zero_phase_gain
from tracemill.errors import InputError
from tracemill.settings.preprocess import PreprocessSettings

EDGE_RESIDUE = 0.01
"""An edge ends where the impulse response beyond it sums to no more than this."""

RESOLVED_HZ, RESOLVED_CYCLES = 0.5, 1 / 50
"""Default windows last 2 s or 50 samples, and resolve nothing slower. The transient of a high-pass
below that is as slow as its cut-off, so it lies in no band and needs no edge."""

LOWEST_CYCLES = 1e-7
"""Below this many cycles a sample, float64 no longer places a filter's poles accurately."""


@dataclass(frozen=True, eq=False)
class Filter:
    """Notches, then symmetric FIR `taps` or second-order sections run both ways: the phase is zero.

    Any part may be empty. `landmarks_hz` are the frequencies at which the response turns.
    `fast_part` is the filter without its high-pass, where that is too slow to need an edge.
    """

    rate_hz: float
    notches: Notches | None
    taps: Floats
    sos: Sections
    landmarks_hz: tuple[float, ...]
    description: str
    fast_part: "Filter | None" = None

    @cached_property
    def margin(self) -> int:
        """The samples that a chunk needs on each side."""
        bands = settling_samples(self.sos) if len(self.sos) else len(self.taps) // 2
        return bands + (self.notches.margin if self.notches else 0)

    def edge(self, longest: int) -> int:
        """The samples at each end of a segment that hold a transient, up to `longest`."""
        if self.fast_part:
            return self.fast_part.edge(longest)
        reach = min(self.margin, 4 * longest)
        impulse = np.zeros((2 * reach + 2, 1), np.float32)
        impulse[reach] = 1
        beyond = np.cumsum(np.abs(self.apply(impulse)[:reach, 0]), dtype=np.float64)
        return min(int(np.count_nonzero(beyond > EDGE_RESIDUE)), longest)

    def apply(self, values: Samples, lead: int = 0, trail: int = 0) -> Samples:
        """Filter `values` (time, channel) in place. `lead` and `trail` are as in `zero_phase`."""
        missing = bridge_missing(values)
        if self.notches:
            self.notches.apply(values, lead, trail)
        if len(self.taps):
            _convolve(values, self.taps)
        if len(self.sos):
            zero_phase(values, self.sos, lead, trail, exact=True)
        if missing is not None:
            values[missing] = np.nan
        return values

    def gain(self, frequency_hz: Floats) -> Floats:
        """The amplitude gain."""
        cycles = frequency_hz / self.rate_hz
        gain = zero_phase_gain(self.sos, cycles)
        if self.notches:
            gain *= zero_phase_gain(self.notches.sos, cycles)
        if len(self.taps):
            size = 1 << (16 * len(self.taps)).bit_length()
            gain *= np.interp(cycles, np.fft.rfftfreq(size), np.abs(np.fft.rfft(self.taps, size)))
        return gain


def _convolve(values: Samples, taps: Floats) -> None:
    """In place, through the FFT. The offset bypasses it, so it costs no precision."""
    half = len(taps) // 2
    level = values[0].astype(np.float64)
    padded = mirrored(values, -half, len(values) + half)
    for channel in range(values.shape[1]):
        filtered = scipy.signal.oaconvolve(padded[:, channel] - level[channel], taps, "valid")
        values[:, channel] = filtered + level[channel] * taps.sum()


def design_filter(settings: PreprocessSettings, rate_hz: float, raw_hz: float) -> Filter | None:
    """The filter for a signal resampled from `raw_hz` to `rate_hz`, or None if none is asked."""
    _check_frequencies(settings, rate_hz, raw_hz)
    if not _bands(settings) and not _notches(settings, rate_hz):
        return None
    whole = _design(settings, rate_hz)
    if (settings.highpass_hz or math.inf) >= min(RESOLVED_HZ, RESOLVED_CYCLES * rate_hz):
        return whole
    rest = settings.model_copy(update={"highpass_hz": None})
    return replace(whole, fast_part=_design(rest, rate_hz))


def _design(settings: PreprocessSettings, rate_hz: float) -> Filter:
    bands, notches = _bands(settings), _notches(settings, rate_hz)
    taps, sections = np.empty(0), [np.empty((0, 6))]
    if settings.design == "butterworth":
        sections += [
            scipy.signal.butter(settings.order, np.squeeze(edges), kind, fs=rate_hz, output="sos")
            for kind, edges in bands.items()
        ]
    elif bands:
        kernels = [_windowed_sinc(kind, edges, rate_hz) for kind, edges in bands.items()]
        taps = reduce(scipy.signal.fftconvolve, kernels)
    landmarks = (*(edge for edges in bands.values() for edge in edges), *notches)
    words = _describe(settings, bands, list(notches), len(taps))
    return Filter(
        rate_hz,
        Notches(notches, rate_hz) if notches else None,
        taps,
        np.concatenate(sections),
        landmarks,
        words,
    )


def _check_frequencies(settings: PreprocessSettings, rate_hz: float, raw_hz: float) -> None:
    for name in ("highpass_hz", "lowpass_hz", "bandstop_hz", "notch_hz"):
        for frequency in np.atleast_1d(getattr(settings, name) or ()):
            if frequency >= rate_hz / 2:
                room = f", or set preprocess.rate_hz above {2 * frequency:g}"
                raise InputError(
                    f"preprocess.{name} is {frequency:g} Hz, at or above the Nyquist frequency "
                    f"({rate_hz / 2:g} Hz) of the signal at {rate_hz:g} Hz. "
                    f"Lower or remove it{room if frequency < raw_hz / 2 else ''}."
                )
            if frequency < LOWEST_CYCLES * rate_hz:
                raise InputError(
                    f"preprocess.{name} is {frequency:g} Hz, too low for a signal at {rate_hz:g} "
                    f"Hz. Raise it to {LOWEST_CYCLES * rate_hz:g}, or lower preprocess.rate_hz."
                )


def _bands(settings: PreprocessSettings) -> dict[str, tuple[float, ...]]:
    """The cut-offs, by SciPy's name for each kind of filter."""
    bands: dict[str, tuple[float, ...]] = {}
    if settings.highpass_hz and settings.lowpass_hz:
        bands["bandpass"] = (settings.highpass_hz, settings.lowpass_hz)
    elif settings.highpass_hz:
        bands["highpass"] = (settings.highpass_hz,)
    elif settings.lowpass_hz:
        bands["lowpass"] = (settings.lowpass_hz,)
    if settings.bandstop_hz:
        bands["bandstop"] = settings.bandstop_hz
    return bands


def _notches(settings: PreprocessSettings, rate_hz: float) -> dict[float, float]:
    """The width of each notch, by its centre."""
    return {
        multiple * line: line / settings.notch_quality
        for line in sorted(settings.notch_hz, reverse=True)
        for multiple in range(1, settings.notch_harmonics + 1)
        if multiple * line < rate_hz / 2
    }


def _windowed_sinc(kind: str, edges_hz: tuple[float, ...], rate_hz: float) -> Floats:
    """Built from low-passes of unit sum, so that a high-pass removes an offset entirely."""
    kernels = []
    for edge in edges_hz:
        room = min(edge, rate_hz / 2 - edge, float(np.ptp(edges_hz)) or math.inf)
        transition_hz = min(max(edge / 4, 2), room)
        count, beta = scipy.signal.kaiserord(STOP_DB, transition_hz / (rate_hz / 2))
        kernels.append(scipy.signal.firwin(count | 1, edge, window=("kaiser", beta), fs=rate_hz))
    length = max(map(len, kernels))
    below = [np.pad(kernel, (length - len(kernel)) // 2) for kernel in kernels]
    passed = below[0] if len(below) == 1 else below[1] - below[0]
    if kind in ("lowpass", "bandpass"):
        return passed
    return scipy.signal.unit_impulse(length, "mid") - passed


def _describe(
    settings: PreprocessSettings,
    bands: dict[str, tuple[float, ...]],
    notches_hz: list[float],
    n_taps: int,
) -> str:
    family = f"FIR, {n_taps} taps" if n_taps else f"Butterworth, order {settings.order}"
    parts = [
        f"{kind[:-4]}-{kind[-4:]} {' to '.join(f'{edge:g}' for edge in edges)} Hz ({family})"
        for kind, edges in bands.items()
    ]
    if notches_hz:
        centres = ", ".join(f"{centre:g}" for centre in sorted(notches_hz))
        parts.append(f"notch at {centres} Hz (quality factor {settings.notch_quality:g})")
    return f"zero-phase {'; '.join(parts)}"
