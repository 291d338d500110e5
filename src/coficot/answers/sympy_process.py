"""Starts and talks to the SymPy processes, which every thread and event loop shares.

Plain subprocesses, because `multiprocessing` runs an unguarded script again and asyncio's
subprocesses belong to one loop. Each has a thread that talks to it, so no loop ever waits.
"""

import asyncio
import atexit
import json
import os
import subprocess
import sys
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from queue import Empty, SimpleQueue

from coficot.errors import BackendError

CPU_SECONDS = 2.0
"""For one expression. Processor time, so that a busy machine gives the same keys."""
WALL_SECONDS = 30.0
"""The limit by the clock, and the only limit where the system has no processor timer."""
MEMORY_BYTES = 1 << 30
CACHED_KEYS = 20_000
SLOW_SECONDS = 0.25
"""A formula that has taken this long has a further process started, for those behind it."""
MOST_PROCESSES = 8

Job = tuple[str, Future[str | None]]

_WARM_UP = r"\frac{2\sqrt{2}}{\sqrt{8}}"
"""It equals 1. The parser is slow the first time that it meets each construct."""
_deadline: ContextVar[asyncio.Timeout | None] = ContextVar("deadline", default=None)


class SympyPool:
    def __init__(self, cpu_seconds: float = CPU_SECONDS) -> None:
        self.least_processes = 1
        self._cpu_seconds = cpu_seconds
        self._keys: OrderedDict[str, str | None] = OrderedDict()
        self.reset()

    def reset(self) -> None:
        """Start with no process and no thread, as the child of a fork must."""
        self._lock = threading.Lock()
        self._starting = threading.Lock()
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._threads = self._busy = self._stops = 0
        self._loaded = False
        self.processes: list[subprocess.Popen[bytes]] = []

    async def key(self, latex: str) -> str | None:
        """`None` if the expression cannot be parsed, or evaluated within the limits."""
        with suppress(KeyError):
            return self._keys[latex]
        if not self._loaded:
            with _clock_stopped():
                await self._submit(_WARM_UP)
        return await self._submit(latex)

    def stop(self) -> None:
        """Never waits long, so that a signal handler may call it."""
        self._stops += 1
        self._loaded = False
        # A process that is being started exists before `self.processes` names it.
        if self._starting.acquire(timeout=0.5):
            self._starting.release()
        processes = self.processes.copy()
        for process in processes:
            process.kill()
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)

    def _submit(self, latex: str) -> asyncio.Future[str | None]:
        reply: Future[str | None] = Future()
        self._jobs.put((latex, reply))
        self._grow(self.least_processes)
        return asyncio.wrap_future(reply)

    def _grow(self, wanted: int) -> None:
        with self._lock:
            while self._threads < min(wanted, MOST_PROCESSES):
                self._threads += 1
                threading.Thread(target=self._serve, name="symbolic", daemon=True).start()

    def _serve(self) -> None:
        """One process's life. It takes jobs only once it has loaded, so none waits for that."""
        stops, started = self._stops, False
        with suppress(OSError), self._start() as process:
            started = self._exchange(process, _WARM_UP) == "1"
            self._loaded |= started
            while started and process.poll() is None and stops == self._stops:
                self._work(process, self._jobs.get(), stops)
            self.processes.remove(process)
        with self._lock:
            self._threads -= 1
            was_last = not self._threads
        if stops != self._stops:
            self._grow(0 if self._jobs.empty() else 1)
        elif started:
            self._grow(self.least_processes)
        elif was_last:
            self._fail_jobs()

    def _start(self) -> subprocess.Popen[bytes]:
        script = Path(__file__).with_name("sympy_script.py")
        limits = [str(self._cpu_seconds), str(MEMORY_BYTES)]
        # A notebook may have found SymPy through a path that it added itself.
        paths = [entry for entry in map(str, sys.path) if entry]
        with self._starting:
            process = subprocess.Popen(
                [sys.executable, "-P", script, *limits, *paths],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "PYTHONHASHSEED": "0"},
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )
            self.processes.append(process)
        return process

    def _work(self, process: subprocess.Popen[bytes], job: Job, stops: int) -> None:
        latex, reply = job
        if reply.cancelled():
            return
        was_alive = process.poll() is None
        key = self._keys[latex] if latex in self._keys else self._compute(process, latex)
        if not was_alive or stops != self._stops:  # That is not the expression's fault.
            self._jobs.put(job)
            return
        with self._lock:
            if len(self._keys) >= CACHED_KEYS:
                self._keys.popitem(last=False)
            self._keys[latex] = key
        with suppress(InvalidStateError):  # The caller was cancelled meanwhile.
            reply.set_result(key)

    def _compute(self, process: subprocess.Popen[bytes], latex: str) -> str | None:
        # A slow formula will probably cost its process, and the same question's next one another.
        slow = threading.Timer(SLOW_SECONDS, lambda: self._grow(self._busy + self.least_processes))
        slow.start()
        with self._lock:
            self._busy += 1
        try:
            return self._exchange(process, latex)
        finally:
            slow.cancel()
            with self._lock:
                self._busy -= 1

    def _fail_jobs(self) -> None:
        error = BackendError(
            "The worker that compares formulas did not start; check that "
            f"`{sys.executable} -c 'import math_verify'` works, or reinstall coficot."
        )
        with suppress(Empty):
            while True:
                with suppress(InvalidStateError):
                    self._jobs.get_nowait()[1].set_exception(error)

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


@asynccontextmanager
async def timeout_excluding_loading(seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
    """`asyncio.timeout`, but its clock stands still while a formula waits for SymPy to load."""
    async with asyncio.timeout(seconds) as timer:
        token = _deadline.set(timer)
        try:
            yield timer
        finally:
            _deadline.reset(token)


@contextmanager
def _clock_stopped() -> Iterator[None]:
    timer, now = _deadline.get(), asyncio.get_running_loop().time
    if timer is None or timer.expired() or (when := timer.when()) is None:
        yield
        return
    left = when - now()
    timer.reschedule(None)
    try:
        yield
    finally:
        with suppress(RuntimeError):  # Its block has ended meanwhile.
            timer.reschedule(now() + left)


_pool = SympyPool()
atexit.register(_pool.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


async def symbolic_key(latex: str) -> str | None:
    return await _pool.key(latex)


def keep_spare_worker() -> None:
    """For servers: from the first formula on, a second process is ready for when one is slow."""
    _pool.least_processes = 2


def stop_worker() -> None:
    """Kill the SymPy processes at once. A formula that is still awaited, or new, starts another."""
    _pool.stop()
