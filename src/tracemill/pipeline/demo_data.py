"""The demo's raw files. They are simulated before planning, and then read like any others."""

import tempfile
from pathlib import Path

from tracemill.errors import InputError
from tracemill.io.results.ledger import adopt, ledger_of, replace_files, written_before
from tracemill.pipeline.provenance.code_hash import Code
from tracemill.pipeline.provenance.hashing import digest
from tracemill.pipeline.workers import forkserver
from tracemill.study import paths

MARKER = paths.DEMO_RAW / "simulated.txt"


def ensure_demo(seed: int, simulator: Code) -> None:
    """Simulate the files unless this seed and this code already have."""
    wanted = digest([seed, vars(simulator)])
    if MARKER.is_file() and MARKER.read_bytes() == wanted.encode():
        return
    files = _simulate(seed)
    if MARKER.is_file() and not ledger_of(paths.DEMO_RAW).exists():  # as release 0.1.0 left it
        earlier = [paths.DEMO_RAW / name for name in files]
        if len(MARKER.read_bytes()) == len(wanted):
            adopt(paths.DEMO_RAW, [MARKER, *(at for at in earlier if written_before(at, MARKER))])
    for batch in (files, files | {MARKER.name: wanted.encode()}):
        if taken := replace_files(paths.DEMO_RAW, batch):
            raise InputError(
                f"The demo must be simulated again, but {paths.DEMO_RAW / taken[0]} was not "
                "written by Tracemill, or has been edited since. Move, rename or delete it."
            )


def _simulate(seed: int) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            forkserver.call("tracemill.simulate.demo:write_demo", Path(folder), seed)
        except forkserver.WorkerFailed as failure:
            raise InputError(f"The demo could not be simulated: {failure}") from None
        made = filter(Path.is_file, Path(folder).rglob("*"))
        return {str(path.relative_to(folder)): path.read_bytes() for path in made}
