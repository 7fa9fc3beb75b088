"""The `classify` section."""

from tracemill.settings.section import Section


class ClassifySettings(Section):
    """Settings of `classify`."""
