"""The channels of a spectral result: their coordinates, and which to use when not all fit."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.errors import InputError
from tracemill.quantities import quantity, text
from tracemill.recording import Recording
from tracemill.settings.section import suggestion


def channel_coordinates(recording: Recording) -> dict[str, xr.Variable]:
    """`channel`, the flag `primary`, and `channel_unit` if the units differ."""
    primary = np.isin(np.arange(len(recording.channels)), recording.primary)
    coordinates = {
        "channel": text("channel", recording.names, "channel name"),
        "primary": quantity("channel", primary, "1", "counts towards means over channels"),
    }
    units = [channel.unit for channel in recording.channels]
    if len(set(units)) > 1:
        coordinates["channel_unit"] = text("channel", units, "unit of the channel's signal")
    return coordinates


def evenly_spaced(count: int, at_most: int) -> NDArray[np.intp]:
    """Up to `at_most` of the indices below `count`, from the first to the last."""
    return np.rint(np.linspace(0, count - 1, min(count, at_most))).astype(np.intp)


def choose_channels(
    recording: Recording, names: Sequence[str] | None, at_most: int, setting: str
) -> NDArray[np.intp]:
    """The named channels; else all, or above `at_most` that many evenly spaced good ones."""
    known = recording.names
    if names is not None:
        for name in names:
            if name not in known:
                raise InputError(
                    f"{setting}: no channel is named '{name}'. {suggestion(name, known)}"
                )
        return np.array([known.index(name) for name in dict.fromkeys(names)], np.intp)
    if len(known) <= at_most:
        return np.arange(len(known))
    good = recording.primary
    return good[evenly_spaced(len(good), at_most)]


def chosen_coordinate(recording: Recording, dim: str, chosen: NDArray[np.intp]) -> xr.Variable:
    """The names of the channels at these indices, along `dim`."""
    return text(dim, np.array(recording.names)[chosen], "channel name")
