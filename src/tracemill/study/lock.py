"""One run at a time in a study."""

import errno
import fcntl
import os
import socket

from tracemill.errors import InputError
from tracemill.study import layout


def hold_lock() -> None:
    """Hold the study until this process ends, however it ends.

    On a file system that has no locks, the run goes ahead without one.
    """
    layout.SCRATCH.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(layout.SCRATCH / "lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            holder = os.read(descriptor, 200).decode()
            raise InputError(
                f"Another run of this study is in progress ({holder}). Wait for it, or stop it."
            ) from None
    os.ftruncate(descriptor, 0)
    os.write(descriptor, f"process {os.getpid()} on {socket.gethostname()}".encode())
