"""The notice on a page that a run has found out of date. It stays until a run makes it current."""

import os
from contextlib import suppress
from pathlib import Path

from tracemill.io.results.atomic import replacing

NOTICE = (
    b'<p role="alert" style="position: fixed; inset: 0 0 auto; z-index: 9; margin: 0; '
    b'padding: 10px 22px; color: #fff; background: #a63400"><b>Out of date.</b> The last run did '
    b"not bring this page up to date with the recordings and the settings. "
    b"<code>tracemill check</code> says why.</p><style>nav, main { margin-top: 44px }</style>\n"
)
END = b"</body>"


def is_marked(page: Path) -> bool:
    with suppress(OSError), page.open("rb") as file:
        file.seek(-2 * len(NOTICE), os.SEEK_END)
        return NOTICE in file.read()
    return False


def set_mark(page: Path, out_of_date: bool) -> None:
    """The page keeps its date, by which Snakemake judges what follows it."""
    if is_marked(page) != out_of_date:
        with suppress(OSError):  # there may be no page yet, or no room
            status, text = page.stat(), page.read_bytes().replace(NOTICE, b"")
            with replacing(page) as partial:
                partial.write_bytes(text.replace(END, NOTICE + END) if out_of_date else text)
                os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
