"""What follows a fault: a level that has jumped, and the amplifier's slow way back from it."""

import numpy as np

from tracemill.core.arrays import Array, Floats, Indices
from tracemill.core.recording import Segment
from tracemill.dsp.fill_missing import bridge_missing
from tracemill.numerics.robust_stats import valid_median

HORIZON_S = 16.0
"""A decay is followed this far. What is left by then is taken out as a constant."""

FLUCTUATION_S = 0.5
"""The signal's own fluctuation is measured on this time before a fault."""

PROBE = 512
"""A long bin is represented by this many samples at its centre, so little is read at any rate."""

NEGLIGIBLE, NEGLIGIBLE_S = 0.5, 0.125
"""A tail ends where it is this share of the signal's own fluctuation. A slow one ends sooner, where
it moves by that in this time, since every window's mean is taken out."""

FAR_BINS = 4
"""The last bins, from a quarter of the reach on, give the level far from a fault."""


def log_means(
    segment: Segment, channels: Indices, origin: int, reach: int
) -> tuple[Floats, Floats]:
    """Means over bins that grow by half an octave from `origin`; backwards if `reach` is negative.

    Gives the bins' centres in samples, and means shaped (bin, channel). Between such means the
    brain's 1/f noise moves about equally at every scale.
    """
    count = abs(reach)
    edges = np.unique(
        np.r_[0, np.minimum(2 ** np.arange(0, np.log2(count) + 0.5, 0.5), count).astype(int)]
    )
    part = segment.select(channels)

    def read(first: int, last: int) -> Array:
        ends = (origin + first, origin + last) if reach > 0 else (origin - last, origin - first)
        bridge_missing(values := part.read(*ends))
        return values[:: np.sign(reach)]

    near = edges[: np.searchsorted(edges, 8 * PROBE, "right")]
    means = [np.add.reduceat(read(0, near[-1]), near[:-1], dtype=float) / np.diff(near)[:, None]]
    centres = (edges[1:] + edges[:-1] - 1) / 2
    for centre in centres[len(near) - 1 :].astype(int).tolist():
        last = min(centre + PROBE // 2, count)
        means.append(read(last - PROBE, last).mean(axis=0, dtype=float)[None])
    return centres, np.concatenate(means)


def follow_decay(
    segment: Segment,
    channels: Indices,
    ends: tuple[int, int],
    room: tuple[int, int],
    jump: Floats,
    rate_hz: float,
) -> tuple[int, Floats]:
    """How many samples after a fault are spoilt, and each channel's offset that lasts beyond them.

    The fault lies between `ends`, with `room` clean samples on each side. One time constant is
    fitted to the return of all channels from their `jump`, by its increments.
    """
    horizon = round(HORIZON_S * rate_hz)
    ago, before = log_means(segment, channels, ends[0], -min(room[0], horizon))
    lags, after = log_means(segment, channels, ends[1], min(room[1], horizon))
    moves = np.abs(np.diff(before[: max(np.sum(ago < FLUCTUATION_S * rate_hz), 8)], axis=0))
    fluctuation = np.fmax(valid_median(moves.T), np.abs(jump) * 1e-5)

    constants = np.r_[np.inf, 2 ** np.arange(np.log2(8 * horizon), -1, -0.25)]
    shapes = np.diff(np.exp(-lags / constants[:, None]))
    weights = jump / fluctuation**2
    course = np.diff(after, axis=0) @ weights / (jump @ weights)
    constant = constants[np.argmin(np.sum((shapes - course) ** 2, axis=1))]
    excess = np.max(np.abs(jump) / fluctuation) / NEGLIGIBLE
    excess *= min(1, NEGLIGIBLE_S * rate_hz / constant)
    samples = min(constant * np.log(excess), horizon) if excess > 1 else 0

    # A jump back to where the channel lay long before is the end of a fault, not the start of one.
    left = jump * np.exp(-samples / constant)
    lasting = valid_median(after[-FAR_BINS:].T) - valid_median(before[-FAR_BINS:].T)
    lasts = (np.abs(left) > np.abs(jump) / 2) & (lasting / jump > 1 / 2)
    return int(np.ceil(samples)), np.where(lasts, left, 0)
