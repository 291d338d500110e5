"""Running a reward model behind vLLM or SGLang."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast, get_args

from pydantic import BaseModel, SecretStr, ValidationError

from coficot.backends.concurrency import Once
from coficot.backends.remote import ServerSettings
from coficot.backends.remote.connection import Connection
from coficot.backends.remote.errors import HttpError
from coficot.backends.remote.settings import shown
from coficot.backends.retry import retried_call
from coficot.backends.rewards.checkpoint import Checkpoint, RewardModelSpec
from coficot.backends.rewards.encoding import EncodedChain
from coficot.backends.rewards.scorers import ChainLogits, RunnerInfo
from coficot.backends.rewards.scoring_requests import Route, choose_route
from coficot.backends.rewards.settings import ServerKind
from coficot.errors import BackendError, InputError
from coficot.records import FREE, Usage

SEE_THE_MANUAL = "Start it as docs/reward-models.md shows."


class InputTooLong(BackendError):
    """The server refused an input for its length."""


class RewardClient:
    """JSON requests to one scoring server, within its concurrency limit and with retries."""

    def __init__(self, url: str, key: SecretStr | None, limits: ServerSettings) -> None:
        self.url = url
        self._retries = limits.retries
        # Only the limits carry over: the generator's key and headers belong to another server.
        settings = ServerSettings(
            base_url=url,
            api_key=key,
            **limits.model_dump(include={"concurrency", "timeout", "retries", "patience"}),
        )
        self._connection = Connection(settings, url)

    async def call(self, path: str, body: dict[str, Any] | None = None) -> tuple[Any, int]:
        """POST the body, or GET without one. Returns the reply, and how many attempts were lost."""
        lost = 0

        async def attempt() -> str:
            async with self._connection.slot(body):
                return await self._connection.call(self.url + path, body)

        def retry_after(error: Exception) -> float | None:
            nonlocal lost
            if not isinstance(error, HttpError):
                return None
            lost += error.lost
            return error.retry_after

        explain = partial(self._explain, path)
        try:
            text = await retried_call(attempt, self._retries, retry_after, explain)
        except HttpError as error:
            raise explain(error) from None
        try:
            return json.loads(text), lost
        except ValueError:
            raise self.error(f"did not answer {path} in JSON. Check its address.") from None

    def error(self, problem: str, status: int | None = None) -> BackendError:
        return BackendError(f"The reward server at {shown(self.url)} {problem}", status)

    def quote(self, words: str) -> str:
        return self._connection.quote(words).rstrip(".")

    async def aclose(self) -> None:
        await self._connection.aclose()

    def _explain(self, path: str, http: HttpError) -> BackendError:
        if http.status is not None:
            what = f"answered {path} with {http.status}"
        else:
            what = "did not reply" if http.lost else "cannot be reached"
        if words := self.quote(http.message):
            what += f" ({words})"
        # SGLang has a second limit, a few tokens short of the context that it lists.
        if http.is_overflow or "exceeds the maximum allowed length" in http.message:
            return InputTooLong(f"The reward server at {shown(self.url)} {what}.", http.status)
        return self.error(f"{what}. {_advice(http)}", http.status)


def _advice(http: HttpError) -> str:
    if http.is_unreachable:
        return "Check that it is running, and that its address is right."
    if http.status in (401, 403):
        return "Set `reward_api_key` to a key that it accepts."
    return SEE_THE_MANUAL if http.retry_after is None else http.advice


class _ModelCard(BaseModel):
    id: str
    root: str | None = None
    owned_by: str | None = None
    max_model_len: int | None = None


class _ModelList(BaseModel):
    data: list[_ModelCard]


@dataclass(frozen=True, slots=True)
class _ServedModel:
    model: str
    route: Route
    context: int


class RemoteRunner:
    extra = "rewards"

    def __init__(self, client: RewardClient, kind: ServerKind | None) -> None:
        self._client = client
        self._kind = kind
        self._model: Once[_ServedModel] = Once()

    async def open(self, checkpoint: Checkpoint) -> RunnerInfo:
        return RunnerInfo((await self._discover(checkpoint)).context, self._client.url)

    async def read(
        self, checkpoint: Checkpoint, inputs: Sequence[EncodedChain]
    ) -> list[ChainLogits]:
        served = await self._discover(checkpoint)
        # A request for each chain: the server batches them, and a refusal costs only that chain.
        tasks = [asyncio.create_task(self._read(served, checkpoint, each)) for each in inputs]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _read(
        self, served: _ServedModel, checkpoint: Checkpoint, chain: EncodedChain
    ) -> ChainLogits:
        logits, usage = [], FREE
        for call in served.route(served.model, checkpoint, chain):
            try:
                reply, lost = await self._client.call(call.path, call.body)
            except InputTooLong:
                return ChainLogits(None, usage)
            try:
                logits += call.logits(reply)
                usage += _usage(reply, call.tokens, lost)
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                detail = str(error) if type(error) is ValueError else "a field is missing"
                raise self._client.error(
                    f"answered {call.path} without the scores of {checkpoint.source.name} "
                    f"({self._client.quote(detail)}). {SEE_THE_MANUAL}"
                ) from None
        return ChainLogits(logits, usage)

    async def _discover(self, checkpoint: Checkpoint) -> _ServedModel:
        async def discover() -> _ServedModel:
            card = await self._card(checkpoint.source)
            route = choose_route(self._kind_of(card, checkpoint.source), checkpoint)
            context = min(checkpoint.context, card.max_model_len or checkpoint.context)
            return _ServedModel(card.id, route, context)

        return await self._model.get(discover)

    async def _card(self, source: RewardModelSpec) -> _ModelCard:
        listing, _ = await self._client.call("/v1/models")
        try:
            cards = _ModelList.model_validate(listing).data
        except ValidationError:
            raise self._client.error("lists no models. Check its address.") from None
        # Even a server's only model must match: any language model would answer these requests.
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

    def _kind_of(self, card: _ModelCard, source: RewardModelSpec) -> ServerKind:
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
    """The prompt was sent as token ids, so its length is known without the server's count."""
    reported = (reply.get("usage") if isinstance(reply, dict) else None) or {}
    return Usage(
        prompt_tokens=tokens,
        cached_tokens=int((reported.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        completion_tokens=int(reported.get("completion_tokens") or 0),
        calls=1,
        unconfirmed_calls=lost,
    )
