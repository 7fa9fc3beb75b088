"""The channel table that BIDS keeps beside a recording."""

from dataclasses import replace
from pathlib import Path

from tracemill.core.recording import Recording
from tracemill.io.discovery.file_sets import bids_table
from tracemill.io.text.table import read_table
from tracemill.settings.vocabulary import Role

ROLE_OF_TYPE: dict[str, Role] = {
    **dict.fromkeys(("EEG", "ECOG", "SEEG", "DBS", "LFP", "AP", "BB", "HP", "MUA"), "neural"),
    **dict.fromkeys(("EOG", "HEOG", "VEOG"), "eog"),
    "ECG": "ecg",
    "TRIG": "digital",
    "SYNC": "digital",
}


def with_channel_table(stream: Recording, path: Path) -> Recording:
    """Roles from `*_channels.tsv`. Channels that it marks as bad are not analysed."""
    tables = bids_table(path, "channels")
    if not tables:
        return stream
    table = read_table(tables[0], expect=("name", "type", "units", "status"))
    listed = {entry.get("name"): entry for entry in table.to_dict("records")}
    channels, bad = [], []
    for channel in stream.channels:
        entry = listed.get(channel.name, {})
        kind, role = entry.get("type", "").upper(), channel.role
        if kind not in ("", "N/A") and not kind.startswith("MEG"):
            role = ROLE_OF_TYPE.get(kind, "auxiliary")
        if entry.get("status", "").lower() == "bad":
            role = "auxiliary"
            bad.append(channel.name)
        channels.append(replace(channel, role=role))
    notes = (f"Left out, since the BIDS table marks them bad: {', '.join(bad)}.",) if bad else ()
    return replace(stream, channels=tuple(channels), notes=stream.notes + notes)
