"""Open Ephys's binary format through neo, on the clock of its time stamps."""

from dataclasses import replace
from pathlib import Path

from tracemill.core.recording import Recording
from tracemill.errors import InputError
from tracemill.io.assemble.probes import on_neuropixels
from tracemill.io.assemble.timestamps import Clock, stamp_clock
from tracemill.io.discovery.file_sets import open_ephys_settings
from tracemill.io.discovery.formats import Streams
from tracemill.io.readers.ephys.via_neo import Source, streams_of
from tracemill.io.readers.generic.containers import list_variables
from tracemill.settings.sheet import Row


def read(path: Path, row: Row) -> Streams:
    streams = streams_of(Source.of(path, "OpenEphysBinary"), _find_clock)
    return {name: _with_geometry(stream, name, path) for name, stream in streams.items()}


def _find_clock(source: Source, block: int, part: int, index: int) -> Clock | None:
    """`timestamps.npy` has seconds, -1 if unsynchronised, or sample numbers before version 0.6."""
    reader = source.reader
    buffer = reader.header["signal_streams"][index]["buffer_id"]
    samples = Path(reader.get_analogsignal_buffer_description(block, part, buffer)["file_path"])
    rate_hz = float(reader.get_signal_sampling_rate(index))
    count = int(reader.get_signal_size(block, part, index))
    for name in ("timestamps.npy", "sample_numbers.npy"):
        if not count or not samples.with_name(name).exists():
            continue
        stamps = list_variables(samples.with_name(name))["array"]
        if stamps.shape[0] != count:
            raise InputError(
                f"{samples} holds {count:,} samples and {name} has {stamps.shape[0]:,} stamps. "
                "One of them is truncated. Copy them again."
            )
        first = stamps[0:1]
        if first[0] >= 0 and stamps[count - 1 : count][0] > first[0]:
            unit_s = 1.0 if first.dtype.kind == "f" else 1 / rate_hz
            return stamp_clock(stamps, samples, unit_s, rate_hz)
    return None


def _with_geometry(stream: Recording, name: str, path: Path) -> Recording:
    node, _, own_name = name.rpartition("#")
    settings = [*open_ephys_settings(path / node), *open_ephys_settings(path)]
    if not settings or "Probe" not in own_name or stream.channels[0].role != "neural":
        return stream
    import probeinterface

    probe = probeinterface.read_openephys(settings[0], stream_name=own_name, raise_error=False)
    if probe is None or probe.get_contact_count() != len(stream.channels):
        return replace(
            stream, notes=(*stream.notes, "`settings.xml` gives no geometry; set `probe`.")
        )
    channels = on_neuropixels(stream.channels, probe, settings[0], is_lf=own_name.endswith("LFP"))
    return replace(stream, channels=channels)
