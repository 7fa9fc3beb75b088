"""Which channels are flat or noisy, judged from a sample spread over the recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracemill.recording import Recording, Samples, Span
from tracemill.signal.chunks import iter_chunks, spread_sample

PIECES, PIECE_SAMPLES = 32, 512
"""The sample: enough pieces that a few artefacts do not move their median."""

NOISY_RATIO = 6.0
"""Working electrodes differ in their noise floor by a few times, most where muscles are near."""

LOUD_RATIO = 20.0
"""Brain signals differ more between sites than noise does. Beyond this lie hum and loose leads."""

DEAD_RATIO = 0.02
"""Even a site beside the reference carries more of the usual amplitude than this."""

FEWEST_PEERS = 3
"""With fewer comparable channels, nothing says which one is the odd one out."""

MAD_PER_SIGMA = 0.6745


@dataclass(frozen=True, eq=False)
class Screening:
    """A verdict for each channel, and its evidence.

    `noise` comes from the median step between samples and `amplitude` from the median absolute
    deviation, so spikes and blinks move neither. Both read as the standard deviation of white
    noise, in the channel's unit. A ratio is to the median of the comparable channels, or NaN.
    """

    noise: NDArray[np.float64]
    amplitude: NDArray[np.float64]
    noise_ratio: NDArray[np.float64]
    amplitude_ratio: NDArray[np.float64]
    constant: NDArray[np.bool_]

    @property
    def dead(self) -> NDArray[np.bool_]:
        """Channels that vary, but by a tiny share of what the others do."""
        return (self.amplitude_ratio < DEAD_RATIO) & (self.amplitude > 0)

    @property
    def flat(self) -> NDArray[np.bool_]:
        return self.constant | self.dead

    @property
    def noisy(self) -> NDArray[np.bool_]:
        return (self.noise_ratio > NOISY_RATIO) | (self.amplitude_ratio > LOUD_RATIO)

    @property
    def bad(self) -> NDArray[np.bool_]:
        return self.flat | self.noisy


def screening_spans(recording: Recording) -> list[Span]:
    return spread_sample(recording.spans(), PIECE_SAMPLES, PIECES)


def screen_channels(recording: Recording) -> Screening:
    """Screen the channels on a small sample. A channel with no valid sample counts as flat."""
    chunks = iter_chunks(recording, PIECE_SAMPLES, spans=screening_spans(recording))
    return screen_pieces(recording, [chunk.values() for chunk in chunks])


def screen_pieces(recording: Recording, pieces: Sequence[Samples]) -> Screening:
    """Screen the channels on pieces shaped (time, channel) that are already read."""
    shape = (len(recording.channels), max(len(pieces), 1))
    noises, amplitudes = np.full(shape, np.nan), np.full(shape, np.nan)
    for index, piece in enumerate(pieces):
        if len(piece) < 2:
            continue
        rows = np.ascontiguousarray(np.where(np.isfinite(piece), piece, np.nan).T)
        steps = np.abs(np.diff(rows))
        live = (steps > 0).any(axis=1)
        noises[live, index] = valid_median(steps)[live] / (MAD_PER_SIGMA * 2**0.5)
        deviations = np.abs(rows - valid_median(rows)[:, None])
        amplitudes[live, index] = valid_median(deviations)[live] / MAD_PER_SIGMA
    noise, amplitude = valid_median(noises), valid_median(amplitudes)
    constant = np.isnan(noise)
    noise[constant] = amplitude[constant] = 0
    ratios = (_ratio_to_peers(recording, level, constant) for level in (noise, amplitude))
    return Screening(noise, amplitude, next(ratios), next(ratios), constant)


def _ratio_to_peers(
    recording: Recording, level: NDArray[np.float64], constant: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Only electrodes in one unit are comparable: sensors and microphones have their own scales."""
    ratio = np.full(len(level), np.nan)
    if recording.kind == "generic":
        return ratio
    units = np.array([channel.unit for channel in recording.channels])
    neural = np.array([channel.role == "neural" for channel in recording.channels])
    for unit in set(units[neural]):
        family = neural & (units == unit)
        peers = level[family & ~constant]
        if len(peers) >= FEWEST_PEERS and (usual := np.median(peers)) > 0:
            ratio[family] = level[family] / usual
    return ratio


def valid_median(rows: NDArray[Any]) -> NDArray[Any]:
    """The median of each row's values that are not NaN, else NaN.

    NumPy sorts with vector instructions, which is several times faster than its `nanmedian`.
    """
    ordered = np.sort(rows, axis=1)
    count = np.full(len(rows), rows.shape[1])
    gappy = np.isnan(ordered[:, -1])
    count[gappy] -= np.isnan(ordered[gappy]).sum(axis=1)
    index = np.arange(len(rows))
    return (ordered[index, (count - 1) // 2] + ordered[index, count // 2]) / 2
