"""Cells that lock to a field or do not, and whose waveforms leak into it."""

import numpy as np
import scipy.signal

from tracemill.core.recording import Recording
from tracemill.responses.compute import compute_encoding
from tracemill.simulate.spike_trains import merged

FINE_HZ, FIELD_HZ = 5000, 1000
LAG_MS = np.arange(-25, 1000) / 5
AFTER_MS = np.maximum(LAG_MS, 0)
TROUGH = -np.exp(-0.5 * (LAG_MS / 0.25) ** 2)
TAILS = {
    "none": 0 * TROUGH,
    "short": TROUGH + 0.3 * (1 - np.exp(-AFTER_MS / 0.5)) * np.exp(-AFTER_MS / 4),
    "long": TROUGH + 0.2 * (1 - np.exp(-AFTER_MS / 2)) * np.exp(-AFTER_MS / 30),
    "hump": TROUGH + 0.25 * np.exp(-0.5 * ((LAG_MS - 8) / 3) ** 2),
    "arch": TROUGH + 0.15 * np.sin(np.pi * np.minimum(AFTER_MS / 20, 1)),
    "cut": TROUGH + 0.15 * np.exp(-AFTER_MS / 8) * (LAG_MS > 0.5) * (LAG_MS < 15),
}


def background(rng, seconds, sd=30.0):
    """A field whose power falls as 1/f² above 5 Hz, over white noise."""
    white = rng.standard_normal((2, seconds * FIELD_HZ))
    slow = scipy.signal.lfilter([1], [1, -0.97], white[0])
    return sd * (slow / slow.std() + 0.05 * white[1])


def rhythm(rng, seconds, low_hz, high_hz):
    """The analytic signal of noise in a band, whose real part has a deviation of 1."""
    sos = scipy.signal.butter(2, (low_hz, high_hz), "bandpass", fs=FIELD_HZ, output="sos")
    wave = scipy.signal.sosfiltfilt(sos, rng.standard_normal(seconds * FIELD_HZ))
    return scipy.signal.hilbert(wave / wave.std())


def fire(rng, drive, rate_hz):
    """Poisson times at a rate in proportion to `drive`, which is sampled like the field."""
    counts = rng.poisson(drive / drive.mean() * rate_hz / FIELD_HZ)
    samples = np.repeat(np.arange(len(drive)), counts)
    return np.sort(np.abs(samples + rng.uniform(-0.5, 0.5, len(samples)))) / FIELD_HZ


def locked_train(rng, analytic, kappa, phase=0.0, rate_hz=10):
    return fire(rng, np.exp(kappa * np.cos(np.angle(analytic) - phase)), rate_hz)


def free_train(rng, seconds, kind):
    """A train that knows nothing of the field."""
    steady = np.ones(seconds * FIELD_HZ)
    if kind == "bursty":
        firsts = fire(rng, steady, 3)
        bursts = firsts[:, None] + np.cumsum(rng.uniform(0.003, 0.008, (len(firsts), 6)), axis=1)
        times = np.sort(bursts[np.arange(6) < rng.geometric(0.35, len(firsts))[:, None]])
    elif kind == "refractory":
        times = np.cumsum(0.015 + rng.gamma(4, 0.01, 30 * seconds))
    elif kind == "rhythmic":
        times = locked_train(rng, rhythm(rng, seconds, 6.5, 7.5), 2)
    elif kind == "changing":
        levels = rng.lognormal(0, 1.5, 12)
        times = fire(rng, np.interp(np.linspace(0, 11, len(steady)), range(12), levels), 8)
    else:
        times = fire(rng, steady, 10)
    return times[times < seconds - 0.001]


def leak(rng, seconds, times, waveform):
    """Waveforms that vary by 15% in size, brought to the field's rate by a zero-phase filter."""
    sizes = rng.lognormal(0, 0.15, len(times))
    pulses = np.bincount(np.rint(times * FINE_HZ).astype(int), sizes, seconds * FINE_HZ)
    fine = scipy.signal.oaconvolve(pulses, waveform)[25 : 25 + seconds * FINE_HZ]
    return scipy.signal.resample_poly(fine, 1, FINE_HZ // FIELD_HZ)


def encode(trains, field, settings=None):
    recording = Recording.from_arrays(field, FIELD_HZ, kind="spikes")
    return compute_encoding(merged(trains), None, settings, field=recording)
