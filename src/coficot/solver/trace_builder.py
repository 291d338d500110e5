"""A finished question's trace, with the notes that its user should see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from coficot.answers import AnswerReader
from coficot.answers.declared import DeclaredReader
from coficot.backends.base import Identity
from coficot.backends.ledger import Ledger
from coficot.method.consensus import Result
from coficot.method.state import RunState
from coficot.records import Answer, Label, StopReason, Trace
from coficot.solver.answer_format import AnswerFormat
from coficot.solver.model_set import ScorerChoice
from coficot.solver.model_settings import BUILT_IN_SCORERS
from coficot.solver.panel import LivePanel
from coficot.solver.settings import PER_QUESTION, Settings


@dataclass(frozen=True)
class TraceBuilder:
    settings: Settings
    format: AnswerFormat
    choice: ScorerChoice
    identity: Identity
    panel: LivePanel | None
    backend_notes: Sequence[str]

    async def build(
        self, state: RunState, result: Result, stop: StopReason, ledger: Ledger, seconds: float
    ) -> Trace:
        asked, method, first = self.format, self.choice.method, state.rounds[0]
        notes = [
            *state.notes,
            *([str(ledger.refused)] if ledger.refused and not state.passed else []),
            *(self.panel.notes if self.panel else ()),
            *result.notes,
            *_closing_notes(state, self.choice, asked.reader),
            *sorted(ledger.notes),
            *self.backend_notes,
        ]
        stop = _stop_reason(stop, state, ledger)
        # Triage is not reached where the samples settle the question, which makes it Easy.
        triages = self.choice.strategy.parameters.get("triage")
        label: Label | None = "easy" if triages and stop == "settled" else None
        return Trace(
            question=asked.task.question,
            kind=asked.declared.kind if asked.declared else asked.kind,
            kind_guessed=asked.guessed,
            strategy=method.strategy,
            answer=result.answer,
            value=None if result.answer is None else await self._value(result.answer),
            fields=result.fields,
            confidence=result.confidence,
            confidence_of=result.confidence_of,
            unsettled=not result.is_settled(method.settled_confidence),
            escalated=state.escalated,
            label=first.triage.label if first.triage else label,
            stop=stop,
            rounds=(*state.rounds[:-1], replace(state.rounds[-1], votes=result.votes)),
            chains=tuple(state.in_order()),
            members=self.panel.summaries(ledger) if self.panel else (),
            failed_chains=state.failed_calls,
            notes=tuple(dict.fromkeys(notes)),
            usage=ledger.paid.bill,
            charged=ledger.attributed.bill,
            cost=ledger.paid.cost,
            charged_cost=ledger.attributed.cost,
            seconds=seconds,
            charged_seconds=seconds + ledger.saved_seconds,
            settings=self._shown_settings(),
        )

    async def _value(self, answer: str) -> Any:
        """By its own key, since a `compare` replaces the vote's."""
        key = "" if self.format.declared else await self.format.reader.key(answer)
        return self.format.value(Answer(answer, key or ""))

    def _shown_settings(self) -> dict[str, Any]:
        """The model, the scorers, what the user set, and the token limit that a budget implied."""
        settings, method = self.settings, self.choice.method
        given = {*settings.given.keys() & PER_QUESTION, "k", "seed", "max_tokens"} - {"strategy"}
        extract = settings.code.get("extract")
        own = settings.strategy_settings if settings.strategy.given else None
        return {
            "model": self.identity.model,
            **{str(role): name for role, name in self.choice.names.items()},
            **({"extract": extract.name} if extract else {}),
            **method.model_dump(mode="json", include=given, exclude_none=True),
            **(own.model_dump(mode="json", exclude_none=True) if own else {}),
            **settings.answer.shown,
            **settings.checks.shown,
            **settings.budget.model_dump(exclude_none=True),
        }


def _stop_reason(stop: StopReason, state: RunState, ledger: Ledger) -> StopReason:
    if state.passed:
        return "passed"
    if ledger.refused:
        return "budget"
    if _all_rejected(state) and stop not in ("budget", "backend_failed"):
        return "all_rejected"
    return stop


def _closing_notes(
    state: RunState, choice: ScorerChoice, reader: AnswerReader | DeclaredReader
) -> Iterator[str]:
    method, chains = choice.method, state.chains.values()
    if state.greedy and method.k > 1 and not (state.probabilities or state.passed):
        yield (
            "Sampling is greedy, so every chain would be the same: one was drawn, and it has "
            "no confidence. Raise the temperature for a vote."
        )
    repairs = choice.strategy.parameters.get("refine") in ("auto", "repair")
    repaired = repairs and any(c.origin and not c.check for c in chains)
    prm = choice.names.get("prm")
    if repaired and not method.repair_by_default and prm in BUILT_IN_SCORERS:
        yield (
            f"Repair with `{prm}` is not shown to beat a fresh chain; "
            "`coficot eval --preset control` measures it on your model."
        )
    if state.is_steered and any(chain.origin and not chain.check for chain in chains):
        yield (
            "`rollouts` flags the chains that differ from its own greedy answer, so later rounds "
            "lean toward that answer. The final confidence counts only the samples."
        )
    if state.rounds[0].triage and len(state.rounds[0].pool) < 5 and method.k > 1:
        yield "The triage says little about fewer than 5 chains."
    if hidden := sum(chain.is_only_thought for chain in chains):
        yield (
            f"In {hidden} chains the whole reply came as thinking (`reasoning_content`), "
            "where no answer is read; check that the server's reasoning parser fits the model."
        )
    if cut := sum(chain.truncated and not chain.answer for chain in chains):
        yield f"The token limit cut off {cut} of the chains before their answer; raise max_tokens."
    unread = sum(not (chain.answer or chain.truncated or chain.check) for chain in chains)
    if isinstance(reader, DeclaredReader):
        if unread:
            yield f"{unread} of the replies had no valid value, and cast no vote."
    elif advice := reader.advice(many_unread=2 * (unread - hidden) >= max(len(chains), 1)):
        yield advice

    checks = [chain.check for chain in state.in_order() if chain.check]
    yield from [check.feedback for check in checks if check.status == "unchecked"][:3]
    if _all_rejected(state):
        why = next(
            (c.feedback for c in reversed(checks) if c.feedback), "The check gave no reason."
        )
        yield f"Every answer was rejected, so there is none. {why}"


def _all_rejected(state: RunState) -> bool:
    chains = state.chains.values()
    return any(c.check for c in chains) and not any(c.answer for c in chains)
