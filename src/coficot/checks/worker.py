"""A script in a process of its own, which can be stopped whatever it is doing.

It writes a pickled `None` once it has started, and then a reply to each (seconds, request).
"""

import asyncio
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

START_SECONDS = 60


class WorkerDied(Exception):
    """It ended without a reply, and not for lack of time."""


class Worker:
    """The process starts with the first request. Once it is stopped, it answers no other."""

    def __init__(self, script: str, *flags: str) -> None:
        self._command = [sys.executable, *flags, str(Path(__file__).parent / script)]
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._stopped = False

    async def run(self, work: Callable[["Worker"], T]) -> T:
        """`work` on a thread. The process ends with it, or as soon as the caller is cancelled."""

        def work_and_close() -> T:
            try:
                return work(self)
            finally:
                self.close()

        try:
            return await asyncio.to_thread(work_and_close)
        finally:
            self.stop()

    def ask(self, request: object, seconds: float) -> Any:
        if not self._process:
            self._start()
            self._exchange(b"", START_SECONDS)
        return self._exchange(pickle.dumps((seconds, request)), seconds)

    def _start(self) -> None:
        with self._lock:
            if self._stopped:
                raise TimeoutError
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )

    def _exchange(self, request: bytes, seconds: float) -> Any:
        process = self._process
        assert process and process.stdin and process.stdout
        timer = threading.Timer(seconds, self.stop)
        timer.daemon = True
        timer.start()
        try:
            process.stdin.write(request)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise (TimeoutError if self._stopped else WorkerDied) from None
        finally:
            timer.cancel()

    def stop(self) -> None:
        """From any thread."""
        with self._lock:
            self._stopped = True
            if self._process:
                self._process.kill()

    def close(self) -> None:
        self.stop()
        if self._process:
            with suppress(OSError), self._process:
                pass
