"""What the worker server loads for a run."""

from tracemill.study import layout, workers
from tracemill.study.code import files_of, imported_names


def preload_steps() -> None:
    """The package's modules that the scripts import, and last the libraries' first calls."""
    scripts = (layout.BUNDLE / "scripts").glob("*.py")
    names = {name for script in scripts for name in imported_names(script)}
    modules = sorted(name for name in names if name.startswith("tracemill.") and files_of(name))
    own = (f"tracemill.study.{name}" for name in ("headers", "execute", "warmup"))
    workers.preload([*modules, *own])
