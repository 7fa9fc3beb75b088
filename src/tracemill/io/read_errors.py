"""How reading fails: with one plain message that names the cause, whatever a library raises."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tracemill.errors import InputError

Notes = tuple[str, ...]

LONGEST_CAUSE = 200
ENDS_EARLY = re.compile(
    "truncated file|could not read bytes|end-of-stream marker|exceeds the file size"
    "|greater than file size|When changing to a larger dtype"
)
"""How HDF5, SciPy, gzip, neo and NumPy say that a file is shorter than its header states."""
MAGIC_OF_INDEXED = {b"PK\3\4": b"PK\5\6", b"PAR1": b"PAR1"}
"""How ZIP and Parquet files begin, and what marks the index at their end."""
INDEX_BYTES = 1 << 16
EXTRA_OF_PACKAGE = {"nixio": "'tracemill[nix]'"}
CRASH_SHARE = 0.1
CRASH_BYTES = 16 << 20
"""A crash loses what was still in a buffer: at most this share of a file, and so many bytes."""


class Unstated(InputError):
    """The file does not say what these columns of the sheet are for."""

    def __init__(self, message: str, *columns: str) -> None:
        super().__init__(message)
        self.columns = columns


class SeveralRecordings(InputError):
    """A folder cannot be read as one recording, but each of these folders in it can."""

    def __init__(self, message: str, folders: Sequence[Path]) -> None:
        super().__init__(message)
        self.folders = folders


def require_file(path: Path) -> None:
    """Raise `InputError` unless this is a file with something in it."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Correct the path.")
    if not path.is_file():
        raise InputError(f"{path} is not a file. Name the file itself.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Leave it out, or name another file.")


def incomplete_copy(path: object, evidence: str) -> InputError:
    return InputError(f"{path} is truncated: {evidence}. Copy it again.")


def whole_records(
    path: Path, stored_bytes: int, record_bytes: int, stated_bytes: int | None = None
) -> tuple[int, Notes]:
    """How many whole records a file holds, and a note if its recorder did not finish it.

    `stated_bytes` is what a header promises. Much less than that is an incomplete copy.
    """
    count, spare = divmod(max(stored_bytes, 0), record_bytes)
    missing = (stated_bytes or 0) - stored_bytes
    if stated_bytes and missing > max(record_bytes, min(CRASH_SHARE * stated_bytes, CRASH_BYTES)):
        held = f"it holds {max(stored_bytes, 0):,} of the {stated_bytes:,} bytes that are stated"
        raise incomplete_copy(path, held)
    if missing > 0:
        cause = f"ends {missing:,} bytes before its stated size"
    elif stated_bytes is not None and -missing >= record_bytes:
        cause = "goes on past the size in its header, which was never finished"
    elif spare and stated_bytes is None:
        cause = "ends inside a record"
    else:
        return count, ()
    return count, (f"{path.name} {cause}. All that is whole is read.",)


def common_length(names: Sequence[object], lengths: Sequence[int], slack: int) -> tuple[int, Notes]:
    """The length that channels share which were stored apart, and stopped within `slack`."""
    least, most = min(lengths), max(lengths)
    shortest, longest = (names[lengths.index(length)] for length in (least, most))
    if most - least > slack:
        raise incomplete_copy(shortest, f"it is {1 - least / most:.0%} shorter than {longest}")
    note = "The channels end a little apart, and are read as far as all of them go."
    return least, (note,) if least < most else ()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Libraries fail on damaged files in every way, from `struct.error` to `KeyError`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{error.filename or path} may not be read. Ask for access.") from error
    except ImportError as error:
        named = [name for name in EXTRA_OF_PACKAGE if name in str(error)]
        package = named[0] if named else (error.name or "").partition(".")[0]
        install = f"pip install {EXTRA_OF_PACKAGE.get(package, package)}"
        fix = f"Run `{install}`." if package else f"{_cause(error)}."
        raise InputError(f"{path} needs a package that is not installed. {fix}") from error
    except Exception as error:
        if isinstance(error, FileNotFoundError) and error.filename:
            raise InputError(
                f"{path} needs {error.filename}, which does not exist. Put it back."
            ) from error
        if ENDS_EARLY.search(str(error)) or _lacks_its_index(path):
            raise incomplete_copy(path, "its end is missing") from error
        raise InputError(
            f"{path} cannot be read ({_cause(error)}). It is damaged, or is not in the format "
            "that its name says. Check that the program that wrote it opens it."
        ) from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:LONGEST_CAUSE].rstrip(".") or type(error).__name__


def _lacks_its_index(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        mark = MAGIC_OF_INDEXED.get(file.read(4))
        file.seek(max(path.stat().st_size - INDEX_BYTES, 4))
        return mark is not None and mark not in file.read()
