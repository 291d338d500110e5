"""HTTP to one server, under its concurrency limit.

The HTTP library is slow to import, so it is imported on the first call.
"""

from __future__ import annotations

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from ssl import SSLContext
from typing import TYPE_CHECKING, Any

from coficot.backends.concurrency import PerLoop, SharedSemaphore
from coficot.backends.remote.credentials import Credentials
from coficot.backends.remote.errors import HttpError, Moderated, PromptTooLong, ServerError
from coficot.backends.remote.settings import Address, ServerSettings, shown
from coficot.backends.retry import LONGEST_RETRY_AFTER
from coficot.errors import CoficotError

if TYPE_CHECKING:
    import httpx2

CONNECT_SECONDS = 10.0
# uvicorn and llama-server close an idle connection after 5 s, and a request sent just then is lost.
KEEP_ALIVE_SECONDS = 4.0
LONGEST_QUOTE = 400

_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "gzip",
    "Content-Type": "application/json",
    "User-Agent": "coficot",
}
_HTTP_LOG = logging.getLogger("httpx2")


@dataclass
class CallHeaders:
    """Headers for all the calls that one request to the endpoint causes, and those of replies."""

    sent: dict[str, str]
    received: dict[Connection, Mapping[str, str]] = field(default_factory=dict)
    """Of each server's latest reply."""


CALL_HEADERS: ContextVar[CallHeaders | None] = ContextVar("call_headers", default=None)


class Connection:
    def __init__(self, settings: ServerSettings, base_url: str) -> None:
        self.address = address = Address.parse(base_url)
        self.root = address.roots[0]
        self._settings = settings
        self._query = f"?{address.query}" if address.query else ""
        self._url_has_secrets = bool(address.query or address.path_secrets)
        self._credentials = Credentials(settings, address)
        self._headers = {**_HEADERS, **self._credentials.headers}
        self._idle: PerLoop[list[httpx2.AsyncClient]] = PerLoop(list)
        self._slots = SharedSemaphore(settings.concurrency)
        self._resume_at = 0.0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Wait for a place among the requests in flight, and for any `Retry-After` to pass."""
        async with self._slots:
            await self.pause()
            yield

    async def pause(self) -> None:
        while (seconds := self._resume_at - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(seconds)

    async def call(
        self, url: str, body: Mapping[str, Any] | None = None, seconds: float | None = None
    ) -> str:
        """POST the body, or GET without one. Returns the reply's text, or raises `HttpError`."""
        seconds = min(seconds or self._settings.timeout, self._settings.timeout)
        with _transport_errors(seconds), self._client() as client:
            async with asyncio.timeout(seconds):
                response = await self._send(client, url, body, stream=False)
        if not response.is_success:
            raise _http_error(response)
        return response.text

    @asynccontextmanager
    async def stream(self, path: str, body: Mapping[str, Any]) -> AsyncIterator[httpx2.Response]:
        """Raises `HttpError`. The time limit covers the caller's block, however slowly it reads."""
        async with self.slot(), self.stream_in_slot(path, body) as response:
            yield response

    @asynccontextmanager
    async def stream_in_slot(
        self, path: str, body: Mapping[str, Any]
    ) -> AsyncIterator[httpx2.Response]:
        """`stream`, for a caller that holds a slot."""
        with _transport_errors(self._settings.timeout), self._client() as client:
            async with asyncio.timeout(self._settings.timeout):
                response = await self._send(client, self.root + path, body, stream=True)
                try:
                    if not response.is_success:
                        raise _http_error(response)
                    yield response
                finally:
                    await response.aclose()

    def explain(self, http: HttpError) -> CoficotError:
        """The error that a user sees."""
        what = "did not reply" if http.lost else "cannot be reached"
        if http.status is not None:
            what = f"answered {http.status}"
        words = self.quote(http.message).rstrip(".")
        message = f"{self.name} {what}{f' ({words})' if words else ''}. {http.advice}"
        kind = Moderated if http.moderated else ServerError
        error = PromptTooLong(message) if http.is_overflow else kind(message, http.status)
        param = http.param and self.quote(http.param)
        error.http = replace(http, message=words, code=self.quote(http.code), param=param)
        return error

    @property
    def name(self) -> str:
        return f"The server at {shown(self.root)}"

    def quote(self, words: str) -> str:
        """A server's words on one short line, without keys or terminal escapes."""
        line = " ".join(self._credentials.scrub(words).split())
        shown = "".join(filter(str.isprintable, line[:LONGEST_QUOTE]))
        return shown + "…" * (len(line) > LONGEST_QUOTE)

    async def aclose(self) -> None:
        for client in self._idle.pop() or ():
            await client.aclose()
        if not self._idle:  # Another loop may still have calls in flight.
            _HTTP_LOG.removeFilter(self._credentials)

    @contextmanager
    def _client(self) -> Iterator[httpx2.AsyncClient]:
        """One client for each call in flight. A shared pool would scan all its connections on
        every call, which at a few hundred takes longer than the server does."""
        if self._url_has_secrets:
            _HTTP_LOG.addFilter(self._credentials)
        idle = self._idle.get()
        client = idle.pop() if idle else self._connect()
        try:
            yield client
        finally:
            idle.append(client)

    def _connect(self) -> httpx2.AsyncClient:
        import httpx2

        return httpx2.AsyncClient(
            verify=_tls(),
            limits=httpx2.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS),
            timeout=httpx2.Timeout(self._settings.timeout, connect=CONNECT_SECONDS),
            # A redirect would take the user's headers to wherever it points.
            follow_redirects=False,
        )

    async def _send(
        self, client: httpx2.AsyncClient, url: str, body: Mapping[str, Any] | None, stream: bool
    ) -> httpx2.Response:
        import httpx2

        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        call = CALL_HEADERS.get()
        headers = {**call.sent, **self._headers} if call else self._headers
        request = httpx2.Request(method, url + self._query, headers=headers, content=content)
        response = await client.send(request, stream=stream)
        if call:
            call.received[self] = response.headers
        if not response.is_success:
            await response.aread()
            wait = _http_error(response).retry_after
            if wait and wait <= LONGEST_RETRY_AFTER:
                self._resume_at = max(self._resume_at, time.monotonic() + wait)
        return response


@cache
def _tls() -> SSLContext:
    """Shared, because reading the certificates takes far longer than making a client."""
    import httpx2

    return httpx2.create_ssl_context()


def _http_error(response: httpx2.Response) -> HttpError:
    return HttpError.from_reply(response.status_code, response.text, response.headers)


@contextmanager
def _transport_errors(seconds: float) -> Iterator[None]:
    import httpx2

    try:
        yield
    except (httpx2.RequestError, TimeoutError) as cause:
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            raise HttpError(str(cause) or "connecting timed out") from None
        if isinstance(cause, TimeoutError | httpx2.TimeoutException):
            raise HttpError(f"timed out after {seconds:g} s", lost=True, timed_out=True) from None
        raise HttpError(str(cause) or "the connection was dropped", lost=True) from None
