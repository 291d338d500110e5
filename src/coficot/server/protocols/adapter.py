"""What a protocol's adapter does, and the request that it gives to the endpoint."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from coficot.backends.remote.settings import CHAT_PATH
from coficot.records import Kind, Message, Sampling, Usage
from coficot.server.errors import ApiError

Json = dict[str, Any]
M = TypeVar("M", bound=BaseModel)

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Options(BaseModel):
    """The `coficot` field, or the `@name=value` parts of the model's name."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    route: Literal["auto", "vote", "pass"] = "auto"
    vote_on: str | None = Field(default=None, min_length=1, max_length=256)
    fixed_format: bool | None = None
    trace: bool = False
    temperature: float | None = Field(default=None, ge=0, le=2)
    kind: Kind | None = None
    labels: str | list[str | bool | int | float] | None = None
    multi_label: bool | None = None
    scale: str | tuple[float, float] | None = None
    json_schema: Json | None = Field(default=None, alias="schema")
    """Never text, which elsewhere may name a file or code."""
    evidence: bool | None = None
    direct: bool | None = None
    direct_first: bool | None = None
    strategy: str | None = Field(default=None, max_length=64)
    effort: str | float | None = None
    k: int | None = None
    spare: int | None = None
    panel: str | list[str] | None = None
    budget_tokens: int | None = None
    budget_calls: int | None = None
    budget_seconds: float | None = None
    budget_money: float | None = None


@dataclass(frozen=True)
class ApiRequest:
    """A client's request, whatever its protocol."""

    model: str
    """Without its options."""
    options: Options
    messages: tuple[Message, ...]
    sampling: Sampling
    """`extra` holds the forwarded fields that have any effect."""
    body: Json
    """What goes upstream, with a model's name, if the request passes through."""
    seed: int | None = None
    n: int = 1
    stream: bool = False

    def with_options(self, defaults: Mapping[str, Any]) -> "ApiRequest":
        """With a profile's options under its own, and the option `temperature` in force."""
        request = self
        if defaults:
            own = self.options.model_dump(exclude_unset=True, exclude_none=True)
            request = replace(self, options=self.options.model_copy(update={**defaults, **own}))
        if (temperature := request.options.temperature) is None:
            return request
        sampling = replace(self.sampling, temperature=temperature)
        return replace(request, sampling=sampling, body={**self.body, "temperature": temperature})


class Adapter(ABC):
    """Translates one request and its reply, with no I/O.

    A reply comes to it as a chat completion, or as the chunks of one. `usage` is the total over all
    calls, and `details` is the reply's `coficot` field.
    """

    ID_PREFIX: ClassVar[str]
    OPERATION: ClassVar[Literal["chat", "text_completion", "embeddings"]] = "chat"
    UPSTREAM_PATH: ClassVar[str] = CHAT_PATH

    def __init__(self, request_id: str) -> None:
        self.id = request_id

    @abstractmethod
    def parse(self, body: Json, allowed: Set[str]) -> ApiRequest:
        """`allowed` are the operator's further fields. An `ApiError` names the field at fault."""

    @abstractmethod
    def reply(self, completion: Json, usage: Usage, details: Json) -> Json: ...

    @abstractmethod
    def events(self, chunk: Json) -> list[str]:
        """The server-sent events for any chunk but the last."""

    @abstractmethod
    def last_events(self, chunk: Json, usage: Usage, details: Json) -> list[str]: ...

    @abstractmethod
    def error_events(self, error: ApiError, usage: Usage) -> list[str]:
        """The end of a stream that has begun."""

    def error_body(self, error: ApiError, usage: Usage) -> Json:
        usual = "server_error" if error.status >= 500 else "invalid_request_error"
        kind = _ERROR_TYPES.get(error.status, usual)
        fields = {"message": error.message, "type": kind, "param": error.param, "code": error.code}
        return {"error": fields, **({"usage": self.usage(usage)} if usage.total_tokens else {})}

    @abstractmethod
    def usage(self, usage: Usage) -> Json: ...


def event(kind: str, **fields: Any) -> str:
    """A named server-sent event, as Responses and Messages both write one."""
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}"


def json_object(content: bytes) -> Json:
    """To OpenAI, a null field is an absent one."""
    try:
        body = from_json(content, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise ApiError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise ApiError("The body must be a JSON object.")
    return without_nulls(body)


def without_nulls(fields: Mapping[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def refuse_unknown(body: Json, *known: Collection[str]) -> None:
    for name in body:
        if not any(name in names for names in known):
            message = (
                f"Unknown parameter `{name[:64]}`; leave it out, or have the operator name it in "
                "--allow-fields."
            )
            raise ApiError(message, 400, name[:64], "unknown_parameter")


def validated(shape: type[M], given: Any, prefix: str = "") -> M:
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = (prefix + "".join(map(str, problem["loc"][:1]))[:64]).rstrip(".")
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            names = (field.alias or own for own, field in shape.model_fields.items())
            cause = f"a request can set only {', '.join(names)}"
        elif problem["type"] == "model_type":
            cause = "it should be an object"
        message = f"`{name}` is not valid: {cause[0].lower()}{cause[1:]}."
        raise ApiError(message, param=name) from None


def invalid(param: str, rule: str) -> ApiError:
    return ApiError(f"`{param}` must {rule}.", param=param)


def split_model(model: str, field: Json | None = None) -> tuple[str, Options]:
    """Reads `model@name=value`. Some hosts' model names hold an `@`, but no `=` after it."""
    first, *parts = model.split("@")
    pairs = (part.split("=", 1) for part in parts if "=" in part)
    given = {name.replace("-", "_"): value for name, value in pairs} | (field or {})
    name = "@".join([first, *(part for part in parts if "=" not in part)])
    return name, validated(Options, given, "coficot.")
