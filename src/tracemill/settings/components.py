"""The `components` section."""

from tracemill.settings.section import Section


class ComponentsSettings(Section):
    """Settings of `components`."""
