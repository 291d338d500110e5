"""OpenAI's Responses, without the state and the tools that only OpenAI's own servers have."""

import time
from collections.abc import Set
from typing import Any, ClassVar, Literal

from pydantic import Field

from coficot.records import Usage
from coficot.server.errors import ApiError, unsupported
from coficot.server.protocols.adapter import (
    Json,
    event,
    invalid,
    refuse_unknown,
    validated,
    without_nulls,
)
from coficot.server.protocols.chat_completions import check_image_url
from coficot.server.protocols.fields import BOOKKEEPING
from coficot.server.protocols.translated import (
    SAME_NAME,
    Block,
    Shape,
    Translated,
    content_of,
    function_named,
    text_part,
    tool_call,
    tool_result,
)

_NOTHING_STORED = "nothing is stored here, so send the whole conversation as `input`"
_REFUSED = {
    **dict.fromkeys(("previous_response_id", "conversation", "prompt"), _NOTHING_STORED),
    **dict.fromkeys(("background", "context_management"), _NOTHING_STORED),
    **dict.fromkeys(("top_logprobs", "moderation"), "ask for it on /v1/chat/completions"),
}
_IGNORED = {"store", "metadata", "stream_options", "truncation", "max_tool_calls"}
_ECHOED = ("instructions", "max_output_tokens", "metadata", "temperature", "top_p", "text")
_INCOMPLETE = {"truncated": "max_output_tokens", "filtered": "content_filter"}
_PARTS = {
    "thinking": ("reasoning_text", "text"),
    "text": ("output_text", "text"),
    "refusal": ("refusal", "refusal"),
}
"""Each block's type of content part, and the field that holds its text."""


class _Format(Shape):
    type: Literal["text", "json_object", "json_schema"]
    name: str = "reply"
    description: str | None = None
    json_schema: Json | None = Field(default=None, alias="schema")
    strict: bool | None = None


class _Text(Shape):
    format: _Format | None = None
    verbosity: str | None = None


class _Reasoning(Shape):
    effort: str | None = None


class _Fields(Shape):
    input: str | list[Json]
    instructions: str = ""
    max_output_tokens: int | None = Field(default=None, ge=1, lt=2**31)
    tools: list[Json] = Field(default_factory=list)
    tool_choice: Literal["none", "auto", "required"] | Json | None = None
    parallel_tool_calls: bool | None = None
    text: _Text = Field(default_factory=_Text)
    reasoning: _Reasoning = Field(default_factory=_Reasoning)
    include: list[str] = Field(default_factory=list)


class _Tool(Shape):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class _AllowedTools(Shape):
    mode: Literal["auto", "required"]
    tools: list[Json]


class _Message(Shape):
    role: Literal["user", "assistant", "system", "developer"]
    content: str | list[Json]


class _Call(Shape):
    call_id: str
    name: str
    arguments: str


class _CallOutput(Shape):
    call_id: str
    output: str | list[Json]


class Responses(Translated):
    ID_PREFIX: ClassVar[str] = "resp_"

    def __init__(self, request_id: str) -> None:
        super().__init__(request_id)
        self._asked: Json = {}
        self._created, self._sent = int(time.time()), 0

    def as_chat(self, body: Json, allowed: Set[str]) -> Json:
        for name, why in _REFUSED.items():
            if body.get(name):
                raise unsupported(name, why)
        own = {*_Fields.model_fields, *_REFUSED, *_IGNORED}
        refuse_unknown(body, own, SAME_NAME, BOOKKEEPING, allowed)
        self._asked, fields = body, validated(_Fields, body)
        if "message.output_text.logprobs" in fields.include:
            raise unsupported("include", "ask for log-probabilities on /v1/chat/completions")
        translated = {
            "messages": _messages(fields),
            "max_tokens": fields.max_output_tokens,
            "response_format": _response_format(fields.text.format),
            "verbosity": fields.text.verbosity,
            "reasoning_effort": fields.reasoning.effort,
            **_tool_fields(fields),
        }
        return {k: v for k, v in body.items() if k not in own} | without_nulls(translated)

    def whole(self, usage: Usage) -> Json:
        reason = _INCOMPLETE.get(self.ending)
        return {
            **self._response("incomplete" if reason else "completed"),
            "incomplete_details": reason and {"reason": reason},
            "output": [self._item(index) for index in range(len(self.blocks))],
            "usage": self.usage(usage),
        }

    def usage(self, usage: Usage) -> Json:
        return {
            "input_tokens": usage.prompt_tokens,
            "input_tokens_details": {
                "cached_tokens": usage.cached_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
            "output_tokens": usage.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": usage.thinking_tokens},
            "total_tokens": usage.total_tokens,
        }

    def begin(self) -> list[str]:
        response = self._response("in_progress")
        return [self._event(name, response=response) for name in ("created", "in_progress")]

    def open_block(self, block: Block) -> list[str]:
        index = len(self.blocks) - 1
        item = self._item(index) | {"status": "in_progress"}
        if block.kind == "tool_call":
            return [self._event("output_item.added", output_index=index, item=item)]
        return [
            self._event("output_item.added", output_index=index, item=item | {"content": []}),
            self._block_event("content_part.added", part=_part(block)),
        ]

    def extend_block(self, block: Block, piece: str) -> list[str]:
        return [self._text_event(block, "delta", delta=piece)]

    def close_block(self, block: Block) -> list[str]:
        index = len(self.blocks) - 1
        if block.kind == "tool_call":
            events = [self._text_event(block, "done", arguments=block.text, name=block.name)]
        else:
            events = [
                self._text_event(block, "done", **{_PARTS[block.kind][1]: block.text}),
                self._block_event("content_part.done", part=_part(block)),
            ]
        return [
            *events,
            self._event("output_item.done", output_index=index, item=self._item(index)),
        ]

    def end(self, usage: Usage, details: Json) -> list[str]:
        response = {**self.whole(usage), "coficot": details}
        return [self._event(response["status"], response=response)]

    def error_events(self, error: ApiError, usage: Usage) -> list[str]:
        """With `error` nested too, which is what makes OpenAI's SDK raise."""
        fields = {"code": error.code, "message": error.message, "param": error.param}
        return [
            event("error", sequence_number=self._sent, **fields, **self.error_body(error, usage))
        ]

    def _response(self, status: str) -> Json:
        return {
            "id": self.id,
            "object": "response",
            "created_at": self._created,
            "status": status,
            "model": self.model,
            "output": [],
            "error": None,
            "store": False,
            "tools": self._asked.get("tools", []),
            "tool_choice": self._asked.get("tool_choice", "auto"),
            "parallel_tool_calls": self._asked.get("parallel_tool_calls", True),
            **{name: self._asked.get(name) for name in _ECHOED},
        }

    def _item(self, index: int) -> Json:
        block = self.blocks[index]
        is_cut = self.ending != "finished" and index == len(self.blocks) - 1
        item = {"id": self._item_id(index), "status": "incomplete" if is_cut else "completed"}
        if block.kind == "tool_call":
            call = {"call_id": block.call_id, "name": block.name, "arguments": block.text}
            return {**item, "type": "function_call", **call}
        if block.kind == "thinking":
            return {**item, "type": "reasoning", "summary": [], "content": [_part(block)]}
        return {**item, "type": "message", "role": "assistant", "content": [_part(block)]}

    def _item_id(self, index: int) -> str:
        prefix = {"tool_call": "fc", "thinking": "rs"}.get(self.blocks[index].kind, "msg")
        return f"{prefix}_{self.id.removeprefix(self.ID_PREFIX)}{index}"

    def _text_event(self, block: Block, step: str, **fields: Any) -> str:
        name = "function_call_arguments" if block.kind == "tool_call" else _PARTS[block.kind][0]
        logprobs: Json = {"logprobs": []} if block.kind == "text" else {}
        return self._block_event(f"{name}.{step}", **fields, **logprobs)

    def _block_event(self, name: str, /, **fields: Any) -> str:
        index = len(self.blocks) - 1
        place = {"item_id": self._item_id(index), "output_index": index, "content_index": 0}
        return self._event(name, **place, **fields)

    def _event(self, name: str, /, **fields: Any) -> str:
        self._sent += 1
        return event(f"response.{name}", sequence_number=self._sent - 1, **fields)


def _part(block: Block) -> Json:
    kind, field = _PARTS[block.kind]
    annotations: Json = {"annotations": []} if block.kind == "text" else {}
    return {"type": kind, field: block.text, **annotations}


def _messages(fields: _Fields) -> list[Json]:
    messages: list[Json] = []
    if fields.instructions:
        messages.append({"role": "system", "content": fields.instructions})
    given = fields.input
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    attachments: list[Json] = []
    for index, item in enumerate(items):
        place, kind = f"input[{index}]", item.get("type") or "message"
        # Only after all of a turn's results may a user speak.
        if attachments and kind != "function_call_output":
            messages.append({"role": "user", "content": attachments})
            attachments = []
        if kind == "message":
            message = validated(_Message, item, f"{place}.")
            role = "system" if message.role == "developer" else message.role
            parts = _parts(message.content, f"{place}.content")
            messages.append({"role": role, "content": content_of(parts)})
        elif kind == "function_call":
            call = validated(_Call, item, f"{place}.")
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            calls = messages[-1].setdefault("tool_calls", [])
            calls.append(tool_call(call.call_id, call.name, call.arguments))
        elif kind == "function_call_output":
            output = validated(_CallOutput, item, f"{place}.")
            result, others = tool_result(output.call_id, _parts(output.output, f"{place}.output"))
            messages.append(result)
            attachments += others
        elif kind != "reasoning":
            raise unsupported(f"{place}.type", "only messages and function calls can be handed on")
    if attachments:
        messages.append({"role": "user", "content": attachments})
    if not messages:
        raise invalid("input", "hold a message")
    return messages


def _parts(content: str | list[Json], place: str) -> list[Json]:
    if isinstance(content, str):
        return [text_part(content)]
    return [_input_part(without_nulls(p), f"{place}[{index}]") for index, p in enumerate(content)]


def _input_part(part: Json, place: str) -> Json:
    match part:
        case {"file_id": _} | {"file_url": _}:
            raise invalid(place, "bring its own data, and name no stored file")
        case {"type": "input_text" | "output_text" | "text", "text": str(text)}:
            return text_part(text)
        case {"type": "refusal", "refusal": str(text)}:
            return text_part(text)
        case {"type": "input_image"}:
            check_image_url(part.get("image_url"), f"{place}.image_url")
            image = without_nulls({"url": part["image_url"], "detail": part.get("detail")})
            return {"type": "image_url", "image_url": image}
        case {"type": "input_file", "file_data": str(data)}:
            file = without_nulls({"file_data": data, "filename": part.get("filename")})
            return {"type": "file", "file": file}
    raise invalid(place, "be text, an image or a file")


def _response_format(given: _Format | None) -> Json | None:
    if given is None or given.type == "text":
        return None
    if given.type == "json_object":
        return {"type": "json_object"}
    schema = given.model_dump(by_alias=True, exclude={"type"})
    return {"type": "json_schema", "json_schema": without_nulls(schema)}


def _tool_fields(fields: _Fields) -> Json:
    tools = []
    for index, tool in enumerate(fields.tools):
        if tool.get("type") != "function":
            why = "only function tools are handed on, and none that the upstream would run"
            raise unsupported(f"tools[{index}].type", why)
        tools.append(validated(_Tool, tool, f"tools[{index}]."))
    choice = fields.tool_choice
    match choice:
        case {"type": "function", "name": str(name)}:
            choice = function_named(name)
        case {"type": "allowed_tools"}:
            allowed = validated(_AllowedTools, choice, "tool_choice.")
            names = [tool.get("name") for tool in allowed.tools]
            choice, tools = allowed.mode, [tool for tool in tools if tool.name in names]
        case dict():
            raise unsupported("tool_choice", "only a function can be chosen")
    if not tools:
        return {}
    return {
        "tools": [{"type": "function", "function": without_nulls(vars(tool))} for tool in tools],
        "tool_choice": choice,
        "parallel_tool_calls": fields.parallel_tool_calls,
    }
