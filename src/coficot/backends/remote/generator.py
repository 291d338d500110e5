"""Samples from an OpenAI-compatible server."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from coficot.backends.base import BeforeCall, Capabilities, Identity, unrecorded
from coficot.backends.per_loop import PerLoop
from coficot.backends.remote.address import CHAT_PATH, Address
from coficot.backends.remote.dialect import Dialect
from coficot.backends.remote.discovery import discover
from coficot.backends.remote.faults import Fault
from coficot.backends.remote.reader import LOST, Reader, fail_all
from coficot.backends.remote.scout import Scout
from coficot.backends.remote.settings import ServerSettings
from coficot.errors import CoficotError, InputError
from coficot.records import FREE, Completion, Failure, Request

if TYPE_CHECKING:
    import httpx2

    from coficot.backends.remote.connection import Connection

Run = Sequence[Request]
"""Requests that differ only in their consecutive seeds, and so can share a call."""
Replies = Sequence[Completion | Failure]

# Reading a long sample holds the event loop for tens of milliseconds. A call's samples arrive
# together, so without a pause between them a server's other requests would wait for them all.
_LONG_SAMPLE = 20_000
_BREATH_SECONDS = 0.002

_SHAPING_SETTINGS = {"reasoning_effort", "extra_body", "prefill", "logprobs"}


class RemoteGenerator:
    """Makes at most one call for a request; wrap it in `Retrying` to get every sample."""

    def __init__(self, model: str | None, settings: ServerSettings) -> None:
        if settings.base_url is None:
            raise InputError("No server is named; pass --base-url or set OPENAI_BASE_URL.")
        self.settings = settings
        self._model = model
        self._address = Address.parse(settings.base_url)
        self._reader: Reader | None = None
        self._failed_lookup: CoficotError | None = None
        self._opening = PerLoop(asyncio.Lock)
        self._scouts = PerLoop(Scout)

    @property
    def capabilities(self) -> Capabilities:
        known = Capabilities(logprobs=self.settings.logprobs, constrained_output=True)
        if self._reader is None:
            return known
        dialect = self._reader.dialect
        return replace(known, n=dialect.most_choices, prefill=dialect.prefill)

    @property
    def notes(self) -> Sequence[str]:
        return self._reader.dialect.notes if self._reader else ()

    @property
    def refused(self) -> frozenset[str]:
        """The sampling fields that have had to be left out."""
        return self._reader.dialect.refused if self._reader else frozenset()

    async def dialect(self) -> Dialect:
        """All that is known about the server so far."""
        return (await self._open()).dialect

    async def open(self) -> Identity:
        model = (await self.dialect()).server.model
        shaping = self.settings.model_dump(include=_SHAPING_SETTINGS, exclude_defaults=True)
        return Identity(model, settings=shaping, server=self._connection.root)

    async def aclose(self) -> None:
        if "_connection" in vars(self):
            await self._connection.aclose()

    async def generate(
        self, requests: Sequence[Request], before_call: BeforeCall = unrecorded
    ) -> AsyncGenerator[Completion | Failure, None]:
        try:
            reader = await self._open()
        except CoficotError as error:
            for request in requests:
                yield Failure(request, error)
            return

        calls: set[asyncio.Task[Replies]] = set()
        finished: asyncio.Queue[asyncio.Task[Replies]] = asyncio.Queue()

        def start(run: Run) -> None:
            size = reader.dialect.choices(run[0])
            for first in range(0, len(run), size):
                part = run[first : first + size]
                call = asyncio.create_task(self._call(reader, part, start, before_call))
                call.add_done_callback(finished.put_nowait)
                calls.add(call)

        try:
            for run in _runs(requests):
                start(run)
            while calls:
                call = await finished.get()
                calls.remove(call)
                for reply in call.result():
                    if isinstance(reply, Completion) and len(reply.text) > _LONG_SAMPLE:
                        await asyncio.sleep(_BREATH_SECONDS)
                    yield reply
        finally:
            for call in calls:
                call.cancel()
            await asyncio.gather(*calls, return_exceptions=True)

    @asynccontextmanager
    async def forward(self, body: dict[str, Any]) -> AsyncIterator[httpx2.Response]:
        """Send a chat completion as it is, once, under the same concurrency limit.

        The response may have any status, and is read with `aiter_bytes` or `aread`. An error's
        body is cleared of keys. A broken connection is a `BackendError`.
        """
        model = (await self.dialect()).server.model
        async with self._connection.stream({"model": model, **body}) as response:
            yield response

    def explain(self, fault: Fault) -> CoficotError:
        """A forwarded call's failure, cleared of keys."""
        return self._connection.explain(fault)

    @cached_property
    def _connection(self) -> Connection:
        from coficot.backends.remote.connection import Connection

        return Connection(self.settings, self._address)

    async def _open(self) -> Reader:
        earlier = self._failed_lookup
        async with self._opening.get():
            if self._reader is None:
                # Whoever waited for a lookup that failed shares its error, rather than repeat it.
                if self._failed_lookup and self._failed_lookup is not earlier:
                    raise self._failed_lookup
                try:
                    server = await discover(
                        self._connection, self._address.roots, self._model, self.settings.retries
                    )
                except CoficotError as error:
                    self._failed_lookup = error
                    raise
                self._reader = Reader(self._connection, Dialect(server, self.settings))
            return self._reader

    async def _call(
        self, reader: Reader, run: Run, start: Callable[[Run], None], before_call: BeforeCall
    ) -> Replies:
        connection, dialect, scout = self._connection, reader.dialect, self._scouts.get()

        def plan() -> Any:
            return dialect.body(run[: dialect.choices(run[0])])

        async with connection.turn():
            # The wait may have taught us a lower limit on `n`.
            body = plan() if dialect.server.software else await scout.clear(plan)
            size, adapted = body.get("n", 1), False
            if run[size:]:
                start(run[size:])
            try:
                await connection.pause()
                await before_call(run[:size])
                text = await connection.call(connection.root + CHAT_PATH, body)
                return await reader.read(text, body, run[:size])
            except Fault as fault:
                adapted = dialect.learn(fault, body)
                paid = LOST if fault.lost else FREE
                error = connection.explain(fault)
                return fail_all(run[:size], error, fault.retry_after, paid, adapted)
            finally:
                scout.report(body, refused=adapted)


def _runs(requests: Sequence[Request]) -> Iterator[Run]:
    first = 0
    for index, request in enumerate(requests[1:], start=1):
        if request != replace(requests[first], seed=requests[first].seed + index - first):
            yield requests[first:index]
            first = index
    if requests:
        yield requests[first:]
