"""The adapter for OpenAI's Chat Completions protocol."""

import json
import time
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from coficot.backends.metering import LanguageModel
from coficot.records import Request, Sampling, Usage
from coficot.server.adapter import FORWARDED, TOOLS, ApiRequest, Choice, Json, Options, Reply
from coficot.server.errors import ApiError
from coficot.server.relay import Relay
from coficot.server.response_writer import ResponseWriter
from coficot.server.telemetry import RequestContext
from coficot.solver.settings import Settings

M = TypeVar("M", bound=BaseModel)

MOST_MESSAGES = 10_000
ROLES = ("system", "developer", "user", "assistant", "tool", "function")
PARTS = ("text", "image_url", "input_audio", "file", "refusal")

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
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


class _Fields(BaseModel):
    """The fields that coficot itself reads."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    model: str = Field(default="", max_length=1024)
    messages: list[Any]
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1, lt=2**31)
    max_completion_tokens: int | None = Field(default=None, ge=1, lt=2**31)
    stop: Annotated[list[str], Field(max_length=64)] | str = ""
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**64)
    n: int = Field(default=1, ge=1)
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    response_format: _ResponseFormat | None = None
    coficot: dict[str, Any] | None = None


class ChatCompletions:
    ID_PREFIX: ClassVar[str] = "chatcmpl-"

    def __init__(self, context: RequestContext, writer: ResponseWriter) -> None:
        self._context, self._writer = context, writer

    def parse(self, content: bytes) -> ApiRequest:
        self._request, self._body = parse_request(content)
        return self._request

    async def send_reply(self, reply: Reply) -> None:
        stream, usage = self._request.stream, _usage(self._context.usage)
        extension = {**self._context.summary(), **reply.details}
        head = {
            "id": self._context.id,
            "object": "chat.completion.chunk" if stream else "chat.completion",
            "created": int(time.time()),
            "model": reply.model,
        }
        entries: list[Json] = []
        for index, choice in enumerate(reply.choices):
            entry = {"index": index, "logprobs": None, "finish_reason": _finish_reason(choice)}
            message, logprobs = _message(choice, stream), _logprobs(choice)
            if stream:
                entries += [
                    {**entry, "delta": message, "logprobs": logprobs, "finish_reason": None},
                    {**entry, "delta": {}},
                ]
            else:
                entries.append({**entry, "message": message, "logprobs": logprobs})
        groups = [[entry] for entry in entries] if stream else [entries]
        await self._finish([{**head, "choices": group} for group in groups], usage, extension)

    async def send_error(self, error: ApiError) -> None:
        body, usage = error_body(error), self._context.usage
        if usage.total_tokens:
            body["usage"] = _usage(usage)
        if self._writer.started:
            await self.send_chunks(body, last=True)
        else:
            await self._writer.send_json(body, error.status, error.headers)

    async def send_chunks(self, *chunks: Json, last: bool = False) -> None:
        lines = [*map(json.dumps, chunks), *(["[DONE]"] if last else [])]
        await self._writer.send_events(*(f"data: {line}" for line in lines), last=last)

    async def relay(self, model: LanguageModel, settings: Settings, request: Request) -> None:
        assert model.remote
        relay = Relay(model.remote, self._request, self._body, settings, self.send_chunks)
        with self._context.ledger.wave("sampling", model.prices) as wave:
            call = await wave.start(model.worst_case(request, self._request.n))
            try:
                last = await relay.run(request.sampling.max_tokens)
            finally:
                wave.settle(call, relay.usage)
        usage = _usage(self._context.usage)
        # The upstream's own `usage` may have further fields, which are kept if the totals agree.
        if relay.reported_usage.get("total_tokens") == usage["total_tokens"]:
            usage |= {**relay.reported_usage, "completion_tokens": usage["completion_tokens"]}
        await self._finish([last], usage, self._context.summary())

    async def _finish(self, parts: list[Json], usage: Json, extension: Json) -> None:
        """Send the whole reply, or a stream's remaining chunks. The last part gets the totals."""
        # A chunk with no choices breaks clients that did not ask for one.
        if self._request.stream and self._body.get("stream_options", {}).get("include_usage"):
            parts = [*parts, {**parts[-1], "choices": []}]
        final = {**parts[-1], "usage": usage, "coficot": extension}
        if self._request.stream:
            await self.send_chunks(*parts[:-1], final, last=True)
        else:
            await self._writer.send_json(final)


def parse_request(content: bytes) -> tuple[ApiRequest, Json]:
    """The request, and the body to send upstream if it passes through."""
    body = _json_object(content)
    if unknown := sorted(body.keys() - _Fields.model_fields.keys() - FORWARDED):
        name = unknown[0][:64]
        raise ApiError(f"Unknown parameter `{name}`; leave it out.", 400, name, "unknown_parameter")
    fields = _validate(_Fields, body, "")
    _check_messages(fields.messages)
    given_options = _options_in_name(fields.model) | (fields.coficot or {})
    options = _validate(Options, given_options, "coficot.")
    if options.temperature is not None:
        body["temperature"] = options.temperature
    stops = [fields.stop] if isinstance(fields.stop, str) else fields.stop
    sampling = Sampling(
        body.get("temperature"),
        fields.top_p,
        fields.max_completion_tokens or fields.max_tokens,
        tuple(filter(None, stops)),
        _fields_with_effect(body),
    )
    messages = tuple(fields.messages)
    request = ApiRequest(messages, sampling, fields.seed, fields.n, fields.stream, options)
    return request, {k: v for k, v in body.items() if k not in ("model", "coficot")}


def error_body(error: ApiError) -> Json:
    usual = "server_error" if error.status >= 500 else "invalid_request_error"
    kind = _ERROR_TYPES.get(error.status, usual)
    return {
        "error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}
    }


def _json_object(content: bytes) -> dict[str, Any]:
    """To OpenAI, a null field is an absent one."""
    try:
        body = from_json(content, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise ApiError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise ApiError("The body must be a JSON object with `messages`.")
    return {name: value for name, value in body.items() if value is not None}


def _validate(shape: type[M], given: dict[str, Any], prefix: str) -> M:
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        name, cause = prefix + str(problem["loc"][0])[:64], problem["msg"]
        if problem["type"] == "extra_forbidden":
            cause = f"a request can set only {', '.join(shape.model_fields)}"
        raise ApiError(
            f"`{name}` is not valid: {cause[0].lower()}{cause[1:]}.", param=name
        ) from None


def _options_in_name(model: str) -> dict[str, Any]:
    """Reads `model@name=value`. Some hosts' model names hold an `@`, but no `=` after it."""
    parts = (part.partition("=") for part in model.split("@")[1:])
    return {name.replace("-", "_"): value for name, equals, value in parts if equals}


def _fields_with_effect(body: dict[str, Any]) -> dict[str, Any]:
    names = FORWARDED if body.get("tools") else FORWARDED - TOOLS
    return {k: v for k, v in body.items() if k in names and v != _NO_EFFECT.get(k)}


def _check_messages(messages: list[Any]) -> None:
    if not 0 < len(messages) <= MOST_MESSAGES:
        raise _invalid("messages", f"hold from 1 to {MOST_MESSAGES:,} messages")
    for index, message in enumerate(messages):
        place = f"messages[{index}]"
        if not isinstance(message, dict) or message.get("role") not in ROLES:
            raise _invalid(f"{place}.role", f"be one of {', '.join(ROLES)}")
        content = message.get("content")
        if isinstance(content, list):
            for number, part in enumerate(content):
                _check_part(part, f"{place}.content[{number}]")
        elif not isinstance(content, str) and (content, message["role"]) != (None, "assistant"):
            raise _invalid(f"{place}.content", "be text or a list of parts")


def _check_part(part: Any, place: str) -> None:
    if not isinstance(part, dict) or (kind := part.get("type")) not in PARTS:
        raise _invalid(f"{place}.type", f"be one of {', '.join(PARTS)}")
    value = part.get(kind)
    if (kind == "text" or "text" in part) and not isinstance(part.get("text"), str):
        raise _invalid(f"{place}.text", "be text")
    if kind == "image_url":
        url = value.get("url") if isinstance(value, dict) else value
        # Some servers would read a path from their own disk.
        if not (isinstance(url, str) and url.startswith(("data:", "https://", "http://"))):
            raise _invalid(f"{place}.image_url.url", "start with data:, https:// or http://")
    # A stored file belongs to the operator's account, not to the caller's.
    if kind == "file" and not (
        isinstance(value, dict) and value.keys() <= {"file_data", "filename"}
    ):
        raise _invalid(f"{place}.file", "bring its own `file_data`, and name no stored file")


def _invalid(param: str, rule: str) -> ApiError:
    return ApiError(f"`{param}` must {rule}.", param=param)


def _message(choice: Choice, stream: bool) -> Json:
    message: Json = {"role": "assistant", "content": choice.text}
    if calls := choice.tool_calls:
        message["tool_calls"] = (
            [{**c, "index": i} for i, c in enumerate(calls)] if stream else calls
        )
    return message


def _logprobs(choice: Choice) -> Json | None:
    if choice.logprobs is None:
        return None
    content = [
        {"token": text, "logprob": logprob, "bytes": list(text.encode()), "top_logprobs": []}
        for text, logprob in choice.logprobs
    ]
    return {"content": content}


def _finish_reason(choice: Choice) -> str:
    if choice.truncated:
        return "length"
    return "tool_calls" if choice.tool_calls else "stop"


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.thinking_tokens},
    }
