"""What Responses and Messages share: both give a reply as a list of blocks, opened one by one."""

import uuid
from abc import abstractmethod
from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from coficot.backends.remote.chat_response import FILTERED, FINISHED, TRUNCATED
from coficot.records import Usage
from coficot.server.errors import unusable_reply
from coficot.server.protocols.adapter import Adapter, ApiRequest, Json
from coficot.server.protocols.chat_completions import parse_chat
from coficot.server.protocols.fields import GUIDED_OUTPUT, SAMPLING, THINKING

BlockKind = Literal["thinking", "text", "refusal", "tool_call"]
Ending = Literal["finished", "truncated", "filtered"]

SAME_NAME = {"model", "stream", "temperature", "top_p", "seed", "coficot"}
SAME_NAME |= THINKING | GUIDED_OUTPUT | SAMPLING
"""Fields that need no translation, unless the protocol has its own field of that name."""


class Shape(BaseModel):
    """A part of a request. Fields that it does not name are left out."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)


@dataclass
class Block:
    kind: BlockKind
    pieces: list[str] = field(default_factory=list)
    """Of its text, or of a call's arguments."""
    name: str = ""
    call_id: str = ""

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class _Function(BaseModel):
    name: str | None = None
    arguments: str | None = None


class _ToolCall(BaseModel):
    index: int | None = None
    id: str | None = None
    function: _Function = _Function()


class _Part(BaseModel):
    text: str = ""


class _Delta(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    tool_calls: list[_ToolCall] | None = None


class Translated(Adapter):
    """Text streams as it comes. Tool calls wait for the end, since their chunks may interleave."""

    def __init__(self, request_id: str) -> None:
        super().__init__(request_id)
        self.blocks: list[Block] = []
        self.model = ""
        self.ending: Ending = "finished"
        self.stop_sequence: str | None = None
        self.shows_thinking = True
        self._calls: dict[object, Block] = {}
        self._begun = False

    def parse(self, body: Json, allowed: Set[str]) -> ApiRequest:
        request = parse_chat(self.as_chat(body, allowed), allowed)
        # The relay adds the limit again, under the name that the upstream takes.
        return replace(request, body={k: v for k, v in request.body.items() if k != "max_tokens"})

    def reply(self, completion: Json, usage: Usage, details: Json) -> Json:
        self._advance(completion, last=True)
        return {**self.whole(usage), "coficot": details}

    def events(self, chunk: Json) -> list[str]:
        return self._advance(chunk, last=False)

    def last_events(self, chunk: Json, usage: Usage, details: Json) -> list[str]:
        return [*self._advance(chunk, last=True), *self.end(usage, details)]

    @abstractmethod
    def as_chat(self, body: Json, allowed: Set[str]) -> Json: ...

    @abstractmethod
    def whole(self, usage: Usage) -> Json: ...

    # Each of these gives the events for one step of a stream. The block is the last of `blocks`.

    @abstractmethod
    def begin(self) -> list[str]: ...

    @abstractmethod
    def open_block(self, block: Block) -> list[str]: ...

    @abstractmethod
    def extend_block(self, block: Block, piece: str) -> list[str]: ...

    @abstractmethod
    def close_block(self, block: Block) -> list[str]: ...

    @abstractmethod
    def end(self, usage: Usage, details: Json) -> list[str]: ...

    def _advance(self, chunk: Json, last: bool) -> list[str]:
        self.model = str(chunk.get("model") or self.model)
        choice = chunk["choices"][0]
        try:
            delta = _Delta.model_validate(choice.get("delta") or choice.get("message") or {})
        except ValidationError:
            raise unusable_reply() from None
        self._note_ending(choice)
        self._gather_calls(delta.tool_calls or [], whole="message" in choice)

        events = [] if self._begun else self.begin()
        self._begun = True
        for kind, piece in self._pieces(delta):
            if not self.blocks or self.blocks[-1].kind != kind:
                events += self._next_block(Block(kind))
            events += self._extend(piece)
        if last:
            for call in self._calls.values():
                call_id = call.call_id or f"call_{uuid.uuid4().hex}"
                events += self._next_block(Block("tool_call", [], call.name, call_id))
                events += self._extend(call.text or "{}")
            if self.blocks:
                events += self.close_block(self.blocks[-1])
        return events

    def _pieces(self, delta: _Delta) -> Iterator[tuple[BlockKind, str]]:
        thought = delta.reasoning or delta.reasoning_content
        if self.shows_thinking and thought and isinstance(thought, str):
            yield "thinking", thought
        content = delta.content or ""
        if text := content if isinstance(content, str) else "".join(p.text for p in content):
            yield "text", text
        if delta.refusal:
            yield "refusal", delta.refusal

    def _gather_calls(self, calls: list[_ToolCall], whole: bool) -> None:
        for position, call in enumerate(calls):
            key: object = position if whole else call.index
            if key is None:  # Gemini numbers none, and sends each whole.
                key = call.id or len(self._calls)
            block = self._calls.setdefault(key, Block("tool_call"))
            block.name = block.name or call.function.name or ""
            block.call_id = block.call_id or call.id or ""
            block.pieces.append(call.function.arguments or "")

    def _note_ending(self, choice: Json) -> None:
        finish = str(choice.get("finish_reason") or "").lower()
        if finish in TRUNCATED:
            self.ending = "truncated"
        elif finish.startswith(FILTERED):
            self.ending = "filtered"
        elif finish not in FINISHED:
            raise unusable_reply()
        # Only vLLM and SGLang say which stop string ended a reply.
        if isinstance(stop := choice.get("stop_reason") or choice.get("matched_stop"), str):
            self.stop_sequence = stop

    def _next_block(self, block: Block) -> list[str]:
        closing = self.close_block(self.blocks[-1]) if self.blocks else []
        self.blocks.append(block)
        return closing + self.open_block(block)

    def _extend(self, piece: str) -> list[str]:
        self.blocks[-1].pieces.append(piece)
        return self.extend_block(self.blocks[-1], piece)


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def content_of(parts: list[Json]) -> str | list[Json]:
    """Plain text where that is all there is, since some chat templates take nothing else."""
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_result(call_id: str, parts: list[Json]) -> tuple[Json, list[Json]]:
    """A tool's message holds only text, so its other parts are returned for a user's turn."""
    text = content_of([part for part in parts if part["type"] == "text"])
    message = {"role": "tool", "tool_call_id": call_id, "content": text}
    return message, [part for part in parts if part["type"] != "text"]


def function_named(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}
