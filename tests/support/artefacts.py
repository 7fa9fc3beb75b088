"""Clean signals, and artefacts to add to them. Values are in µV, shaped (time, channel)."""

import numpy as np
import scipy.signal

import tracemill as tm

BANDS = {"delta": [1, 4], "theta": [4, 8], "alpha": [8, 13], "beta": [13, 30], "gamma": [30, 60]}
SIGNALS = {"eeg": (250, 120, 8), "lfp": (1000, 120, 4), "extracellular": (15_000, 90, 4)}
"""The rate in Hz, the duration in seconds and the number of channels."""


def coloured(rng, count, channels, exponent):
    spectrum = np.fft.rfft(rng.standard_normal((count, channels)), axis=0)
    spectrum /= np.maximum(np.arange(len(spectrum)), 30)[:, None] ** (exponent / 2)
    values = np.fft.irfft(spectrum, count, axis=0)
    return values / values.std()


def clean_signal(name, seed):
    """1/f activity that the channels partly share, a rhythm, the amplifier's noise, and spikes."""
    rng, (rate, seconds, channels) = np.random.default_rng(seed), SIGNALS[name]
    slow = min(rate, 1000)
    count, size = slow * seconds, 20 if name == "eeg" else 80
    sources = coloured(rng, count, channels + 1, rng.uniform(1, 2))
    rhythm = np.sin(2 * np.pi * np.cumsum(rng.uniform(7, 11) + rng.standard_normal(count)) / slow)
    field = size * (0.5 * sources[:, 1:] + sources[:, :1] + 0.7 * rhythm[:, None])
    values = scipy.signal.resample_poly(field.astype("f4"), rate // slow, 1, padtype="line")
    values += (2 if name == "eeg" else 8) * rng.standard_normal(values.shape, "f4")
    if name == "extracellular":
        lag = np.arange(-15, 30) / 15
        shape = 0.3 * np.exp(-(((lag - 0.5) / 0.35) ** 2)) - np.exp(-((lag / 0.13) ** 2))
        for peak in (100, 250, 600):
            waveform = peak * np.outer(shape, rng.permutation([1, 0.7, 0.5, 0.3]))
            for start in rng.integers(0, len(values) - len(lag), 5 * seconds):
                values[start : start + len(lag)] += waveform
    return values


def recording_of(values, rate_hz, kind=None):
    kind = kind or ("spikes" if rate_hz > 5000 else "field")
    return tm.Recording.from_arrays(values, rate_hz, unit="µV", kind=kind)


def band_powers(signal):
    """Shaped (channel, band), and the spectra that they come from."""
    spectra = tm.compute_spectra(tm.as_recording(signal), tm.SpectraSettings(bands=BANDS))
    return spectra["band_power"].values, spectra


def glitch(values, start, channels, size, length, rate, rng):
    values[start : start + rng.integers(1, 4), channels] += size


def pop(values, start, channels, size, length, rate, rng):
    constant = max(length / 4, 1)
    tail = values[start : start + int(12 * constant)]
    tail[:, channels] += size * np.exp(-np.arange(len(tail)) / constant)[:, None]


def filtered_pop(values, start, channels, size, length, rate, rng):
    """As it comes out of an amplifier's low-pass filter."""
    constant = max(length / 2, 40)
    tail = values[start : start + int(12 * constant)]
    shape = scipy.signal.lfilter(
        *scipy.signal.butter(4, 0.7), np.exp(-np.arange(len(tail)) / constant)
    )
    tail[:, channels] += size * shape[:, None]


def box(values, start, channels, size, length, rate, rng):
    values[start : start + length, channels] += size


def step(values, start, channels, size, length, rate, rng):
    values[start:, channels] += size


def saturation(values, start, channels, size, length, rate, rng):
    """Into the rail within 20 ms or at once, and back as fast."""
    ramp = rng.choice([1, rate // 50])
    weight = np.interp(
        np.arange(length + 2 * ramp), [0, ramp, ramp + length, length + 2 * ramp], [0, 1, 1, 0]
    )[:, None]
    part = values[start : start + len(weight)]
    part[:, channels] = (1 - weight) * part[:, channels] + weight * size


def dropout(values, start, channels, size, length, rate, rng):
    values[start : start + length, channels] = rng.choice([0, np.nan])


def held(values, start, channels, size, length, rate, rng):
    values[start : start + length, channels] = values[start, channels]


def noise(values, start, channels, size, length, rate, rng):
    values[start : start + length, channels] += (
        size / 3 * rng.standard_normal((length, len(channels)))
    )


def pulses(values, start, channels, size, length, rate, rng):
    """Biphasic, on all channels, ten times a second."""
    half = max(rate // 5000, 1)
    for first in range(start, start + length, rate // 10):
        values[first : first + 2 * half] += size * np.repeat([-1, 1], half)[:, None]


def burst(values, start, channels, size, length, rate, rng):
    """Muscle, on all sites of an extracellular probe."""
    band = scipy.signal.butter(2, [100, 1500], "bandpass", fs=rate, output="sos")
    shared = scipy.signal.sosfilt(band, rng.standard_normal(length))
    values[start : start + length] += size / 10 * (shared / shared.std())[:, None]


KINDS = [glitch, pop, filtered_pop, box, step, saturation, dropout, held, noise, pulses, burst]


def spoiled(values, rate, seed):
    """A copy with one to three artefacts of random kind, size, length, place and channels."""
    rng, values, added = np.random.default_rng([seed, 1]), values.copy(), []
    usual = values[: 10 * rate].std()
    for _ in range(rng.integers(1, 4)):
        kind = rng.choice(KINDS if rate > 5000 else KINDS[:-1])
        size = rng.choice([-1, 1]) * usual * 10 ** rng.uniform(0.7, 3)
        length = max(round(rate * 10 ** rng.uniform(-2, 0.3)), 2)
        start, count = rng.integers(0, len(values) - 3 * rate), values.shape[1]
        channels = rng.permutation(count)[: rng.choice([1, 2, count])]
        kind(values, start, channels, size, length, rate, rng)
        added.append((kind.__name__, round(size / usual), length / rate, start / rate, channels))
    return values, added
