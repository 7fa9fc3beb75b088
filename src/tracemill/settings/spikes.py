"""The `spikes` section."""

from tracemill.settings.section import Section


class SpikesSettings(Section):
    """Settings of `spikes`."""
