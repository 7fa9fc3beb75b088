"""Phy folders: reading a curated or Kilosort one, and writing one for curation."""

import re
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.core.arrays import Array, Floats
from tracemill.core.events import same_clock
from tracemill.core.recording import Recording
from tracemill.core.spike_trains import SpikeTrains
from tracemill.errors import InputError
from tracemill.io.text.table import read_table, read_text, require_file

VERDICTS = {"good": "good", "mua": "multi", "multi": "multi", "noise": "noise"}
VERDICT_TABLES = (
    ("cluster_KSLabel.tsv", "kslabel"),
    ("cluster_info.tsv", "group"),
    ("cluster_groups.csv", "group"),
    ("cluster_group.tsv", "kslabel"),
    ("cluster_group.tsv", "group"),
)
"""Files and their columns. Later ones overrule earlier ones, so a curator overrules Kilosort."""
SAMPLE_RATE = re.compile(r"^sample_rate\s*=\s*(?:[\w.]+\()?(\d+\.?\d*(?:[eE]\+?\d+)?)", re.M)


def read_phy(folder: str | Path, recording: Recording | None = None) -> SpikeTrains:
    """Spikes, clusters and verdicts. `params.py` is read as text, and never run.

    Phy counts samples and knows of no gaps. With the `recording` that was sorted, times follow
    its segments and its true rate; otherwise they are seconds from the first sample.
    """
    folder = Path(folder)
    samples = _whole_numbers(folder / "spike_times.npy")
    curated = folder / "spike_clusters.npy"
    clusters = _whole_numbers(curated if curated.exists() else folder / "spike_templates.npy")
    if len(clusters) != len(samples):
        raise InputError(
            f"{folder} has {len(samples)} spike times but {len(clusters)} cluster numbers. "
            "Its files come from different sorts: export it again."
        )
    order = np.argsort(samples, kind="stable")
    time_s = _seconds(samples[order], _sample_rate(folder / "params.py"), recording)
    return SpikeTrains(time_s, clusters[order], _verdicts(folder))


def export_phy(spikes: xr.Dataset, recording: Recording | None, folder: str | Path) -> None:
    """Write a new folder that Phy and SpikeInterface open.

    With the `recording` that was sorted, it also holds a copy of the trace and each spike's
    features, which Phy needs to show waveforms and to split clusters.
    """
    # Reading a folder should not cost the import of the sorter's filters.
    from tracemill.io.export.phy_files import write_phy_files

    folder = Path(folder)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(
            f"{folder} already exists, and may hold recordings or curation. Name a new folder."
        )
    if not spikes.sizes["spike"] or np.isnan(spikes["spike_time"].to_numpy()).any():
        raise InputError("Phy needs spikes with times, and this sort has none.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".phy-", dir=folder.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        write_phy_files(spikes, recording, draft)
        draft.replace(folder)


def _whole_numbers(path: Path) -> NDArray[np.int64]:
    require_file(path)
    try:
        values: Array = np.load(path).reshape(-1)
    except (ValueError, EOFError, OSError) as error:
        raise InputError(f"{path} is not a NumPy array ({error}). Copy it again.") from error
    if values.dtype.kind not in "iu" and (values.dtype.kind != "f" or (values % 1 != 0).any()):
        raise InputError(f"{path} must hold whole numbers: samples or clusters, not seconds.")
    return values.astype(np.int64)


def _sample_rate(path: Path) -> float:
    stated = SAMPLE_RATE.findall(read_text(path))
    if not stated or not float(stated[-1]):
        raise InputError(f"{path} gives no rate. Add a line such as `sample_rate = 30000.0`.")
    return float(stated[-1])


def _seconds(samples: NDArray[np.int64], rate_hz: float, recording: Recording | None) -> Floats:
    if recording is None or not same_clock(recording.rate_hz, rate_hz):
        return samples / rate_hz
    return recording.counted_time_s(samples)


def _verdicts(folder: Path) -> dict[int, str]:
    verdicts = {}
    for name, column in VERDICT_TABLES:
        if not (folder / name).exists() or not (folder / name).stat().st_size:
            continue
        table = read_table(folder / name, expect=("cluster_id", "id", column))
        if column not in table:
            continue
        for line, cluster, verdict in zip(
            table.index, table.iloc[:, 0], table[column], strict=True
        ):
            if not cluster.isdecimal():
                raise InputError(f"{folder / name}, line {line}: '{cluster}' is not a cluster.")
            if verdict.lower() in VERDICTS:
                verdicts[int(cluster)] = VERDICTS[verdict.lower()]
    return verdicts
