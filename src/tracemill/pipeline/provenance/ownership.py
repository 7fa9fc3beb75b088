"""Telling Tracemill's own files from others that lie at the same paths.

Snakemake deletes a job's outputs and its log before it runs, so this is settled while planning.
"""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tracemill.io.results.ledger import adopt, ledger_of, written_before
from tracemill.pipeline.job import outputs_of
from tracemill.pipeline.provenance.hash_cache import Cache
from tracemill.pipeline.provenance.hashing import remembered
from tracemill.pipeline.provenance.records import Record, fingerprint, read_record, record_path
from tracemill.study import paths

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
STAMPED = {"step", "key", "versions", "format_version"}
"""The attributes of every artifact."""


def traces_of(session: str | None, step: str) -> list[Path]:
    """Every path that a step writes. The record, which vouches for the others, is last."""
    return [*outputs_of(session, step), paths.log_of(session, step), record_path(session, step)]


def foreign_files(session: str | None, step: str, cache: Cache | None = None) -> Iterator[Path]:
    """Of a step's paths, those whose file Tracemill did not write, or not as it now is."""
    record = read_record(session, step)
    *outputs, log, own_record = traces_of(session, step)
    if not record and _holds_something(own_record):
        yield own_record
    if is_foreign_log(log, running=bool(record) and "size" not in record):
        yield log
    for path in filter(_holds_something, outputs):
        if not (path.is_file() and _is_ours(path, outputs[0], record, cache)):
            yield path


def is_foreign_log(log: Path, running: bool = False) -> bool:
    """A log is empty or ends by saying how its step ended, unless that was cut short."""
    try:
        text = log.read_bytes()
    except OSError:
        return log.is_dir()
    endings = (f"{log.stem} finished in ".encode(), f"{log.stem} failed: ".encode())
    return bool(text) and not running and not any(ending in text for ending in endings)


def foreign_in_session(session: str) -> Iterator[Path]:
    """Of the files that are written even for a session that cannot be read, the foreign ones."""
    metrics, log = paths.folder_of(session) / "metrics.json", paths.log_of(session, "unreadable")
    if _holds_something(metrics) and not _is_metrics(metrics):
        yield metrics
    if is_foreign_log(log) and not (
        metrics.is_file() and log.name.encode() in metrics.read_bytes()
    ):
        yield log


def adopt_figures(page: Path, folder: Path) -> None:
    """Figures with no ledger are ours if their page links to them, and they are as it left them."""
    if ledger_of(folder).exists() or not (page.is_file() and folder.is_dir()):
        return
    text = page.read_bytes()

    def is_ours(path: Path) -> bool:
        if f'figures/{path.name}"'.encode() not in text or not path.is_file():
            return path.name == ".snakemake_timestamp"
        if path.suffix == ".png":
            return base64.b64encode(path.read_bytes()) in text
        return written_before(path, page)

    adopt(folder, filter(is_ours, list(folder.iterdir())))


def _holds_something(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except OSError:
        return path.is_symlink()  # its disk may be offline


def _is_ours(path: Path, main: Path, record: Record, cache: Cache | None) -> bool:
    if path.name == "metrics.json":  # the index rewrites it, so no step's record can know it
        return _is_metrics(path)
    if path.name not in record.get("files", ()):
        if path == main and "size" in record and path.suffix == ".nc":
            return path.stat().st_size == record["size"] or _is_cut_short(path)
        return _looks_ours(path, main)
    written = record["files"][path.name]
    if written is None:  # the job had begun, and was killed
        return True
    if path.suffix == ".nc":
        return fingerprint(path) == written or _is_cut_short(path)
    return (remembered(path, cache, fingerprint) if cache else fingerprint(path)) == written


def _looks_ours(path: Path, main: Path) -> bool:
    """For a file whose record is lost, or lists no files as those of release 0.1.0 do not."""
    if path.suffix == ".nc":
        return (_attributes(path) or set()) >= STAMPED
    if path.suffix == ".html":
        return b"<footer>Made by Tracemill " in path.read_bytes()
    if path.name == "metrics.tsv":
        return path.read_bytes().startswith(b"session\tstatus\tverdict\tchecks\t")
    return path != main and main.is_file() and _looks_ours(main, main)


def _is_metrics(path: Path) -> bool:
    with suppress(OSError, ValueError, AttributeError):
        metrics = json.loads(path.read_bytes())
        status = metrics.pop("status", None)
        parts = [isinstance(part, dict) for part in metrics.values()]
        return status in ("ok", "failed") and bool(parts) and all(parts)
    return False


def _is_cut_short(path: Path) -> bool:
    """An artifact that a copy or a crash left unreadable holds nothing to keep."""
    with path.open("rb") as file:
        return file.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE and _attributes(path) is None


def _attributes(path: Path) -> set[str] | None:
    import h5py

    with suppress(OSError), path.open("rb") as handle, h5py.File(handle) as file:
        return set(file.attrs)
    return None
