"""The `channels` section."""

from tracemill.settings.section import Section


class ChannelSettings(Section):
    """Settings of `channels`."""
