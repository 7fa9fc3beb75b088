import os
from pathlib import Path

import pytest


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
