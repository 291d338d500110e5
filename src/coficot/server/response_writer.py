"""Writing one HTTP response, whole or as server-sent events, for as long as its client stays."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from fastapi import Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

KEEP_ALIVE_SECONDS = 2.0

_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


class ResponseWriter(Response):
    """The status goes out with the first bytes, so a stream that fails early still has its own."""

    def __init__(self, handle: Callable[["ResponseWriter"], Awaitable[None]], request_id: str):
        super().__init__()
        self.started = self._finished = False
        self._handle, self._request_id = handle, request_id

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        await self._handle(self)

    async def while_connected(self, work: Awaitable[None], keep_alive: bool) -> None:
        """Run `work`, or cancel it and raise `ClientDisconnect`. The body must have been read."""
        working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(self._receive())
        try:
            while not (working.done() or leaving.done()):
                done, _ = await asyncio.wait(
                    (working, leaving),
                    timeout=KEEP_ALIVE_SECONDS if keep_alive else None,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if not done:
                    await self.send_events(": keep-alive")
            if not (working.done() or self._finished):
                raise ClientDisconnect
            await working
        finally:
            leaving.cancel()
            if working.cancel():
                with suppress(asyncio.CancelledError):
                    await working

    async def send_json(
        self, body: Mapping[str, Any], status: int = 200, headers: Mapping[str, str] | None = None
    ) -> None:
        content = json.dumps(body).encode()
        framing = {"content-type": "application/json", "content-length": str(len(content))}
        await self._write(status, {**framing, **(headers or {})}, content, last=True)

    async def send_events(self, *events: str, last: bool = False) -> None:
        await self._write(200, _STREAM_HEADERS, "".join(f"{e}\n\n" for e in events).encode(), last)

    async def _write(
        self, status: int, headers: Mapping[str, str], content: bytes, last: bool
    ) -> None:
        if self._finished:
            return
        self._finished = last
        if not self.started:
            self.started = True
            named = {**headers, "x-request-id": self._request_id}
            raw = [(name.encode(), value.encode()) for name, value in named.items()]
            await self._send({"type": "http.response.start", "status": status, "headers": raw})
        await self._send({"type": "http.response.body", "body": content, "more_body": not last})
