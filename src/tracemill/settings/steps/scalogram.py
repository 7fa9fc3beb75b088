"""The `scalogram` section."""

import re
from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from tracemill.settings.base import SettingsModel

DEFAULT_WAVELET = "cmor1.5-1.0"

_POSITIVE = r"(?=[\d.]*[1-9])\d+(\.\d+)?"
CONTINUOUS_WAVELET = re.compile(
    rf"mexh|morl|(gaus|cgau)[1-8]|(cmor|shan|fbsp[1-9]\d*-){_POSITIVE}-{_POSITIVE}"
)


def wavelet_name(given: str) -> str:
    """The name as PyWavelets spells it, checked without importing PyWavelets."""
    name = given.strip().lower()
    if not CONTINUOUS_WAVELET.fullmatch(name):
        raise ValueError(
            f"'{given}' is not a continuous wavelet of PyWavelets. Use cmorB-C, shanB-C or "
            "fbspM-B-C with numbers for the capitals (as in cmor1.5-1.0), mexh, morl, "
            "gaus1 to gaus8, or cgau1 to cgau8."
        )
    return name


class ScalogramSettings(SettingsModel):
    """Wavelet amplitude against time, and around events."""

    wavelet: str = DEFAULT_WAVELET
    """A continuous wavelet, named as in PyWavelets."""
    start_hz: PositiveFloat | None = None
    """Lowest frequency. Default: 0.5 Hz, kept 6 to 9 octaves below the highest, or higher if the
    segments are too short for that."""
    stop_hz: PositiveFloat | None = None
    """Highest frequency, below Nyquist. Default: 80% of Nyquist."""
    per_octave: int = Field(default=8, ge=1, le=1024)
    """Frequencies in each octave, at least."""
    bin_s: PositiveFloat | None = None
    """Length of each time bin, rounded to whole samples. Default: whatever gives 128 to 2,048
    bins, the fewer the more channels there are."""
    before_s: NonNegativeFloat | None = None
    """How far event-locked averages reach before each onset. Default: as `epochs.window_s`, else
    half of `after_s`."""
    after_s: PositiveFloat | None = None
    """How far they reach after it. Default: as `epochs.window_s`, else the events' median
    duration, from 1 to 10 s."""
    baseline_s: tuple[float, float] | None = None
    """Start and end of the baseline, relative to the onset. Default: `epochs.baseline_s`, else
    all the time before it."""

    _known_wavelet = field_validator("wavelet")(wavelet_name)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start_hz and self.stop_hz and self.start_hz > self.stop_hz:
            raise ValueError("start_hz must not lie above stop_hz.")
        if self.baseline_s and self.baseline_s[0] >= self.baseline_s[1]:
            raise ValueError("baseline_s must start before it ends, as in [-0.5, -0.1].")
        return self
