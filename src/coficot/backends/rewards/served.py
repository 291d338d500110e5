"""Running a reward model behind vLLM or SGLang."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast, get_args

from pydantic import BaseModel, ValidationError

from coficot.backends.per_loop import PerLoop
from coficot.backends.rewards.checkpoint import Checkpoint, Source
from coficot.backends.rewards.client import START_IT_RIGHT, Client, TooLong
from coficot.backends.rewards.encoding import Encoded
from coficot.backends.rewards.routes import Route, choose_route
from coficot.backends.rewards.scorers import Opened, Reading
from coficot.backends.rewards.settings import ServerKind
from coficot.errors import InputError
from coficot.records import FREE, Usage


class _Card(BaseModel):
    id: str
    root: str | None = None
    owned_by: str | None = None
    max_model_len: int | None = None


class _Listing(BaseModel):
    data: list[_Card]


@dataclass(frozen=True, slots=True)
class _Endpoint:
    model: str
    route: Route
    context: int


class Served:
    extra = "rewards"

    def __init__(self, client: Client, kind: ServerKind | None) -> None:
        self._client = client
        self._kind = kind
        self._endpoint: _Endpoint | None = None
        self._opening = PerLoop(asyncio.Lock)

    async def open(self, checkpoint: Checkpoint) -> Opened:
        return Opened((await self._found(checkpoint)).context, self._client.url)

    async def read(self, checkpoint: Checkpoint, inputs: Sequence[Encoded]) -> list[Reading]:
        endpoint = await self._found(checkpoint)
        # A request for each chain: the server batches them, and a refusal costs only that chain.
        tasks = [asyncio.create_task(self._read(endpoint, checkpoint, each)) for each in inputs]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _read(self, endpoint: _Endpoint, checkpoint: Checkpoint, chain: Encoded) -> Reading:
        logits, usage = [], FREE
        for call in endpoint.route(endpoint.model, checkpoint, chain):
            try:
                reply, lost = await self._client.call(call.path, call.body)
            except TooLong:
                return Reading(None, usage)
            try:
                logits += call.logits(reply)
                usage += _usage(reply, call.tokens, lost)
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                detail = str(error) if type(error) is ValueError else "a field is missing"
                raise self._client.error(
                    f"answered {call.path} without the scores of {checkpoint.source.name} "
                    f"({self._client.quote(detail)}). {START_IT_RIGHT}"
                ) from None
        return Reading(logits, usage)

    async def _found(self, checkpoint: Checkpoint) -> _Endpoint:
        async with self._opening.get():
            if self._endpoint is None:
                card = await self._card(checkpoint.source)
                route = choose_route(self._kind_of(card, checkpoint.source), checkpoint)
                context = min(checkpoint.context, card.max_model_len or checkpoint.context)
                self._endpoint = _Endpoint(card.id, route, context)
        return self._endpoint

    async def _card(self, source: Source) -> _Card:
        listing, _ = await self._client.call("/v1/models")
        try:
            cards = _Listing.model_validate(listing).data
        except ValidationError:
            raise self._client.error("lists no models. Check its address.") from None
        # A lone model must match too: any language model would answer Math-Shepherd's requests.
        matches = [card for card in cards if card.id == source.name] or [
            card for card in cards if source.short_name in f"{card.id} {card.root}".casefold()
        ]
        if not matches:
            names = self._client.quote(", ".join(card.id for card in cards)) or "no model"
            raise InputError(
                f"The server at {self._client.url} runs {names}, not {source.name}; check "
                f"`{source.slot}_url`, or start it with `--served-model-name {source.name}`."
            )
        return matches[0]

    def _kind_of(self, card: _Card, source: Source) -> ServerKind:
        if self._kind is not None:
            return self._kind
        if card.owned_by in get_args(ServerKind):
            return cast(ServerKind, card.owned_by)
        if source.slot == "prm":
            return "vllm"
        raise InputError(
            f"The server at {self._client.url} does not say whether it is vLLM or SGLang; "
            "set `orm_server` to vllm or sglang."
        )


def _usage(reply: Any, tokens: int, lost: int) -> Usage:
    """The prompt was sent as ids, so only the cache's and the completion's counts are news."""
    reported = (reply.get("usage") if isinstance(reply, dict) else None) or {}
    return Usage(
        prompt_tokens=tokens,
        cached_tokens=int((reported.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        completion_tokens=int(reported.get("completion_tokens") or 0),
        calls=1,
        unconfirmed_calls=lost,
    )
