"""Async code for sync callers, who may already be inside a running loop, as a notebook is."""

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import wait
from typing import Any, TypeVar

from coficot.errors import InputError

T = TypeVar("T")

_THREAD = "coficot-loop"
_EXIT_WAIT_SECONDS = 1.0
_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By process, since no thread survives a fork. A loop lasts, so that its connections do."""


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    if threading.current_thread().name == _THREAD:
        work.close()
        raise InputError(
            "`solve` would wait for itself inside a strategy, listener, generator or async "
            "scorer; await `asolve` there."
        )
    future = asyncio.run_coroutine_threadsafe(work, _background_loop())
    try:
        # Ctrl-C may reach another thread, and then only wakes this one between waits.
        while not future.done():
            wait([future], timeout=0.2)
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C, nothing may go on spending.


def in_background(work: Coroutine[Any, Any, None]) -> None:
    asyncio.run_coroutine_threadsafe(work, _background_loop())


def _background_loop() -> asyncio.AbstractEventLoop:
    if os.getpid() not in _loops:
        # `setdefault` picks one of several threads' loops. A lock could be forked while held.
        loop = asyncio.new_event_loop()
        if _loops.setdefault(os.getpid(), loop) is loop:
            threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
        else:
            loop.close()
    return _loops[os.getpid()]


@atexit.register
def _cancel_all() -> None:
    """A daemon thread that is inside an extension when Python shuts down can crash the process."""

    async def cancel() -> None:
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

    if loop := _loops.get(os.getpid()):
        wait([asyncio.run_coroutine_threadsafe(cancel(), loop)], timeout=_EXIT_WAIT_SECONDS)
