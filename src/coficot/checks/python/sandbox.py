"""CPython on WASI, under wasmtime. It is built from its two packages once, and kept."""

import hashlib
import json
import logging
import os
import platform
import sys
import threading
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from coficot.checks.worker import Worker, WorkerDied
from coficot.errors import CoficotError, needs_extra
from coficot.files import atomic_write

BUILD_SECONDS = 900

_GUEST = Path(__file__).with_name("guest")
_building = threading.Lock()


class SandboxFailed(Exception):
    """The interpreter itself stopped, as it does when its stack runs out."""


async def run(seconds: float, **request: object) -> Any:
    """What `guest/runner.py` replies. It raises `TimeoutError` after `seconds`."""

    def work(worker: Worker) -> Any:
        file = str(_built(worker))
        return json.loads(_ask(worker, seconds, "run", file, _modules(), json.dumps(request)))

    return await Worker("python/script.py", "-P").run(work)


def _built(worker: Worker) -> Path:
    file = place()
    with _building:
        if not file.exists():
            logging.getLogger(__name__).warning("Building the sandbox. This is done only once.")
            with atomic_write(file, "set XDG_CACHE_HOME to a folder that can be") as partial:
                try:
                    if file.exists():  # Another process has built it meanwhile.
                        partial.write_bytes(file.read_bytes())
                    else:
                        _ask(worker, BUILD_SECONDS, "build", str(partial))
                except (SandboxFailed, TimeoutError) as error:
                    raise CoficotError(
                        f"The sandbox cannot be built ({error or 'it takes too long'}); reinstall "
                        "coficot's `sandbox` extra."
                    ) from None
    return file


def _ask(worker: Worker, seconds: float, *request: str) -> Any:
    try:
        has_worked, reply = worker.ask(request, seconds)
    except WorkerDied:
        raise SandboxFailed("its process ended") from None
    if not has_worked:
        raise SandboxFailed(reply)
    return reply


@cache
def place() -> Path:
    """It is machine code, so it is kept in a virtual environment with the rest, if there is one."""
    with needs_extra("sandbox", "Running Python tests"):
        made_of = [version("componentize-py"), version("wasmtime"), platform.machine()]
    made_of += [(_GUEST / name).read_text("utf-8") for name in ("interpreter.py", "sandbox.wit")]
    if sys.prefix != sys.base_prefix and os.access(sys.prefix, os.W_OK):
        folder = Path(sys.prefix, "share")
    else:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return folder / "coficot" / f"sandbox-{hashlib.sha256(repr(made_of).encode()).hexdigest()[:16]}"


@cache
def _modules() -> str:
    files = {"pytest": "small_pytest.py", "coficot_runner": "runner.py"}
    return json.dumps({name: (_GUEST / file).read_text("utf-8") for name, file in files.items()})
