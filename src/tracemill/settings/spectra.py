"""The `spectra` section."""

from tracemill.settings.section import Section


class SpectraSettings(Section):
    """Settings of `spectra`."""
