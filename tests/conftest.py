import json
import os
import signal
import sys

import pytest
from hypothesis import settings

from coficot.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A run in the background inherits an ignored SIGINT, and would hand it on to what it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _no_real_servers(tmp_path_factory):
    """A developer's own key and server must never receive a test's traffic."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OPENAI_")]:
            patch.delenv(name)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    """Loading a user's file puts its folder on the path, where another test would find it."""
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def coficot(monkeypatch, capsys):
    """Runs the command's own `main` in this process, and gives its status, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["coficot", *map(str, arguments)])
        with pytest.raises(SystemExit) as leaving:
            main()
        return leaving.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def printed(coficot):
    """Checks a command's status. Gives its error if it failed, else its output or its JSON."""

    def run(*arguments, status=0):
        code, out, err = coficot(*arguments)
        assert (code or 0) == status, err
        return err if status else json.loads(out) if "--json" in arguments else out

    return run


def pytest_addoption(parser):
    parser.addoption("--firefox", action="store_true", help="open the pages in Firefox")
