"""From bytes to text."""

from pathlib import Path

import charset_normalizer

from tracemill.errors import InputError
from tracemill.io.limits import MAX_HEADER_BYTES, refuse_past
from tracemill.io.read_errors import reading, require_file

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""What spreadsheets and editors write. Left to choose freely, the detector mixes up code pages."""


def encoding_of(content: bytes) -> str | None:
    """The encoding of these bytes, or None if they are not text."""
    best = charset_normalizer.from_bytes(
        content, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False
    ).best()
    return best.encoding.replace("utf_8", "utf_8_sig") if best else None


def read_text(path: str | Path, most_bytes: int = MAX_HEADER_BYTES) -> str:
    """A text file's content, without a byte-order mark and with `\\n` for every line end."""
    path = Path(path)
    if path.is_file() and not path.stat().st_size:
        return ""
    require_file(path)
    refuse_past(most_bytes, path.stat().st_size, "bytes", path, "Is it the right file?")
    with reading(path):
        encoding = encoding_of(path.read_bytes())
        if not encoding or "\0" in (content := path.read_text(encoding)):
            raise InputError(f"{path} is not a text file. Save it as plain text.")
    return content
