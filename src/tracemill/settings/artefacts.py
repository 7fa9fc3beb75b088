"""The `artefacts` section."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from tracemill.settings.base import SettingsModel


class Blank(SettingsModel):
    """Stimulation to blank before any filter."""

    events: tuple[str, ...] = Field(min_length=1)
    """The event types that mark a pulse, in any letter case."""
    window_ms: tuple[float, float] = (-0.5, 2.0)
    """Start and end of what is blanked, from each event's onset."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.window_ms[0] >= self.window_ms[1]:
            raise ValueError("window_ms must give the start before the end, as in [-0.5, 2].")
        return self


class ArtefactsSettings(SettingsModel):
    """Which time is left out of every step."""

    exclude: Literal["auto", "marked", "none"] = "auto"
    """`auto` leaves out what cannot be signal, and what you or the file mark as bad. `marked`
    leaves out only the latter, and `none` analyses everything. All three list what is found."""
    blank: Blank | None = None
    """Stimulation pulses to blank, by their events. Plain pulses are found without this."""

    @field_validator("exclude", mode="before")
    @classmethod
    def _nothing(cls, given: object) -> object:
        return "none" if given is False else given
