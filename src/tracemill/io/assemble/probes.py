"""Probe geometry, from a probe's file or from a recording's own metadata."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracemill.core.recording import Channel, Recording
from tracemill.errors import InputError
from tracemill.io.assemble.probe_files import Site, read_sites, sites_of
from tracemill.settings.sheet import Row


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
    stored = recording.stored_channels or recording.channels
    wired = _wired(stored, read_sites(Path(paths[0])), paths[0])
    sites = {stored[index].name: site for index, site in wired.items()}
    channels = []
    for channel in recording.channels:
        if site := sites.get(channel.name):
            channels.append(replace(channel, position_um=site.position_um, group=site.group))
        else:
            role = "auxiliary" if channel.role == "neural" else channel.role
            channels.append(replace(channel, role=role, position_um=None))
    return replace(recording, channels=tuple(channels))


def place_channels(
    channels: Sequence[Channel], probes: Sequence[Any], source: object
) -> tuple[Channel, ...]:
    """Give channels the positions (µm) and shanks of probeinterface probes' contacts."""
    result = [replace(channel, position_um=None) for channel in channels]
    for index, site in _wired(channels, sites_of(probes), source).items():
        result[index] = replace(result[index], position_um=site.position_um, group=site.group)
    return tuple(result)


def _wired(channels: Sequence[Channel], sites: list[Site], source: object) -> dict[int, Site]:
    """Each site by the index of its channel. Channels that are marked bad have sites too."""
    neural = [index for index, one in enumerate(channels) if one.role == "neural" or one.bad]
    wiring = [site.channel for site in sites if site.channel is not None]
    fits = len(wiring) == len(sites) or len(sites) in (len(neural), len(channels))
    if len(wiring) < len(sites):
        wiring = neural if len(sites) == len(neural) else list(range(len(sites)))
    if not fits or max(wiring) >= len(channels):
        raise InputError(
            f"{source} has {len(sites)} contacts, which do not fit the recording's "
            f"{len(channels)} channels. Check the channels that it wires them to, counted from 0."
        )
    return {index: site for index, site in zip(wiring, sites, strict=True) if index >= 0}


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
