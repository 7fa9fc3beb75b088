"""The `report` section."""

from tracemill.settings.section import Section


class ReportSettings(Section):
    """Settings of `report`."""
