"""Finding the mains line in a spectrum."""

import numpy as np
import xarray as xr
from scipy.special import gammainccinv

from tracemill.core.arrays import Floats
from tracemill.core.variables import metric
from tracemill.errors import NotApplicable

MAINS_HZ = (50.0, 60.0)
LINE_HZ, FLANK_HZ = 1.0, 6.0
"""How far from its nominal frequency the line may lie, and how far its flanks reach."""

COARSEST_HZ = 2.5
"""With wider bins, a line at 50 Hz leaks into the floor of one at 60."""

WEAKEST = 2.0
"""A line that does not double the density is of no concern, however sure it is."""

FALSE_ALARM = 1e-5
"""For one bin against a known floor. Several bins and an estimated floor make it about 1e-3."""


def describe_mains(
    frequency: Floats, psd: Floats, averages: int, unit: str
) -> dict[str, xr.Variable]:
    """The mains frequency and its strength, from a density that is the mean of `averages`."""
    if len(frequency) < 2 or frequency[1] > COARSEST_HZ:
        raise NotApplicable("The segments are too short to resolve a mains line.")
    lines = {mains: measure_line(frequency, psd, mains) for mains in MAINS_HZ}
    lines = {mains: line for mains, line in lines.items() if np.isfinite(line[0])}
    if not lines:
        raise NotApplicable("The signal has no power around 50 or 60 Hz.")
    mains = max(lines, key=lambda mains: lines[mains][0])
    ratio, rms = lines[mains]
    chance = gammainccinv(averages, FALSE_ALARM) / gammainccinv(averages, 0.5)
    if ratio < max(WEAKEST, chance):
        raise NotApplicable("No line stands out at 50 or 60 Hz.")
    return {
        "mains_hz": metric(mains, "Hz", "mains frequency"),
        "mains_db": metric(10 * np.log10(ratio), "dB", "raw mains peak over its surroundings"),
        "mains_rms": metric(rms, unit, "RMS of the raw mains line"),
    }


def measure_line(frequency: Floats, psd: Floats, line_hz: float) -> tuple[float, float]:
    """A line's peak over the floor beside it, and its RMS. NaN where that cannot be measured.

    The floor is the higher of the two flanks, so that a slope is not taken for a peak.
    """
    if len(frequency) < 2:
        return np.nan, np.nan
    distance, step = frequency - line_hz, frequency[1]
    inner = max(LINE_HZ, 1.5 * step)
    line = psd[np.abs(distance) <= inner]
    reach = max(FLANK_HZ, inner + 2 * step)
    flanks = [psd[(side > inner) & (side <= reach)] for side in (distance, -distance)]
    if not all(map(len, flanks)) or not (floor := max(map(np.median, flanks))) > 0:
        return np.nan, np.nan
    return float(line.max() / floor), float(np.sqrt(max((line - floor).sum(), 0) * step))
