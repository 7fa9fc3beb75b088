"""PhysioNet's WFDB records, through wfdb. Each rate is a stream, and the `.atr` gives events."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import wfdb

from tracemill.core.arrays import Array
from tracemill.core.recording import Channel, Event, Recording, Scale
from tracemill.io.assemble.timestamps import steady_clock
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import Deferred, Stored, rows_of
from tracemill.io.read_errors import Notes, reading, whole_records
from tracemill.settings.sheet import Row

BITS_OF_FORMAT = {"8": 8, "80": 8, "212": 12, "16": 16, "61": 16, "160": 16, "24": 24, "32": 32}
DIFFERENCES = "8"
"""This format stores each sample's step from the last, so it can only be read from its start."""


@dataclass(frozen=True)
class _Signals:
    """Signals of one rate as the numbers that are stored, with NaN for those marked as missing."""

    path: Path
    chosen: list[int]
    per_frame: int
    n_frames: int
    scale: Scale

    @property
    def shape(self) -> tuple[int, ...]:
        return self.n_frames * self.per_frame, len(self.chosen)

    def __getitem__(self, rows: slice) -> Array:
        wanted = range(self.shape[0])[rows]
        if not wanted:
            return np.empty((0, len(self.chosen)))
        first, last = wanted.start // self.per_frame, -(-wanted.stop // self.per_frame)
        record = _frames(self.path, first, last, self.chosen)
        values = np.transpose(record.e_p_signal)[wanted.start - first * self.per_frame :]
        return values[: len(wanted)] / self.scale.gain + self.scale.offset


def _frames(path: Path, first: int, last: int | None, chosen: list[int] | None = None) -> Any:
    name = str(path.absolute().with_suffix(""))
    with reading(path):
        return wfdb.rdrecord(name, first, last, chosen, smooth_frames=False)


def read(path: Path, row: Row) -> Streams:
    name = str(path.absolute().with_suffix(""))
    header = wfdb.rdheader(name)
    if not header.n_sig:
        return {}
    n_frames, notes = _length(header, path)
    # A record in segments describes its signals only once they are joined.
    facts = header if isinstance(header, wfdb.Record) else _frames(path, 0, 1)
    by_rate = defaultdict(list)
    for signal, per_frame in enumerate(facts.samps_per_frame):
        by_rate[per_frame or 1].append(signal)
    date = datetime.combine(header.base_date, header.base_time) if header.base_date else None
    events = _events(name, header.fs) if path.with_suffix(".atr").is_file() else ()
    streams = {}
    for per_frame, chosen in by_rate.items():
        scale, rate_hz = _scale(header, chosen), float(header.fs * per_frame)
        samples: Stored = _Signals(path, chosen, per_frame, n_frames, scale)
        if not header.sig_len or DIFFERENCES in (facts.fmt or ()):
            samples = Deferred(samples.shape, partial(_decoded, path, chosen, scale))
        segments = steady_clock(samples.shape[0], rate_hz).segments(rows_of(samples), scale)
        channels = tuple(_channel(facts, signal) for signal in chosen)
        streams[f"{rate_hz:g} Hz"] = Recording(
            channels, rate_hz, segments, events, notes=notes, start_time=date
        )
    return streams


def _decoded(path: Path, chosen: list[int], scale: Scale) -> list[Array]:
    return [np.transpose(_frames(path, 0, None, chosen).e_p_signal) / scale.gain + scale.offset]


def _length(header: Any, path: Path) -> tuple[int, Notes]:
    """The frames that all of its files hold."""
    if not isinstance(header, wfdb.Record) or not set(header.fmt) <= BITS_OF_FORMAT.keys():
        return header.sig_len or _frames(path, 0, None).sig_len, ()
    lengths = [header.sig_len] if header.sig_len else []
    notes: Notes = ()
    for name in dict.fromkeys(header.file_name):
        own = [signal for signal, file in enumerate(header.file_name) if file == name]
        bits = sum(BITS_OF_FORMAT[header.fmt[s]] * (header.samps_per_frame[s] or 1) for s in own)
        size = (path.parent / name).stat().st_size - (header.byte_offset[own[0]] or 0)
        lengths.append(8 * size // bits)
        if header.sig_len and lengths[-1] < header.sig_len:
            stated = -(-header.sig_len * bits // 8)
            notes = whole_records(path.parent / name, size, -(-bits // 8), stated)[1]
    return min(lengths), notes


def _scale(header: Any, chosen: list[int]) -> Scale:
    """Segments have gains of their own, so their values count as stored."""
    if not isinstance(header, wfdb.Record):
        return Scale.uniform(len(chosen))
    return Scale(
        1 / np.array(header.adc_gain, float)[chosen], np.array(header.baseline, float)[chosen]
    )


def _channel(facts: Any, signal: int) -> Channel:
    name = (facts.sig_name or [""] * facts.n_sig)[signal] or ""
    return Channel(name, unit=facts.units[signal] or "")


def _events(name: str, rate_hz: float) -> tuple[Event, ...]:
    """A beat is labelled by its symbol, and a note such as a change of rhythm by its text."""
    marks = wfdb.rdann(name, "atr")
    texts = (
        note.strip("\0 ") or symbol
        for note, symbol in zip(marks.aux_note, marks.symbol, strict=True)
    )
    times_s = (marks.sample / (marks.fs or rate_hz)).tolist()
    return tuple(Event(time_s, 0.0, text) for time_s, text in zip(times_s, texts, strict=True))
