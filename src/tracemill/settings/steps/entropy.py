"""The `entropy` section."""

from typing import Literal

from pydantic import Field, PositiveFloat

from tracemill.settings.base import SettingsModel
from tracemill.settings.steps.bands import BandChoice


class EntropySettings(SettingsModel):
    """Spectral entropy and band power of fixed windows."""

    window_s: PositiveFloat | None = None
    """Length of each window. Default: 2 s, or the nearest of 1, 2 or 5 times a power of ten that
    suits the rate and fits the segments."""
    overlap: float = Field(default=0.0, ge=0, le=0.95)
    """Share of a window that the next one repeats."""
    bands: BandChoice | None = None
    """Names (`[theta, alpha]`), names with edges in Hz (`{ripple: [150, 250]}`), equal widths
    (`{start_hz: 0, stop_hz: 3000, width_hz: 100}`) or log-spaced (`{per_octave: 3}`). Bands are
    cut at the Nyquist frequency. Default: octaves with edges at powers of two."""
    averages: int = Field(default=1, ge=1, le=256)
    """Half-overlapping periodograms averaged within each window, as in Welch's method."""
    taper: Literal["none", "hann"] | None = None
    """Taper of each periodogram. Default: `hann` for averages; for one periodogram `none`, but
    `hann` in the bands of a channel whose strong lines would leak."""
    detrend: bool = True
    """Take a cubic trend out of windows that drift, since drift would leak into every band."""
