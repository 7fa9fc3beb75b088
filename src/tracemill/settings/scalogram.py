"""The `scalogram` section."""

from tracemill.settings.section import Section


class ScalogramSettings(Section):
    """Settings of `scalogram`."""
