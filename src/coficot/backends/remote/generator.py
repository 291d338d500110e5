"""Samples from an OpenAI-compatible server."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from coficot.backends.base import BeforeCall, Capabilities, Identity, ReportUsage, unrecorded
from coficot.backends.concurrency import Once, PerLoop
from coficot.backends.remote.connection import Connection
from coficot.backends.remote.discovery import discover
from coficot.backends.remote.errors import HttpError
from coficot.backends.remote.quirks import Body, FirstRequestGate, ServerQuirks
from coficot.backends.remote.response_handler import ResponseHandler
from coficot.backends.remote.settings import CHAT_PATH, ServerSettings, shown
from coficot.backends.remote.streaming import StreamedReply
from coficot.errors import CoficotError, InputError
from coficot.records import Completion, Failure, Request

SeedGroup = Sequence[Request]
"""Requests that differ only in their consecutive seeds, and so can share a call."""
Replies = Sequence[Completion | Failure]

# Reading a long sample holds the event loop for tens of milliseconds. A call's samples arrive
# together, so without a pause between them a server's other requests would wait for them all.
_LONG_SAMPLE = 20_000
_YIELD_SECONDS = 0.002

_SHAPING_SETTINGS = {"reasoning_effort", "extra_body", "prefill", "logprobs"}


class RemoteGenerator:
    """Makes at most one call for a request; `retried` sends the failed ones again."""

    def __init__(self, model: str | None, settings: ServerSettings) -> None:
        if settings.base_url is None:
            raise InputError("No server is named; pass --base-url or set OPENAI_BASE_URL.")
        self.settings = settings
        self._model = model
        self.connection = Connection(settings, settings.base_url)
        self._shaping = settings.model_dump(include=_SHAPING_SETTINGS, exclude_defaults=True)
        self._handler: Once[ResponseHandler] = Once()
        self._gates = PerLoop(FirstRequestGate)

    @property
    def capabilities(self) -> Capabilities:
        logprobs = self.settings.logprobs
        if self._handler.value is None:
            return Capabilities(logprobs=logprobs, candidates=True, constraints=True)
        quirks = self._handler.value.quirks
        return Capabilities(
            n=quirks.most_choices,
            prefill=quirks.prefill,
            logprobs=logprobs,
            candidates=quirks.gives_alternatives,
            constraints=True,
        )

    @property
    def notes(self) -> Sequence[str]:
        return self._handler.value.quirks.notes if self._handler.value else ()

    async def quirks(self) -> ServerQuirks:
        """All that is known about the server so far."""
        return (await self.handler()).quirks

    async def open(self) -> Identity:
        model = (await self.quirks()).server.model
        return Identity(model, settings=self._shaping, server=shown(self.connection.root))

    async def aclose(self) -> None:
        await self.connection.aclose()

    async def generate(
        self, requests: Sequence[Request], before_call: BeforeCall = unrecorded
    ) -> AsyncGenerator[Completion | Failure, None]:
        try:
            handler = await self.handler()
        except CoficotError as error:
            for request in requests:
                yield Failure(request, error)
            return

        calls: set[asyncio.Task[Replies]] = set()
        finished: asyncio.Queue[asyncio.Task[Replies]] = asyncio.Queue()

        def start(group: SeedGroup) -> None:
            size = handler.quirks.choices(group[0])
            for first in range(0, len(group), size):
                part = group[first : first + size]
                call = asyncio.create_task(self._call(handler, part, start, before_call))
                call.add_done_callback(finished.put_nowait)
                calls.add(call)

        try:
            for group in seed_groups(requests):
                start(group)
            while calls:
                call = await finished.get()
                calls.remove(call)
                for reply in call.result():
                    if isinstance(reply, Completion) and len(reply.text) > _LONG_SAMPLE:
                        await asyncio.sleep(_YIELD_SECONDS)
                    yield reply
        finally:
            for call in calls:
                call.cancel()
            await asyncio.gather(*calls, return_exceptions=True)

    async def handler(self) -> ResponseHandler:
        return await self._handler.get(self._discover)

    async def _discover(self) -> ResponseHandler:
        server = await discover(self.connection, self._model, self.settings.retries)
        return ResponseHandler(self.connection, ServerQuirks(server, self.settings))

    async def _call(
        self,
        handler: ResponseHandler,
        group: SeedGroup,
        start: Callable[[SeedGroup], None],
        before_call: BeforeCall,
    ) -> Replies:
        connection, quirks, gate = self.connection, handler.quirks, self._gates.get()

        def build_body() -> Any:
            return quirks.body(group[: quirks.choices(group[0])])

        async with connection.place():
            # Built only now, as a lower limit on `n` may have been learned during the wait.
            body = build_body() if quirks.server.software else await gate.admit(build_body)
            size, adapted = body.get("n", 1), False
            if group[size:]:
                start(group[size:])
            try:
                async with connection.turn(body) as turn:
                    report = await before_call(group[:size])
                    if body.get("stream"):
                        text = await self._stream(quirks, body, report)
                    else:
                        text = await connection.call(connection.root + CHAT_PATH, body)
                    replies = await handler.read(text, body, group[:size])
                    turn.tokens = sum(reply.paid.total_tokens for reply in replies)
                if group[0].streamed:  # Its race may end before this reply is taken.
                    report(replies[0].paid)
                return replies
            except HttpError as http:
                replies = handler.read_error(http, body, group[:size])
                adapted = isinstance(replies[0], Failure) and replies[0].adapted
                return replies
            finally:
                gate.report(body, refused=adapted)

    async def _stream(self, quirks: ServerQuirks, body: Body, report: ReportUsage) -> str:
        reply = StreamedReply(body)
        try:
            async with self.connection.stream_in_slot(CHAT_PATH, body) as response:
                self._gates.get().report(body, refused=False)
                return await reply.read(response)
        except asyncio.CancelledError:
            # A host may write on, and bill it all. A self-hosted server stops.
            report(reply.usage_so_far(server_stops=quirks.server.software is not None))
            raise


def seed_groups(requests: Sequence[Request]) -> Iterator[SeedGroup]:
    first = 0
    for index, request in enumerate(requests[1:], start=1):
        if request != replace(requests[first], seed=requests[first].seed + index - first):
            yield requests[first:index]
            first = index
    if requests:
        yield requests[first:]
