"""The sites of a probe, from probeinterface's JSON, Kilosort's JSON or `.mat`, or a `.prb`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tracemill.errors import InputError
from tracemill.io.assemble.channel_roles import MICRONS_IN
from tracemill.io.assemble.prb import assigned
from tracemill.io.limits import MAX_CHANNELS, refuse_past
from tracemill.io.read_errors import reading, require_file
from tracemill.io.readers.generic.containers import list_variables, whole
from tracemill.io.text.decoding import read_text


class Site(NamedTuple):
    """`channel` counts the file's channels from 0. It is -1 for none, and None if not stated."""

    channel: int | None
    position_um: tuple[float, ...] | None
    group: str


def read_sites(path: Path) -> list[Site]:
    require_file(path)
    with reading(path):
        if path.suffix.lower() == ".prb":
            sites = _prb_sites(assigned(path, "channel_groups"), path)
        elif path.suffix.lower() == ".mat":
            sites = _kilosort_sites({k: whole(v) for k, v in list_variables(path).items()}, path)
        elif "probes" in (content := json.loads(read_text(path))):
            import probeinterface

            sites = sites_of(probeinterface.ProbeGroup.from_dict(content).probes)
        else:
            sites = _kilosort_sites(content, path)
    wired = [site.channel for site in sites if site.channel is not None and site.channel >= 0]
    places = [value for site in sites for value in site.position_um or ()]
    if not sites or len(set(wired)) < len(wired) or not np.isfinite(places).all():
        raise InputError(f"{path} must give each channel once, with a finite place. Correct it.")
    return sites


def sites_of(probes: Sequence[Any]) -> list[Site]:
    """The contacts of probeinterface's probes. Each shank of each probe is a group."""
    sites = []
    for number, probe in enumerate(probes):
        positions = (probe.contact_positions * MICRONS_IN[probe.si_units]).tolist()
        shanks = [""] * len(positions) if probe.shank_ids is None else probe.shank_ids
        wiring = probe.device_channel_indices
        wiring = [None] * len(positions) if wiring is None else wiring.tolist()
        for channel, position, shank in zip(wiring, positions, shanks, strict=True):
            parts = [str(number)] * (len(probes) > 1) + [str(shank)] * bool(shank)
            sites.append(Site(channel, tuple(position), "-".join(parts) or "0"))
    return sites


def _kilosort_sites(content: Mapping[str, Any], path: Path) -> list[Site]:
    """In JSON the channels count from 0. MATLAB's count from 1, and say which are connected."""
    is_matlab = path.suffix.lower() == ".mat"
    keys = ("chanMap", "xcoords", "ycoords") if is_matlab else ("chanMap", "xc", "yc")
    if missing := [key for key in keys if key not in content]:
        raise InputError(
            f"{path} has no `{missing[0]}`. A probe is probeinterface's JSON, Kilosort's JSON "
            "or channel map, or a `.prb`."
        )
    channels, x, y = (np.ravel(content[key]).astype(float).tolist() for key in keys)
    shanks = np.ravel(content.get("kcoords", np.zeros(len(x)))).tolist()
    connected = np.ravel(content.get("connected", np.ones(len(x)))).tolist()
    if len({len(column) for column in (channels, x, y, shanks, connected)}) > 1:
        raise InputError(f"{path}: its lists differ in length. Give each site one entry in each.")
    return [
        Site(int(channel) - is_matlab, (across, up), f"{shank:g}")
        for channel, across, up, shank, is_on in zip(channels, x, y, shanks, connected, strict=True)
        if is_on
    ]


def _prb_sites(groups: Mapping[Any, Any], path: Path) -> list[Site]:
    """A group's geometry is by channel number, or a list in the order of its channels."""
    sites: list[Site] = []
    for name, group in groups.items():
        channels, places = group["channels"], group.get("geometry") or {}
        refuse_past(MAX_CHANNELS, len(sites) + len(channels), "sites", path, "Is it a probe?")
        if not isinstance(places, dict):
            places = (
                dict(zip(channels, places, strict=False))
                if len(places) == len(channels)
                else dict(enumerate(places))
            )
        for channel in channels:
            if places and len(places.get(channel, ())) not in (2, 3):
                raise InputError(f"{path} gives no x and y for channel {channel}. Add them.")
            position = tuple(map(float, places[channel])) if places else None
            sites.append(Site(int(channel), position, str(name)))
    return sites
