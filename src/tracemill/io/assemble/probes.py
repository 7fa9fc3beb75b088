"""Probe geometry, from a probeinterface file or from a recording's own metadata."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tracemill.core.recording import Channel, Recording
from tracemill.errors import InputError
from tracemill.io.read_errors import reading
from tracemill.io.text.table import require_file
from tracemill.settings.sheet import Row

MICRONS_IN = {"um": 1.0, "mm": 1e3, "m": 1e6}


def with_probe(recording: Recording, rows: Sequence[Row]) -> Recording:
    """The recording with the positions and groups of the rows' `probe`, if they name one.

    Contacts are wired by their device channel index, which counts the file's channels; an unwired
    probe takes the neural channels in order. Neural channels with no contact become auxiliary.
    """
    paths = sorted({row.probe for row in rows if row.probe})
    if not paths:
        return recording
    if len(paths) > 1:
        raise InputError(f"One session has the probes {' and '.join(paths)}. Keep one.")
    import probeinterface

    path = Path(paths[0])
    require_file(path)
    with reading(path):
        probes = probeinterface.read_probeinterface(path).probes
    stored = recording.stored_channels or recording.channels
    placed = {channel.name: channel for channel in place_channels(stored, probes, path)}
    channels = []
    for channel in recording.channels:
        site = placed[channel.name]
        role = "auxiliary" if channel.role == "neural" and not site.position_um else channel.role
        channels.append(replace(channel, role=role, position_um=site.position_um, group=site.group))
    return replace(recording, channels=tuple(channels))


def place_channels(
    channels: Sequence[Channel], probes: Sequence[Any], source: object
) -> tuple[Channel, ...]:
    """Give channels the positions (µm) and shanks of probeinterface probes' contacts."""
    result = [replace(channel, position_um=None) for channel in channels]
    neural = [index for index, channel in enumerate(channels) if channel.role == "neural"]
    n_contacts = sum(probe.get_contact_count() for probe in probes)
    is_wired = all(probe.device_channel_indices is not None for probe in probes)
    if is_wired:
        wiring = np.concatenate([probe.device_channel_indices for probe in probes]).tolist()
    else:
        wiring = neural if n_contacts == len(neural) else list(range(n_contacts))
    if max(wiring) >= len(channels) or not (is_wired or n_contacts in (len(neural), len(channels))):
        raise InputError(
            f"{source} has {n_contacts} contacts, which do not fit the recording's "
            f"{len(channels)} channels. Check its `device_channel_indices`."
        )
    wired = iter(wiring)
    for number, probe in enumerate(probes):
        positions = probe.contact_positions * MICRONS_IN[probe.si_units]
        shanks = [""] * len(positions) if probe.shank_ids is None else probe.shank_ids
        for position, shank, index in zip(positions.tolist(), shanks, wired, strict=False):
            parts = [str(number)] * (len(probes) > 1) + [str(shank)] * bool(shank)
            if index >= 0:
                group = "-".join(parts) or "0"
                result[index] = replace(result[index], position_um=tuple(position), group=group)
    return tuple(result)


def on_neuropixels(
    channels: Sequence[Channel], probe: Any, source: object, *, is_lf: bool
) -> tuple[Channel, ...]:
    """Place channels, and note how late each is sampled while it waits for its shared converter."""
    placed = list(place_channels(channels, [probe], source))
    order, facts = probe.contact_annotations.get("adc_sample_order"), probe.annotations
    if order is None or not facts.get("num_channels_per_adc"):
        return tuple(placed)
    # A probe with a separate LF band spends one more conversion on it in each AP sample.
    slots = facts["num_channels_per_adc"] + bool(facts.get("lf_sample_frequency_hz") and not is_lf)
    sites = [index for index, channel in enumerate(placed) if channel.position_um]
    wiring = sites if probe.device_channel_indices is None else probe.device_channel_indices
    for index, turn in zip(wiring, order, strict=True):
        placed[index] = replace(placed[index], delay_samples=float(turn / slots))
    return tuple(placed)
