"""What a protocol's adapter gives to the endpoint, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field

from coficot.backends.metering import LanguageModel
from coficot.records import Kind, Message, Request, Sampling
from coficot.server.errors import ApiError
from coficot.server.response_writer import ResponseWriter
from coficot.server.telemetry import RequestContext
from coficot.solver.settings import Settings

Json = dict[str, Any]

# The fields of `Sampling.extra`, by the names that backends know.
BOOKKEEPING = {
    *("user", "metadata", "store", "service_tier", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_retention"),
}
"""Fields that change no reply."""
TOOLS = {"tools", "tool_choice", "parallel_tool_calls"}
NEEDS_ONE_CALL = {
    *("logprobs", "top_logprobs", "audio", "modalities", "prediction", "web_search_options"),
    *("functions", "function_call"),
}
"""Fields that affect parts of a reply that a chain does not keep, so no vote can honour them."""
SHAPING = {
    *("response_format", "frequency_penalty", "presence_penalty", "logit_bias"),
    *("reasoning_effort", "verbosity", "top_k", "min_p", "min_tokens", "repetition_penalty"),
    *("repeat_penalty", "chat_template_kwargs"),
}
# Only known fields go upstream, since gateways and servers have others that name an address, a
# fallback model or an adapter's file.
FORWARDED = BOOKKEEPING | TOOLS | NEEDS_ONE_CALL | SHAPING


class Options(BaseModel):
    """The `coficot` field, or the `@name=value` parts of the model's name."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    route: Literal["auto", "vote", "pass"] = "auto"
    vote_on: str | None = Field(default=None, min_length=1, max_length=256)
    fixed_format: bool | None = None
    trace: bool = False
    temperature: float | None = Field(default=None, ge=0, le=2)
    kind: Kind | None = None
    strategy: str | None = Field(default=None, max_length=64)
    effort: str | float | None = None
    k: int | None = None
    budget_tokens: int | None = None
    budget_calls: int | None = None
    budget_seconds: float | None = None
    budget_money: float | None = None


@dataclass(frozen=True)
class ApiRequest:
    """A client's request, whatever its protocol."""

    messages: tuple[Message, ...]
    sampling: Sampling
    """`extra` holds the forwarded fields that have any effect."""
    seed: int | None
    n: int
    stream: bool
    options: Options

    @property
    def json_mode(self) -> str | None:
        """`json_object` or `json_schema`, if the reply must be JSON."""
        kind: str = self.sampling.extra.get("response_format", {}).get("type", "text")
        return None if kind == "text" else kind


@dataclass(frozen=True)
class Choice:
    text: str | None
    truncated: bool
    tool_calls: Sequence[Json] = ()
    logprobs: Sequence[tuple[str, float]] | None = None
    """Each token's text and log-probability, if they were asked for."""


@dataclass(frozen=True)
class Reply:
    model: str
    choices: Sequence[Choice]
    details: Mapping[str, Any] = field(default_factory=dict)
    """What a vote adds to the reply's `coficot` field."""


class Adapter(Protocol):
    """Translates one HTTP request and its response. Nothing else knows the client's protocol."""

    ID_PREFIX: ClassVar[str]

    def __init__(self, context: RequestContext, writer: ResponseWriter) -> None: ...

    def parse(self, content: bytes) -> ApiRequest:
        """Raises an `ApiError` that names the field at fault."""
        ...

    async def send_reply(self, reply: Reply) -> None: ...

    async def send_chunks(self, *chunks: Json) -> None:
        """Send events of a streamed reply, ahead of its end."""
        ...

    async def send_error(self, error: ApiError) -> None: ...

    async def relay(self, model: LanguageModel, settings: Settings, request: Request) -> None:
        """Send the parsed request upstream as it came, and its reply back as it arrives."""
        ...
