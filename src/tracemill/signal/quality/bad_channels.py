"""Which channels are flat or noisy, judged from a sample spread over the recording."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracemill.core.arrays import Array, Floats, Mask
from tracemill.core.recording import Recording, Samples, Span
from tracemill.dsp.periodogram import hann, tapered_fft
from tracemill.numerics.chunks import iter_chunks, subsample_chunks
from tracemill.numerics.robust_stats import MAD_PER_SD, valid_median

PIECES, PIECE_SAMPLES = 32, 512
"""The sample: enough pieces that a few artefacts do not move their median."""

NOISY_RATIO = 7.0
"""Working electrodes differ in their noise floor by a few times, most where muscles are near."""

LOUD_RATIO = 20.0
"""Brain signals differ more between sites than noise does. Beyond this lie hum and loose leads."""

SHARED = 0.6
"""A loud channel that correlates this well with an ordinary one lies near a source: it is good."""

TONAL_BINS, TONAL_POWER = 0.05, 0.9
"""With this much of its power in so few bins, a fast signal is a rhythm or a hum, and not noise."""

DEAD_AMPLITUDE, DEAD_NOISE = 0.02, 0.1
"""Even a site beside the reference has more than these shares of the usual amplitude and noise."""

FEWEST_PEERS, FEWEST_LOUD_PEERS = 3, 8
"""With fewer comparable channels, nothing says which is the odd one out. A handful of leads may
lie in very different places, so amplitude alone counts only in an array."""


@dataclass(frozen=True, eq=False)
class ChannelScreening:
    """A verdict for each channel, and its evidence.

    `noise` comes from the median second difference and `amplitude` from the median absolute
    deviation, so spikes and blinks move neither. Both read as the standard deviation of white
    noise, in the channel's unit. A ratio is to the median of the comparable channels, or NaN.
    A `constant` channel never varied in the sample; a `dead` one did, but hardly.
    """

    noise: Floats
    amplitude: Floats
    noise_ratio: Floats
    amplitude_ratio: Floats
    constant: Mask
    dead: Mask
    noisy: Mask

    @property
    def flat(self) -> Mask:
        return self.constant | self.dead

    @property
    def bad(self) -> Mask:
        return self.flat | self.noisy


def screening_spans(recording: Recording) -> list[Span]:
    return subsample_chunks(recording.spans(), PIECE_SAMPLES, PIECES)


def screen_channels(recording: Recording) -> ChannelScreening:
    """Screen the channels on a small sample. A channel with no valid sample counts as flat."""
    chunks = iter_chunks(recording, PIECE_SAMPLES, spans=screening_spans(recording))
    return screen_pieces(recording, [chunk.values() for chunk in chunks])


def screen_pieces(recording: Recording, pieces: Sequence[Samples]) -> ChannelScreening:
    """Screen the channels on pieces shaped (time, channel) that are already read."""
    traces = [np.where(np.isfinite(p), p, np.nan).T.copy() for p in pieces if len(p) > 2]
    noise, amplitude = _levels(traces, len(recording.channels))
    constant = np.isnan(noise)
    noise[constant] = amplitude[constant] = 0
    noise_ratio, amplitude_ratio = np.full((2, len(noise)), np.nan)
    noisy = np.zeros(len(noise), bool)
    for family in _families(recording):
        peers = family & ~constant
        if peers.sum() < FEWEST_PEERS:
            continue
        for ratio, level in ((noise_ratio, noise), (amplitude_ratio, amplitude)):
            ratio[family] = level[family] / (np.median(level[peers]) or np.nan)
        loud = (amplitude_ratio > LOUD_RATIO) & (peers.sum() >= FEWEST_LOUD_PEERS)
        rough = family & (noise_ratio > NOISY_RATIO)
        if rough.any():
            rough[rough] = _tonality([rows[rough] for rows in traces]) < TONAL_POWER
        suspect = rough | (family & loud)
        if suspect.any():
            noisy[suspect] = ~(_likeness(traces, suspect, peers & ~suspect) > SHARED)
    dead = (amplitude_ratio < DEAD_AMPLITUDE) & (noise_ratio < DEAD_NOISE) & (amplitude > 0)
    return ChannelScreening(noise, amplitude, noise_ratio, amplitude_ratio, constant, dead, noisy)


def _levels(traces: Sequence[Samples], n_channels: int) -> tuple[Array, Array]:
    """Noise and amplitude: medians over the traces (channel, time) in which a channel varies."""
    noises, amplitudes = np.full((2, n_channels, max(len(traces), 1)), np.nan)
    for index, rows in enumerate(traces):
        steps = np.diff(rows)
        live = (np.abs(steps) > 0).any(axis=1)
        noises[live, index] = valid_median(np.abs(np.diff(steps)))[live] / 6**0.5
        amplitudes[live, index] = valid_median(np.abs(rows - valid_median(rows)[:, None]))[live]
    return valid_median(noises) / MAD_PER_SD, valid_median(amplitudes) / MAD_PER_SD


def _families(recording: Recording) -> list[Mask]:
    """Only electrodes in one unit are comparable: sensors and microphones have their own scales."""
    if recording.kind == "generic":
        return []
    units = np.array([channel.unit for channel in recording.channels])
    neural = np.array([channel.role == "neural" for channel in recording.channels])
    return [neural & (units == unit) for unit in set(units[neural])]


def _tonality(traces: Sequence[Samples]) -> Floats:
    """For each channel, the usual share of its second difference's power in its strongest bins."""
    shares = []
    for rows in traces:
        bends = np.nan_to_num(np.diff(rows, 2))
        power = np.sort(np.abs(tapered_fft(bends, hann(bends.shape[1]))).astype(np.float64) ** 2)
        strongest = power[:, -math.ceil(TONAL_BINS * power.shape[1]) :].sum(axis=1)
        shares.append(strongest / np.where(strongest > 0, power.sum(axis=1), np.nan))
    return valid_median(np.transpose(shares))


def _likeness(traces: Sequence[Samples], suspect: Mask, ordinary: Mask) -> Floats:
    """For each suspect, the usual correlation of its steps with the likest ordinary channel's."""
    best = []
    for rows in traces:
        steps = np.nan_to_num(np.diff(rows)).astype(np.float64)
        sizes = np.linalg.norm(steps, axis=1, keepdims=True)
        steps /= np.where(sizes > 0, sizes, 1)
        best.append(np.abs(steps[suspect] @ steps[ordinary].T).max(axis=1, initial=0))
    return np.median(best, axis=0)
