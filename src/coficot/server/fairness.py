"""What keeps one caller from delaying the others: a share of each limit, and threads of its own."""

import asyncio
import threading
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

T = TypeVar("T")

HELD_PER_FREE = 4
MOST_THREADS = 4
"""For each caller."""
SWITCH_SECONDS = 0.0002
"""How long a busy thread keeps the interpreter from another. At Python's 5 ms, a request that
makes twenty system calls would wait a tenth of a second."""


def has_room(held: int, free: int) -> bool:
    """Whether a caller that holds some of a limit's places may take another.

    A place cannot be taken back, so some must stay free for the next caller. This is the dynamic
    threshold of network switches: one caller gets four fifths, and busy callers get equal parts.
    """
    return held < HELD_PER_FREE * free and (free > 1 or not held)


class FairShare:
    """Places that callers wait for, on any thread. The caller that holds fewest goes first."""

    def __init__(self, places: int) -> None:
        self._free, self._held = places, Counter[str]()
        self._waiting: defaultdict[str, deque[Future[None]]] = defaultdict(deque)
        self._lock = threading.RLock()

    @asynccontextmanager
    async def place(self, caller: str) -> AsyncIterator[None]:
        turn: Future[None] = Future()
        with self._lock:
            self._waiting[caller].append(turn)
            self._hand_out()
        try:
            if not turn.done():
                await asyncio.wrap_future(turn)
            yield
        finally:
            with self._lock:
                if not turn.cancel():
                    self._held[caller] -= 1
                    self._free += 1
                    self._hand_out()

    def _hand_out(self) -> None:
        while self._waiting:
            caller = min(self._waiting, key=self._held.__getitem__)
            if not has_room(self._held[caller], self._free):
                return
            turn = (queue := self._waiting.pop(caller)).popleft()
            if queue:  # At the back, so that equals take turns.
                self._waiting[caller] = queue
            if turn.set_running_or_notify_cancel():
                self._held[caller] += 1
                self._free -= 1
                turn.set_result(None)


class _LoopThread:
    def __init__(self) -> None:
        self.kind: Hashable = None
        self.running = 0
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, name="caller", daemon=True)
        self.thread.start()

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Cancelled work is waited for, so that its calls are counted before its request ends."""
        tasks: list[asyncio.Task[T]] = []
        home = asyncio.get_running_loop()
        ended: asyncio.Future[None] = home.create_future()

        async def call() -> T:
            return await work()

        def start() -> None:
            tasks.append(self.loop.create_task(call()))
            tasks[0].add_done_callback(lambda _: home.call_soon_threadsafe(ended.set_result, None))

        self.running += 1
        self.loop.call_soon_threadsafe(start)
        try:
            await asyncio.shield(ended)
        except asyncio.CancelledError:
            self.loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            await asyncio.shield(ended)
            with suppress(Exception, asyncio.CancelledError):
                tasks[0].result()
            raise
        finally:
            self.running -= 1
        return tasks[0].result()


class CallerThreads:
    """Event loops for work that may take long to compute, so that the server's own stays free."""

    def __init__(self) -> None:
        self._threads: defaultdict[str, list[_LoopThread]] = defaultdict(list)

    async def run(self, caller: str, kind: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """Work of one `kind` shares a thread, since apps may share a key, or have none."""
        own = self._threads[caller]
        thread = next((thread for thread in own if thread.kind == kind), None)
        if thread is None:
            if len(own) < MOST_THREADS and all(thread.running for thread in own):
                own.append(_LoopThread())
            thread = min(own, key=lambda thread: thread.running)
            thread.kind = kind
        return await thread.run(work)

    async def aclose(self, close: Callable[[], Awaitable[None]]) -> None:
        """`close` runs on each loop, since connections belong to the one that opened them."""
        while self._threads:
            for thread in self._threads.popitem()[1]:
                await thread.run(close)
                thread.loop.call_soon_threadsafe(thread.loop.stop)
                thread.thread.join()
                thread.loop.close()
