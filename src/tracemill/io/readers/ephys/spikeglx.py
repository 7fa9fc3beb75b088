"""SpikeGLX: gains from neo, geometry from probeinterface, and samples straight from the file."""

from pathlib import Path

import numpy as np
import probeinterface
from neo.rawio.spikeglxrawio import extract_stream_info, read_meta_file

from tracemill.core.recording import Channel, Recording, Scale, array_loader
from tracemill.errors import InputError
from tracemill.io.assemble.channel_roles import BITS
from tracemill.io.assemble.probes import on_neuropixels
from tracemill.io.assemble.timestamps import steady_clock
from tracemill.io.discovery.file_sets import spikeglx_streams
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import file_array
from tracemill.settings.sheet import Row

NEURAL = ("AP", "LF", "MN")
DIGITAL = ("SY", "XD")
"""How the names of such channels begin. The rest are auxiliary inputs."""


def read(path: Path, row: Row) -> Streams:
    return {name: _stream(file) for name, file in spikeglx_streams(path).items()}


def _stream(path: Path) -> Recording:
    meta_path = path.with_suffix(".meta")
    meta = read_meta_file(meta_path)
    info = extract_stream_info(meta_path, meta)
    count, rate_hz, size = info["num_chan"], info["sampling_rate"], path.stat().st_size
    n_samples, spare = divmod(size, 2 * count)
    declared = int(meta.get("fileSizeBytes", size))
    if spare or size < declared:
        raise InputError(
            f"{path} is truncated: it has {size:,} bytes, and {meta_path.name} says {declared:,} "
            f"for {count} channels. Copy it again."
        )
    channels = tuple(_channel(name, info["units"]) for name in info["channel_names"])
    digital = np.array([channel.role == "digital" for channel in channels])
    largest = np.full(count, 2.0**15)
    if info["device_kind"] == "imec" and not digital.all():
        probe = probeinterface.read_spikeglx(meta_path)
        channels = on_neuropixels(channels, probe, meta_path, is_lf=info["stream_kind"] == "lf")
        largest[~digital] = float(meta.get("imMaxInt", 512))
    limits = np.array([-largest, largest - 1])
    scale = Scale(np.where(digital, 1.0, info["channel_gains"]), np.zeros(count), limits)
    clock = steady_clock(n_samples, rate_hz, float(meta.get("firstSample", 0)) / rate_hz)
    samples = file_array(path, "<i2", (n_samples, count))
    return Recording(channels, rate_hz, clock.segments(array_loader(samples), scale))  # type: ignore[arg-type]


def _channel(name: str, unit: str) -> Channel:
    if name.startswith(DIGITAL):
        return Channel(name, "digital", BITS)
    return Channel(name, "neural" if name.startswith(NEURAL) else "auxiliary", unit)
