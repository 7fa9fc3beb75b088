"""Intan RHD and RHS through neo, with dropped samples as gaps and each port as a group."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from neo.rawio import IntanRawIO
from numpy.typing import NDArray

from tracemill.core.recording import Channel
from tracemill.io.assemble.timestamps import Clock, stamp_clock
from tracemill.io.discovery.formats import Streams
from tracemill.io.readers.ephys.via_neo import Source, streams_of
from tracemill.settings.sheet import Row

PORT = re.compile(r"([A-H])-\d{3}")


class _Reader(IntanRawIO):
    def _assert_timestamp_continuity(self) -> None:
        """neo would read the whole file here, and refuse one with a gap."""


@dataclass(frozen=True)
class _Stamps:
    """The sample numbers, which lie in the file's blocks."""

    source: Source

    @property
    def blocks(self) -> NDArray[Any]:
        stamps = self.source.reader._raw_data["timestamp"]
        stamps = stamps[0] if isinstance(stamps, list) else stamps
        return stamps if stamps.ndim == 2 else stamps[:, None]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.blocks.size,)

    def __getitem__(self, index: slice) -> NDArray[Any]:
        first, skipped = divmod(index.start, self.blocks.shape[1])
        last = -(-index.stop // self.blocks.shape[1])
        stamps = np.array(self.blocks[first:last]).ravel()
        self.source.release_pages()
        return stamps[skipped : skipped + index.stop - index.start]


def read(path: Path, row: Row) -> Streams:
    header = next(path.glob("info.rh[ds]")) if path.is_dir() else path
    source = Source.of(header, "Intan", _Reader)
    rate_hz = float(source.reader.get_signal_sampling_rate(0))
    stamps = _Stamps(source)
    main = stamp_clock(stamps, path, 1 / rate_hz, rate_hz)

    def find_clock(source: Source, block: int, part: int, index: int) -> Clock:
        """Slower streams share the amplifiers' gaps."""
        share = source.reader.get_signal_size(block, part, index) / stamps.shape[0]
        own_hz = float(source.reader.get_signal_sampling_rate(index)) * main.rate_hz / rate_hz
        return replace(main, rate_hz=own_hz, bounds=np.rint(main.bounds * share).astype(np.int64))

    return {
        name: replace(stream, channels=tuple(map(_in_port, stream.channels)))
        for name, stream in streams_of(source, find_clock).items()
    }


def _in_port(channel: Channel) -> Channel:
    port = PORT.fullmatch(channel.name)
    return replace(channel, group=port[1]) if port else channel
