"""The tables of channels and electrodes that BIDS keeps beside a recording."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from tracemill.core.recording import Recording
from tracemill.io.assemble.channel_roles import marked_bad, site_position
from tracemill.io.discovery.sidecars import bids_electrodes, bids_table
from tracemill.io.read_errors import reading
from tracemill.io.text.decoding import read_text
from tracemill.io.text.numbers import to_numbers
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
    """Roles and bad channels from `*_channels.tsv`, and positions from `*_electrodes.tsv`."""
    tables = bids_table(path, "channels")
    if not tables:
        return _with_electrodes(stream, path)
    table = read_table(tables[0], expect=("name", "type", "units", "status"))
    listed = {entry.get("name", ""): entry for entry in table.to_dict("records")}
    channels = []
    for channel in stream.channels:
        kind = listed.get(channel.name, {}).get("type", "").upper()
        is_typed = kind not in ("", "N/A") and not kind.startswith("MEG") and not channel.bad
        role = ROLE_OF_TYPE.get(kind, "auxiliary") if is_typed else channel.role
        channels.append(replace(channel, role=role))
    bad = [name for name, entry in listed.items() if entry.get("status", "").lower() == "bad"]
    stream = marked_bad(replace(stream, channels=tuple(channels)), bad, "the BIDS table")
    return _with_electrodes(stream, path)


def _with_electrodes(stream: Recording, path: Path) -> Recording:
    files = bids_electrodes(path)
    if not files:
        return stream
    table = read_table(files[0], expect=("name", "x", "y", "z"))
    with reading(files[1]):
        system = json.loads(read_text(files[1]))
        units = [unit for key, unit in system.items() if key.endswith("EEGCoordinateUnits")]
    if not units or not {"name", "x", "y"} <= set(table):
        return stream
    axes = [to_numbers(table[axis], files[0], ".") for axis in "xyz" if axis in table]
    # A grid of electrodes may have no depth.
    places = np.transpose([axis for axis in axes if not np.isnan(axis).all()])
    sites = {
        name: site_position(place, str(units[0]))
        for name, place in zip(table["name"], places, strict=False)
    }
    if not any(map(sites.get, stream.names)):
        return stream
    channels = (replace(one, position_um=sites.get(one.name)) for one in stream.channels)
    return replace(stream, channels=tuple(channels))
