"""Starts and talks to the one SymPy process, which every thread and event loop shares.

A plain subprocess, because `multiprocessing` runs an unguarded script again and asyncio's
subprocesses belong to one loop. A thread of its own talks to it, so no loop ever waits.
"""

import asyncio
import atexit
import json
import os
import subprocess
import sys
import threading
from collections import OrderedDict
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from coficot.errors import BackendError

CPU_SECONDS = 2.0
"""For one expression. Processor time, so that a busy machine gives the same keys."""
WALL_SECONDS = 30.0
"""The limit by the clock, and the only limit where the system has no processor timer."""
MEMORY_BYTES = 1 << 30
CACHED_KEYS = 20_000


class SympyProcess:
    def __init__(self, cpu_seconds: float = CPU_SECONDS) -> None:
        self._cpu_seconds = cpu_seconds
        self._keys: OrderedDict[str, str | None] = OrderedDict()
        self.reset()

    def reset(self) -> None:
        """Start with no process and no thread, as the child of a fork must."""
        self._lock = threading.Lock()
        self._starting = threading.Lock()
        self._jobs: SimpleQueue[tuple[str, Future[str | None]]] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._stops = 0
        self.process: subprocess.Popen[bytes] | None = None

    async def key(self, latex: str) -> str | None:
        """`None` if the expression cannot be parsed, or evaluated within the limits."""
        with suppress(KeyError):
            return self._keys[latex]
        reply: Future[str | None] = Future()
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="symbolic", daemon=True)
                self._thread.start()
        self._jobs.put((latex, reply))
        return await asyncio.wrap_future(reply)

    def stop(self) -> None:
        """Never waits long, so that a signal handler may call it."""
        self._stops += 1
        # A process that is being started exists before `self.process` names it.
        if self._starting.acquire(timeout=0.5):
            self._starting.release()
        if process := self.process:
            process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)

    def _serve(self) -> None:
        while True:
            latex, reply = self._jobs.get()
            with suppress(InvalidStateError):  # The caller was cancelled meanwhile.
                try:
                    while not reply.cancelled() and latex not in self._keys:
                        self._compute(latex)
                    reply.set_result(self._keys.get(latex))
                except Exception as error:
                    reply.set_exception(error)

    def _compute(self, latex: str) -> None:
        """Cache the key, unless the process was stopped: that is not the expression's fault."""
        stops = self._stops
        process = self._running()
        key = self._exchange(process, latex) if process else None
        if stops != self._stops:
            return
        if process is None:
            raise BackendError(
                "The worker that compares formulas did not start; check that "
                f"`{sys.executable} -c 'import math_verify'` works, or reinstall coficot."
            )
        if len(self._keys) >= CACHED_KEYS:
            self._keys.popitem(last=False)
        self._keys[latex] = key

    def _running(self) -> subprocess.Popen[bytes] | None:
        if self.process and self.process.poll() is None:
            return self.process
        if self.process:
            with suppress(OSError), self.process:  # Closes its pipes.
                pass
        script = Path(__file__).with_name("sympy_script.py")
        limits = [str(self._cpu_seconds), str(MEMORY_BYTES)]
        # A notebook may have found SymPy through a path that it added itself.
        paths = [entry for entry in map(str, sys.path) if entry]
        try:
            with self._starting:
                self.process = subprocess.Popen(
                    [sys.executable, "-P", script, *limits, *paths],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env={**os.environ, "PYTHONHASHSEED": "0"},
                    start_new_session=True,  # Ctrl-C is the parent's to handle.
                )
        except OSError:
            return None
        return self.process if self._exchange(self.process, "1") == "1" else None

    @staticmethod
    def _exchange(process: subprocess.Popen[bytes], latex: str) -> str | None:
        assert process.stdin and process.stdout
        timer = threading.Timer(WALL_SECONDS, process.kill)
        timer.start()
        try:
            process.stdin.write(json.dumps(latex).encode() + b"\n")
            process.stdin.flush()
            key: str | None = json.loads(process.stdout.readline())
        except (OSError, ValueError):
            process.kill()
            process.wait()
            return None
        finally:
            timer.cancel()
        return key


_worker = SympyProcess()
atexit.register(_worker.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_worker.reset)


async def symbolic_key(latex: str) -> str | None:
    return await _worker.key(latex)


def stop_worker() -> None:
    """Kill the symbolic worker at once. A formula that is still awaited, or new, starts another."""
    _worker.stop()
