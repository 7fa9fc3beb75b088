"""The `entropy` section."""

from tracemill.settings.section import Section


class EntropySettings(Section):
    """Settings of `entropy`."""
