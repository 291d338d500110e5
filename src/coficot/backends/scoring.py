"""What stands between the method and a scorer: checks, accounting, the budget and the store."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, SupportsFloat

from coficot.backends.base import Identity
from coficot.backends.budget import TEMPLATE_TOKENS, Purse, text_bound
from coficot.backends.cache import CallStore, call_key
from coficot.backends.meter import Meter, Wave
from coficot.backends.prices import UNPRICED
from coficot.errors import BackendError
from coficot.records import FREE, Chain, Role, Task, Usage, Verdict, WaveStarted

Review = Sequence[Verdict]
"""One chain's verdicts: a single one from an outcome scorer, or one a step."""

STORED_BATCH = 16
"""Scores are saved this many chains at a time, which bounds what a crash can lose."""


@dataclass(frozen=True)
class Guarded:
    inner: Any
    name: str
    meter: Meter
    purse: Purse
    identity: Identity | None = None
    """Of a reward model, whose reading is reserved and whose scores are stored."""
    store: CallStore | None = None

    async def score_chains(self, task: Task, chains: Sequence[Chain]) -> list[Verdict]:
        return [verdict for (verdict,) in await self._review("outcome_scoring", task, chains)]

    async def score_steps(self, task: Task, chains: Sequence[Chain]) -> list[Review]:
        return await self._review("step_scoring", task, chains)

    async def _review(self, role: Role, task: Task, chains: Sequence[Chain]) -> list[Review]:
        with self.meter.wave(role) as wave:
            if self.identity is None:
                reviews = await self._ask(wave, task, chains)
                self.purse.take(sum(map(_usage, reviews), FREE), UNPRICED)
                return reviews
            self.meter.emit(WaveStarted(role, len(chains)))
            return await self._within_budget(wave, task, chains)

    async def _within_budget(self, wave: Wave, task: Task, chains: Sequence[Chain]) -> list[Review]:
        reviews: list[Review] = []
        while waiting := chains[len(reviews) :]:
            reserved = []
            for chain in waiting:
                texts = [task.question, *(step.text for step in chain.steps)]
                worst = Usage(TEMPLATE_TOKENS + sum(map(text_bound, texts)), 0, 1, calls=1)
                if refusal := self.purse.reserve(worst, UNPRICED):
                    break
                reserved.append(worst)
            if not reserved:
                self.purse.refused = refusal
                return reviews + [[Verdict(None)] * _size(wave.role, chain) for chain in waiting]
            turn = await self._stored_or_new(wave, task, waiting[: len(reserved)])
            for worst, review in zip(reserved, turn, strict=True):
                used = _usage(review)
                self.purse.settle(worst, worst if used.unconfirmed_calls else used, UNPRICED)
            reviews += turn
        return reviews

    async def _stored_or_new(self, wave: Wave, task: Task, chains: Sequence[Chain]) -> list[Review]:
        if self.store is None or self.identity is None:
            return await self._ask(wave, task, chains)
        keys = [
            call_key(self.identity, wave.role, task.question, [step.text for step in chain.steps])
            for chain in chains
        ]
        found: dict[str, Review] = {}
        for key, value in zip(keys, await self.store.get(keys), strict=True):
            if value is not None:
                found[key], seconds = _load(value)
                wave.record(FREE, _usage(found[key]), seconds)
        missing = [pair for pair in zip(keys, chains, strict=True) if pair[0] not in found]
        started = time.monotonic()
        for first in range(0, len(missing), STORED_BATCH):
            batch_keys, batch = zip(*missing[first : first + STORED_BATCH], strict=True)
            for key, review in zip(batch_keys, await self._ask(wave, task, batch), strict=True):
                found[key] = review
                if any(verdict.score is not None for verdict in review):
                    await self.store.put(key, _dump(review, time.monotonic() - started))
        return [found[key] for key in keys]

    async def _ask(self, wave: Wave, task: Task, chains: Sequence[Chain]) -> list[Review]:
        if wave.role == "outcome_scoring":
            given = [[verdict] for verdict in _listed(await self.inner.score_chains(task, chains))]
        else:
            given = list(map(_listed, _listed(await self.inner.score_steps(task, chains))))
        if [len(review) for review in given] != [_size(wave.role, chain) for chain in chains]:
            each = "chain" if wave.role == "outcome_scoring" else "step of each chain"
            raise BackendError(f"The scorer {self.name} must give one verdict for each {each}.")
        reviews: list[Review] = [list(map(self._checked, review)) for review in given]
        for review in reviews:
            wave.record(_usage(review), _usage(review))
        return reviews

    def _checked(self, verdict: object) -> Verdict:
        if not isinstance(verdict, Verdict):
            raise BackendError(f"The scorer {self.name} must return Verdicts, not {verdict!r:.40}.")
        if verdict.score is None:
            return verdict
        if not (isinstance(verdict.score, SupportsFloat) and 0 <= float(verdict.score) <= 1):
            raise BackendError(
                f"The scorer {self.name} gave the score {verdict.score!r:.40}; a score must be a "
                "number from 0 to 1 (pass a raw reward through a sigmoid), or None to abstain."
            )
        return replace(verdict, score=float(verdict.score))


def _listed(given: object) -> list[Any]:
    """Anything but a collection counts as no verdicts, and so fails the check of their number."""
    return list(given) if isinstance(given, Iterable) else []


def _size(role: Role, chain: Chain) -> int:
    return 1 if role == "outcome_scoring" else len(chain.steps)


def _usage(review: Review) -> Usage:
    return sum((verdict.usage for verdict in review), FREE)


def _dump(review: Review, seconds: float) -> str:
    verdicts = [astuple(replace(v, usage=replace(v.usage, unconfirmed_calls=0))) for v in review]
    return json.dumps({"verdicts": verdicts, "seconds": round(seconds, 4)})


def _load(value: str) -> tuple[Review, float]:
    fields = json.loads(value)
    review = [Verdict(score, why, Usage(*usage)) for score, why, usage in fields["verdicts"]]
    return review, fields["seconds"]
