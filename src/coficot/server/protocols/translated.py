"""What Responses and Messages share: both give a reply as a list of blocks, opened one by one."""

import uuid
from abc import abstractmethod
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from coficot.backends.remote.chat_response import FILTERED, FINISHED, TRUNCATED
from coficot.records import Usage
from coficot.server.errors import unusable_reply
from coficot.server.protocols.adapter import Adapter, ApiRequest, Json, Options
from coficot.server.protocols.chat_completions import parse_chat
from coficot.server.protocols.fields import GUIDED_OUTPUT, SAMPLING, THINKING

BlockKind = Literal["thinking", "text", "refusal", "tool_call"]
Ending = Literal["finished", "truncated", "filtered"]

SAME_NAME = {"model", "stream", "temperature", "top_p", "seed", "coficot"}
SAME_NAME |= THINKING | GUIDED_OUTPUT | SAMPLING
"""Fields that need no translation, unless the protocol has its own field of that name."""
_SIGNED = "__signed__"
"""Gemini wants a call's thought signature back. Nothing is stored here, and clients return only
the call's id, so the signature follows this in the id."""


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
    signature: str = ""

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
    extra_content: Any = None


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
        self.only_warms = False
        """The client wants no reply, only its prompt cached. The upstream must write one token."""
        self._calls: dict[object, Block] = {}
        self._begun = False

    def parse(self, body: Json, allowed: Set[str]) -> ApiRequest:
        chat = self.as_chat(body, allowed)
        request = parse_chat({**chat, "messages": _with_one_system(chat["messages"])}, allowed)
        # The relay adds the limit again, under the name that the upstream takes.
        request = replace(
            request, body={k: v for k, v in request.body.items() if k != "max_tokens"}
        )
        return replace(request, options=Options(route="pass")) if self.only_warms else request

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
        if self.only_warms:
            delta, self.ending = _Delta(), "truncated"
        self._gather_calls(delta.tool_calls or [], whole="message" in choice)

        events = [] if self._begun else self.begin()
        self._begun = True
        for kind, piece in self._pieces(delta):
            if not self.blocks or self.blocks[-1].kind != kind:
                events += self._next_block(Block(kind))
            events += self._extend(piece)
        if last:
            for call in self._calls.values():
                call_id = (call.call_id or f"call_{uuid.uuid4().hex}") + call.signature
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
            match call.extra_content:
                case {"google": {"thought_signature": str(signature)}}:
                    encoded = urlsafe_b64encode(signature.encode(errors="replace"))
                    block.signature = _SIGNED + encoded.decode().rstrip("=")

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


def _with_one_system(messages: list[Json]) -> list[Json]:
    """Qwen's chat templates take one system message, and only as the first."""
    system = [m["content"] for m in messages if m["role"] == "system"]
    parts = [p for own in system for p in ([text_part(own)] if isinstance(own, str) else own)]
    first = [{"role": "system", "content": content_of(parts)}] if system else []
    return [*first, *(message for message in messages if message["role"] != "system")]


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def content_of(parts: list[Json]) -> str | list[Json]:
    """Plain text where that is all there is, since some chat templates take nothing else."""
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    own, _, encoded = call_id.partition(_SIGNED)
    call: Json = {"id": own, "type": "function", "function": {"name": name, "arguments": arguments}}
    with suppress(ValueError):
        if signature := urlsafe_b64decode(encoded + "==").decode():
            call["extra_content"] = {"google": {"thought_signature": signature}}
    return call


def tool_result(call_id: str, parts: list[Json]) -> tuple[Json, list[Json]]:
    """A tool's message holds only text, so its other parts are returned for a user's turn."""
    text = content_of([part for part in parts if part["type"] == "text"])
    message = {"role": "tool", "tool_call_id": call_id.partition(_SIGNED)[0], "content": text}
    return message, [part for part in parts if part["type"] != "text"]


def function_named(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}
