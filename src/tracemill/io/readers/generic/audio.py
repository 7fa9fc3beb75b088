"""WAV, FLAC, Ogg and whatever else libsndfile reads. Values are fractions of full scale."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from tracemill.core.recording import Channel, Recording, Scale, array_loader
from tracemill.errors import InputError
from tracemill.io.assemble.timestamps import steady_clock
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import Deferred
from tracemill.io.read_errors import reading
from tracemill.settings.sheet import Row

FULL_SCALE = "FS"
SEQUENTIAL = ("OGG", "MP3")
"""Seeking in these can land on the wrong sample, so they are decoded once from the start."""
WAV_KINDS = ("WAVEX", "RF64")
BLOCK_FRAMES = 1 << 18
SHORT_DATA = re.compile(r"(?m)^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)")
CUT_OGG = ("lacks an end-of-stream bit", "Junk after the last page")
OPEN_ENDED_BYTES = 0x7FFF0000
"""A recorder that writes as it goes declares at least this much, since it cannot know better."""
UNKNOWN_FRAMES = 1 << 62


def read(path: Path, row: Row) -> Streams:
    with soundfile.SoundFile(path) as file:
        shape, rate_hz = (file.frames, file.channels), file.samplerate
        container, subtype, log = file.format, file.subtype, file.extra_info
    short = SHORT_DATA.search(log)
    is_cut = short and int(short[2]) < int(short[1]) < OPEN_ENDED_BYTES
    if is_cut or shape[0] > UNKNOWN_FRAMES or all(sign in log for sign in CUT_OGG):
        raise InputError(f"{path} is truncated: its end is missing. Copy it again.")
    scale = Scale.uniform(shape[1])
    if bits := re.fullmatch(r"PCM_[SU]?(\d+)", subtype):
        top = 1 - 2.0 ** (1 - min(int(bits[1]), 24))
        scale = replace(scale, limits=np.repeat([[-1.0], [top]], shape[1], axis=1))
    load: Any = partial(_load, path)
    if container in SEQUENTIAL:
        decoded: Any = Deferred(shape, partial(_decode, path, shape[0]))
        load = array_loader(decoded)
    channels = tuple(Channel(f"ch{index}", unit=FULL_SCALE) for index in range(shape[1]))
    segments = steady_clock(shape[0], rate_hz).segments(load, scale)
    title = "WAV" if container in WAV_KINDS else container
    return {"": Recording(channels, float(rate_hz), segments, format=title)}


def _load(path: Path, start: int, stop: int) -> NDArray[np.float32]:
    with reading(path):
        samples, _ = soundfile.read(path, start=start, stop=stop, dtype="float32", always_2d=True)
    _require_length(path, len(samples), stop - start)
    return samples


def _decode(path: Path, n_frames: int) -> Iterator[NDArray[np.float32]]:
    with reading(path), soundfile.SoundFile(path) as file:
        for start in range(0, n_frames, BLOCK_FRAMES):
            wanted = min(BLOCK_FRAMES, n_frames - start)
            block = file.read(wanted, "float32", always_2d=True)
            _require_length(path, len(block), wanted)
            yield block


def _require_length(path: Path, found: int, wanted: int) -> None:
    if found < wanted:
        raise InputError(f"{path} is damaged: samples are missing from it. Copy it again.")
