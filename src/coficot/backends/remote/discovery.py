"""What a server says about itself, through routes that cost no tokens."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from coficot.backends.remote.connection import Connection
from coficot.backends.remote.errors import HttpError
from coficot.backends.retry import retried_call
from coficot.errors import InputError

Software = Literal["vLLM", "SGLang", "llama-server", "Ollama"]

LOOKUP_SECONDS = 15.0
MOST_MODELS_LISTED = 20

_OWNERS: dict[str | None, Software] = {
    "vllm": "vLLM",
    "sglang": "SGLang",
    "llamacpp": "llama-server",
    "library": "Ollama",
}
PREFILL_FIELDS = {"continue_final_message": True, "add_generation_prompt": False}


@dataclass(frozen=True, slots=True)
class ServerInfo:
    model: str
    software: Software | None = None
    prefills: bool = False
    """It is known to continue an assistant's unfinished turn."""


class _ModelCard(BaseModel):
    id: str
    owned_by: str | None = None


class _ModelList(BaseModel):
    data: list[_ModelCard] | None


class _RenderedTemplate(BaseModel):
    prompt: str


class _OllamaModel(BaseModel):
    name: str
    context_length: int | None = None


class _OllamaProcesses(BaseModel):
    models: list[_OllamaModel]


async def discover(connection: Connection, model: str | None, retries: int) -> ServerInfo:
    """Find the API's root, the model to use and the software that serves it."""
    cards = await _find_models(connection, retries, needed=model is None)
    if model is None:
        if len(cards) != 1:
            names = ", ".join(connection.quote(card.id) for card in cards[:MOST_MODELS_LISTED])
            more = ", …" * (len(cards) > MOST_MODELS_LISTED)
            found = f"has {len(cards)} models ({names}{more})" if cards else "lists no models"
            raise InputError(f"{connection.name} {found}; name one with --model.")
        model = cards[0].id

    # llama-server answers to any name, and Ollama to a name without its tag.
    named = [card for card in cards if card.id in (model, f"{model}:latest")]
    if not named and len(cards) != 1:
        return ServerInfo(model)
    card = (named or cards)[0]
    software = _OWNERS.get(card.owned_by)
    prefills = software in ("vLLM", "SGLang") or (
        software == "llama-server" and await _template_prefills(connection, model, retries)
    )
    return ServerInfo(model, software, prefills)


async def ollama_context(connection: Connection, model: str) -> int | None:
    """Ollama tells a model's context only while the model is loaded."""
    with suppress(HttpError, ValidationError):
        text = await connection.call(_native(connection, "/api/ps"), seconds=LOOKUP_SECONDS)
        for loaded in _OllamaProcesses.model_validate_json(text).models:
            if loaded.name in (model, f"{model}:latest"):
                return loaded.context_length
    return None


async def _find_models(connection: Connection, retries: int, needed: bool) -> list[_ModelCard]:
    for root in connection.address.roots:
        try:
            text = await _look_up(connection, f"{root}/models", None, retries, needed)
            cards = _ModelList.model_validate_json(text).data or []
        except ValidationError:
            continue
        except HttpError as error:
            if error.is_unreachable or (needed and error.status not in (404, 405)):
                raise connection.explain(error) from None
        else:
            connection.root = root
            return cards
    return []


async def _look_up(
    connection: Connection, url: str, body: dict[str, Any] | None, retries: int, needed: bool
) -> str:
    failures = 0

    def retry_after(error: Exception) -> float | None:
        nonlocal failures
        failures += 1
        # A server that is down should be reported at once.
        if not isinstance(error, HttpError) or error.is_unreachable or error.timed_out:
            return None
        # 503 is a server that is still loading. Other errors get one more try if we can do without
        # the answer: what we find is kept for good, but some gateways always fail these routes.
        return error.retry_after if needed or error.status == 503 or failures == 1 else None

    return await retried_call(
        lambda: connection.call(url, body, LOOKUP_SECONDS), retries, retry_after, connection.explain
    )


async def _template_prefills(connection: Connection, model: str, retries: int) -> bool:
    """On llama-server, prefill depends on the build, the flags and the model, so test it."""
    start = "One, two,"
    messages = [{"role": "user", "content": "Count."}, {"role": "assistant", "content": start}]
    body = {"model": model, "messages": messages, **PREFILL_FIELDS}
    url = _native(connection, "/apply-template")
    try:
        text = await _look_up(connection, url, body, retries, needed=False)
        return _RenderedTemplate.model_validate_json(text).prompt.endswith(start)
    except (HttpError, ValidationError):
        return False


def _native(connection: Connection, path: str) -> str:
    return connection.root.removesuffix("/v1") + path
