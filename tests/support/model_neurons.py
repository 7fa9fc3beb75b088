"""Simulated neurons whose filters and nonlinearities are known."""

import numpy as np
import scipy.signal

from tracemill.core.spike_trains import SpikeTrains

RATE_HZ = 100
LAGS = 16


def biphasic():
    """A unit-length filter, oldest lag first."""
    age = np.arange(LAGS)[::-1]
    weights = np.sin(age / 2) * np.exp(-age / 5)
    return weights / np.linalg.norm(weights)


def filtered(frames, weights):
    """The drive at each frame, for weights shaped as `frames` is, oldest lag first."""
    frames, weights = frames.reshape(len(frames), -1), weights.reshape(len(weights), -1)
    return sum(
        scipy.signal.lfilter(w[::-1], 1, x) for w, x in zip(weights.T, frames.T, strict=True)
    )


def fire(rates_hz, rng):
    """Poisson spikes at random times within their frames."""
    frames = np.repeat(np.arange(len(rates_hz)), rng.poisson(rates_hz / RATE_HZ))
    return SpikeTrains(np.sort(frames + rng.uniform(0, 0.99, len(frames))) / RATE_HZ)


def population(*trains):
    time_s = np.concatenate([train.time_s for train in trains])
    unit = np.repeat(np.arange(len(trains)), [len(train.time_s) for train in trains])
    order = np.argsort(time_s)
    return SpikeTrains(time_s[order], unit[order])


def cosine(found, true):
    found, true = np.ravel(found), np.ravel(true)
    return found @ true / (np.linalg.norm(found) * np.linalg.norm(true))
