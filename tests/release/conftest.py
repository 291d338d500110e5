import shutil

import pytest

from tests.release import standins
from tests.release.compare import FIXTURES


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """The working directory holds a copy of the fixtures."""
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def model():
    with standins.model_server() as server:
        yield server
