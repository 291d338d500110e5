"""Anthropic's Messages, without the tools and files that only Anthropic's own servers have."""

import json
import math
from collections.abc import Set
from contextlib import suppress
from typing import Any, ClassVar, Literal

from pydantic import Field

from coficot.backends.budget import MESSAGE_TOKENS
from coficot.backends.remote.constraints import may_be_strict
from coficot.records import FREE, Usage, text_of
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

_IGNORED = {"cache_control", "service_tier", "speed", "context_management", "diagnostics"}
_REFUSED = ("container", "mcp_servers", "inference_geo", "workspace_id", "user_profile_id")
MEDIA_TOKENS = 1600
"""About what an image of the largest size takes at Anthropic."""
_NO_THREAD = "thread_not_found"
_EFFORTS = ((4096, "low"), (16_384, "medium"), (2**63, "high"))
"""The `reasoning_effort` for a thinking budget up to each number of tokens."""
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class _Message(Shape):
    role: Literal["user", "assistant", "system"]
    content: str | list[Json]


class _Format(Shape):
    type: Literal["json_schema"]
    json_schema: Json = Field(alias="schema")


class _OutputConfig(Shape):
    effort: str | None = None
    format: _Format | None = None


class _Thinking(Shape):
    type: str
    budget_tokens: int | None = Field(default=None, ge=1, lt=2**31)
    display: str | None = None


class _ToolChoice(Shape):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool = False


class _Metadata(Shape):
    user_id: str | None = None


class _Fields(Shape):
    messages: list[Json]
    max_tokens: int | None = Field(default=None, ge=0, lt=2**31)
    system: str | list[Json] = ""
    stop_sequences: list[str] | None = Field(default=None, max_length=64)
    tools: list[Json] = Field(default_factory=list)
    tool_choice: _ToolChoice | None = None
    output_config: _OutputConfig = Field(default_factory=_OutputConfig)
    output_format: _Format | None = None
    thinking: _Thinking = _Thinking(type="disabled")
    metadata: _Metadata = Field(default_factory=_Metadata)


class _Tool(Shape):
    name: str
    description: str | None = None
    parameters: Json = Field(alias="input_schema")
    strict: bool | None = None


class _ToolUse(Shape):
    id: str
    name: str
    input: Json


class _ToolResult(Shape):
    tool_use_id: str
    content: str | list[Json] | None = None
    is_error: bool | None = None


class Messages(Translated):
    ID_PREFIX: ClassVar[str] = "msg_"

    def as_chat(self, body: Json, allowed: Set[str]) -> Json:
        for name in body.keys() & _REFUSED:
            raise unsupported(name, "only Anthropic's own servers have it")
        match body:
            case {"thread": {"type": "continue"}}:
                # On this error, the SDK's threads and tool runner send the whole conversation.
                message = "No thread is stored here; send the whole conversation."
                raise ApiError(message, 404, "thread", _NO_THREAD)
        own = {"thread", *_Fields.model_fields, *_IGNORED}
        refuse_unknown(body, own, SAME_NAME, allowed)
        fields = validated(_Fields, body)
        thinking, wanted = fields.thinking, fields.output_config.format or fields.output_format
        self.shows_thinking = thinking.type != "disabled" and thinking.display != "omitted"
        self.only_warms = fields.max_tokens == 0
        translated = {
            "messages": _messages(fields),
            "max_tokens": 1 if self.only_warms else fields.max_tokens,
            "stop": fields.stop_sequences or None,
            "response_format": wanted and _response_format(wanted.json_schema),
            "reasoning_effort": _effort(fields),
            "user": fields.metadata.user_id,
            **_tool_fields(fields),
        }
        return {k: v for k, v in body.items() if k not in own} | without_nulls(translated)

    def count_tokens(self, body: Json, allowed: Set[str]) -> int:
        """An estimate from length, since Chat Completions cannot count a prompt without a call."""
        request = self.parse(body, allowed)
        fields = [request.body.get(name) for name in ("tools", "response_format")]
        fields += [message.get("tool_calls") for message in request.messages]
        texts = [json.dumps(own, ensure_ascii=False) for own in fields if own]
        texts += map(text_of, request.messages)
        parts = [
            p for m in request.messages if isinstance(m["content"], list) for p in m["content"]
        ]
        media = sum(part["type"] != "text" for part in parts)
        # By bytes, since other scripts take more tokens for their length.
        size = sum(len(text.encode(errors="replace")) for text in texts)
        return math.ceil(size / 4) + MESSAGE_TOKENS * len(request.messages) + MEDIA_TOKENS * media

    def whole(self, usage: Usage) -> Json:
        content = [self._content(block) for block in self.blocks]
        return {**self._message(usage), "content": content, **self._stop()}

    def usage(self, usage: Usage) -> Json:
        """Here the three kinds of input do not overlap."""
        cached = usage.cached_tokens + usage.cache_write_tokens
        return {
            "input_tokens": max(usage.prompt_tokens - cached, 0),
            "cache_read_input_tokens": usage.cached_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "output_tokens": usage.completion_tokens,
        }

    def begin(self) -> list[str]:
        return [event("message_start", message=self._message(FREE))]

    def open_block(self, block: Block) -> list[str]:
        return [self._block_event("start", content_block=self._content(block))]

    def extend_block(self, block: Block, piece: str) -> list[str]:
        delta = {"type": "text_delta", "text": piece}
        if block.kind == "thinking":
            delta = {"type": "thinking_delta", "thinking": piece}
        elif block.kind == "tool_call":
            self._content(block)  # Refuses the same arguments as a whole reply does.
            delta = {"type": "input_json_delta", "partial_json": piece}
        return [self._block_event("delta", delta=delta)]

    def close_block(self, block: Block) -> list[str]:
        return [self._block_event("stop")]

    def end(self, usage: Usage, details: Json) -> list[str]:
        last = event("message_delta", delta=self._stop(), usage=self.usage(usage), coficot=details)
        return [last, event("message_stop")]

    def error_body(self, error: ApiError, usage: Usage) -> Json:
        body = super().error_body(error, usage)
        usual = "api_error" if error.status >= 500 else "invalid_request_error"
        body["error"]["type"] = _ERROR_TYPES.get(error.status, usual)
        if error.code == _NO_THREAD:
            body["error"]["details"] = {"error_code": _NO_THREAD}
        return {"type": "error", **body, "request_id": self.id or None}

    def error_events(self, error: ApiError, usage: Usage) -> list[str]:
        return [event("error", **self.error_body(error, usage))]

    def _message(self, usage: Usage) -> Json:
        head = {"id": self.id, "type": "message", "role": "assistant", "model": self.model}
        unfinished: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
        return {**head, **unfinished, "usage": self.usage(usage)}

    def _stop(self) -> Json:
        kinds = {block.kind for block in self.blocks}
        reason = "stop_sequence" if self.stop_sequence else "end_turn"
        if self.ending == "truncated":
            reason = "max_tokens"
        elif self.ending == "filtered" or "refusal" in kinds:
            reason = "refusal"
        elif "tool_call" in kinds:
            reason = "tool_use"
        return {"stop_reason": reason, "stop_sequence": self.stop_sequence}

    def _content(self, block: Block) -> Json:
        if block.kind == "thinking":
            return {"type": "thinking", "thinking": block.text, "signature": ""}
        if block.kind != "tool_call":
            return {"type": "text", "text": block.text}
        arguments = None
        with suppress(ValueError, RecursionError):
            arguments = json.loads(block.text or "{}")
        if not isinstance(arguments, dict):
            if self.ending == "finished":
                message = "The model called a tool with arguments that are no JSON object."
                raise ApiError(message, 502, code="upstream_error")
            arguments = {}
        return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": arguments}

    def _block_event(self, step: str, **fields: Any) -> str:
        return event(f"content_block_{step}", index=len(self.blocks) - 1, **fields)


def _response_format(schema: Json) -> Json:
    """Messages promises its format, so it is strict wherever the upstream could allow that."""
    named = without_nulls(
        {"name": "reply", "schema": schema, "strict": may_be_strict(schema) or None}
    )
    return {"type": "json_schema", "json_schema": named}


def _effort(fields: _Fields) -> str | None:
    """Only with thinking on: Ollama refuses any effort for a model that cannot think."""
    if fields.thinking.type == "disabled":
        return None
    if effort := fields.output_config.effort:
        return "high" if effort in ("xhigh", "max") else effort
    budget = fields.thinking.budget_tokens
    return next(name for most, name in _EFFORTS if budget <= most) if budget else None


def _messages(fields: _Fields) -> list[Json]:
    messages: list[Json] = []
    if fields.system:
        messages.append({"role": "system", "content": content_of(_parts(fields.system, "system"))})
    for index, given in enumerate(fields.messages):
        place = f"messages[{index}]"
        messages += _turn(validated(_Message, given, f"{place}."), f"{place}.content")
    return messages


def _turn(message: _Message, place: str) -> list[Json]:
    """Each of a turn's tool results is a message of its own, ahead of the rest."""
    if isinstance(message.content, str):
        return [{"role": message.role, "content": message.content}]
    results, calls, parts = [], [], []
    for index, block in enumerate(message.content):
        here, kind = f"{place}[{index}]", block.get("type")
        if kind == "tool_use":
            use = validated(_ToolUse, block, f"{here}.")
            calls.append(tool_call(use.id, use.name, json.dumps(use.input, ensure_ascii=False)))
        elif kind == "tool_result":
            given = validated(_ToolResult, block, f"{here}.")
            marker = [text_part("The tool failed:")] if given.is_error else []
            output = _parts(given.content or "", f"{here}.content")
            result, others = tool_result(given.tool_use_id, marker + output)
            results.append(result)
            parts += others
        elif kind not in ("thinking", "redacted_thinking"):
            parts.append(_part(block, here))
    if calls:
        content = content_of(parts) or None
        return [*results, {"role": "assistant", "content": content, "tool_calls": calls}]
    if results and not parts:
        return results
    return [*results, {"role": message.role, "content": content_of(parts)}]


def _parts(content: str | list[Json], place: str) -> list[Json]:
    if isinstance(content, str):
        return [text_part(content)]
    return [_part(block, f"{place}[{index}]") for index, block in enumerate(content)]


def _part(block: Json, place: str) -> Json:
    match block.get("type"), block.get("source"):
        case "text", _ if isinstance(block.get("text"), str):
            return text_part(block["text"])
        case "image", {"type": "base64", "media_type": str(kind), "data": str(data)}:
            return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
        case "image", {"type": "url", "url": url}:
            check_image_url(url, f"{place}.source.url")
            return {"type": "image_url", "image_url": {"url": url}}
        case "document", {"type": "text", "data": str(text)}:
            return text_part(text)
        case "document", {"type": "base64", "media_type": str(kind), "data": str(data)}:
            file = {"file_data": f"data:{kind};base64,{data}", "filename": "document.pdf"}
            return {"type": "file", "file": file}
    raise invalid(place, "be text, a tool's use or result, or an image or document with its data")


def _tool_fields(fields: _Fields) -> Json:
    tools = []
    for index, tool in enumerate(fields.tools):
        if (tool.get("type") or "custom") != "custom":
            why = "only the client's own tools are handed on, and none that Anthropic defines"
            raise unsupported(f"tools[{index}].type", why)
        function = without_nulls(vars(validated(_Tool, tool, f"tools[{index}].")))
        tools.append({"type": "function", "function": function})
    if not (tools and (choice := fields.tool_choice)):
        return {"tools": tools or None}
    chosen = {"any": "required", "tool": function_named(choice.name)}.get(choice.type, choice.type)
    parallel = False if choice.disable_parallel_tool_use else None
    return {"tools": tools, "tool_choice": chosen, "parallel_tool_calls": parallel}
