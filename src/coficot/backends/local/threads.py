"""Threads that hold up neither the event loop nor the interpreter's exit."""

import atexit
import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

T = TypeVar("T")

_NAME = "coficot-model"
_EXIT_WAIT_SECONDS = 1.0

# torch's threads spin for milliseconds as they wait for each other, which on a busy machine keeps
# the awaited one off its core. This spins for tens of microseconds: never spinning is slower when
# the machine is quiet. OpenMP reads it once, as torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")


_MPS_LOCK = threading.RLock()


def device_lock(device_type: str) -> AbstractContextManager[object]:
    """Held around all work on a device. Two threads that use MPS at once can abort the process."""
    return _MPS_LOCK if device_type == "mps" else nullcontext()


def in_background(work: Callable[[], T]) -> Future[T]:
    """Run `work` on a daemon thread. Any loop may await the result with `asyncio.wrap_future`.

    A waiter that is cancelled leaves the work running for the others.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=_run, args=(work, future), name=_NAME, daemon=True).start()
    return future


def _run(work: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)


@atexit.register
def _interrupt_all() -> None:
    """A daemon thread that is still inside torch when Python shuts down aborts the process."""
    threads = [thread for thread in threading.enumerate() if thread.name == _NAME]
    for thread in threads:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
        )
    for thread in threads:
        thread.join(_EXIT_WAIT_SECONDS)
