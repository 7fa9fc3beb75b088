"""BrainVision. MNE reads the samples; the markers are read here, for the dates of their pauses."""

import re
from bisect import bisect_right
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import mne

from tracemill.core.recording import Event, Recording
from tracemill.errors import InputError
from tracemill.io.assemble.retime import end_of
from tracemill.io.assemble.timestamps import written_date
from tracemill.io.discovery.formats import Streams
from tracemill.io.discovery.sidecars import brainvision_files
from tracemill.io.limits import MAX_EVENTS, MAX_TABLE_BYTES, refuse_past
from tracemill.io.read_errors import Notes, incomplete_copy, whole_records
from tracemill.io.readers.eeg.via_mne import raw_recording
from tracemill.io.text.decoding import read_text
from tracemill.settings.sheet import Row

MARKER = re.compile(r"(?m)^Mk\d+=([^,\n]*),([^,\n]*),(\d+),(\d*)(?:,(-?\d*))?(?:,(\d{20}))?")
"""A type, a description, a sample from 1, a length, a channel from 1 or 0 for all, and a date."""
SAMPLE_BYTES = {"short": 2, "int": 4, "single": 4}
SHORTEST_PAUSE_S = 0.05
"""The dates come from the computer's clock, which does not resolve less."""


def read(path: Path, row: Row) -> Streams:
    files = brainvision_files(path)
    if "Data" not in files:
        raise InputError(f"{path} names no `DataFile`. Is it a BrainVision header?")
    overrides = {"data_fname": files["Data"].absolute(), "marker_fname": False}
    raw = mne.io.read_raw_brainvision(path, overrides=overrides, verbose="error")
    notes = _size_notes(raw, read_text(path), files["Data"])
    events, dates = list[Event](), dict[int, datetime]()
    if "Marker" in files and files["Marker"].is_file():
        events, dates = _markers(files["Marker"], raw)
    elif "Marker" in files:
        notes += (f"{files['Marker'].name} is missing, so there are no markers.",)
    recording = _paused(raw_recording(raw, events, "BrainVision", path), dates)
    return {"": replace(recording, notes=(*notes, *recording.notes), start_time=dates.get(0))}


def _size_notes(raw: Any, header: str, samples: Path) -> Notes:
    if re.search("(?i)DataFormat=ASCII", header):
        return ()
    frame, size = raw.info["nchan"] * SAMPLE_BYTES[raw.orig_format], samples.stat().st_size
    points = re.search(r"(?m)^DataPoints=(\d+)", header)
    stated = int(points[1]) * frame if points else None
    _, notes = whole_records(samples, size, frame, stated)
    if notes and size < (stated or size + 1) and "=VECTORIZED" in header:
        raise incomplete_copy(samples, "its channels lie end to end, and the last is cut short")
    return notes


def _markers(path: Path, raw: Any) -> tuple[list[Event], dict[int, datetime]]:
    """The events, and the date of each sample at which recording began or went on."""
    text = read_text(path, MAX_TABLE_BYTES)
    refuse_past(MAX_EVENTS, text.count("\nMk"), "markers", path, "Is it the right file?")
    events, dates, rate_hz = [], {}, raw.info["sfreq"]
    for kind, words, number, length, channel, stamp in MARKER.findall(text):
        sample, label = int(number) - 1, f"{kind}/{words}".replace(r"\1", ",")
        event = Event(sample / rate_hz, int(length or 0) / rate_hz, label)
        if kind == "New Segment" and (
            date := written_date(f"{stamp[:8]}T{stamp[8:14]}.{stamp[14:]}")
        ):
            dates[sample] = date
        if kind == "Bad Interval":
            names = raw.ch_names[int(channel) - 1 : int(channel)] if int(channel or 0) > 0 else []
            columns = tuple(("channel", name) for name in names)
            event = replace(event, label=f"BAD_{words or 'interval'}", columns=columns)
        if sample < raw.n_times:
            events.append(event)
    return events, dates


def _paused(recording: Recording, dates: dict[int, datetime]) -> Recording:
    """Move each segment, with its events, to the time at which recording went on."""
    rate_hz, segments, shifts_s = recording.rate_hz, [recording.segments[0]], [0.0]
    for first, segment in zip(recording.first_samples[1:], recording.segments[1:], strict=True):
        start_s = end_of(segments[-1], rate_hz)
        if first in dates and 0 in dates:
            dated_s = (dates[first] - dates[0]).total_seconds()
            start_s = dated_s if dated_s - start_s >= SHORTEST_PAUSE_S else start_s
        segments.append(replace(segment, start_s=start_s))
        shifts_s.append(start_s - segment.start_s)
    starts_s = (recording.starts_s[1:] - 0.5 / rate_hz).tolist()

    def moved(event: Event) -> Event:
        last_s = event.onset_s + max(event.duration_s - 1 / rate_hz, 0)
        early_s, late_s = (shifts_s[bisect_right(starts_s, at)] for at in (event.onset_s, last_s))
        duration_s = event.duration_s + late_s - early_s
        return replace(event, onset_s=event.onset_s + early_s, duration_s=duration_s)

    return replace(recording, segments=tuple(segments), events=tuple(map(moved, recording.events)))
