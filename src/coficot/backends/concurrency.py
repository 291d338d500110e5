"""Synchronisation for backends, which several threads may use at once, each with its own loop.

asyncio's own locks work within one loop only. Each of these pickles as a new, unused one, so that
a `Solver` can be sent to another process.
"""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class SharedSemaphore:
    """One limit over all threads and event loops. Waiters get their slots in order of arrival."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedSemaphore, (self._slots,)

    async def __aenter__(self) -> None:
        if self._process != os.getpid():
            self._reset()  # The threads that held slots did not survive the fork.
        with self._lock:
            if self._free:
                self._free -= 1
                return
            waiter: Future[None] = Future()
            self._waiters.append(waiter)
        try:
            await asyncio.wrap_future(waiter)
        except BaseException:
            if not waiter.cancel():  # It was given a slot just as it was cancelled.
                self._release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        with self._lock:
            while self._waiters:
                waiter = self._waiters.popleft()
                if waiter.set_running_or_notify_cancel():
                    waiter.set_result(None)
                    return
            self._free += 1

    def _reset(self) -> None:
        # Re-entrant, because the garbage collector may close an abandoned holder at any moment.
        self._lock = threading.RLock()
        self._free = self._slots
        self._waiters: deque[Future[None]] = deque()
        self._process = os.getpid()


class Once(Generic[T]):
    """A value that is loaded on first use, by one caller for all.

    If loading fails, those who waited for it share the error, and the next caller tries again.
    """

    def __init__(self) -> None:
        self.value: T | None = None
        self._lock = SharedSemaphore(1)
        self._error: Exception | None = None
        self._thread: Future[T] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Once, ()

    async def get(self, load: Callable[[], Awaitable[T]]) -> T:
        if self.value is not None:
            return self.value
        earlier_error = self._error
        async with self._lock:
            if self.value is None:
                if self._error and self._error is not earlier_error:
                    raise self._error
                try:
                    self.value = await load()
                except Exception as error:
                    self._error = error
                    raise
            return self.value

    async def get_from_thread(self, start: Callable[[], Future[T]]) -> T:
        """For blocking work. It outlives a cancelled caller, so it is never started twice."""

        async def load() -> T:
            if self._thread is None or (self._thread.done() and self._thread.exception()):
                self._thread = start()
            return await asyncio.wrap_future(self._thread)

        return await self.get(load)


class PerLoop(Generic[T]):
    """One value for each event loop, for things that cannot move between loops, such as sockets."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[asyncio.AbstractEventLoop, T] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return PerLoop, (self._make,)

    def __bool__(self) -> bool:
        """Whether any open loop has a value."""
        self._forget_closed_loops()
        return bool(self._values)

    def get(self) -> T:
        # No lock is needed: a loop's entry is written by that loop's thread alone.
        loop = asyncio.get_running_loop()
        if loop not in self._values:
            self._forget_closed_loops()
            self._values[loop] = self._make()
        return self._values[loop]

    def pop(self) -> T | None:
        """Remove the running loop's value, and return it to be closed."""
        return self._values.pop(asyncio.get_running_loop(), None)

    def _forget_closed_loops(self) -> None:
        for loop in self._values.copy():
            if loop.is_closed():
                self._values.pop(loop, None)
