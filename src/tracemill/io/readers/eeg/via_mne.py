"""BrainVision, EEGLAB, FIF and other EEG formats, through MNE."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.io.constants import FIFF
from numpy.typing import NDArray

from tracemill.core.recording import Channel, Event, Recording, Scale, Segment, array_loader
from tracemill.errors import InputError
from tracemill.io.assemble.timestamps import Clock
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import time_major
from tracemill.io.read_errors import reading
from tracemill.settings.sheet import Row
from tracemill.settings.vocabulary import UNKNOWN_UNIT, Role

TITLES = {".vhdr": "BrainVision", ".set": "EEGLAB", ".gz": "FIF", ".mff": "EGI"}
ROLE_OF_TYPE: dict[str, Role] = {
    **dict.fromkeys(("eeg", "seeg", "ecog", "dbs", "mag", "grad", "csd"), "neural"),
    "eog": "eog",
    "ecg": "ecg",
    "stim": "digital",
}
UNITS = {
    FIFF.FIFF_UNIT_V: "V",
    FIFF.FIFF_UNIT_T: "T",
    FIFF.FIFF_UNIT_T_M: "T/m",
    FIFF.FIFF_UNIT_S: "S",
    FIFF.FIFF_UNIT_CEL: "°C",
}
JOINT = re.compile(r"(?i)((edge|bad) )?boundary|new segment.*")
"""Marks of places where data were cut out or recording paused, for a time that is not given."""
SKIPPED = "BAD_ACQ_SKIP"
SAMPLE_BYTES = {"short": 2, "int": 4, "single": 4}


def read(path: Path, row: Row) -> Streams:
    title = TITLES.get(path.suffix.lower(), path.suffix[1:].upper())
    if re.search(r"[-_]epo\.fif", path.name):
        return {"": _epochs(mne.read_epochs(path, verbose="error"), title)}
    try:
        raw = mne.io.read_raw(path, verbose="error")
    except TypeError:
        # How MNE says that an EEGLAB file holds epochs.
        if title != "EEGLAB":
            raise
        return {"": _epochs(mne.read_epochs_eeglab(path, verbose="error"), title)}
    if title == "BrainVision" and raw.orig_format in SAMPLE_BYTES:
        _check_size(raw, path)
    load = partial(_load, raw, path)
    load(raw.n_times - 1, raw.n_times)  # fails now if the samples are cut short
    marks = raw.annotations
    events = [
        Event(float(onset - raw.first_time), float(duration), str(label))
        for onset, duration, label in zip(
            marks.onset, marks.duration, marks.description, strict=True
        )
    ]
    rate_hz, channels = float(raw.info["sfreq"]), _channels(raw.info)
    segments = _segments(events, int(raw.n_times), rate_hz, load, len(channels))
    # BrainVision gives every point marker the length of one sample.
    kept = tuple(
        event if event.duration_s > 1.5 / rate_hz else Event(event.onset_s, 0.0, event.label)
        for event in events
        if not JOINT.fullmatch(event.label) and event.label != SKIPPED
    )
    bad = ", ".join(raw.info["bads"])
    notes = (f"Left out, since the file marks them bad: {bad}.",) if bad else ()
    return {"": Recording(channels, rate_hz, segments, kept, format=title, notes=notes)}


def _check_size(raw: Any, path: Path) -> None:
    samples = Path(raw.filenames[0])
    is_binary = not re.search(rb"(?i)DataFormat=ASCII", path.read_bytes())
    if is_binary and samples.stat().st_size % (raw.info["nchan"] * SAMPLE_BYTES[raw.orig_format]):
        raise InputError(f"{samples} is truncated: it ends inside a sample. Copy it again.")


def _channels(info: Any) -> tuple[Channel, ...]:
    """Channels that the file lists as bad are not analysed."""
    return tuple(
        Channel(
            channel["ch_name"],
            "auxiliary"
            if channel["ch_name"] in info["bads"]
            else ROLE_OF_TYPE.get(kind, "auxiliary"),
            UNKNOWN_UNIT if kind == "stim" else UNITS.get(channel["unit"], UNKNOWN_UNIT),
        )
        for channel, kind in zip(info["chs"], info.get_channel_types(), strict=True)
    )


def _segments(
    events: list[Event], n_samples: int, rate_hz: float, load: Any, n_channels: int
) -> tuple[Segment, ...]:
    """Cut at the joints, and leave out what the acquisition skipped."""
    cuts, skipped = {0, n_samples}, set()
    for event in events:
        first = round(event.onset_s * rate_hz)
        if event.label == SKIPPED:
            cuts |= {first, round((event.onset_s + event.duration_s) * rate_hz)}
            skipped.add(first)
        elif JOINT.fullmatch(event.label):
            # EEGLAB marks a joint halfway between two samples.
            cuts.add(int(np.ceil(event.onset_s * rate_hz - 0.25)))
    bounds = np.array(sorted(cut for cut in cuts if 0 <= cut <= n_samples))
    segments = Clock(rate_hz, bounds, bounds[:-1] / rate_hz).segments(
        load, Scale.uniform(n_channels)
    )
    return tuple(s for s, first in zip(segments, bounds, strict=False) if first not in skipped)


def _load(raw: Any, path: Path, start: int, stop: int) -> NDArray[np.float64]:
    with reading(path):
        return time_major(raw.get_data(start=start, stop=stop, verbose="error"))


def _epochs(epochs: Any, title: str) -> Recording:
    """Each epoch is a take, with an event at its time zero."""
    trials, rate_hz = epochs.get_data(copy=False).transpose(0, 2, 1), float(epochs.info["sfreq"])
    length, scale = trials.shape[1], Scale.uniform(trials.shape[2])
    segments = tuple(
        Segment(take * length / rate_hz, length, array_loader(trial), scale, take=take)
        for take, trial in enumerate(trials)
    )
    names = {code: name for name, code in epochs.event_id.items()}
    events = tuple(
        Event(segment.start_s - float(epochs.tmin), 0.0, names[code])
        for segment, code in zip(segments, epochs.events[:, 2], strict=True)
    )
    return Recording(_channels(epochs.info), rate_hz, segments, events, format=title)
