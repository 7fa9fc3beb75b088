"""The `report` section."""

from typing import Literal

from pydantic import Field

from tracemill.settings.base import SettingsModel


class ReportSettings(SettingsModel):
    """Settings of `report`."""

    formats: list[Literal["png", "svg", "pdf"]] = Field(default=["png"])
    """File types saved in `figures/`. PNG is always saved, because the page is made of it."""

    dpi: int = Field(default=125, ge=50, le=600)
    """Pixels to the inch in PNG files, and in the images within SVG and PDF files."""
