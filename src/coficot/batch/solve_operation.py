"""The usual operation of a batch: solve the question, and keep its trace and a summary of it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from coficot.backends.base import Identity
from coficot.backends.ledger import Ledger
from coficot.backends.prices import Prices
from coficot.backends.remote import ServerSettings
from coficot.batch.database import pack
from coficot.batch.work import VariantInfo, WorkResult
from coficot.records import Bill, Label, StopReason, Trace, Vote
from coficot.solver import Settings
from coficot.solver.model_settings import VERIFIERS, PanelMember
from coficot.solver.question_runner import QuestionRunner


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceSummary:
    """It holds answers and no grades, so that a run can be regraded without reading its traces."""

    format: int = 1
    """Format 1 lacks the last three fields, so it is made anew from its trace when it is read."""
    answer: str | None
    key: str | None
    """The final answer's canonical key."""
    first_key: str | None
    """The winner's key before any refinement."""
    keys: tuple[str, ...]
    """Every key that some chain gave."""
    refinements: tuple[tuple[str | None, str | None, int], ...]
    """A parent's key, its child's, and how many such pairs there were."""
    confidence: float | None
    label: Label | None
    stop: StopReason
    chains: int
    truncated_chains: int
    unanswered_chains: int
    failed_chains: int
    charged: Bill
    cost: float | None
    seconds: float
    notes: tuple[str, ...]
    unsettled: bool = False
    escalated: bool = False
    own_key: str | None = None
    """The first model's last winner: `key`, unless the stronger model then answered."""

    @classmethod
    def of(cls, trace: Trace) -> "TraceSummary":
        keys = {chain.id: chain.answer.key if chain.answer else None for chain in trace.chains}
        pairs = Counter((keys[c.origin.parent], keys[c.id]) for c in trace.chains if c.origin)
        own_rounds = trace.rounds[:-1] if trace.escalated else trace.rounds
        return cls(
            format=2,
            answer=trace.answer,
            key=_winner(trace.votes),
            first_key=_winner(trace.rounds[0].votes) if trace.rounds else None,
            keys=tuple(sorted({key for key in keys.values() if key is not None})),
            refinements=tuple((parent, child, count) for (parent, child), count in pairs.items()),
            confidence=trace.confidence,
            label=trace.label,
            stop=trace.stop,
            chains=len(trace.chains),
            truncated_chains=sum(chain.truncated for chain in trace.chains),
            unanswered_chains=sum(key is None for key in keys.values()),
            failed_chains=trace.failed_chains,
            charged=trace.charged,
            cost=trace.charged_cost,
            seconds=trace.charged_seconds,
            notes=trace.notes,
            unsettled=trace.unsettled,
            escalated=trace.escalated,
            own_key=_winner(own_rounds[-1].votes) if own_rounds else None,
        )


class SolveOperation:
    def uses_main_model(self, settings: Settings) -> bool:
        return True

    async def describe(self, question: QuestionRunner) -> VariantInfo:
        models, settings = question.models, question.settings
        panel = await models.open_panel(settings)
        model = await models.open(settings)
        choice = models.choose_scorers(settings)
        method, scorers = choice.method, choice.names
        others = await scoring_models(question, scorers)
        prices = _prices("", settings.prices)
        if "judge" in others:
            prices |= _prices("judge.", models.judge.prices)
        if panel:
            others |= {f"members.{name}": own for name, own in panel.identities.items()}
        if models.stronger:
            others["escalate"] = await models.stronger.backend.open()
            prices |= _prices("escalate.", models.stronger.prices)
        shown = {
            **method.model_dump(mode="json", exclude={"seed"}),
            **choice.strategy.parameters,
            **settings.strategy_settings.model_dump(mode="json", exclude_none=True),
            **settings.answer.shown,
            **settings.checks.model_dump(exclude_defaults=True),
            **settings.budget.model_dump(exclude_none=True),
            **{str(role): name for role, name in scorers.items()},
            **({"extract": code.name} if (code := settings.code.get("extract")) else {}),
            **prices,
            **({"members": _members(settings)} if panel else {}),
        }
        warnings = [question.probe_warning(model), question.ignored_warning(choice)]
        warnings += [models.price_warning(settings), *(panel.notes if panel else ())]
        return VariantInfo(shown, model, others, " ".join(filter(None, warnings)) or None)

    async def run(self, question: QuestionRunner, input: Any, ledger: Ledger) -> WorkResult:
        trace = await question.answer(ledger)
        summary = pack(TraceSummary.of(trace))
        return WorkResult(summary=summary, trace=pack(trace), complete=not ledger.failed)


async def scoring_models(
    question: QuestionRunner, scorers: Mapping[Any, str]
) -> dict[str, Identity]:
    """The judge and the reward models that these scorers use."""
    models, used = question.models, {}
    if set(VERIFIERS) & set(scorers.values()) and models.judge is not models.writer:
        used["judge"] = await models.judge.backend.open()
    for role, name in scorers.items():
        scorer = models.scorers.get(role)
        if name != "self" and scorer and (identity := await scorer.open()):
            used[role] = identity
    return used


def _members(settings: Settings) -> dict[str, Any]:
    """What shapes each member's chains and their cost. Never its server or its key."""
    shown = PanelMember.model_fields.keys() - ServerSettings.model_fields.keys()
    return {
        name: member.model_dump(mode="json", include=shown, exclude_unset=True, exclude_none=True)
        | _prices("", member.prices(settings.prices))
        for name, member in settings.panel.items()
    }


def _prices(prefix: str, prices: Prices) -> dict[str, float]:
    given = prices.model_dump(include=set(Prices.model_fields), exclude_none=True)
    return {prefix + name: price for name, price in given.items()}


def _winner(votes: tuple[Vote, ...]) -> str | None:
    return votes[0].key if votes else None
