"""What the worker server loads for a run."""

from tracemill.pipeline.provenance.code_hash import files_of, imported_names
from tracemill.pipeline.step import scripts
from tracemill.pipeline.workers import forkserver


def preload_steps() -> None:
    """The package's modules that the scripts import, and last the libraries' first calls."""
    names = {name for script in scripts().values() for name in imported_names(script)}
    modules = sorted(name for name in names if name.startswith("tracemill.") and files_of(name))
    own = (
        "scipy.signal",  # the filters load it on first use, which would cost each job a second
        "tracemill.study.read_headers",
        "tracemill.pipeline.workers.execute",
        "tracemill.pipeline.workers.warmup",
    )
    forkserver.preload([*modules, *own])
