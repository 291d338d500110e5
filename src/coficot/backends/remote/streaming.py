"""A call that is streamed, so that closing it stops the server and what it wrote is known."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from coficot.backends.remote.errors import HttpError
from coficot.backends.remote.quirks import Body
from coficot.records import Usage, estimate_tokens, text_of

if TYPE_CHECKING:
    from coficot.backends.remote.http import Response

MOST_CHARACTERS_PER_TOKEN = 8
"""Most servers send a token to a chunk. One that sends more shows it by the chunks' length."""

_THINKING = ("reasoning", "reasoning_content")
_OF_THE_REPLY = ("usage", "system_fingerprint", "timings")


class StreamedReply:
    """Puts the chunks of one choice together again, as the reply of an unstreamed call."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._tool_calls: dict[int, dict[str, Any]] = {}
        self._logprobs: list[object] = []
        self._fields: dict[str, object] = {}
        self._finish: str | None = None

    async def read(self, response: Response) -> str:
        """The whole reply as JSON. Raises `HttpError` if the stream breaks off."""
        if "text/event-stream" not in response.headers.get("content-type", ""):
            return await response.text()  # The server ignores `stream`.
        done = False
        async for data in response.events():
            done |= data == "[DONE]"
            try:
                if data and not done:
                    self._add(json.loads(data))
            except (ValueError, TypeError, AttributeError, RecursionError):
                raise HttpError("its stream held something that is no chunk", lost=True) from None
        if not (done or self._finish):
            raise HttpError("its stream ended before the reply did", lost=True)
        return json.dumps({**self._fields, "choices": [self._choice()]})

    def usage_so_far(self, server_stops: bool) -> Usage:
        """If it is cancelled now. No server says what a cancelled call used."""
        tokens = {name: _tokens(pieces) for name, pieces in self._pieces.items()}
        thinking = max(tokens.pop(name, 0) for name in _THINKING)
        written = thinking + sum(tokens.values())
        if not written:
            return Usage(calls=1, unconfirmed_calls=1)
        prompt = sum(estimate_tokens(text_of(message)) for message in self._body["messages"])
        unconfirmed = int(not server_stops)
        return Usage(
            prompt, 0, written, thinking, calls=1, unconfirmed_calls=unconfirmed, estimated_calls=1
        )

    def _add(self, chunk: dict[str, Any]) -> None:
        if chunk.get("error"):
            raise HttpError(HttpError.from_reply(200, json.dumps(chunk), {}).message, lost=True)
        self._fields |= {name: chunk[name] for name in _OF_THE_REPLY if chunk.get(name)}
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            for name in ("content", *_THINKING):
                if piece := delta.get(name):
                    self._pieces[name].append(text_of({"content": piece}))
            for call in delta.get("tool_calls") or ():
                self._add_tool_call(call)
            self._logprobs += (choice.get("logprobs") or {}).get("content") or ()
            self._finish = choice.get("finish_reason") or self._finish

    def _add_tool_call(self, part: dict[str, Any]) -> None:
        """The first part has the id and the name, and the rest add to the arguments."""
        new = {"id": None, "type": "function", "function": {"name": "", "arguments": ""}}
        call = self._tool_calls.setdefault(part.get("index", len(self._tool_calls)), new)
        function = part.get("function") or {}
        call["id"] = call["id"] or part.get("id")
        call |= {name: part[name] for name in part.keys() & {"extra_content"}}
        call["function"]["name"] = call["function"]["name"] or function.get("name") or ""
        call["function"]["arguments"] += (arguments := function.get("arguments") or "")
        self._pieces["arguments"].append(arguments)

    def _choice(self) -> dict[str, Any]:
        message = {name: "".join(self._pieces[name]) for name in ("content", *_THINKING)}
        return {
            "message": {**message, "tool_calls": [*self._tool_calls.values()]},
            "finish_reason": self._finish,
            "logprobs": {"content": self._logprobs} if self._logprobs else None,
        }


def _tokens(pieces: list[str]) -> int:
    return max(len(pieces), sum(map(len, pieces)) // MOST_CHARACTERS_PER_TOKEN)
