"""Which files make up a recording, judged by their names alone. Planning imports this."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted

READER_OF_SUFFIX = {
    suffix: reader
    for reader, suffixes in {
        "binary": ".bin .dat .raw .i16 .f32 .pcm .lfp .eeg",
        "text": ".txt .csv .tsv .asc .tab",
        "numpy": ".npy .npz",
        "matlab": ".mat",
        "hdf5": ".h5 .hdf5",
        "netcdf": ".nc",
        "nwb": ".nwb",
        "sound": ".wav .flac .ogg .oga .aif .aiff .w64 .mp3",
        "edf": ".edf .bdf",
        "eeg": ".vhdr .set .fif .gdf .cnt .mff",
        "neuralynx": ".ncs",
        "Intan": ".rhd .rhs",
        "Blackrock": ".ns1 .ns2 .ns3 .ns4 .ns5 .ns6",
        "Plexon": ".plx",
        "Plexon2": ".pl2",
        "Spike2": ".smr",
        "Ced": ".smrx",
        "Axon": ".abf",
        "Axograph": ".axgd .axgx",
        "AlphaOmega": ".mpx",
        "Biocam": ".brw",
        "Micromed": ".trc",
        "NeuroExplorer": ".nex",
        "NeuroNexus": ".xdat",
        "NIX": ".nix",
        "legacy": ".continuous",
        "OpenEphysBinary": ".oebin",
        "SpikeGadgets": ".rec",
        "Tdt": ".tsq",
        "WinEdr": ".edr",
        "WinWcp": ".wcp",
    }.items()
    for suffix in suffixes.split()
}
"""A capitalised reader is the name of one of neo's."""

FOLDER_SUFFIXES = (".ncs", ".continuous", ".oebin", ".tsq", ".mpx")
"""A folder that holds such a file is one recording."""

COMPANIONS = {
    ".vhdr": (".eeg", ".dat", ".vmrk"),
    ".set": (".fdt", ".bin", ".eeg", ".egf", ".pos"),
    ".bin": (".meta",),
    ".eeg": (".eeg.ent", ".eeg.pos"),
    **{f".ns{n}": (".nev", *(f".ns{lower}" for lower in range(1, n))) for n in range(1, 7)},
}
"""Files of the same stem that belong to the recording which the key's file stands for."""

NOT_RECORDINGS = re.compile(
    r"(?i)^(readme|licen[cs]e|changes|participants|events)(\.(txt|tsv|csv))?$"
    r"|^(thumbs\.db|desktop\.ini|~\$)|[-_]events\.(tsv|csv|txt)$"
    r"|_(channels|electrodes|scans|sessions|beh)\.tsv$"
    r"|_timestamps\.xdat$|\.(json|xml|md|pdf|png|jpe?g|ya?ml|log|py|m|docx?|html|bak)$"
)
SPIKEGLX_NAME = re.compile(r"(?P<run>.+)\.(?P<stream>imec\d*\.(ap|lf)|nidq|obx\d*\.obx)\.bin")
OPEN_EPHYS_STREAM = re.compile(r"continuous\.dat|(\w*timestamps|sample_numbers)\.npy")
BIDS_NAME = re.compile(r"(?P<entities>sub-.+)_(eeg|ieeg|meg|emg|ecephys)")
BIDS_DEPTH = 4
"""Folders from a BIDS recording's own up to the root, through which tables are inherited."""
SETTINGS_DEPTH = 2
"""Open Ephys keeps `settings.xml` at most this many folders above a recording."""


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name == "__MACOSX"


def files_under(folder: Path) -> list[Path]:
    """Every visible file at any depth, in natural order."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not is_hidden(Path(name))]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return natsorted(found, key=str)


def reader_of(path: Path) -> str | None:
    """The reader that a file's or folder's name calls for, or None if the name does not tell."""
    if path.is_dir():
        return _folder_reader(path)
    suffix = Path(path.name.lower().replace(".fif.gz", ".fif")).suffix
    if suffix == ".bin" and path.with_suffix(".meta").exists():
        return "spikeglx"
    if suffix == ".set" and any(path.with_suffix(end).exists() for end in (".bin", ".pos")):
        return "Axona"
    if suffix in (".dat", ".lfp", ".eeg") and path.with_suffix(".xml").exists():
        return "neuroscope"
    if suffix == ".eeg" and path.with_suffix(".eeg.ent").exists():
        return "Elan"
    if path.name.endswith(".raw.h5"):
        return "Maxwell"
    return READER_OF_SUFFIX.get(suffix)


def _folder_reader(folder: Path) -> str | None:
    if folder.suffix.lower() in (".mff", ".medd"):
        return "eeg" if folder.suffix.lower() == ".mff" else "Med"
    suffixes = {entry.suffix.lower() for entry in folder.iterdir() if not is_hidden(entry)}
    for suffix in FOLDER_SUFFIXES:
        if suffix in suffixes:
            return READER_OF_SUFFIX[suffix]
    if (folder / "info.rhd").exists() or (folder / "info.rhs").exists():
        return "Intan"
    nodes = ("", "experiment*/", "Record Node*/experiment*/")
    if any(any(folder.glob(f"{node}recording*/structure.oebin")) for node in nodes):
        return "OpenEphysBinary"
    return None


def main_path(path: Path) -> Path:
    """The file or folder that stands for the recording of which `path` is a part."""
    suffix = path.suffix.lower()
    if path.name == "continuous.dat" and len(path.parents) > 2:
        return path.parents[2] if (path.parents[2] / "structure.oebin").exists() else path
    if suffix in (".oebin", ".tsq", ".mpx", ".continuous") or path.name in ("info.rhd", "info.rhs"):
        return path.parent
    if suffix == ".dat" and _folder_reader(path.parent) == "Intan":
        return path.parent
    if suffix.startswith(".ns"):
        return path
    for owner, companions in COMPANIONS.items():
        if suffix in companions and path.with_suffix(owner).exists():
            return path.with_suffix(owner)
    return path


def as_recordings(matches: list[Path]) -> list[Path]:
    """A pattern's matches, reduced to one path for each recording, in their order.

    Hidden files and sidecars go. The parts of one recording give its main file or its folder.
    """
    visible = [path for path in matches if not is_hidden(path)]
    kept = [path for path in visible if not NOT_RECORDINGS.search(path.name) or path.is_dir()]
    channel_files = Counter(path.parent for path in kept if path.suffix.lower() == ".ncs")
    mains = dict.fromkeys(
        path.parent if channel_files[path.parent] > 1 else main_path(path) for path in kept
    )
    folders = {path for path in mains if path.is_dir() and _folder_reader(path)}
    parts = {part for path in mains for part in _parts(path)}
    return [path for path in mains if path not in parts and folders.isdisjoint(path.parents)]


def recordings_in(folder: Path) -> list[Path]:
    """Every recording in a known format at any depth of a folder, in natural order."""
    if _folder_reader(folder):
        return [folder]
    found: list[Path] = []
    is_bids = (folder / "dataset_description.json").exists()
    for entry in natsorted(folder.iterdir(), key=str):
        if is_hidden(entry) or (is_bids and not entry.name.startswith("sub-")):
            continue
        if not entry.is_dir():
            found += [entry] if reader_of(entry) else []
        elif not (entry / "spike_times.npy").exists() and not _loops(entry):
            found += recordings_in(entry)
    return as_recordings(found)


def _loops(folder: Path) -> bool:
    return folder.is_symlink() and folder.resolve() in [up.resolve() for up in folder.parents]


def spikeglx_streams(path: Path) -> dict[str, Path]:
    """The files of one SpikeGLX trigger by stream name, beginning with `path`."""
    named = SPIKEGLX_NAME.fullmatch(path.name)
    if not named:
        return {path.stem: path}
    run, stream = named["run"], named["stream"]
    streams = {stream: path}
    if stream.endswith(".ap"):
        slow = stream.removesuffix("ap") + "lf"
        others = [(slow, path.parent), ("nidq", path.parent), ("nidq", path.parent.parent)]
        for name, folder in others:
            other = folder / f"{run}.{name}.bin"
            if other.exists() and other.with_suffix(".meta").exists():
                streams.setdefault(name, other)
    return streams


def open_ephys_settings(folder: Path) -> list[Path]:
    """The `settings.xml` files in and above a recording's folder, the nearest first."""
    folders = [folder, *list(folder.parents)[:SETTINGS_DEPTH]]
    return [up / "settings.xml" for up in folders if (up / "settings.xml").is_file()]


def neuronexus_header(path: Path) -> Path:
    return path.with_name(path.name.removesuffix("_data.xdat") + ".xdat.json")


def neuralynx_events(path: Path) -> list[Path]:
    return files_ending(path if path.is_dir() else path.parent, ".nev")


def phy_folder(path: Path) -> Path | None:
    """The Phy folder that a column of spikes names, by itself or by its `params.py`."""
    return path if path.is_dir() else path.parent if path.name == "params.py" else None


def _parts(path: Path) -> Iterator[Path]:
    """Files beside a main file that may belong to its recording. They need not exist."""
    suffix = path.suffix.lower()
    yield from (path.with_suffix(end) for end in COMPANIONS.get(suffix, ()))
    if suffix == ".bin":
        for other in list(spikeglx_streams(path).values())[1:]:
            yield from (other, other.with_suffix(".meta"))
    elif suffix == ".dat" and path.with_suffix(".xml").exists():
        yield from (path.with_suffix(end) for end in (".lfp", ".eeg"))
    elif suffix == ".xdat":
        yield neuronexus_header(path)
        yield path.with_name(path.name.removesuffix("_data.xdat") + "_timestamps.xdat")
    elif suffix == ".fif":
        yield from path.parent.glob(f"{glob.escape(path.stem)}-[0-9]*.fif")
    elif suffix == ".vhdr" and path.is_file():
        # The header may name files of another stem.
        for name in re.findall(rb"(?m)^(?:Data|Marker)File=(.+?)\s*$", path.read_bytes()):
            yield path.parent / os.fsdecode(name)


def sample_files(path: Path) -> list[Path]:
    """All files and sidecars that decide a recording's samples and channels."""
    if not path.exists():
        return [path]
    path = main_path(path)
    if path.is_dir():
        if not _folder_reader(path):
            found = [file for main in recordings_in(path) for file in sample_files(main)]
            return list(dict.fromkeys(found)) or files_under(path)
        if _folder_reader(path) == "neuralynx":
            return files_ending(path, ".ncs")
        above = open_ephys_settings(path)[:1] if _folder_reader(path) == "OpenEphysBinary" else []
        return list(dict.fromkeys([*_without_sorts(files_under(path), path), *above]))
    sidecars = [*_parts(path), *bids_table(path, "channels")]
    if reader_of(path) == "neuroscope":
        sidecars.append(path.with_suffix(".xml"))
    return list(dict.fromkeys([path, *(file for file in sidecars if file.is_file())]))


def _without_sorts(files: list[Path], folder: Path) -> list[Path]:
    """A folder's files without those that a sorter left inside, which change with curation."""
    own = {folder, *(up for file in files if file.suffix == ".oebin" for up in file.parents)}
    sorts = {file.parent for file in files if file.name == "params.py"} - own
    return [f for f in files if sorts.isdisjoint(f.parents) or OPEN_EPHYS_STREAM.fullmatch(f.name)]


def event_files(path: Path) -> list[Path]:
    """Further sidecars that decide only a recording's events."""
    if not path.exists():
        return []
    path = main_path(path)
    reader = reader_of(path)
    if reader == "neuralynx":
        return [*neuralynx_events(path), *event_tables(path)]
    if path.is_dir() and not reader:
        return [file for main in recordings_in(path) for file in event_files(main)]
    return event_tables(path)


def event_tables(path: Path) -> list[Path]:
    """The table of events that lies beside a recording, as a list of one or none."""
    names = [f"{path.stem}{mark}events.{end}" for mark in "_-" for end in ("tsv", "csv", "txt")]
    beside = [path.parent / name for name in names if (path.parent / name).is_file()]
    return (bids_table(path, "events") or beside)[:1]


def files_ending(folder: Path, suffix: str) -> list[Path]:
    files = [file for file in folder.iterdir() if file.suffix.lower() == suffix]
    return natsorted((file for file in files if not is_hidden(file)), key=str)


def bids_table(path: Path, kind: str) -> list[Path]:
    """The nearest and most specific BIDS table of this kind, as a list of one or none."""
    named = BIDS_NAME.fullmatch(path.stem)
    if not named:
        return []
    entities = set(named["entities"].split("_"))
    for folder in list(path.parents)[:BIDS_DEPTH]:
        tables = folder.glob(f"*{kind}.tsv")
        fitting = [table for table in tables if set(table.stem.split("_")) <= {*entities, kind}]
        if fitting:
            return [max(fitting, key=lambda table: len(table.name))]
        if (folder / "dataset_description.json").exists():
            break
    return []
