"""Calls to one server, under its limits, and their failures as users see them."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from coficot.backends.concurrency import PerLoop, SharedSemaphore
from coficot.backends.remote.credentials import Credentials
from coficot.backends.remote.errors import HttpError, Moderated, PromptTooLong, ServerError
from coficot.backends.remote.pacing import Pacer, Turn
from coficot.backends.remote.settings import Address, ServerSettings, shown
from coficot.backends.remote.silence import SilenceWatch
from coficot.backends.retry import is_patient, report_wait
from coficot.errors import CoficotError

if TYPE_CHECKING:
    from coficot.backends.remote.http import Pool, Response

LONGEST_QUOTE = 400

_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "gzip",
    "Content-Type": "application/json",
    "User-Agent": "coficot",
}


@dataclass
class CallHeaders:
    """Headers for all the calls that one request to the endpoint causes, and those of replies."""

    sent: dict[str, str]
    turn: Callable[[Connection, int], AbstractAsyncContextManager[None]] | None = None
    """Waits for the caller's share of a connection's slots, given their number."""
    received: dict[Connection, Mapping[str, str]] = field(default_factory=dict)
    """Of each server's latest reply."""


CALL_HEADERS: ContextVar[CallHeaders | None] = ContextVar("call_headers", default=None)


class Connection:
    def __init__(self, settings: ServerSettings, base_url: str) -> None:
        self.address = address = Address.parse(base_url)
        self.root = address.roots[0]
        self._settings = settings
        self._credentials = Credentials(settings, address)
        self._headers = {**_HEADERS, **self._credentials.headers}
        self._pools = PerLoop(partial(_pool, self.root))
        self._slots = SharedSemaphore(settings.concurrency)
        self._pacer = Pacer(settings)
        self._silence = SilenceWatch(self._report_silence)

    @asynccontextmanager
    async def slot(self, body: Mapping[str, Any] | None = None) -> AsyncIterator[Turn]:
        """Wait for a place among the requests in flight, and then for a turn."""
        async with self.place(), self.turn(body or {}) as turn:
            yield turn

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        share = (call := CALL_HEADERS.get()) and call.turn
        async with share(self, self._settings.concurrency) if share else nullcontext(), self._slots:
            yield

    @asynccontextmanager
    async def turn(self, body: Mapping[str, Any]) -> AsyncIterator[Turn]:
        """Wait until the limits allow one call. Its `HttpError` must pass through the block."""
        if is_patient() and (limit := self._pacer.low_limit):
            report_wait(f"{self.name} has a limit of {limit}, so calls are spaced to keep to it.")
        try:
            async with self._pacer.turn(body) as turn:
                yield turn
        except HttpError as http:
            if http.excused:
                why = "its rate limit" if http.is_rate_limit else "it to come back"
                report_wait(f"{self._what_happened(http)} Waiting for {why}.")
            raise

    async def call(
        self, url: str, body: Mapping[str, Any] | None = None, seconds: float | None = None
    ) -> str:
        """POST the body, or GET without one. Returns the reply's text, or raises `HttpError`."""
        seconds = min(seconds or self._settings.timeout, self._settings.timeout)
        async with self._send(url, body, seconds) as response:
            return await response.text()

    @asynccontextmanager
    async def stream(self, path: str, body: Mapping[str, Any]) -> AsyncIterator[Response]:
        """Raises `HttpError`. The time limit covers the caller's block, however slowly it reads."""
        async with self.slot(body), self.stream_in_slot(path, body) as response:
            yield response

    def stream_in_slot(
        self, path: str, body: Mapping[str, Any]
    ) -> AbstractAsyncContextManager[Response]:
        """`stream`, for a caller that holds a slot and a turn."""
        return self._send(self.root + path, body, self._settings.timeout)

    @asynccontextmanager
    async def request(self, method: str, path: str, content: Any = None) -> AsyncIterator[Response]:
        """For a route that runs no model. Raises `HttpError`."""
        url, seconds = self.root + path, self._settings.timeout
        async with self.slot(), self._exchange(method, url, content, seconds) as response:
            yield response

    def explain(self, http: HttpError) -> CoficotError:
        """The error that a user sees."""
        message = f"{self._what_happened(http)} {http.advice}"
        kind = Moderated if http.moderated else ServerError
        is_too_long = http.is_overflow or http.is_too_large
        error = PromptTooLong(message) if is_too_long else kind(message, http.status)
        words, param = self.quote(http.message).rstrip("."), http.param and self.quote(http.param)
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
        if pool := self._pools.pop():
            await pool.aclose()

    def _what_happened(self, http: HttpError) -> str:
        what = "did not reply" if http.lost else "cannot be reached"
        if http.status is not None:
            what = f"answered {http.status}"
        words = self.quote(http.message).rstrip(".")
        return f"{self.name} {what}{f' ({words})' if words else ''}."

    def _report_silence(self, model: str) -> None:
        report_wait(
            f"{self.name} has sent nothing from {self.quote(model)} for a minute. It may be "
            "loading, thinking or stuck; a call is given up after "
            f"{self._settings.timeout:g} s (the `timeout` setting)."
        )

    def _send(
        self, url: str, body: Mapping[str, Any] | None, seconds: float
    ) -> AbstractAsyncContextManager[Response]:
        if body is None:
            return self._exchange("GET", url, None, seconds)
        return self._exchange("POST", url, json.dumps(body).encode(), seconds, body.get("model"))

    @asynccontextmanager
    async def _exchange(
        self, method: str, url: str, content: Any, seconds: float, model: object = None
    ) -> AsyncIterator[Response]:
        if query := self.address.query:
            url += f"&{query}" if "?" in url else f"?{query}"
        call = CALL_HEADERS.get()
        headers = {**call.sent, **self._headers} if call else self._headers
        with self._silence.call(str(model or "its model")) as heard:
            async with self._pools.get().exchange(method, url, headers, content, seconds) as reply:
                heard()
                self._pacer.read_headers(reply.headers)
                if call:
                    call.received[self] = reply.headers
                if not 200 <= reply.status < 300:
                    raise HttpError.from_reply(reply.status, await reply.text(), reply.headers)
                yield reply


def _pool(root: str) -> Pool:
    from coficot.backends.remote.http import Pool

    return Pool(root)
