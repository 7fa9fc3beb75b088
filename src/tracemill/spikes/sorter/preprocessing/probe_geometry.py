"""Which channels are sorted together, and which of them see the same spikes."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from tracemill.core.arrays import Floats, Indices, Mask
from tracemill.core.recording import Channel, Recording

NEAR_UM = 75.0
"""Sites further apart than this rarely both see a spike well above the noise."""


def channel_groups(recording: Recording, used: Mask) -> dict[str, Indices]:
    """The used channels of each tetrode or shank, by its name."""
    names = np.array([channel.group for channel in recording.channels])
    return {
        str(name): np.flatnonzero(used & (names == name)) for name in dict.fromkeys(names[used])
    }


def _place(channel: Channel) -> tuple[float, ...]:
    """Across and along the probe. One coordinate alone is a depth."""
    return (0.0, *(channel.position_um or (np.nan,))[:2])[-2:]


def site_positions(recording: Recording) -> Floats | None:
    """Positions in µm shaped (channel, 2), or None if any is missing or shared in its group."""
    places = np.array([_place(channel) for channel in recording.channels], np.float64)
    if not np.isfinite(places).all():
        return None
    groups = [channel.group for channel in recording.channels]
    return places if len(set(zip(groups, map(tuple, places), strict=True))) == len(places) else None


def adjacency(recording: Recording) -> Mask:
    """Whether two channels can see the same spike. With no positions, all in a group can."""
    names = np.array([channel.group for channel in recording.channels])
    positions = site_positions(recording)
    near = True if positions is None else cdist(positions, positions) <= NEAR_UM
    return (names[:, None] == names) & near


def centre_of_mass(amplitude: NDArray[np.floating], positions: Floats) -> Floats:
    """A place for each row of `amplitude` (row, site). Weak sites, mostly noise, do not count."""
    size = np.abs(amplitude)
    mass = np.maximum(size - 0.25 * size.max(axis=1, keepdims=True), 0)
    return mass @ positions / mass.sum(axis=1, keepdims=True)
