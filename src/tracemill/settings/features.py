"""The `features` section."""

from tracemill.settings.section import Section


class FeaturesSettings(Section):
    """Settings of `features`."""
