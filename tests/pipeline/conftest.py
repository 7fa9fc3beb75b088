import pytest
from studies import Checkout, run, small_study


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "checkout")


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """A finished study of one small session. Copy it before changing it."""
    study = small_study(tmp_path_factory.mktemp("clean"))
    run(study)
    return study
