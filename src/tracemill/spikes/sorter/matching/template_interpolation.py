"""How templates change: with the probe's drift if it drifts, else with time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from tracemill.core.arrays import Floats, Floats32

KNOT_UM, KNOT_S, MOST_KNOTS = 5.0, 300.0, 16
"""A waveform is close to linear over this much drift, or over this much time with none."""

KRIGING_UM, KRIGING_NUGGET = 22.0, 0.003
"""The length over which a spike's field is smooth, and the share of it that is not."""


@dataclass(frozen=True, eq=False)
class TemplateInterpolator:
    """A template is held at `n_knots` knots, and is linear between them.

    A state is a place among the knots, from 0 to `n_knots` - 1; `states` gives it at `times_s`.
    With drift, `to_knot` (knot, channel, channel) predicts a white waveform at each knot from the
    one at no drift, and `from_knot` does the reverse.
    """

    n_knots: int
    times_s: Floats
    states: Floats
    to_knot: Floats32 | None = None
    from_knot: Floats32 | None = None

    @classmethod
    def of_time(cls, times_s: Floats) -> Self:
        """Knots evenly spread over the recorded time, given evenly spread moments of it."""
        n_knots = int(min(1 + np.ptp(times_s) // KNOT_S, MOST_KNOTS))
        return cls(n_knots, times_s, np.linspace(0, n_knots - 1, len(times_s)))

    @classmethod
    def of_drift(
        cls, times_s: Floats, drift_um: Floats, positions: Floats, whitening: Floats32
    ) -> Self:
        n_knots = int(min(2 + np.ptp(drift_um) // KNOT_UM, MOST_KNOTS))
        knots_um = np.linspace(drift_um.min(), drift_um.max(), n_knots)
        nugget = KRIGING_NUGGET * np.eye(len(positions))
        sources = np.linalg.solve(_kernel(positions, 0) + nugget, np.linalg.inv(whitening))
        to_knot, from_knot = (
            np.array(
                [whitening @ (_kernel(positions, um) + nugget) @ sources for um in shifts], "f4"
            )
            for shifts in (knots_um, -knots_um)
        )
        states = np.interp(drift_um, knots_um, np.arange(n_knots))
        return cls(n_knots, times_s, states, to_knot, from_knot)

    def state(self, time_s: ArrayLike) -> Floats:
        return np.interp(np.asarray(time_s), self.times_s, self.states)

    def weights(self, state: ArrayLike) -> Floats32:
        """The share of each knot in each state, shaped (..., knot)."""
        apart = np.abs(np.asarray(state)[..., None] - np.arange(self.n_knots))
        return np.maximum(1 - apart, 0).astype(np.float32)


def _kernel(positions: Floats, shift_um: float) -> Floats:
    """The Matérn covariance between the field once it has moved along the probe, and before."""
    apart = cdist(positions - (0, shift_um), positions) / KRIGING_UM
    return (1 + apart) * np.exp(-apart)
