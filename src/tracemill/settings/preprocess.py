"""The `preprocess` section."""

from tracemill.settings.section import Section


class PreprocessSettings(Section):
    """Settings of `preprocess`."""
