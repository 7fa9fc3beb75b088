"""Welch's coherence between each unit's spike counts and the field."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.core.arrays import Floats, Mask
from tracemill.core.variables import metric, quantity
from tracemill.errors import NotApplicable
from tracemill.responses.spike_field.locking import LOCKED_P
from tracemill.spectral.psd.coherence import coherence_threshold

OVERLAP_CORRELATION = 1 / 36
"""The squared correlation of half-overlapping Hann windows, which lowers their effective number."""


def coherence_variables(
    spectra: NDArray[np.complex128], windows: Floats, frequency: Floats, doubtful: Mask
) -> xr.Dataset:
    """`spectra` (unit, 4, frequency) are sums over so many `windows`. No peak is `doubtful`.

    They are the cross-spectrum, the field's and the spikes' power, and the product of those two.
    """
    cross, field_power, spike_power, product = spectra.transpose(1, 0, 2)
    windows = np.where(windows > 1, windows, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        coherence = np.abs(cross) ** 2 / (field_power.real * spike_power.real)
        # Where the field and the unit wax and wane together, fewer windows carry the estimate.
        evidence = np.fmin(coherence, np.abs(cross) ** 2 / (product.real * windows[:, None]))
    # Each window's mean was removed, so nothing is known at 0 Hz.
    coherence[:, 0] = coherence[np.isnan(windows)] = np.nan
    if not np.isfinite(coherence).any():
        raise NotApplicable(
            "Coherence needs two whole windows in which the field varies and a unit fires."
        )
    effective = windows / (1 + 2 * OVERLAP_CORRELATION * (windows - 1) / windows)
    threshold = coherence_threshold(effective)
    chance = np.maximum(1 - evidence, 0) ** (effective[:, None] - 1) * len(frequency)
    beyond = (chance < LOCKED_P) & ~doubtful & np.isfinite(coherence)
    clear = beyond.any(axis=1)
    height = np.where(beyond | ~clear[:, None], np.nan_to_num(coherence, nan=-1), -1)
    top = height.max(axis=1)
    top_hz = frequency[height.argmax(axis=1)]
    peak_hz = np.where(clear, top_hz, np.nan)
    best, dims = (top + clear).argmax(), ("unit", "frequency")
    return xr.Dataset(
        {
            "spike_field_coherence": quantity(
                dims, coherence.astype("f4"), "1", "squared coherence"
            ),
            "spike_field_phase": quantity(
                dims, np.angle(cross).astype("f4"), "rad", "field's phase at spikes; 0 is its peak"
            ),
            "spike_field_threshold": quantity("unit", threshold, "1", "95% level at one frequency"),
            "spike_field_peak": quantity("unit", peak_hz, "Hz", "peak of coherence, beyond chance"),
            "peak_coherence": metric(top[best], "1", "greatest spike-field coherence"),
            "peak_coherence_hz": metric(top_hz[best], "Hz", "its frequency"),
        },
        {"frequency": quantity("frequency", frequency, "Hz", "frequency")},
    )
