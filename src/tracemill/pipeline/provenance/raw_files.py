"""The identity of a raw file, which follows its content whatever its size and its date.

A large file is known by samples of its content, so planning need not read it. The first job that
uses it notes a checksum of all of it beside the records. After that it is read again only if the
file system says that it was written, copied or touched, and a new checksum joins its identity.
"""

import hashlib
import json
import sys
import zlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from tracemill.io.results.atomic import write_text
from tracemill.pipeline.provenance.hash_cache import Cache
from tracemill.pipeline.provenance.hashing import file_digest, file_state, remembered
from tracemill.study import paths

WHOLE_FILE_BYTES = 16 * 2**20
"""Up to this size a file is simply read."""
SAMPLES, SAMPLE_BYTES = 16, 2**14
BLOCK_BYTES = 2**22
QUICK_BYTES = 2**30
"""What `check` and a dry run read, in all, to see whether large files have changed."""
SAMPLED = "sampled-"


class RawFiles:
    """`unchecked` lists each session's files that a plan which is not `thorough` left unread."""

    def __init__(self, cache: Cache, thorough: bool) -> None:
        self._cache = cache
        self._spare_bytes = float("inf") if thorough else QUICK_BYTES
        self.unchecked: defaultdict[str, set[str]] = defaultdict(set)

    def identity(self, session: str, path: Path) -> str:
        size = path.stat().st_size
        if size <= WHOLE_FILE_BYTES:
            return file_digest(path, self._cache)
        sampled = remembered(path, self._cache, _sampled_digest)
        first, state = _read_note(session, sampled), file_state(path)
        if not first or (state and state == first["state"]):
            return sampled
        name = f"{_checksum.__name__} {path}"
        if self._cache.get(name, state) is None:
            if size > self._spare_bytes:
                self.unchecked[session].add(path.name)
                return sampled
            self._spare_bytes -= size
            if size > QUICK_BYTES:
                print(f"Reading {path} to see whether it has changed.", file=sys.stderr)
        now = remembered(path, self._cache, _checksum)
        return sampled if now == first["checksum"] else f"{now}-of-{sampled}"


def unnoted(session: str, files: Mapping[str, str]) -> dict[str, str]:
    """Of files and their identities, the large ones that no job of the session has read whole."""
    large = {path: name for path, name in files.items() if name.startswith(SAMPLED)}
    return {path: name for path, name in large.items() if not _read_note(session, name)}


def note_checksums(session: str, files: Mapping[str, str]) -> None:
    for name, sampled in unnoted(session, files).items():
        note = {"state": file_state(Path(name)), "checksum": _checksum(Path(name))}
        if not _read_note(session, sampled):  # a twin with the same samples may have come first
            write_text(_note_path(session, sampled), json.dumps(note))


def _note_path(session: str, sampled: str) -> Path:
    return paths.folder_of(session) / "records" / "raw" / sampled


def _read_note(session: str, sampled: str) -> dict[str, str]:
    try:
        return dict(json.loads(_note_path(session, sampled).read_bytes()))
    except (OSError, ValueError):
        return {}


def _sampled_digest(path: Path) -> str:
    size = path.stat().st_size
    content = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for sample in range(SAMPLES):
            file.seek(sample * (size - SAMPLE_BYTES) // (SAMPLES - 1))
            content.update(file.read(SAMPLE_BYTES))
    return SAMPLED + content.hexdigest()[:24]


def _checksum(path: Path) -> str:
    """From each block's CRC, which misses one change in 2³² and is faster than a disk."""
    blocks, buffer = hashlib.sha256(), memoryview(bytearray(BLOCK_BYTES))
    with path.open("rb") as file:
        while count := file.readinto(buffer):
            blocks.update(zlib.crc32(buffer[:count]).to_bytes(4))
    return blocks.hexdigest()[:24]
