"""Sending a reply in the client's protocol, with its request's totals."""

import time
from collections.abc import Sequence

from coficot.server.errors import ApiError
from coficot.server.protocols.adapter import Adapter, Json
from coficot.server.routing.tool_calls import tool_message
from coficot.server.telemetry.context import RequestContext
from coficot.server.transport.response_writer import ResponseWriter


class Responder:
    """It takes chat completions, or the chunks of one."""

    def __init__(self, adapter: Adapter, writer: ResponseWriter, context: RequestContext) -> None:
        self.adapter, self.writer, self._context = adapter, writer, context
        self.stream = False

    async def send_chunks(self, *chunks: Json) -> None:
        """Any of a stream's but the last."""
        events = []
        for chunk in chunks:
            self._context.saw_reply(chunk)
            events += self.adapter.events(chunk)
        await self.writer.send_events(*events)

    async def finish(self, last: Json, details: Json | None = None) -> None:
        """Send the whole reply, or a stream's last chunk."""
        context = self._context
        context.saw_reply(last)
        totals = context.usage, context.summary() | (details or {})
        if self.stream:
            await self.writer.send_events(*self.adapter.last_events(last, *totals), last=True)
        else:
            await self.writer.send_json(self.adapter.reply(last, *totals))

    async def send_choices(
        self, model: str, choices: Sequence[Json], details: Json | None = None
    ) -> None:
        """A reply that coficot has put together, from `choice_of`."""
        kind = "chat.completion.chunk" if self.stream else "chat.completion"
        head = {"id": self._context.id, "object": kind, "created": int(time.time()), "model": model}
        numbered = [{"index": index, **choice} for index, choice in enumerate(choices)]
        if not self.stream:
            await self.finish({**head, "choices": numbered}, details)
            return
        *chunks, last = [{**head, "choices": [part]} for c in numbered for part in _streamed(c)]
        await self.send_chunks(*chunks)
        await self.finish(last, details)

    async def send_error(self, error: ApiError) -> None:
        usage = self._context.usage
        if self.writer.started:
            await self.writer.send_events(*self.adapter.error_events(error, usage), last=True)
        else:
            body = self.adapter.error_body(error, usage)
            await self.writer.send_json(body, error.status, error.headers)


def choice_of(text: str | None, truncated: bool, logprobs: Json | None = None) -> Json:
    """From a sample's text, which may stand for tool calls."""
    message = tool_message(text or "") or {"role": "assistant", "content": text}
    finish = "tool_calls" if "tool_calls" in message else "stop"
    finish = "length" if truncated else finish
    return {"message": message, "logprobs": logprobs, "finish_reason": finish}


def _streamed(choice: Json) -> list[Json]:
    delta = dict(choice["message"])
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(calls)]
    index, finish = choice["index"], choice["finish_reason"]
    return [
        {"index": index, "delta": delta, "logprobs": choice["logprobs"], "finish_reason": None},
        {"index": index, "delta": {}, "logprobs": None, "finish_reason": finish},
    ]
