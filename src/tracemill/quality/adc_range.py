"""The converter's range, and how much of it the signal really used."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from tracemill.core.arrays import Floats
from tracemill.core.recording import Recording, Samples
from tracemill.core.variables import metric, quantity

FLOAT32_BITS = 24

SEARCHED_VALUES = 1 << 20
"""The smallest step is sought among about this many values, of all channels together."""


def bits_used(extremes: Samples, pieces: Sequence[Samples]) -> Floats:
    """log2 of the levels between each channel's extremes, at the smallest step in the pieces."""
    stride = sum(piece.size for piece in pieces) // SEARCHED_VALUES + 1
    ordered = np.concatenate([extremes, *(piece[::stride] for piece in pieces)]).T.copy()
    ordered.sort(axis=1)
    with np.errstate(invalid="ignore"):
        gaps = np.diff(ordered)
    step = np.where(gaps > 0, gaps, np.inf).min(axis=1)
    span = np.nan_to_num(extremes[1].astype(np.float64) - extremes[0])
    return np.minimum(np.log2(span / step + 1), FLOAT32_BITS)


def describe_converter(
    recording: Recording, extremes: Samples, bits: Floats
) -> dict[str, xr.Variable]:
    """The values reached and, where every file states them, the converter's limits."""
    unit, primary = recording.unit, recording.primary
    variables = {
        "raw_min": quantity("channel", extremes[0], unit, "lowest raw value"),
        "raw_max": quantity("channel", extremes[1], unit, "highest raw value"),
        "channel_bits": quantity("channel", bits, "bit", "bits really used"),
        "bits_used": metric(float(np.median(bits[primary])), "bit", "bits really used, median"),
    }
    scales = {segment.scale for segment in recording.segments}
    stated = [(scale, scale.limits) for scale in scales if scale.limits is not None]
    if len(stated) < len(scales):
        return variables
    ends = np.concatenate([(limits - scale.offset) * scale.gain for scale, limits in stated])
    low, high = ends.min(axis=0), ends.max(axis=0)
    levels = np.max([np.ptp(limits, axis=0) for _, limits in stated], axis=0) + 1
    if not (np.isfinite(levels) & (high > low))[primary].all():
        return variables
    used = np.median(np.nan_to_num(extremes[1] - extremes[0])[primary] / (high - low)[primary])
    variables |= {
        "converter_min": quantity("channel", low, unit, "lowest value the converter can give"),
        "converter_max": quantity("channel", high, unit, "highest value the converter can give"),
        "range_used": metric(float(used), "1", "share of the converter's range used, median"),
    }
    # Floating-point files state limits of ±1, which say nothing of the converter's resolution.
    if levels[primary].min() > 3:
        depth = float(np.log2(np.median(levels[primary])))
        variables["converter_bits"] = metric(depth, "bit", "bits that the converter offers")
    return variables
