"""Putting scorers' verdicts on chains. Each chain is scored once, however many rounds it lives."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TypeVar

from coficot.errors import BackendError, ProtocolError
from coficot.method.confidence import recalibrated
from coficot.method.protocols import OutcomeScorer, StepScorer
from coficot.method.state import RunState
from coficot.records import Chain, Task, Verdict

T = TypeVar("T")
StepAggregate = Callable[[list[float]], float]

STEP_AGGREGATES: dict[str, StepAggregate] = {
    "min": min,
    "product": math.prod,
    "mean": fmean,
    "last": lambda scores: scores[-1],
}


@dataclass(frozen=True, slots=True)
class Scorers:
    task: Task
    outcome: OutcomeScorer | None = None
    steps: StepScorer | None = None
    from_steps: StepAggregate | None = None
    """If given, a chain's score is this function of its steps' scores (Table 9, PRM-only)."""
    score_map: tuple[float, float] | None = None
    defaults: frozenset[str] = frozenset()
    """Of `orm` and `prm`, those that lead to further calls although nobody named them."""
    steps_rank_only: bool = False
    scores_agreement: bool = False

    def without(self, chains: bool, steps: bool) -> "Scorers":
        own = replace(self, outcome=None, from_steps=None) if chains else self
        return replace(own, steps=None) if steps else own

    @property
    def scores_chains(self) -> bool:
        return (self.steps if self.from_steps else self.outcome) is not None

    async def score_chains(self, state: RunState, ids: Sequence[str]) -> None:
        if not (new := [chain_id for chain_id in ids if chain_id not in state.scored]):
            return
        scores: list[float | None] = []
        if self.from_steps:
            await self.score_steps(state, new)
            for chain_id in new:
                known = [s.score for s in state.chains[chain_id].steps if s.score is not None]
                scores.append(self.from_steps(known) if known else None)
        elif self.outcome:
            verdicts = await self._ask(state, self.outcome.score_chains, new)
            scores = [verdict.score for verdict in verdicts]
            _note_abstentions(state, "outcome", verdicts)
        for chain_id, score in zip(new, scores, strict=False):
            if score is not None:
                mapped = recalibrated(score, self.score_map)
                state.chains[chain_id] = state.chains[chain_id].with_score(mapped)
        state.scored.update(new)

    async def score_steps(self, state: RunState, ids: Sequence[str]) -> None:
        new = [i for i in ids if state.chains[i].steps and i not in state.step_scored]
        if not (new and self.steps):
            return
        reviews = await self._ask(state, self.steps.score_steps, new)
        for chain_id, verdicts in zip(new, reviews, strict=False):
            chain = state.chains[chain_id]
            judged = tuple(
                replace(step, score=verdict.score, critique=verdict.critique)
                for step, verdict in zip(chain.steps, verdicts, strict=True)
            )
            state.chains[chain_id] = replace(chain, steps=judged)
            _note_abstentions(state, "step", verdicts)
        state.step_scored.update(new)

    async def _ask(
        self,
        state: RunState,
        score: Callable[[Task, Sequence[Chain]], Awaitable[Sequence[T]]],
        ids: Sequence[str],
    ) -> Sequence[T]:
        """Nothing once a scorer has failed: the chains are paid for, and can vote unscored."""
        if state.scorer_failed:
            return ()
        try:
            return await score(self.task, [state.chains[chain_id] for chain_id in ids])
        except ProtocolError:
            raise
        except BackendError as error:
            state.scorer_failed = True
            state.note(f"Scoring failed, so the chains decide without further scores: {error}")
            return ()


def _note_abstentions(state: RunState, level: str, verdicts: Sequence[Verdict]) -> None:
    for verdict in verdicts:
        if verdict.score is None and verdict.critique:
            state.note(f"The {level} scorer abstained: {verdict.critique}")
