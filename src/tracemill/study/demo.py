"""The demo's raw files. They are simulated before planning, and then read like any others."""

import shutil

from tracemill.errors import InputError
from tracemill.io.atomic import write_text
from tracemill.study import layout, workers
from tracemill.study.code import Code
from tracemill.study.digests import digest

MARKER = layout.DEMO_RAW / "simulated.txt"


def ensure_demo(seed: int, simulator: Code) -> None:
    """Simulate the files unless this seed and this code already have."""
    wanted = digest([seed, vars(simulator)])
    if MARKER.is_file() and MARKER.read_text() == wanted:
        return
    shutil.rmtree(layout.DEMO_RAW, ignore_errors=True)
    try:
        workers.call("tracemill.simulate.demo:write_demo", layout.DEMO_RAW, seed)
    except workers.WorkerFailed as failure:
        raise InputError(f"The demo could not be written to {layout.DEMO_RAW}: {failure}") from None
    write_text(MARKER, wanted)
