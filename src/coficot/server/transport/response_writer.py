"""Writing one HTTP response, whole or as server-sent events, for as long as its client stays."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Send

KEEP_ALIVE_SECONDS = 2.0

_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


class ResponseWriter:
    """The status goes out with the first bytes, so a stream that fails early still has its own."""

    def __init__(
        self, receive: Receive, send: Send, headers: Callable[[], Mapping[str, str]]
    ) -> None:
        self.started = self._finished = False
        self._receive, self._send, self._headers = receive, send, headers

    @asynccontextmanager
    async def while_connected(self, keep_alive: bool) -> AsyncIterator[None]:
        """Cancel the block and raise `ClientDisconnect` if the client leaves.

        The request's body must have been read.
        """
        try:
            async with asyncio.timeout(None) as scope:
                helpers = [asyncio.create_task(self._end_on_disconnect(scope))]
                if keep_alive:
                    helpers.append(asyncio.create_task(self._keep_alive()))
                try:
                    yield
                finally:
                    for helper in helpers:
                        helper.cancel()
        except TimeoutError:
            if scope.expired():
                raise ClientDisconnect from None
            raise

    async def send_json(
        self,
        body: Mapping[str, Any] | bytes,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        framing = {"content-type": "application/json", "content-length": str(len(content))}
        await self._write(status, {**framing, **(headers or {})}, content, last=True)

    async def send_events(self, *events: str, last: bool = False) -> None:
        await self._write(200, _STREAM_HEADERS, "".join(f"{e}\n\n" for e in events).encode(), last)

    async def _end_on_disconnect(self, scope: asyncio.Timeout) -> None:
        await self._receive()
        if not self._finished:
            scope.reschedule(0)

    async def _keep_alive(self) -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            await self.send_events(": keep-alive")

    async def _write(
        self, status: int, headers: Mapping[str, str], content: bytes, last: bool
    ) -> None:
        if self._finished:
            return
        self._finished = last
        if not self.started:
            self.started = True
            named = {**self._headers(), **headers}
            raw = [(name.encode(), value.encode()) for name, value in named.items()]
            await self._send({"type": "http.response.start", "status": status, "headers": raw})
        await self._send({"type": "http.response.body", "body": content, "more_body": not last})
