"""Which channels are flat, noisy or unlike all others, judged from a sample of the recording."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from tracemill.core.arrays import Array, Floats, Mask
from tracemill.core.recording import Recording, Samples, Span
from tracemill.dsp.fill_missing import bridge_missing
from tracemill.dsp.periodogram import hann, tapered_fft
from tracemill.numerics.chunks import iter_chunks, subsample_chunks
from tracemill.numerics.robust_stats import MAD_PER_SD, valid_median
from tracemill.settings.vocabulary import MICROVOLT

PIECES, PIECE_SAMPLES = 32, 512
"""The sample: enough pieces that a few artefacts do not move their median."""

SAMPLE_VALUES, FEWEST_PIECES = 1 << 24, 12
"""A probe of hundreds of sites gets fewer pieces, to keep the sample within this size."""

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


SMOOTHING = (4, 24)
"""The rhythms of a field lie between its means over these numbers of samples."""

AGREE, AGREE_FEW, AGREEING_SHARE = 0.7, 0.9, 3 / 8
"""Channels normally agree if this share of them correlate with another by the first figure, or by
the second where they are few."""

UNRELATED = 0.2
"""Where channels normally agree, a working one correlates at least this well with some other."""

SWAMPED, SWAMPED_RATIO = 0.4, 4.0
"""One that correlates under the first figure with its drift and hum left in, and has this many
times the usual amplitude, is swamped by them."""

QUIET_RATIO = 0.5
"""An unrelated site with under this share of the usual noise hears only its amplifier."""

CAMP_SHARE = 0.25
"""If this share of the channels lie far from the rest, numbers do not say which are healthy."""

LIVE_MICROVOLTS = (0.3, 300.0)
"""The standard deviation of a working electrode lies in this range."""


@dataclass(frozen=True, eq=False)
class ChannelScreening:
    """What a sample says of each channel.

    `noise` comes from the median second difference and `amplitude` from the median absolute
    deviation, so spikes and blinks move neither. Both read as the standard deviation of white
    noise, in the channel's unit. A ratio is to the usual comparable channel, or NaN. `agreement` is
    the field's best correlation with another channel's.

    A `dead` channel hardly varies, and a `noisy` one has a high noise floor. `loud` and `unrelated`
    ones spoil the field alone. `doubtful` ones are far louder than many others, and are kept.
    """

    noise: Floats
    amplitude: Floats
    noise_ratio: Floats
    amplitude_ratio: Floats
    agreement: Floats
    dead: Mask
    noisy: Mask
    loud: Mask
    unrelated: Mask
    doubtful: Mask

    @property
    def bad_in_spike_band(self) -> Mask:
        return self.dead | self.noisy | (self.amplitude == 0)


def sample_pieces(
    recording: Recording, spans: Sequence[Span] | None = None, count: int = PIECES
) -> list[Samples]:
    """Pieces shaped (time, channel), spread over `spans`. Fast signals get longer ones."""
    length = (
        PIECE_SAMPLES * _field_step(recording.rate_hz) // 4 if recording.kind == "spikes" else 0
    )
    length = max(length, PIECE_SAMPLES)
    count = min(count, max(SAMPLE_VALUES // (length * len(recording.channels)), FEWEST_PIECES))
    chosen = subsample_chunks(spans or recording.spans(), length, count)
    pieces = [chunk.values() for chunk in iter_chunks(recording, length, spans=chosen)]
    for piece in pieces:
        piece[np.isinf(piece)] = np.nan
    return pieces


def screen_pieces(recording: Recording, pieces: Sequence[Samples]) -> ChannelScreening:
    """Screen the channels on `sample_pieces`. One that never varies there has levels of 0."""
    traces = [piece[:PIECE_SAMPLES].T.copy() for piece in pieces if len(piece) > 2]
    noise, amplitude = _levels(traces, len(recording.channels))
    varies = ~np.isnan(noise)
    noise[~varies] = amplitude[~varies] = 0
    noise_ratio, amplitude_ratio, agreement = np.full((3, len(noise)), np.nan)
    noisy, loud, unrelated, doubtful = np.zeros((4, len(noise)), bool)
    for unit, family in _families(recording).items():
        peers = family & varies
        if peers.sum() < FEWEST_PEERS:
            continue
        whole, rhythms = field_correlations(pieces, peers, _field_step(recording.rate_hz))
        likeness = np.maximum(whole, rhythms)
        agreement[peers] = likeness.max(axis=1)
        usual = peers.copy()
        usual[peers], doubtful[peers] = _usual(noise[peers], amplitude[peers], likeness, unit)
        for ratio, level in ((noise_ratio, noise), (amplitude_ratio, amplitude)):
            ratio[family] = (
                level[family] / (np.median(level[usual]) or np.nan) if usual.any() else np.nan
            )
        noisy |= family & (noise_ratio > NOISY_RATIO)
        if (rough := noisy & family).any():
            noisy[rough] = _tonality([rows[rough] for rows in traces]) < TONAL_POWER
        loud |= family & (amplitude_ratio > LOUD_RATIO) & (peers.sum() >= FEWEST_LOUD_PEERS)
        if (suspect := family & (noisy | loud)).any():
            shares = np.zeros_like(suspect)
            shares[suspect] = _likeness(traces, suspect, peers & ~suspect) > SHARED
            noisy, loud = noisy & ~shares, loud & ~shares
        agreeing = agreement[peers] > (AGREE if peers.sum() >= FEWEST_LOUD_PEERS else AGREE_FEW)
        if agreeing.sum() >= max(AGREEING_SHARE * peers.sum(), FEWEST_PEERS):
            swamped = (whole.max(axis=1) < SWAMPED) & (amplitude_ratio[peers] > SWAMPED_RATIO)
            unrelated[peers] = swamped | (agreement[peers] < UNRELATED)
    dead = (amplitude_ratio < DEAD_AMPLITUDE) & (noise_ratio < DEAD_NOISE) & (amplitude > 0)
    dead &= ~(agreement > AGREE)
    dead |= unrelated & (noise_ratio < QUIET_RATIO) & (amplitude_ratio < QUIET_RATIO)
    doubtful &= ~(noisy | loud | unrelated) & ~dead.any()
    return ChannelScreening(
        noise,
        amplitude,
        noise_ratio,
        amplitude_ratio,
        agreement,
        dead,
        noisy,
        loud,
        unrelated,
        doubtful,
    )


def _field_step(rate_hz: float) -> int:
    """Means of this many samples hold the field, at about 1 kHz."""
    return int(np.clip(rate_hz // 1000, 1, 32))


def _usual(noise: Floats, amplitude: Floats, likeness: Floats, unit: str) -> tuple[Mask, Mask]:
    """The channels that set the usual level, and those that are far louder than many others.

    Where the channels fall into two camps, the healthy one is that whose members agree, else that
    of a plausible size, else the larger. Noisy channels are commoner than dead ones, so the louder
    camp needs two thirds. If nothing tells, none is compared.
    """
    ordered = np.sort(noise)
    fewest = max(math.ceil(CAMP_SHARE * len(noise)), 2)
    gaps = (ordered[1:] / np.where(ordered > 0, ordered, np.inf)[:-1])[
        fewest - 1 : len(noise) - fewest
    ]
    if not len(gaps) or gaps.max() < NOISY_RATIO:
        return np.ones(len(noise), bool), np.zeros(len(noise), bool)
    louder = noise > ordered[fewest - 1 + gaps.argmax()]
    camps, (lowest, highest) = (~louder, louder), LIVE_MICROVOLTS
    for healthy in (
        [np.median(likeness[np.ix_(camp, camp)].max(axis=1)) > SHARED for camp in camps],
        [unit == MICROVOLT and lowest < np.median(amplitude[camp]) < highest for camp in camps],
        [louder.mean() < 1 / 2, louder.mean() > 2 / 3],
    ):
        if sum(healthy) == 1:
            return camps[int(healthy[1])], louder & (gaps.max() > LOUD_RATIO)
    return np.zeros(len(noise), bool), louder


def field_correlations(pieces: Sequence[Samples], channels: Mask, step: int) -> Floats:
    """The size of each pair's mean correlation over the pieces, with 0 on the diagonal.

    It is given for the field whole, and for its rhythms: the field less drift and fast noise. Two
    unrelated drifts correlate in any one piece, but with either sign, so their mean is small.
    """
    count = channels.sum()
    total, counts = np.zeros((2, count, count), np.float32), np.zeros((count, count), np.float32)
    for piece in pieces:
        if (length := len(piece) // step) < 2 * SMOOTHING[1]:
            continue
        rows = piece[: length * step].reshape(length, step, -1).mean(axis=1)[:, channels]
        bridge_missing(rows)
        rows -= rows.mean(axis=0)
        fast, slow = (uniform_filter1d(rows, width, axis=0) for width in SMOOTHING)
        varies = (np.ptp(rows, axis=0) > 0).astype(np.float32)
        for sums, view in zip(total, (rows, fast - slow), strict=True):
            view = view * varies / np.maximum(np.linalg.norm(view, axis=0), np.finfo("f4").tiny)
            sums += view.T @ view
        counts += np.outer(varies, varies)
    return np.abs(total) / np.maximum(counts, 1) * (1 - np.eye(count))


def _levels(traces: Sequence[Samples], n_channels: int) -> tuple[Array, Array]:
    """Noise and amplitude: medians over the traces (channel, time) in which a channel varies."""
    noises, amplitudes = np.full((2, n_channels, max(len(traces), 1)), np.nan)
    for index, rows in enumerate(traces):
        steps = np.diff(rows)
        live = (np.abs(steps) > 0).any(axis=1)
        noises[live, index] = valid_median(np.abs(np.diff(steps)))[live] / 6**0.5
        amplitudes[live, index] = valid_median(np.abs(rows - valid_median(rows)[:, None]))[live]
    return valid_median(noises) / MAD_PER_SD, valid_median(amplitudes) / MAD_PER_SD


def _families(recording: Recording) -> dict[str, Mask]:
    """Only electrodes in one unit are comparable: sensors and microphones have their own scales."""
    if recording.kind == "generic":
        return {}
    units = np.array([channel.unit for channel in recording.channels])
    neural = np.array([channel.role == "neural" for channel in recording.channels])
    return {unit: neural & (units == unit) for unit in set(units[neural])}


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
