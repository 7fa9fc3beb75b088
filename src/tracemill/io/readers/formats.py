"""The table of formats.

A reader is a module with `read(path, row) -> Streams`: the file's streams by name, each with its
segments and events on the file's own clock and with units as the file writes them. To add one, give
it a line here and its suffixes a line in `io.files`.
"""

from importlib import import_module
from pathlib import Path
from typing import Literal, NamedTuple

from tracemill.errors import InputError
from tracemill.io.failures import reading
from tracemill.io.files import reader_of
from tracemill.io.tables import encoding_of, require_file
from tracemill.recording import Recording
from tracemill.settings.sheet import Row

Streams = dict[str, Recording]
Origin = Literal["electrodes", "scalp", "sound", "unknown"]


class Format(NamedTuple):
    """`origin` says what such files record, which decides the default `kind`."""

    title: str
    module: str
    origin: Origin


FORMATS = {
    "binary": Format("binary", "tracemill.io.readers.binary", "unknown"),
    "text": Format("text", "tracemill.io.readers.text", "unknown"),
    "numpy": Format("NumPy", "tracemill.io.readers.arrays", "unknown"),
    "matlab": Format("MATLAB", "tracemill.io.readers.arrays", "unknown"),
    "hdf5": Format("HDF5", "tracemill.io.readers.arrays", "unknown"),
    "netcdf": Format("NetCDF", "tracemill.io.readers.netcdf", "unknown"),
    "sound": Format("sound", "tracemill.io.readers.sound", "sound"),
    "edf": Format("EDF", "tracemill.io.readers.edf", "scalp"),
    "eeg": Format("EEG", "tracemill.io.readers.eeg", "scalp"),
    "nwb": Format("NWB", "tracemill.io.readers.nwb", "electrodes"),
    "spikeglx": Format("SpikeGLX", "tracemill.io.readers.spikeglx", "electrodes"),
    "neuralynx": Format("Neuralynx", "tracemill.io.readers.neuralynx", "electrodes"),
    "legacy": Format("Open Ephys", "tracemill.io.readers.openephys_legacy", "electrodes"),
    "neuroscope": Format("NeuroScope", "tracemill.io.readers.neuroscope", "electrodes"),
    "Intan": Format("Intan", "tracemill.io.readers.intan", "electrodes"),
    "OpenEphysBinary": Format("Open Ephys", "tracemill.io.readers.openephys", "electrodes"),
}
NEO_MODULE = "tracemill.io.readers.vendors"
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


def _by_content(path: Path) -> str | None:
    with reading(path), path.open("rb") as file:
        head = file.read(SNIFFED_BYTES)
    if head.startswith(b"MC_DataTool"):
        return "RawMCS"
    encoding = encoding_of(head)
    words = head.decode(encoding, "ignore").lstrip("\ufeff") if encoding else ""
    return "text" if any(map(str.isdigit, words)) and "".join(words.split()).isprintable() else None
