"""Models and scorers as one question uses them: through its ledger, its store and retries."""

import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from coficot.backends.base import Backend, Identity, ReportUsage, ScoringBackend
from coficot.backends.batched import BatchedBackend
from coficot.backends.budget import (
    LIMIT_STEP,
    LONGEST_DEFAULT_CHAIN,
    scoring_worst_case,
    worst_case,
)
from coficot.backends.cache import (
    CachedBackend,
    SampleSource,
    dump_verdicts,
    load_verdicts,
    verdicts_key,
)
from coficot.backends.ledger import Ledger, Wave
from coficot.backends.prices import UNPRICED, Prices
from coficot.backends.remote import RemoteGenerator
from coficot.backends.retry import retried
from coficot.errors import BackendError, BudgetSpent, CoficotError
from coficot.records import (
    FREE,
    Call,
    Chain,
    Completion,
    Failure,
    Request,
    Role,
    Task,
    Usage,
    Verdict,
    WaveStarted,
)

R = TypeVar("R", Completion, Failure)
Replies = AsyncGenerator[Completion | Failure, None]
Review = Sequence[Verdict]
"""One chain's verdicts: a single one from an outcome scorer, or one a step."""

STORED_BATCH = 16
"""Scores are saved this many chains at a time, which bounds what a crash can lose."""


@dataclass
class LanguageModel:
    """A backend with its prices and retries. It outlives the questions that it answers."""

    backend: Backend
    prices: Prices = UNPRICED
    retries: int = 0
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    remote: RemoteGenerator | None = None
    """The backend again, if it is a server: requests can then be relayed to it."""
    member: str | None = None
    """Its name in a panel, under which its calls are also counted."""
    longest_reply: int = field(default=0, init=False)
    outage: tuple[float, CoficotError] | None = field(default=None, init=False)
    """Until when a panel takes it to be down, on `time.monotonic`'s clock, and why."""

    def metered(self, ledger: Ledger, implied_limit: int | None = None) -> "MeteredGenerator":
        return MeteredGenerator(self, ledger, implied_limit)

    def worst_case(self, request: Request, samples: int = 1) -> Usage:
        """With no token limit there is no true bound, so the replies so far suggest one."""
        limit = request.sampling.max_tokens or 2 * self.longest_reply or LONGEST_DEFAULT_CHAIN
        return worst_case(request, self.extra_body, samples * limit)


@dataclass
class MeteredGenerator:
    model: LanguageModel
    ledger: Ledger
    implied_limit: int | None = None
    """The requests' `max_tokens`, if it is only the budget that implies one."""
    _raised_limit: int = field(default=0, init=False)

    async def generate(self, requests: Sequence[Request]) -> Replies:
        role, prompts_seen = requests[0].role, list[object]()
        self.ledger.emit(WaveStarted(role, len(requests)))
        backend: SampleSource = self.model.backend
        prices, batch = self.model.prices, self.ledger.batch
        if batch and self.model.remote:
            prices = prices.in_batch if batch.defers else prices
            backend = BatchedBackend(self.model.remote, batch, prices)
        if self.ledger.store is not None:
            backend = CachedBackend(backend, self.ledger.store)
        with self.ledger.wave(role, prices, self.model.member) as wave:
            # Retries come outside the budget, so that each attempt is reserved anew.
            attempt = partial(self._within_budget, backend, wave)
            async with aclosing(retried(attempt, requests, self.model.retries)) as replies:
                async for reply in replies:
                    if isinstance(reply, Completion):
                        wave.attribute(_prompt_once(reply, prompts_seen))
                        self.ledger.notes.update(reply.notes)
                    elif not isinstance(reply.error, BudgetSpent):
                        self.ledger.failed = True
                        # A panel goes on without the member.
                        if _stops_run(reply.error) and not self.model.member:
                            self.ledger.fatal = reply.error
                    yield reply

    async def _within_budget(
        self, backend: SampleSource, wave: Wave, requests: Sequence[Request]
    ) -> Replies:
        """Sends as many requests as fit, and then more with what those did not use."""
        originals: dict[int, Request] = {}

        def limited(request: Request) -> Request:
            originals[id(sent := self._with_token_limit(request))] = request
            return sent

        def as_asked(reply: R) -> R:
            request = originals[id(reply.request)]
            return reply if request is reply.request else replace(reply, request=request)

        waiting = list(map(limited, requests))
        while waiting and (count := await wave.reserve(waiting, self.model.worst_case)):
            cut: list[Completion] = []
            async with aclosing(self._send(backend, wave, waiting[:count])) as replies:
                async for reply in replies:
                    if isinstance(reply, Failure):
                        yield as_asked(reply)
                    elif _ended_in_thought(reply) and self._may_raise(originals[id(reply.request)]):
                        cut.append(reply)
                    else:
                        yield as_asked(reply)
            waiting = waiting[count:]
            if cut and self._raise_limit(cut[0].request):
                prompts_seen: list[object] = []
                for sample in cut:
                    wave.attribute(_prompt_once(sample, prompts_seen))
                again = [*sorted((c.request for c in cut), key=lambda r: r.seed), *waiting]
                waiting = [limited(originals[id(request)]) for request in again]
            else:
                for sample in cut:
                    yield as_asked(sample)
        for request in waiting:
            assert self.ledger.refused
            yield Failure(originals[id(request)], self.ledger.refused)

    async def _send(
        self, backend: SampleSource, wave: Wave, requests: Sequence[Request]
    ) -> Replies:
        calls: dict[int, tuple[Call, set[int]]] = {}
        prompts_seen: list[object] = []
        estimated = False

        async def before_call(shared: Sequence[Request]) -> ReportUsage:
            call = await wave.start(self.model.worst_case(shared[0], len(shared)))
            unanswered = set(map(id, shared))
            calls.update(dict.fromkeys(unanswered, (call, unanswered)))
            return partial(wave.report, call)

        async with aclosing(backend.generate(requests, before_call)) as replies:
            async for reply in replies:
                if isinstance(reply, Completion):
                    longest = max(self.model.longest_reply, reply.completion_tokens)
                    self.model.longest_reply = longest
                if id(reply.request) in calls:
                    call, unanswered = calls[id(reply.request)]
                    unanswered.remove(id(reply.request))
                    if unanswered:
                        wave.add(call, reply.paid)
                    else:
                        failed = isinstance(reply, Failure) and not reply.excused
                        wave.settle(call, reply.paid, failed)
                elif isinstance(reply, Completion):
                    # Only the first of a call's samples records that its tokens were estimated.
                    estimated |= bool(reply.paid.estimated_calls)
                    wave.reuse(self._first_cost(reply, estimated, prompts_seen), reply.seconds)
                yield reply

    def _first_cost(self, stored: Completion, estimated: bool, seen: list[object]) -> Usage:
        """What it took from the budget when it was made. If it shared a call then, and is the
        first of its prompt now, it needs a call of its own."""
        usage = stored.paid
        if estimated:
            worst = self.model.worst_case(stored.request)
            usage = replace(
                worst, prompt_tokens=worst.prompt_tokens * usage.calls, calls=usage.calls
            )
        return max(usage, _prompt_once(stored, seen), key=lambda usage: usage.calls)

    def _with_token_limit(self, request: Request) -> Request:
        """By this model's own prices: a costly judge must not shorten a cheap model's chains."""
        limit = request.sampling.max_tokens or self.ledger.budget.reply_limit(self.model.prices)
        if self._raised_limit and self._may_raise(request):
            limit = self._raised_limit
        if limit == request.sampling.max_tokens:
            return request
        return replace(request, sampling=replace(request.sampling, max_tokens=limit))

    def _may_raise(self, request: Request) -> bool:
        return request.sampling.max_tokens in (None, self.implied_limit)

    def _raise_limit(self, cut: Request) -> bool:
        """Whether the budget has room for a longer reply than this request allowed."""
        ledger, prompt = self.ledger, worst_case(cut, self.model.extra_body, 0)
        room = ledger.budget.longest_reply(ledger.spent, prompt, self.model.prices)
        limit = cut.sampling.max_tokens
        if not (room and limit and room > limit):
            return False
        self._raised_limit = min(LIMIT_STEP * limit, room)
        return True


def _stops_run(error: CoficotError) -> bool:
    return isinstance(error, BackendError) and error.stops_run


def _ended_in_thought(sample: Completion) -> bool:
    return sample.truncated and bool(sample.thinking_tokens or not sample.text)


def _prompt_once(sample: Completion, seen: list[object]) -> Usage:
    """A sample's cost on a server that honours `n`: only a wave's first pays for the prompt.

    A streamed sample has a call of its own on any server.
    """
    prompt = sample.request.messages, sample.request.prefill
    if prompt in seen and not (sample.request.streamed and sample.paid.calls):
        return Usage(0, 0, sample.completion_tokens, sample.thinking_tokens)
    seen.append(prompt)
    return Usage(sample.prompt_tokens, 0, sample.completion_tokens, sample.thinking_tokens, calls=1)


@dataclass(frozen=True)
class MeteredScorer:
    """A reward model, or a user's scorer. With no `identity`, its scores are not stored."""

    scorer: ScoringBackend
    identity: Identity | None
    ledger: Ledger

    async def score_chains(self, task: Task, chains: Sequence[Chain]) -> list[Verdict]:
        return [verdict for (verdict,) in await self._review("outcome_scoring", task, chains)]

    async def score_steps(self, task: Task, chains: Sequence[Chain]) -> list[Review]:
        return await self._review("step_scoring", task, chains)

    async def _review(self, role: Role, task: Task, chains: Sequence[Chain]) -> list[Review]:
        with self.ledger.wave(role) as wave:
            if not self.scorer.capabilities.costs_calls:
                return await self._stored_or_new(wave, task, chains)
            self.ledger.emit(WaveStarted(role, len(chains)))
            reviews: list[Review] = []
            while (waiting := chains[len(reviews) :]) and (
                count := await wave.reserve(waiting, partial(scoring_worst_case, task))
            ):
                reviews += await self._stored_or_new(wave, task, waiting[:count])
        sizes = [1 if role == "outcome_scoring" else len(chain.steps) for chain in waiting]
        return reviews + [[Verdict(None)] * size for size in sizes]

    async def _stored_or_new(self, wave: Wave, task: Task, chains: Sequence[Chain]) -> list[Review]:
        if (store := self.ledger.store) is None or self.identity is None:
            return await self._ask(wave, task, chains)
        keys = [verdicts_key(self.identity, wave.role, task, chain) for chain in chains]
        found: dict[str, Review] = {}
        for key, value in zip(keys, await store.get(keys), strict=True):
            if value is not None:
                found[key], seconds = load_verdicts(value)
                wave.attribute(_usage(found[key]))
                wave.reuse(_usage(found[key]), seconds)
        missing = [pair for pair in zip(keys, chains, strict=True) if pair[0] not in found]
        started = time.monotonic()
        for first in range(0, len(missing), STORED_BATCH):
            batch_keys, batch = zip(*missing[first : first + STORED_BATCH], strict=True)
            for key, review in zip(batch_keys, await self._ask(wave, task, batch), strict=True):
                found[key] = review
                # A model that abstains on a whole chain may have failed, so it is asked again.
                abstained = all(verdict.score is None for verdict in review)
                if abstained and self.scorer.capabilities.costs_calls:
                    self.ledger.failed = True
                else:
                    await store.put(key, dump_verdicts(review, time.monotonic() - started))
        return [found[key] for key in keys]

    async def _ask(self, wave: Wave, task: Task, chains: Sequence[Chain]) -> list[Review]:
        calls = []
        if self.scorer.capabilities.costs_calls:
            calls = [await wave.start(scoring_worst_case(task, chain)) for chain in chains]
        reviews = await self.scorer.review(wave.role, task, chains)
        for index, usage in enumerate(map(_usage, reviews)):
            wave.attribute(usage)
            # A user's scorer cannot be reserved, and may report usage after the fact.
            if calls or usage != FREE:
                wave.settle(calls[index] if calls else await wave.start(usage), usage)
        return list(reviews)


def _usage(review: Review) -> Usage:
    return sum((verdict.usage for verdict in review), FREE)
