"""One call sent upstream as it came, with its reply handed on as it arrives."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from coficot.backends.budget import LIMIT_STEP, LONGEST_DEFAULT_CHAIN
from coficot.backends.remote import RemoteGenerator
from coficot.backends.remote.chat_response import ChatResponse, Sample, call_usage
from coficot.backends.remote.errors import HttpError
from coficot.backends.remote.http import Response
from coficot.backends.remote.quirks import ServerQuirks
from coficot.backends.remote.response_handler import UNCOUNTED
from coficot.records import FREE, LOST, Usage, estimate_tokens, text_of
from coficot.server.errors import ApiError, unsupported, unusable_reply
from coficot.server.protocols.adapter import ApiRequest, Json
from coficot.server.responder import Responder

_LIMIT_FIELDS = {"max_tokens", "max_completion_tokens"}
_ABOUT_LENGTH = re.compile(r"token|context", re.IGNORECASE)
_ONLY_THINKING = (
    "The whole reply came as thinking (`reasoning_content`); check that the server's reasoning "
    "parser fits the model."
)


@dataclass
class Relay:
    upstream: RemoteGenerator
    request: ApiRequest
    model: str
    responder: Responder
    limit: int | None
    may_lower_limit: bool
    """Only a budget implies the limit, so it may be more than the model can write."""
    _reported: Json = field(default_factory=dict)
    """The upstream's own `usage`, once it has given one."""
    _written: dict[int, Sample] = field(default_factory=dict)
    """Each choice's length, in case it never does."""
    _billable: bool = False
    _server_stops: bool = False
    """A self-hosted server stops when the call is dropped. A host may write on, and bill it all."""

    async def run(self) -> Json | bytes:
        """Returns the whole reply, or a stream's last chunk, for the caller to add the totals.

        Embeddings stay bytes, since writing their numbers again would take longer than the call.
        """
        quirks, n = await self.upstream.quirks(), self.request.n
        self._server_stops = quirks.server.software is not None
        if n > quirks.most_choices:
            quirks.count_call()  # Or a limit that refuses every request would never be rechecked.
            raise _too_many_choices(quirks.most_choices)
        last = await self._call(quirks)
        if isinstance(last, bytes):
            return last
        if not self._written:
            raise unusable_reply()
        quirks.saw_choices(n, len(self._written))
        if len(self._written) < n:
            raise _too_many_choices(len(self._written))
        return {**last, "usage": self._reported}

    @cached_property
    def usage(self) -> Usage:
        """What the call cost, once it has ended in any way."""
        if not (self._written or self._reported):
            return LOST if self._billable else FREE
        prompt = sum(estimate_tokens(text_of(message)) for message in self.request.messages)
        reported = ChatResponse.model_validate({"usage": self._reported})
        usage = call_usage(reported, list(self._written.values()), prompt)
        is_whole = self._reported or all(choice.finish for choice in self._written.values())
        may_go_on = self.request.stream and not (is_whole or self._server_stops)
        return replace(usage, unconfirmed_calls=1) if may_go_on else usage

    @property
    def notes(self) -> list[str]:
        choices = self._written.values()
        hidden = any(
            c.finish == "stop" and c.thinking_chars and not c.visible_chars for c in choices
        )
        return [_ONLY_THINKING] * hidden + [UNCOUNTED] * (not self._reported)

    async def _call(self, quirks: ServerQuirks) -> Json | bytes:
        connection, path = self.upstream.connection, self.responder.adapter.UPSTREAM_PATH
        while True:
            body = self._body(quirks)
            try:
                async with connection.slot(body) as turn:
                    self._billable = True
                    async with connection.stream_in_slot(path, body) as response:
                        last = await self._receive(response)
                    turn.tokens = self.usage.total_tokens
                    return last
            except HttpError as http:
                self._billable = http.lost
                if not self._adapt(quirks, http, body):
                    raise ApiError.of(connection.explain(http)) from None

    def _adapt(self, quirks: ServerQuirks, http: HttpError, body: Json) -> bool:
        """The caller cannot fix a token limit that we added. Returns whether to try again."""
        if not self.limit or self.request.body.keys() & _LIMIT_FIELDS:
            return False
        quirks.learn(http, {"max_tokens": self.limit})
        is_too_high = http.status in (400, 413, 422) and _ABOUT_LENGTH.search(http.message)
        if self._body(quirks) == body and self.may_lower_limit and is_too_high:
            self.limit = min(self.limit, max(self.limit // LIMIT_STEP, LONGEST_DEFAULT_CHAIN))
        return self._body(quirks) != body

    def _body(self, quirks: ServerQuirks) -> Json:
        request, server = self.request, self.upstream.settings
        operation = self.responder.adapter.OPERATION
        body = {"model": self.model, **request.body}
        if operation == "embeddings":
            return body
        if operation == "chat":
            effort = server.reasoning_effort
            body = {**server.extra_body, **({"reasoning_effort": effort} if effort else {}), **body}
        # Ollama ignores `max_completion_tokens`.
        names = {"max_tokens"} if quirks.server.software == "Ollama" else _LIMIT_FIELDS
        if self.limit and not body.keys() & names:
            body[quirks.limit_field if operation == "chat" else "max_tokens"] = self.limit
        if request.stream:
            body["stream_options"] = {**body.get("stream_options", {}), "include_usage": True}
        return body

    async def _receive(self, response: Response) -> Json | bytes:
        if self.responder.adapter.OPERATION == "embeddings":
            content = await response.read()
            if not isinstance(self._read(content).get("data"), list):
                raise unusable_reply()
            self._reported = {"prompt_tokens": 0, "completion_tokens": 0, **self._reported}
            return content
        if not self.request.stream:
            return self._read(await response.read())
        held: Json | None = None
        async for data in response.events():
            chunk = {} if data in ("", "[DONE]") else self._read(data)
            if chunk.get("choices"):
                chunk.pop("usage", None)
                ready = [held] if held else []
                held = chunk if all(choice.finish for choice in self._written.values()) else None
                if ready := ready if held else [*ready, chunk]:
                    await self.responder.send_chunks(*ready)
        if held is None:
            raise unusable_reply()
        return held

    def _read(self, text: str | bytes) -> Json:
        """A reply, or a chunk of one."""
        try:
            reply: Json = json.loads(text)
            if reply.get("error"):
                http = HttpError.from_reply(200, json.dumps(reply), {})
                raise ApiError.of(self.upstream.connection.explain(http))
            for choice in reply.get("choices") or ():
                index = choice.get("index") or 0
                self._written[index] = _extended(self._written.get(index) or Sample(), choice)
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise unusable_reply() from None
        if isinstance(reply.get("usage"), dict):
            self._reported = reply["usage"]
        return reply


def _extended(sample: Sample, choice: Json) -> Sample:
    message = choice.get("delta") or choice.get("message") or {}
    calls = [call.get("function") or {} for call in message.get("tool_calls") or ()]
    shown = [choice.get("text"), message.get("content"), *(call.get("arguments") for call in calls)]
    thought = message.get("reasoning") or message.get("reasoning_content")
    return Sample(
        visible_chars=sample.visible_chars + sum(map(_length, shown)),
        thinking_chars=sample.thinking_chars + _length(thought),
        finish=choice.get("finish_reason") or sample.finish,
    )


def _length(text: Any) -> int:
    return len(text) if isinstance(text, str) else 0


def _too_many_choices(most: int) -> ApiError:
    return unsupported("n", f"the upstream server gives or counts at most {most} a call")
