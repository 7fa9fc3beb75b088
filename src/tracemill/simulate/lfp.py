"""Slow signals with known content: pink noise, rhythms, mains hum and artefacts."""

from dataclasses import dataclass

import numpy as np

from tracemill.core.arrays import Floats
from tracemill.core.recording import Samples

FIELD_RATE_HZ = 1000.0
PINK_KNEE_HZ = 1.0
"""Below this the pink spectrum is flat, so its variance does not grow with duration."""


@dataclass(frozen=True, eq=False)
class Field:
    """`sources` (time, source) at `FIELD_RATE_HZ`, times `mixing` (source, channel) in µV.

    The sources repeat once they end.
    """

    sources: Floats
    mixing: Floats

    def at(self, time_s: Floats) -> Samples:
        """The field at these times, shaped (time, channel), by linear interpolation."""
        share, before = np.modf(time_s * FIELD_RATE_HZ)
        rows = before.astype(np.intp)
        left = self.sources.take(rows, axis=0, mode="wrap")
        right = self.sources.take(rows + 1, axis=0, mode="wrap")
        sources = left + share[:, None] * (right - left)
        return sources.astype(np.float32) @ self.mixing.astype(np.float32)


def pink_noise(n_samples: int, rate_hz: float, rng: np.random.Generator) -> Floats:
    """Gaussian noise of unit variance whose power falls as 1/f."""
    frequency_hz = np.fft.rfftfreq(n_samples, 1 / rate_hz)
    return _shaped_noise(np.maximum(frequency_hz, PINK_KNEE_HZ) ** -0.5, n_samples, rng)


def band_noise(
    n_samples: int, rate_hz: float, centre_hz: float, width_hz: float, rng: np.random.Generator
) -> Floats:
    """A rhythm of unit variance, whose amplitude spectrum is a Gaussian with SD `width_hz`."""
    frequency_hz = np.fft.rfftfreq(n_samples, 1 / rate_hz)
    gain = np.exp(-0.5 * ((frequency_hz - centre_hz) / width_hz) ** 2)
    return _shaped_noise(gain, n_samples, rng)


def wandering_phase(
    n_samples: int, rate_hz: float, centre_hz: float, rng: np.random.Generator
) -> Floats:
    """The phase in radians of a steady rhythm whose frequency wanders by 5% of `centre_hz`."""
    frequency_hz = centre_hz * (1 + 0.05 * band_noise(n_samples, rate_hz, 0, 1, rng))
    return 2 * np.pi * np.cumsum(frequency_hz) / rate_hz


def bumps(time_s: Floats, centres_s: Floats, width_s: float) -> Floats:
    """Gaussian bumps of height 1, like the artefacts of blinks or of a tugged cable."""
    return np.exp(-0.5 * ((time_s[:, None] - centres_s) / width_s) ** 2).sum(axis=1)


def background_field(n_channels: int, rng: np.random.Generator, period_s: float = 61.0) -> Field:
    """Pink noise, theta, gamma and sparse artefacts, each with its own profile over channels."""
    count = round(period_s * FIELD_RATE_HZ)
    time_s = np.arange(count) / FIELD_RATE_HZ
    sources = [
        20 * pink_noise(count, FIELD_RATE_HZ, rng),
        60 * np.cos(wandering_phase(count, FIELD_RATE_HZ, 8, rng)),
        10 * band_noise(count, FIELD_RATE_HZ, 45, 5, rng),
        200 * bumps(time_s, rng.uniform(0, period_s, 10), 0.04),
    ]
    turns = np.arange(len(sources))[:, None] * np.linspace(0, np.pi, n_channels)
    return Field(np.column_stack(sources), np.cos(turns))


def _shaped_noise(gain: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
    noise = np.fft.irfft(gain * np.fft.rfft(rng.standard_normal(n_samples)), n_samples)
    return (noise - noise.mean()) / noise.std()
