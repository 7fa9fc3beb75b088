"""The table of formats.

A reader is a module with `read(path, row) -> Streams`: the file's streams by name, each with its
segments and events on the file's own clock, the date of its first sample, and units as the file
writes them. A format that can stand in the sheet's `events` or `spikes` also has
`read_events(path, selected)` or `read_units(path)`. To add one, give it a line here and its
suffixes a line in `suffixes.py`.
"""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tracemill.core.recording import Recording
from tracemill.errors import InputError
from tracemill.io.discovery.suffixes import reader_of
from tracemill.io.read_errors import reading, require_file
from tracemill.io.text.decoding import encoding_of
from tracemill.settings.sheet import Row

Streams = dict[str, Recording]
Origin = Literal["electrodes", "scalp", "sound", "unknown"]


class Format(NamedTuple):
    """`origin` says what such files record, which decides the default `kind`."""

    title: str
    module: str
    origin: Origin


FORMATS = {
    "binary": Format("binary", "tracemill.io.readers.generic.binary", "unknown"),
    "text": Format("text", "tracemill.io.text.recording", "unknown"),
    "spreadsheet": Format("spreadsheet", "tracemill.io.text.recording", "unknown"),
    "parquet": Format("Parquet", "tracemill.io.readers.generic.parquet", "unknown"),
    "mtscomp": Format("mtscomp", "tracemill.io.readers.generic.cbin", "unknown"),
    "tdms": Format("TDMS", "tracemill.io.readers.generic.tdms", "unknown"),
    "numpy": Format("NumPy", "tracemill.io.readers.generic.mat_npy_hdf5", "unknown"),
    "matlab": Format("MATLAB", "tracemill.io.readers.generic.mat_npy_hdf5", "unknown"),
    "hdf5": Format("HDF5", "tracemill.io.readers.generic.mat_npy_hdf5", "unknown"),
    "netcdf": Format("NetCDF", "tracemill.io.readers.generic.netcdf", "unknown"),
    "sound": Format("sound", "tracemill.io.readers.generic.audio", "sound"),
    "edf": Format("EDF", "tracemill.io.readers.eeg.edf", "scalp"),
    "eeg": Format("EEG", "tracemill.io.readers.eeg.via_mne", "scalp"),
    "brainvision": Format("BrainVision", "tracemill.io.readers.eeg.brainvision", "scalp"),
    "xdf": Format("XDF", "tracemill.io.readers.eeg.xdf", "unknown"),
    "wfdb": Format("WFDB", "tracemill.io.readers.eeg.physionet", "unknown"),
    "nwb": Format("NWB", "tracemill.io.readers.ephys.nwb", "electrodes"),
    "spikeglx": Format("SpikeGLX", "tracemill.io.readers.ephys.spikeglx", "electrodes"),
    "neuralynx": Format("Neuralynx", "tracemill.io.readers.ephys.neuralynx", "electrodes"),
    "legacy": Format("Open Ephys", "tracemill.io.readers.ephys.open_ephys.legacy", "electrodes"),
    "neuroscope": Format("NeuroScope", "tracemill.io.readers.ephys.neuroscope", "electrodes"),
    "Blackrock": Format("Blackrock", "tracemill.io.readers.ephys.blackrock", "electrodes"),
    "Spike2": Format("Spike2", "tracemill.io.readers.ephys.spike2", "electrodes"),
    "Intan": Format("Intan", "tracemill.io.readers.ephys.intan", "electrodes"),
    "OpenEphysBinary": Format(
        "Open Ephys", "tracemill.io.readers.ephys.open_ephys.binary", "electrodes"
    ),
}
NEO_MODULE = "tracemill.io.readers.ephys.via_neo"
SNIFFED_BYTES = 4096


def format_of(path: Path, row: Row) -> Format:
    """By the name; but `.dat` and unknown endings are binary or text as their content says."""
    if not path.is_dir():
        require_file(path)
    reader = reader_of(path)
    if reader in ("binary", "neuroscope", None) and row.dtype:
        reader = "binary"
    elif reader in ("binary", None):
        reader = _by_content(path) or reader
    if reader is None:
        raise InputError(
            f"{path} is not in a format that Tracemill knows. "
            "If it holds bare samples, fill `dtype`, `channels` and `rate_hz` in the sheet."
        )
    return FORMATS.get(reader) or Format(reader, NEO_MODULE, "electrodes")


def read_streams(path: Path, row: Row, found: Format) -> Streams:
    """A reader and its library are imported only when a file needs them."""
    reader = import_module(found.module)
    with reading(path):
        streams: Streams = reader.read(path, row)
    return streams


def optional_reader(path: Path, function: str) -> Callable[..., Any] | None:
    """A file's `read_events` or `read_units`, if its format has one. Times are on its own clock."""
    if not reader_of(path) or path.is_dir():
        return None
    found = getattr(import_module(format_of(path, Row()).module), function, None)
    return found and reading(path)(found)


def _by_content(path: Path) -> str | None:
    with reading(path), path.open("rb") as file:
        head = file.read(SNIFFED_BYTES)
    if head.startswith(b"MC_DataTool"):
        return "RawMCS"
    encoding = encoding_of(head)
    words = head.decode(encoding, "ignore") if encoding else ""
    return "text" if any(map(str.isdigit, words)) and "".join(words.split()).isprintable() else None
