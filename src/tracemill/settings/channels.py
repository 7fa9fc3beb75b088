"""The `channels` section."""

from tracemill.settings.base import SettingsModel


class ChannelSettings(SettingsModel):
    """Which channels to use, and as what.

    Every entry is a channel's name or a pattern such as `A-0*`, in any letter case. An entry that
    fits no channel of a session is noted, so that one config can serve different montages.
    """

    pick: tuple[str, ...] = ()
    """Analyse only these channels. Empty: all neural, EOG and ECG channels."""
    drop: tuple[str, ...] = ()
    """Leave these channels out altogether."""
    neural: tuple[str, ...] = ()
    """Treat these as the signal of interest, whatever their header or name says."""
    eog: tuple[str, ...] = ()
    """Treat these as eye channels: kept, but out of references and decompositions."""
    ecg: tuple[str, ...] = ()
    """Treat these as heart channels: kept, but out of references and decompositions."""
    stimulus: tuple[str, ...] = ()
    """Treat these as the stimulus, where the sheet names none."""
    digital: tuple[str, ...] = ()
    """Treat these as trigger lines, whose edges become events."""
    auxiliary: tuple[str, ...] = ()
    """Treat these as auxiliary: listed, and not analysed."""
