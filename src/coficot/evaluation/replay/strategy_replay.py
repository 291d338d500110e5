"""One strategy on one recorded question, through the `Run` that live questions get."""

import math
import random
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from coficot.answers import matches
from coficot.backends.prices import UNPRICED, Prices
from coficot.errors import InputError
from coficot.evaluation.replay.recorded_samples import (
    RecordedQuestion,
    RecordedSampler,
    RecordedScorer,
)
from coficot.method.consensus import conclude
from coficot.method.lifecycle import execute
from coficot.method.panel import Panel
from coficot.method.run import Run
from coficot.method.scoring import Scorers
from coficot.method.state import RunState
from coficot.method.strategies import Strategy
from coficot.method.voting import AGGREGATORS
from coficot.records import Chain, StopReason, Usage, Verdict
from coficot.solver import Settings
from coficot.solver.answer_settings import AnswerSettings
from coficot.solver.builders import (
    build_consensus,
    build_members,
    build_prompts,
)
from coficot.solver.method_settings import MOST_MEMBERS, MethodSettings
from coficot.solver.model_settings import PanelMember
from coficot.solver.named_strategies import ChosenStrategy

Scores = Literal["auto", "confidence", "none"]
"""`auto` is the recorded scores, or token confidence on a question that has none."""
ByMember = dict[str | None, list[Chain]]


@dataclass(frozen=True)
class ReplaySettings:
    method: MethodSettings
    strategy: ChosenStrategy
    scores: Scores = "auto"
    prompt_tokens: int | None = None
    """Unset: estimated from the question and the instructions."""
    prices: Prices = UNPRICED
    answer: AnswerSettings = field(default_factory=AnswerSettings)
    panel: Mapping[str, PanelMember] = field(default_factory=dict)
    """By `source`. Empty: all the samples count as one model's."""

    @cached_property
    def bound(self) -> Strategy:
        """With nothing to refine, a triage would only give a label that nobody reads."""
        own = self.strategy
        return (own.changed(triage=False) if own.is_built_in else own).bound

    @classmethod
    def of(cls, settings: Settings, prompt_tokens: int | None = None) -> "ReplaySettings":
        if budgets := sorted(settings.budget.model_dump(exclude_none=True)):
            raise InputError(
                f"`{budgets[0]}` cannot be replayed, because a pool records no calls; "
                f"unset it (--set {budgets[0]}=), and limit the samples with --k."
            )
        if checks := sorted(
            settings.checks.shown.keys() & {"check", "compare", "database", "tests"}
        ):
            raise InputError(
                f"A replay runs no checks; unset `{checks[0]}` (--set {checks[0]}=), or use `eval`."
            )
        # Whichever reward model a config names, the pool's scores stand for it.
        orm = settings.models.orm
        scores: Scores = (
            "confidence" if orm == "confidence" else "none" if orm == "none" else "auto"
        )
        scores = scores if settings.scores_chains else "none"
        return cls(
            settings.method,
            settings.strategy,
            scores,
            prompt_tokens,
            settings.prices,
            settings.answer,
            settings.panel,
        )


class ReplayResult(NamedTuple):
    """What came of one order of the samples."""

    key: str | None
    correct: bool
    confidence: float | None
    stop: StopReason
    samples: int
    scored: int
    tokens: int
    prompt_tokens: int
    waves: int
    wait: int
    """The tokens on the critical path."""
    cost: float | None


async def replay(
    question: RecordedQuestion,
    settings: ReplaySettings,
    shuffles: int = 0,
    seed: int = 0,
    with_confidence: bool = True,
) -> list[ReplayResult]:
    """A result for each seeded order, or with no shuffles one for the recorded order."""
    method, task, chains = settings.method, question.task, question.chains
    recorded = settings.scores == "auto" and any(chain.score is not None for chain in chains)
    scorer = None if settings.scores == "none" else _scorer(chains, recorded)
    scorers = Scorers(task, scorer, score_map=method.score_map, scores_agreement=recorded)
    strategy = settings.bound
    prompts = build_prompts(method, task, task.kind or "text")
    prompt = prompts.prompt_tokens if settings.prompt_tokens is None else settings.prompt_tokens
    aggregate, prompt_cost = AGGREGATORS[method.selection], settings.prices.prompt_price * prompt
    by_member = _by_member(question, settings.panel)
    prices = {name: own.prices(settings.prices) for name, own in settings.panel.items()}
    members = [
        replace(member, limit=len(by_member[member.name]))
        for member in build_members(settings.panel, settings.prices, prompt)
        if member.name in by_member
    ]
    k = min(method.k, sum(map(len, by_member.values())))

    consensus = build_consensus(method, task, settings.answer.declared, settings.answer.vote_on)
    results = []
    for orders in _orders(by_member, shuffles, f"{seed}\n{task.question}"):
        sampler = RecordedSampler(orders, Panel(members) if members else None)
        state = RunState(k, members=len(by_member))
        run = Run(
            state,
            prompts,
            sampler,
            scorers,
            aggregate=aggregate,
            consensus=consensus,
            prompt_cost=prompt_cost,
        )
        stop = await execute(strategy, run, state)
        votes, confidence = state.rounds[-1].votes, None
        if with_confidence or settings.answer.declared:
            result = conclude(consensus, state, method.confidence_map)
            votes, confidence = result.votes, result.confidence
        key = votes[0].key if votes else None
        results.append(
            ReplayResult(
                key=key,
                correct=matches(key, question.gold_key),
                confidence=confidence,
                stop=stop,
                samples=state.drawn,
                scored=len(state.scored),
                tokens=sum(sampler.tokens.values()),
                prompt_tokens=prompt * sum(sampler.prompts.values()),
                waves=sampler.waves,
                wait=sampler.now,
                cost=_cost(sampler, prompt, prices or {None: settings.prices}),
            )
        )
    return results


def _by_member(question: RecordedQuestion, panel: Collection[str]) -> ByMember:
    """The chains without their scores, which a strategy gets only by asking."""
    chains = [chain if chain.score is None else chain.with_score(None) for chain in question.chains]
    if not panel:
        return {None: [replace(chain, source=None) if chain.source else chain for chain in chains]}
    found: ByMember = {
        name: own for name in panel if (own := [chain for chain in chains if chain.source == name])
    }
    if not found:
        raise no_such_source(next(iter(panel)), question.sources)
    return found


def no_such_source(name: str, sources: Collection[str]) -> InputError:
    listed = ", ".join(f"{source!r:.60}" for source in sorted(sources)[:MOST_MEMBERS])
    fix = f"its sources are {listed}" if sources else "its samples have no `source`"
    return InputError(f"--panel names {name!r:.60}, of which the pool has no samples; {fix}.")


def _orders(by_member: ByMember, shuffles: int, seed: str) -> Iterator[ByMember]:
    """A member's samples come in the same order in every panel that it is part of."""
    if not shuffles:
        yield by_member
    places = {
        name: _permutations(len(own), shuffles, f"{seed}\n{name}" if name else seed)
        for name, own in by_member.items()
    }
    for turn in range(shuffles):
        yield {name: [own[i] for i in places[name][turn]] for name, own in by_member.items()}


@lru_cache(maxsize=4)
def _permutations(size: int, count: int, seed: str) -> list[Sequence[int]]:
    """Kept, since every strategy gets the same ones."""
    shuffler = random.Random(seed.encode(errors="replace"))
    return [array("I", shuffler.sample(range(size), size)) for _ in range(count)]


def _cost(sampler: RecordedSampler, prompt: int, prices: Mapping[Any, Prices]) -> float | None:
    """As in a live trace, a member with no prices adds nothing."""
    costs = [
        own.cost(Usage(prompt * sampler.prompts[name], completion_tokens=sampler.tokens[name])) or 0
        for name, own in prices.items()
        if own.price_input is not None
    ]
    return sum(costs) if costs else None


def _scorer(chains: Sequence[Chain], recorded: bool) -> RecordedScorer | None:
    scores = [chain.score for chain in chains]
    if not recorded:
        scores = [None if chain.logprob is None else math.exp(chain.logprob) for chain in chains]
    if all(score is None for score in scores):
        return None
    return RecordedScorer({c.id: Verdict(s) for c, s in zip(chains, scores, strict=True)})
