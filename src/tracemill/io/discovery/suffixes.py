"""Which reader a file's or folder's name calls for."""

import os
from pathlib import Path

from natsort import natsorted

READER_OF_SUFFIX = {
    suffix: reader
    for reader, suffixes in {
        "binary": ".bin .dat .raw .i16 .f32 .pcm .lfp .eeg",
        "mtscomp": ".cbin",
        "text": ".txt .csv .tsv .asc .tab .atf .easy .lvm",
        "spreadsheet": ".xlsx .xlsm .xlsb .xls .ods",
        "parquet": ".parquet",
        "numpy": ".npy .npz",
        "matlab": ".mat",
        "hdf5": ".h5 .hdf5",
        "netcdf": ".nc",
        "tdms": ".tdms",
        "nwb": ".nwb",
        "sound": ".wav .flac .ogg .oga .aif .aiff .w64 .mp3",
        "edf": ".edf .bdf",
        "brainvision": ".vhdr",
        "eeg": ".set .fif .gdf .cnt .mff",
        "xdf": ".xdf .xdfz",
        "wfdb": ".hea",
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
"""A reader that the table of formats lacks is the name of one of neo's."""

TABLE_READERS = ("text", "spreadsheet", "parquet")
FOLDER_SUFFIXES = (".ncs", ".continuous", ".oebin", ".tsq", ".mpx")
"""A folder that holds such a file is one recording."""
INTAN_HEADERS = ("info.rhd", "info.rhs")
OPEN_EPHYS_DEPTHS = ("", "recording*/", "experiment*/recording*/", "*Node*/experiment*/recording*/")


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name == "__MACOSX"


def files_under(folder: Path) -> list[Path]:
    """Every visible file at any depth, in natural order."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not is_hidden(Path(name))]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return natsorted(found, key=str)


def files_ending(folder: Path, suffix: str) -> list[Path]:
    files = [file for file in folder.iterdir() if file.suffix.lower() == suffix]
    return natsorted((file for file in files if not is_hidden(file)), key=str)


def reader_of(path: Path) -> str | None:
    """The reader that a file's or folder's name calls for, or None if the name does not tell."""
    if path.is_dir():
        return folder_reader(path)
    suffix = Path(path.name.lower().replace(".fif.gz", ".fif").replace(".xdf.gz", ".xdf")).suffix
    if suffix in (".bin", ".cbin") and path.with_suffix(".meta").exists():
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


def holds_variables(path: Path) -> bool:
    return reader_of(path) in ("numpy", "matlab", "hdf5")


def folder_reader(folder: Path) -> str | None:
    if folder.suffix.lower() in (".mff", ".medd"):
        return "eeg" if folder.suffix.lower() == ".mff" else "Med"
    entries = [entry for entry in folder.iterdir() if not is_hidden(entry)]
    suffixes, names = {entry.suffix.lower() for entry in entries}, {entry.name for entry in entries}
    for suffix in FOLDER_SUFFIXES:
        if suffix in suffixes:
            return READER_OF_SUFFIX[suffix]
    if not names.isdisjoint(INTAN_HEADERS):
        # People rename `amplifier.dat` for NeuroScope, and leave the rest.
        renamed = any(reader_of(entry) == "neuroscope" for entry in entries if entry.is_file())
        return "Intan" if "amplifier.dat" in names or not renamed else None
    return "OpenEphysBinary" if open_ephys_recordings(folder) else None


def open_ephys_recordings(folder: Path) -> list[Path]:
    """The folders with a `structure.oebin`, in a session's, a node's or an experiment's folder."""
    found = (folder.glob(f"{depth}structure.oebin") for depth in OPEN_EPHYS_DEPTHS)
    return natsorted((file.parent for files in found for file in files), key=str)
