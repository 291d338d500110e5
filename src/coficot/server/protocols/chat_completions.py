"""OpenAI's Chat Completions, which is also what the upstream speaks."""

import json
from collections.abc import Set
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from coficot.records import Sampling, Usage
from coficot.server.errors import ApiError, unsupported
from coficot.server.protocols.adapter import (
    Adapter,
    ApiRequest,
    Json,
    invalid,
    refuse_unknown,
    split_model,
    validated,
)
from coficot.server.protocols.fields import FORWARDED, TOOLS

MOST_MESSAGES = 10_000
ROLES = ("system", "developer", "user", "assistant", "tool", "function")
PARTS = ("text", "image_url", "input_audio", "file", "refusal")

_NO_EFFECT: dict[str, Any] = {
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "top_logprobs"), 0),
    "logprobs": False,
    "logit_bias": {},
    "modalities": ["text"],
    "response_format": {"type": "text"},
    "functions": [],
}


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]


class _Function(BaseModel):
    name: str = ""
    parameters: dict[str, Any] | None = None


class _Tool(BaseModel):
    """Or the choice of one."""

    type: str = "function"
    function: _Function = Field(default_factory=_Function)


class SharedFields(BaseModel):
    """The fields that coficot itself reads, in both chat and plain completions."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    model: str = Field(default="", max_length=1024)
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1, lt=2**31)
    stop: Annotated[list[str], Field(max_length=64)] | str = ""
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**64)
    n: int = Field(default=1, ge=1)
    stream: bool = False
    stream_options: _StreamOptions = Field(default_factory=_StreamOptions)
    coficot: dict[str, Any] | None = None


class _Fields(SharedFields):
    messages: list[Any]
    max_completion_tokens: int | None = Field(default=None, ge=1, lt=2**31)
    response_format: _ResponseFormat | None = None
    tools: list[_Tool] | None = None
    tool_choice: str | _Tool | None = None
    chat_template_kwargs: dict[str, Any] | None = None


_READ = frozenset(_Fields.model_fields)


class ChatCompletions(Adapter):
    ID_PREFIX: ClassVar[str] = "chatcmpl-"
    _usage_apart = False

    def parse(self, body: Json, allowed: Set[str]) -> ApiRequest:
        request = self._parse(body, allowed)
        self._usage_apart = bool(body.get("stream_options", {}).get("include_usage"))
        return request

    def reply(self, completion: Json, usage: Usage, details: Json) -> Json:
        totals, reported = self.usage(usage), completion.get("usage") or {}
        # The upstream's own `usage` may have further fields, which are kept if the totals agree.
        if reported.get("total_tokens") == usage.total_tokens:
            totals |= {**reported, "completion_tokens": usage.completion_tokens}
        return {**completion, "usage": totals, "coficot": details}

    def events(self, chunk: Json) -> list[str]:
        return [f"data: {json.dumps(chunk)}"]

    def last_events(self, chunk: Json, usage: Usage, details: Json) -> list[str]:
        last, earlier = self.reply(chunk, usage, details), []
        # A chunk with no choices breaks clients that did not ask for one.
        if self._usage_apart:
            earlier = self.events({k: v for k, v in chunk.items() if k != "usage"})
            last["choices"] = []
        return [*earlier, *self.events(last), "data: [DONE]"]

    def error_events(self, error: ApiError, usage: Usage) -> list[str]:
        return [*self.events(self.error_body(error, usage)), "data: [DONE]"]

    def usage(self, usage: Usage) -> Json:
        cache = {"cached_tokens": usage.cached_tokens}
        if usage.cache_write_tokens:
            cache["cache_write_tokens"] = usage.cache_write_tokens
        return {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": cache,
            "completion_tokens_details": {"reasoning_tokens": usage.thinking_tokens},
        }

    def _parse(self, body: Json, allowed: Set[str]) -> ApiRequest:
        return parse_chat(body, allowed)


def parse_chat(body: Json, allowed: Set[str] = frozenset()) -> ApiRequest:
    refuse_unknown(body, _READ, FORWARDED, allowed)
    fields = validated(_Fields, body)
    _check_messages(fields.messages)
    _check_nothing_is_named(fields)
    stops = [fields.stop] if isinstance(fields.stop, str) else fields.stop
    extra = {
        name: value
        for name, value in body.items()
        if (name in FORWARDED or name not in _READ)
        and value != _NO_EFFECT.get(name)
        and (fields.tools or name not in TOOLS)
    }
    limit = fields.max_completion_tokens or fields.max_tokens
    return ApiRequest(
        *split_model(fields.model, fields.coficot),
        tuple(fields.messages),
        Sampling(fields.temperature, fields.top_p, limit, tuple(filter(None, stops)), extra),
        upstream_body(body),
        fields.seed,
        fields.n,
        fields.stream,
    )


def upstream_body(body: Json) -> Json:
    return {name: value for name, value in body.items() if name not in ("model", "coficot")}


def check_image_url(url: Any, place: str) -> None:
    # Some servers would read a path from their own disk.
    if not (isinstance(url, str) and url.startswith(("data:", "https://", "http://"))):
        raise invalid(place, "start with data:, https:// or http://")


def _check_nothing_is_named(fields: _Fields) -> None:
    for index, tool in enumerate(fields.tools or ()):
        if tool.type not in ("function", "custom"):
            why = "only the client's own tools are handed on, and none that the upstream would run"
            raise unsupported(f"tools[{index}].type", why)
    if "chat_template" in (fields.chat_template_kwargs or ()):
        raise unsupported("chat_template_kwargs", "a request cannot bring a template to run")


def _check_messages(messages: list[Any]) -> None:
    if not 0 < len(messages) <= MOST_MESSAGES:
        raise invalid("messages", f"hold from 1 to {MOST_MESSAGES:,} messages")
    for index, message in enumerate(messages):
        place = f"messages[{index}]"
        if not isinstance(message, dict) or message.get("role") not in ROLES:
            raise invalid(f"{place}.role", f"be one of {', '.join(ROLES)}")
        content = message.get("content")
        if isinstance(content, list):
            for number, part in enumerate(content):
                _check_part(part, f"{place}.content[{number}]")
        elif not isinstance(content, str) and (content, message["role"]) != (None, "assistant"):
            raise invalid(f"{place}.content", "be text or a list of parts")


def _check_part(part: Any, place: str) -> None:
    if not isinstance(part, dict) or (kind := part.get("type")) not in PARTS:
        raise invalid(f"{place}.type", f"be one of {', '.join(PARTS)}")
    value = part.get(kind)
    if (kind == "text" or "text" in part) and not isinstance(part.get("text"), str):
        raise invalid(f"{place}.text", "be text")
    if kind == "image_url":
        url = value.get("url") if isinstance(value, dict) else value
        check_image_url(url, f"{place}.image_url.url")
    # A stored file belongs to the operator's account, not to the caller's.
    if kind == "file" and not (
        isinstance(value, dict) and value.keys() <= {"file_data", "filename"}
    ):
        raise invalid(f"{place}.file", "bring its own `file_data`, and name no stored file")
