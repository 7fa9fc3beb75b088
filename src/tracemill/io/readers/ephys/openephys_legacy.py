"""Open Ephys's `.continuous` files. Each experiment in the folder is a take.

neo reads the headers. The records are sliced here, because neo fills gaps
with zeros and does not tell rising edges from falling ones.
"""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from natsort import natsorted
from neo.rawio import openephysrawio as legacy

from tracemill.core.recording import Channel, Event, Recording, Scale
from tracemill.errors import InputError
from tracemill.io.annotations.ttl import paired_edges
from tracemill.io.assemble.timestamps import record_clock
from tracemill.io.discovery.file_sets import files_ending
from tracemill.io.discovery.formats import Streams
from tracemill.io.readers.ephys.channel_files import load_records, open_records, shared_fields
from tracemill.io.readers.generic.binary import type_limits
from tracemill.settings.sheet import Row

TTL = 3
"""The type of event that is an edge on a digital line."""
FILE_NAME = re.compile(r"\d+_(?:.*?_)??([A-Za-z]*\d+)(_\d+)?")
"""The processor, perhaps a stream, the channel, and from the second experiment on its number."""
ENDING = re.compile(r"_\d+$")
IN_VOLTS = re.compile(r"(ADC|AUX)\d")
MESSAGE = re.compile(r"(?m)^(\d+),? (?!Software time|Processor: |Start Time)(.+)$")


def read(path: Path, row: Row) -> Streams:
    experiments: dict[str, dict[Path, str]] = defaultdict(dict)
    for file in natsorted(files_ending(path, ".continuous"), key=_electrodes_first):
        named = FILE_NAME.fullmatch(file.stem)
        name, ending = named.groups("") if named else (file.stem, "")
        experiments[ending][file] = name
    takes = [_experiment(path, experiments[ending], ending) for ending in natsorted(experiments)]
    whole = takes[0]
    for number, take in enumerate(takes[1:], 1):
        if take.channels != whole.channels or take.rate_hz != whole.rate_hz:
            raise InputError(
                f"The experiments in {path} differ in channels or rate. Give each its own folder."
            )
        last = whole.segments[-1]
        shift_s = last.start_s + last.n_samples / whole.rate_hz - take.segments[0].start_s
        segments = (replace(s, start_s=s.start_s + shift_s, take=number) for s in take.segments)
        events = (replace(event, onset_s=event.onset_s + shift_s) for event in take.events)
        whole = replace(
            whole, segments=(*whole.segments, *segments), events=(*whole.events, *events)
        )
    return {"": whole}


def _electrodes_first(file: Path) -> tuple[bool, str]:
    return bool(IN_VOLTS.search(file.stem)), file.stem


def _experiment(folder: Path, names: dict[Path, str], ending: str) -> Recording:
    files = list(names)
    headers = [legacy.read_file_header(file) for file in files]
    layout = np.dtype(legacy.continuous_dtype)
    records = [open_records(file, layout, legacy.HEADER_SIZE) for file in files]
    (stamps,) = shared_fields(files, records, "timestamp")
    rate_hz, counts = float(headers[0]["sampleRate"]), np.full(len(stamps), legacy.RECORD_SIZE)
    clock = record_clock(stamps / rate_hz, counts, rate_hz, files[0])
    channels = tuple(Channel(n, unit="V" if IN_VOLTS.search(n) else "uV") for n in names.values())
    gain = np.array([float(header["bitVolts"]) for header in headers])
    scale = Scale(gain, np.zeros(len(files)), type_limits("int16", len(files)))
    segments = clock.segments(partial(load_records, records, np.cumsum([0, *counts])), scale)
    own = [f for f in files_ending(folder, ".events") if "".join(ENDING.findall(f.stem)) == ending]
    events = tuple(event for file in own for event in _events(file, rate_hz))
    return Recording(channels, clock.rate_hz, segments, events, notes=clock.notes)


def _events(path: Path, rate_hz: float) -> list[Event]:
    if path.name.startswith("messages"):
        found = MESSAGE.findall(path.read_text("utf-8", "replace"))
        return [Event(int(stamp) / rate_hz, 0.0, text.strip(" \0")) for stamp, text in found]
    marks = open_records(path, np.dtype(legacy.events_dtype), legacy.HEADER_SIZE)[:]
    edges = marks[marks["event_type"] == TTL]
    codes = (edges["chan_id"].astype(int) + 1) * np.where(edges["event_id"], 1, -1)
    return paired_edges((edges["timestamp"] / rate_hz).tolist(), codes.tolist(), "TTL")
