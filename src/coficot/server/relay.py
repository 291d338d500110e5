"""One chat completion sent upstream as it came, with its reply handed on as it arrives."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import httpx2

from coficot.backends.remote import RemoteGenerator
from coficot.backends.remote.chat_response import ChatResponse, Sample, call_usage
from coficot.backends.remote.errors import HttpError, ServerError
from coficot.backends.remote.quirks import ServerQuirks
from coficot.backends.remote.settings import CHAT_PATH
from coficot.records import FREE, LOST, Usage, estimate_tokens, text_of
from coficot.server.adapter import ApiRequest, Json
from coficot.server.errors import ApiError, unsupported
from coficot.solver.settings import Settings


@dataclass
class Relay:
    upstream: RemoteGenerator
    request: ApiRequest
    body: Json
    settings: Settings
    send_chunks: Callable[..., Awaitable[None]]
    reported_usage: Json = field(default_factory=dict)
    """The upstream's own `usage`, once it has given one."""
    _written: dict[int, int] = field(default_factory=dict)
    """Characters for each choice, in case it never does."""
    _billable: bool = False

    async def run(self, max_tokens: int | None) -> Json:
        """Returns the whole reply, or a stream's last chunk, for the caller to add the totals."""
        quirks = await self.upstream.quirks()
        if self.request.n > quirks.most_choices:
            quirks.count_call()  # Or a limit that refuses every request would never be rechecked.
            raise _too_many_choices(quirks.most_choices)
        self._billable = True
        try:
            last = await self._call(quirks, max_tokens)
        except ServerError as error:
            self._billable = error.http.lost
            raise
        if not self._written:
            raise _unusable()
        quirks.saw_choices(self.request.n, len(self._written))
        if len(self._written) < self.request.n:
            raise _too_many_choices(len(self._written))
        return last

    async def _call(self, quirks: ServerQuirks, max_tokens: int | None) -> Json:
        body = self._body(quirks, max_tokens)
        try:
            async with self.upstream.connection.stream(CHAT_PATH, body) as response:
                return await self._receive(response)
        except HttpError as error:
            http = error
        # If we added the token limit, the caller cannot fix its name, so try the other name.
        if "max_tokens" in body.keys() - self.body.keys():
            quirks.learn(http, {"max_tokens": max_tokens})
            if self._body(quirks, max_tokens) != body:
                return await self._call(quirks, max_tokens)
        self._billable = http.lost
        raise self._api_error(http)

    def _body(self, quirks: ServerQuirks, max_tokens: int | None) -> Json:
        request, server = self.request, self.settings.server
        effort = {"reasoning_effort": server.reasoning_effort} if server.reasoning_effort else {}
        body = {"model": quirks.server.model, **server.extra_body, **effort, **self.body}
        # Ollama ignores `max_completion_tokens`.
        if max_tokens and (not request.sampling.max_tokens or quirks.server.software == "Ollama"):
            body[quirks.limit_field] = max_tokens
        if request.stream:
            body["stream_options"] = {**body.get("stream_options", {}), "include_usage": True}
        return body

    async def _receive(self, response: httpx2.Response) -> Json:
        if not self.request.stream:
            return self._read(await response.aread())
        held, finished = None, set()
        async for event in httpx2.EventSource(response):
            chunk = {} if event.data in ("", "[DONE]") else self._read(event.data)
            if choices := chunk.get("choices"):
                chunk.pop("usage", None)
                finished |= {c.get("index") or 0 for c in choices if c.get("finish_reason")}
                ready: list[Json] = [held] if held else []
                held = chunk if finished == self._written.keys() else None
                if ready := ready if held else [*ready, chunk]:
                    await self.send_chunks(*ready)
        if held is None:
            raise _unusable()
        return held

    def _read(self, text: str | bytes) -> Json:
        """A reply, or a chunk of one."""
        try:
            reply: Json = json.loads(text)
            if reply.get("error"):
                raise self._api_error(HttpError.from_reply(200, json.dumps(reply), {}))
            for choice in reply.get("choices") or ():
                index, message = (
                    choice.get("index") or 0,
                    choice.get("delta") or choice.get("message"),
                )
                self._written[index] = self._written.get(index, 0) + _length(message or {})
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise _unusable() from None
        if isinstance(reply.get("usage"), dict):
            self.reported_usage = reply["usage"]
        return reply

    @property
    def usage(self) -> Usage:
        """What the call has cost so far."""
        if not (self._written or self.reported_usage):
            return LOST if self._billable else FREE
        samples = [Sample(visible_chars=length) for length in self._written.values()]
        prompt = sum(estimate_tokens(text_of(message)) for message in self.request.messages)
        reported = ChatResponse.model_validate({"usage": self.reported_usage})
        return call_usage(reported, samples, prompt)

    def _api_error(self, http: HttpError) -> ApiError:
        return ApiError.of(self.upstream.connection.explain(http))


def _length(message: Json) -> int:
    texts: list[Any] = [message.get(name) for name in ("content", "reasoning", "reasoning_content")]
    texts += [
        (call.get("function") or {}).get("arguments") for call in message.get("tool_calls") or ()
    ]
    return sum(len(text) for text in texts if isinstance(text, str))


def _too_many_choices(most: int) -> ApiError:
    return unsupported("n", f"the upstream server gives or counts at most {most} a call")


def _unusable() -> ApiError:
    message = "The upstream server's reply was broken off or is no chat completion; try again."
    return ApiError(message, 502, code="upstream_error")
