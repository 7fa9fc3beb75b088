"""What the worker server loads for a run."""

from tracemill.pipeline.provenance.code_hash import files_of, imported_names
from tracemill.pipeline.workers import forkserver
from tracemill.study import paths


def preload_steps() -> None:
    """The package's modules that the scripts import, and last the libraries' first calls."""
    scripts = (paths.BUNDLE / "scripts").glob("*.py")
    names = {name for script in scripts for name in imported_names(script)}
    modules = sorted(name for name in names if name.startswith("tracemill.") and files_of(name))
    own = (
        "tracemill.study.read_headers",
        "tracemill.pipeline.workers.execute",
        "tracemill.pipeline.workers.warmup",
    )
    forkserver.preload([*modules, *own])
