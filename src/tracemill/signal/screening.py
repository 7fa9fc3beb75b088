"""Which channels are flat, empty or noisy, judged from a sample spread over the recording."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tracemill.recording import Recording
from tracemill.signal.chunks import iter_chunks, spread_sample

PIECES, PIECE_SAMPLES = 32, 512
"""The sample: enough pieces that a few artefacts do not move their median."""

NOISY_RATIO = 5.0
"""Working electrodes of one array differ in their noise floor by up to about three times."""


@dataclass(frozen=True, eq=False)
class Screening:
    """A verdict for each channel, and its evidence. `noise` is in the channel's unit."""

    noise: NDArray[np.float64]
    noise_ratio: NDArray[np.float64]
    flat: NDArray[np.bool_]
    noisy: NDArray[np.bool_]

    @property
    def bad(self) -> NDArray[np.bool_]:
        return self.flat | self.noisy


def screen_channels(recording: Recording) -> Screening:
    """Screen the channels on a small sample. A channel with no valid sample counts as flat."""
    spans = spread_sample(recording.spans(), PIECE_SAMPLES, PIECES)
    pieces = [chunk.values() for chunk in iter_chunks(recording, PIECE_SAMPLES, spans=spans)]
    steps = np.abs(np.concatenate([np.diff(piece, axis=0) for piece in pieces]))
    flat = ~(steps > 0).any(axis=0)
    noise = np.zeros(len(flat))
    noise[~flat] = np.nanmedian(steps[:, ~flat], axis=0) / 0.954
    typical = np.median(noise[~flat]) if (~flat).sum() > 2 else 0
    ratio = noise / typical if typical else np.ones(len(flat))
    return Screening(noise, ratio, flat, (ratio > NOISY_RATIO) & (recording.kind != "generic"))
