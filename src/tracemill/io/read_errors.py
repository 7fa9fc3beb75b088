"""How reading fails: with one plain message, whatever a format library raises."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracemill.errors import InputError

LONGEST_CAUSE = 200


class Unstated(InputError):
    """The file does not say what these columns of the sheet are for."""

    def __init__(self, message: str, *columns: str) -> None:
        super().__init__(message)
        self.columns = columns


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
        raise InputError(
            f"{path} needs the package '{error.name or error}'. Install it beside Tracemill."
        ) from error
    except Exception as error:
        cause = " ".join(str(error).split())[:LONGEST_CAUSE].rstrip(".") or type(error).__name__
        raise InputError(
            f"{path} cannot be read ({cause}). It may be truncated, lack a companion file, or "
            "not be the format that its name says. Copy it again."
        ) from error
