"""Imported first by the worker server, before any library reads its environment."""

import os
from pathlib import Path

from tracemill.study import layout

# A job's threads are its own pool's. One BLAS thread also keeps sums in one order on any machine.
for _library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"
os.environ["VECLIB_MAXIMUM_THREADS"] = "1"

# Artifacts are renamed into place, so they need no lock, and many cluster file systems have none.
os.environ["HDF5_USE_FILE_LOCKING"] = "FALSE"

if not os.access(Path.home(), os.W_OK):
    os.environ.setdefault("MPLCONFIGDIR", str(layout.SCRATCH.absolute() / "matplotlib"))
    if not os.access(layout.PACKAGE, os.W_OK):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(layout.SCRATCH.absolute() / "numba"))
