"""PyWavelets' continuous wavelets, as analytic filters that read a sine's amplitude and phase."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pywt
import scipy.fft

from tracemill.core.arrays import Floats
from tracemill.dsp.filter_bank import AnalyticFilter, edge_reach, falling_edge
from tracemill.errors import InputError
from tracemill.settings.steps.scalogram import wavelet_name

TABLE_STEPS = 1024
"""Table entries up to the centre frequency; interpolating between them is then good to 1e-5."""

TABLE_CENTRES = 16
"""The table ends at this multiple of the centre frequency."""

NEGLIGIBLE_GAIN = 1e-4
"""Frequencies that the wavelet passes 80 dB down are left out, and so is that much of its tail."""

FADE_RATIO = 1 / 8
"""Below this share of the centre the gain fades to 0. Cut off at 0 Hz instead, a wavelet of few
cycles would get an endless tail, and let drift from far away show through."""

MAX_IMAGE_GAIN = 0.03
"""A sine's mirror image beyond Nyquist may pass this much: under 0.05% of its RMS amplitude."""


@dataclass(frozen=True, eq=False)
class Wavelet:
    """A wavelet's `gain` at each `ratio` of a frequency to its centre, where the gain is 1.

    `centre` is in cycles for each unit of PyWavelets' scale. `reach` is how many cycles it extends
    to either side, and `e_folding` after how many its envelope has fallen to 1/e. Frequencies
    more than `breadth` centres apart are too weak together for their beat to matter.
    """

    name: str
    centre: float
    ratio: Floats
    gain: Floats
    reach: float
    e_folding: float
    breadth: float

    def at(self, centre: float) -> AnalyticFilter:
        """The wavelet tuned to `centre`, in cycles a sample."""
        ratio, gain = self.ratio, self.gain
        low, high, reach = ratio[0] * centre, min(ratio[-1] * centre, 1.0), self.reach / centre

        def response(frequency: Floats) -> Floats:
            return np.interp(frequency / centre, ratio, gain, left=0, right=0)

        image = 1 - centre
        if np.abs(gain[ratio >= image / centre]).max(initial=0) <= MAX_IMAGE_GAIN:
            return AnalyticFilter(response, low, high, reach, self.breadth * centre)
        return AnalyticFilter(
            lambda frequency: response(frequency) * falling_edge(frequency, centre, image),
            low,
            min(high, image),
            reach + edge_reach(image - centre),
            self.breadth * centre,
        )


@cache
def load_wavelet(name: str) -> Wavelet:
    """Tabulate the spectrum of the wavelet that PyWavelets defines under this name."""
    try:
        definition = pywt.ContinuousWavelet(wavelet_name(name))
    except ValueError as error:
        raise InputError(f"wavelet: {error}") from error
    if definition.short_family_name == "cmor":
        # PyWavelets' fixed support would cut a wide envelope short.
        definition.upper_bound = 5 * np.sqrt(definition.bandwidth_frequency)
        definition.lower_bound = -definition.upper_bound
    centre = definition.center_frequency or _peak(definition)
    frequency, spectrum = _spectrum(definition, centre)
    ratio = frequency / centre
    gain = spectrum / np.interp(1, ratio, spectrum)
    gain *= falling_edge(ratio, FADE_RATIO, 0)
    energy = np.abs(scipy.fft.ifft(gain)[: len(gain) // 2]) ** 2
    cycles = np.arange(len(energy)) / (len(gain) * ratio[1])
    beyond = np.cumsum(energy[::-1])[::-1] / energy.sum()
    e_folding = _last_crossing(cycles, energy, energy.max() * np.exp(-2))
    reach = _last_crossing(cycles, beyond, NEGLIGIBLE_GAIN**2)
    passed = np.flatnonzero(np.abs(gain) > NEGLIGIBLE_GAIN)
    kept = slice(max(passed[0] - 1, 0), passed[-1] + 2)
    breadth = float(np.ptp(ratio[np.abs(gain) > NEGLIGIBLE_GAIN**0.5]))
    return Wavelet(name, float(centre), ratio[kept], gain[kept], reach, e_folding, breadth)


def _spectrum(definition: pywt.ContinuousWavelet, centre: float) -> tuple[Floats, Floats]:
    """The real spectrum from 0 upward, on the side of 0 where the wavelet is stronger."""
    span = definition.upper_bound - definition.lower_bound
    half = int(np.ceil(span * centre * TABLE_CENTRES))
    values, _ = definition.wavefun(length=2 * half + 1)
    n_fft = scipy.fft.next_fast_len(2 * TABLE_CENTRES * max(TABLE_STEPS, half // 2))
    spectrum = scipy.fft.fft(np.roll(np.pad(values, (0, n_fft - len(values))), -half))
    sides = spectrum[: n_fft // 2], np.roll(spectrum[::-1], 1)[: n_fft // 2]
    stronger = max(sides, key=lambda side: np.abs(side).sum())
    # Every one of these wavelets is even or odd, so its spectrum has one phase throughout.
    real = (stronger / stronger[np.argmax(np.abs(stronger))]).real
    return np.arange(n_fft // 2) * 2 * half / (span * n_fft), real


def _peak(definition: pywt.ContinuousWavelet) -> float:
    """Where the spectrum peaks. PyWavelets' own estimate is only as fine as its support."""
    frequency, spectrum = _spectrum(definition, 0.5)
    best = int(np.argmax(spectrum))
    before, at, after = spectrum[best - 1 : best + 2]
    return float(frequency[1] * (best + (before - after) / (2 * (before - 2 * at + after))))


def _last_crossing(x: Floats, y: Floats, level: float) -> float:
    last = min(int(np.flatnonzero(y >= level)[-1]), len(x) - 2)
    return float(np.interp(level, y[[last + 1, last]], x[[last + 1, last]]))
