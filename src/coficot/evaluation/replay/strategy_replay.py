"""One strategy on one recorded question, through the `Run` that live questions get."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from coficot.answers import matches
from coficot.backends.prices import USUAL_PROMPT_PRICE
from coficot.errors import InputError
from coficot.evaluation.replay.recorded_samples import (
    RecordedQuestion,
    RecordedSampler,
    RecordedScorer,
)
from coficot.method.consensus import conclude
from coficot.method.execution import execute
from coficot.method.run import Run
from coficot.method.scoring import Scorers
from coficot.method.state import RunState
from coficot.method.strategies import Strategy
from coficot.records import Chain, StopReason, Verdict
from coficot.solver import Settings
from coficot.solver.answer_settings import AnswerSettings
from coficot.solver.method_settings import MethodSettings
from coficot.solver.presets import AGGREGATORS, build_consensus, build_prompts, build_strategy

Scores = Literal["auto", "confidence", "none"]
"""`auto` is the recorded scores, or token confidence on a question that has none."""


@dataclass(frozen=True, slots=True)
class ReplaySettings:
    method: MethodSettings
    strategy: Strategy | None = None
    """In place of the built-in one that `method` describes."""
    scores: Scores = "auto"
    prompt_tokens: int | None = None
    """Unset: estimated from the question and the instructions."""
    prompt_price: float = USUAL_PROMPT_PRICE
    answer: AnswerSettings = field(default_factory=AnswerSettings)

    @classmethod
    def of(cls, settings: Settings, prompt_tokens: int | None = None) -> "ReplaySettings":
        if budgets := sorted(settings.budget.model_dump(exclude_none=True)):
            raise InputError(
                f"`{budgets[0]}` cannot be replayed, because a pool records no calls; "
                f"unset it (--set {budgets[0]}=), and limit the samples with --k."
            )
        # Whichever reward model a config names, the pool's scores stand for it.
        orm, own = settings.models.orm, settings.code.get("strategy")
        scores: Scores = (
            "confidence" if orm == "confidence" else "none" if orm == "none" else "auto"
        )
        price = settings.prices.prompt_price
        return cls(
            settings.method,
            own.value if own else None,
            scores,
            prompt_tokens,
            price,
            settings.answer,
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


async def replay(
    question: RecordedQuestion, settings: ReplaySettings, shuffles: int = 0, seed: int = 0
) -> list[ReplayResult]:
    """A result for each seeded order, or with no shuffles one for the recorded order."""
    method, task, chains = settings.method, question.task, question.chains
    recorded = settings.scores == "auto" and any(chain.score is not None for chain in chains)
    scorer = (
        _scorer(chains, recorded) if method.scores_chains and settings.scores != "none" else None
    )
    scorers = Scorers(task, scorer, score_map=method.score_map)
    # With nothing to refine, a triage would only give a label that nobody reads.
    changes = {"refine": "none", "triage": False}
    if method.score_agreement is None:
        changes["score_agreement"] = recorded
    strategy = settings.strategy or build_strategy(method.model_copy(update=changes))
    prompts = build_prompts(method, task, task.kind or "text")
    prompt = prompts.prompt_tokens if settings.prompt_tokens is None else settings.prompt_tokens
    aggregate, prompt_cost = AGGREGATORS[method.selection], settings.prompt_price * prompt
    unscored = [chain if chain.score is None else chain.with_score(None) for chain in chains]

    consensus = build_consensus(method, task, settings.answer.declared, settings.answer.vote_on)
    results = []
    shuffler = random.Random(f"{seed}\n{task.question}".encode(errors="replace"))
    for _ in range(shuffles or 1):
        sampler = RecordedSampler(shuffler.sample(unscored, len(chains)) if shuffles else unscored)
        state = RunState(min(method.k, len(chains)))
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
        result = conclude(consensus, state, method.confidence_map)
        key = result.votes[0].key if result.votes else None
        results.append(
            ReplayResult(
                key=key,
                correct=matches(key, question.gold_key),
                confidence=result.confidence,
                stop=stop,
                samples=state.drawn,
                scored=len(state.scored),
                tokens=sampler.tokens,
                prompt_tokens=prompt * sampler.waves,
                waves=sampler.waves,
            )
        )
    return results


def _scorer(chains: Sequence[Chain], recorded: bool) -> RecordedScorer | None:
    scores = [chain.score for chain in chains]
    if not recorded:
        scores = [None if chain.logprob is None else math.exp(chain.logprob) for chain in chains]
    if all(score is None for score in scores):
        return None
    return RecordedScorer({c.id: Verdict(s) for c, s in zip(chains, scores, strict=True)})
