import fcntl
import os
from pathlib import Path

import pytest
from studies import tracemill


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "data" in item.fixturenames:
            item.add_marker(pytest.mark.real)


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings. A test that asks for it is marked `real`."""
    if "TRACEMILL_DATA" not in os.environ:
        pytest.skip("TRACEMILL_DATA is not set")
    return Path(os.environ["TRACEMILL_DATA"]).resolve()


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The finished demo study, made once for all test processes. Copy it before changing it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "demo"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            tracemill(base, "demo", folder)
    return folder
