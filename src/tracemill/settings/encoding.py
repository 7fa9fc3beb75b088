"""The `encoding` section."""

from tracemill.settings.section import Section


class EncodingSettings(Section):
    """Settings of `encoding`."""
