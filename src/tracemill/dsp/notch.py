"""Notch filters that do not ring at a segment's ends.

A mirror image breaks the phase of a hum, and a narrow notch would ring on that for seconds. So the
hum is fitted near each end and carried on in phase, and only the rest is mirrored.
"""

from collections.abc import Mapping

import numpy as np
import scipy  # it loads `signal` on first use, which spares `check` a second

from tracemill.core.arrays import Array, Floats
from tracemill.core.recording import Samples
from tracemill.dsp.padding import mirrored
from tracemill.dsp.sosfiltfilt import settling_samples, zero_phase

FEWEST_PERIODS = 3
"""In less time than this, a hum cannot be told from the signal under it."""


class Notches:
    """One second-order notch for each centre in `widths_hz`, run in both directions."""

    def __init__(self, widths_hz: Mapping[float, float], rate_hz: float) -> None:
        designs = (
            scipy.signal.iirnotch(hz, hz / width, rate_hz) for hz, width in widths_hz.items()
        )
        self.sos = np.array([np.concatenate(design) for design in designs])
        self.margin = settling_samples(self.sos)
        self._cycles = np.array(list(widths_hz)) / rate_hz
        self._fitted = min(round(rate_hz / min(widths_hz.values())), self.margin)
        self._outside = self._waves(np.arange(-self.margin, 0))

    def apply(self, values: Samples, lead: int, trail: int) -> None:
        """Filter finite `values` (time, channel) in place, as `zero_phase` does."""
        if min(lead, trail) >= self.margin:
            zero_phase(values, self.sos, lead, trail, exact=True)
            return
        before = self._continued(values) if lead < self.margin else values[:0]
        after = self._continued(values[::-1])[::-1] if trail < self.margin else values[:0]
        padded = np.ascontiguousarray(np.concatenate([before, values, after]))
        zero_phase(padded, self.sos, self.margin, self.margin, exact=True)
        values[:] = padded[len(before) :][: len(values)]

    def _continued(self, values: Samples) -> Samples:
        """The `margin` rows that would come before `values`."""
        rows = mirrored(values, -self.margin, 0)
        count = min(self._fitted, len(values))
        if count * self._cycles.min() < FEWEST_PERIODS or count < 4 * (len(self._cycles) + 1):
            return rows
        near = np.arange(count)
        # The level and slope are fitted too, or a drift would leak into the hum.
        basis = np.column_stack([self._waves(near), np.ones(count), near / count])
        weights = np.cos(np.pi / 2 * near / count)[:, None]
        departures = values[:count] - values[0]
        hum = np.linalg.lstsq(basis * weights, departures * weights, rcond=1e-3)[0][:-2]
        inside = self._waves(np.arange(min(self.margin, len(values)))) @ hum
        rows += self._outside @ hum - mirrored(inside, -self.margin, 0)
        return rows

    def _waves(self, samples: Array) -> Floats:
        phases = 2 * np.pi * np.outer(samples, self._cycles)
        return np.hstack([np.cos(phases), np.sin(phases)])
