"""Recordings as preprocessing leaves them: with time excluded, missing or bridged."""

from dataclasses import replace

import numpy as np

from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording
from tracemill.report.elements import worst


def intervals(pairs):
    return Intervals.of(*np.reshape(np.array(list(pairs), float), (-1, 2)).T)


def screened(values, rate_hz, shared=(), own=None, bridged=(), takes=1):
    """`shared` and `bridged` list (start, stop) in seconds, and `own` such lists by channel."""
    values = np.array(values, np.float32).reshape(len(values), -1)
    time_s = (np.arange(len(values)) + 0.5) / rate_hz
    shared, bridged = intervals(shared), intervals(bridged)
    own = {channel: intervals(pairs) for channel, pairs in (own or {}).items()}
    line = bridged.contains(time_s)
    for column in values.T if bridged else ():
        column[line] = np.interp(time_s[line], time_s[~line], column[~line])
    values[shared.contains(time_s)] = np.nan
    for channel, lost in own.items():
        values[lost.contains(time_s), channel] = np.nan
    recording = Recording.from_arrays(np.split(values, takes), rate_hz, unit="µV", kind="field")
    channels = [
        replace(channel, excluded=own.get(index, Intervals()))
        for index, channel in enumerate(recording.channels)
    ]
    return replace(
        recording, channels=tuple(channels), excluded=shared, bridged=bridged, exclusion="auto"
    )


def scattered(rng, count, length_s, within_s):
    """Stretches that start on whole hundredths of a second."""
    starts = rng.uniform(0, within_s - length_s, count).round(2)
    return list(zip(starts, starts + length_s, strict=True))


def coloured(rng, count, channels, exponent=1.0):
    """Noise of unit variance whose power falls as the frequency to this `exponent`."""
    spectrum = np.fft.rfft(rng.standard_normal((count, channels)), axis=0)
    spectrum *= np.maximum(np.arange(len(spectrum)), 1)[:, None] ** (-exponent / 2)
    values = np.fft.irfft(spectrum, count, axis=0)
    return values / values.std(axis=0)


def verdict(section, result):
    """The section's worst level, and all its evidence."""
    found = list(section.SECTION.verdicts(result))
    return worst(one.level for one in found), " ".join(one.evidence for one in found)
