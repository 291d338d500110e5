"""Sampling through a batch API, where a reply may take a day.

A question is not kept waiting that long. It runs until it needs a call that has no reply yet, and
is then put aside. Once the batch is back it runs again from the start, on its stored replies.
"""

import json
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import NoReturn, Protocol

from coficot.backends.base import BeforeCall, Identity
from coficot.backends.budget import LONGEST_DEFAULT_CHAIN, worst_case
from coficot.backends.cache import request_keys
from coficot.backends.prices import Prices
from coficot.backends.remote.batch_api import BatchReply
from coficot.backends.remote.errors import HttpError
from coficot.backends.remote.generator import RemoteGenerator, seed_groups
from coficot.backends.remote.response_handler import ResponseHandler
from coficot.backends.retry import MOST_ADAPTATIONS
from coficot.records import Completion, Failure, Request, Role, Usage


@dataclass(frozen=True, slots=True)
class BatchCall:
    """One line of a batch. It is stored, so its fields are part of the store's format."""

    server: str
    model: str
    keys: tuple[str, ...]
    """Of its samples. They find its reply even if a later command would build another body."""
    body: str
    role: Role
    worst: Usage
    prices: Prices
    retries: int = 0
    adaptations: int = 0


class BatchCalls(Protocol):
    """One question's calls in batches."""

    @property
    def defers(self) -> bool:
        """Whether new calls go into a batch too. If not, they are sent at once."""
        ...

    def find(self, key: str) -> tuple[BatchCall, BatchReply | None] | None:
        """The latest call for this sample, with its reply if that has come."""
        ...

    async def wait(self, new: Sequence[BatchCall]) -> NoReturn:
        """Put the question aside, with these calls for the next batch. It ends in cancellation."""
        ...


@dataclass(frozen=True)
class BatchedBackend:
    """Its replies were paid for when their batch came back, so it starts no call of its own."""

    remote: RemoteGenerator
    calls: BatchCalls
    prices: Prices

    async def open(self) -> Identity:
        return await self.remote.open()

    async def generate(
        self, requests: Sequence[Request], before_call: BeforeCall
    ) -> AsyncGenerator[Completion | Failure, None]:
        identity, handler = await self.open(), await self.remote.handler()
        handler.quirks.in_batches = self.calls.defers
        by_key = dict(zip(request_keys(identity, requests), requests, strict=True))
        found = {key: self.calls.find(key) for key in by_key}
        missing = {key: (0, 0) for key, own in found.items() if own is None}
        """The retries and adaptations that each has had."""
        sent = {own[0].keys: own for own in found.values() if own}
        for call, reply in sent.values():
            wanted = {k: by_key[k] for k in call.keys if (own := found.get(k)) and own[0] is call}
            for key, outcome in (await _read(handler, call, reply, wanted)).items():
                if isinstance(outcome, Completion):
                    yield outcome
                elif again := self._next_attempt(call, outcome):
                    missing[key] = again
                else:
                    yield replace(outcome, retry_after=None, adapted=False)

        if missing and not self.calls.defers:
            live = [request for key, request in by_key.items() if key in missing]
            async with aclosing(self.remote.generate(live, before_call)) as replies:
                async for outcome in replies:
                    yield outcome
        elif missing or any(reply is None for _, reply in sent.values()):
            new = [request for key, request in by_key.items() if key in missing]
            await self.calls.wait([*self._new_calls(identity, handler, new, missing)])

    def _next_attempt(self, call: BatchCall, failure: Failure) -> tuple[int, int] | None:
        if failure.adapted and call.adaptations < MOST_ADAPTATIONS:
            return call.retries, call.adaptations + 1
        if failure.retry_after is not None and call.retries < self.remote.settings.retries:
            return call.retries + 1, call.adaptations
        return None

    def _new_calls(
        self,
        identity: Identity,
        handler: ResponseHandler,
        requests: Sequence[Request],
        attempts: dict[str, tuple[int, int]],
    ) -> Iterator[BatchCall]:
        for group in seed_groups(requests):
            first, size = group[0], handler.quirks.choices(group[0])
            limit = first.sampling.max_tokens or LONGEST_DEFAULT_CHAIN
            for start in range(0, len(group), size):
                part = [replace(own, streamed=False) for own in group[start : start + size]]
                body, keys = handler.quirks.body(part), request_keys(identity, part)
                tokens = len(part) * body.get(handler.quirks.limit_field, limit)
                yield BatchCall(
                    identity.server or "",
                    identity.model,
                    tuple(keys),
                    json.dumps(body, default=dict),
                    first.role,
                    worst_case(first, self.remote.settings.extra_body, tokens),
                    self.prices,
                    *max(attempts[key] for key in keys),
                )


async def _read(
    handler: ResponseHandler, call: BatchCall, reply: BatchReply | None, wanted: dict[str, Request]
) -> dict[str, Completion | Failure]:
    """The outcomes that are `wanted`. The call's other samples are stored already."""
    if reply is None:
        return {}
    body, any_request = json.loads(call.body), next(iter(wanted.values()))
    requests = [wanted.get(key, any_request) for key in call.keys]
    if reply.status == 200:
        outcomes = await handler.read(reply.text, body, requests)
    else:
        # A call that the batch did not reach is like one that timed out.
        error = HttpError.from_reply(reply.status or 408, reply.text, {})
        outcomes = handler.read_error(error, body, requests)
    return {key: own for key, own in zip(call.keys, outcomes, strict=True) if key in wanted}
