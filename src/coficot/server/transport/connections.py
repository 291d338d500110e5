"""Connections whose clients stop reading, or go on sending after they were refused."""

import asyncio
from contextlib import suppress
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

UPLOAD_SECONDS = 60.0
STALL_SECONDS = 60.0
GRACE_SECONDS = 25
"""For running requests at a stop: under the 30 s after which Kubernetes kills."""

_ANNOUNCE_A_BODY = (b"content-length", b"transfer-encoding")


def hanging_up_after(stall_seconds: float) -> type[asyncio.Protocol]:
    """uvicorn's protocol, but a client that reads nothing for this long loses its connection.

    uvicorn would wait for it for ever, even to close the connection or to stop.
    """

    class Protocol(HttpToolsProtocol):
        _stall: asyncio.TimerHandle | None = None

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            transport.set_write_buffer_limits(high=0)

        def pause_writing(self) -> None:
            super().pause_writing()
            self._watch(unsent=None)

        def resume_writing(self) -> None:
            super().resume_writing()
            self._unwatch()

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            self._unwatch()

        def shutdown(self) -> None:
            super().shutdown()
            # Just after the requests that are still running have been told to try again.
            self.loop.call_later(GRACE_SECONDS + 0.5, self.transport.abort)

        def _watch(self, unsent: int | None) -> None:
            left = self.transport.get_write_buffer_size()
            if unsent is not None and left >= unsent:
                self.transport.abort()
            else:
                self._stall = self.loop.call_later(stall_seconds, self._watch, left)

        def _unwatch(self) -> None:
            if self._stall:
                self._stall.cancel()

    return Protocol


def draining(app: ASGIApp) -> ASGIApp:
    """Read and drop the rest of a refused request's body before its response ends.

    Closing with unread data resets the connection, and the client never sees the refusal.
    """

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        unread = any(name in _ANNOUNCE_A_BODY for name, _ in scope["headers"])

        async def tracked_receive() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def draining_send(message: Message) -> None:
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(UPLOAD_SECONDS):
                        while unread:
                            await tracked_receive()
                message = {"type": "http.response.body"}
            await send(message)

        await app(scope, tracked_receive, draining_send)

    return serve
