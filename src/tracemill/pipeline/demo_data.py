"""The demo's raw files. They are simulated before planning, and then read like any others."""

import shutil

from tracemill.errors import InputError
from tracemill.io.results.atomic import write_text
from tracemill.pipeline.provenance.code_hash import Code
from tracemill.pipeline.provenance.hashing import digest
from tracemill.pipeline.workers import forkserver
from tracemill.study import paths

MARKER = paths.DEMO_RAW / "simulated.txt"


def ensure_demo(seed: int, simulator: Code) -> None:
    """Simulate the files unless this seed and this code already have."""
    wanted = digest([seed, vars(simulator)])
    if MARKER.is_file() and MARKER.read_text() == wanted:
        return
    shutil.rmtree(paths.DEMO_RAW, ignore_errors=True)
    try:
        forkserver.call("tracemill.simulate.demo:write_demo", paths.DEMO_RAW, seed)
    except forkserver.WorkerFailed as failure:
        raise InputError(f"The demo could not be written to {paths.DEMO_RAW}: {failure}") from None
    write_text(MARKER, wanted)
