"""Everything that happened to one question. Every strategy returns the same record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from coficot.errors import InputError
from coficot.records.chain import Chain
from coficot.records.task import DeclaredKind, Kind
from coficot.records.usage import Bill

Label = Literal["easy", "medium", "hard"]

ConfidenceOf = Literal["matching_full_vote", "being_right", "model_probability", "passed_check"]

StopReason = Literal[
    "all_sampled",
    "settled",
    "hopeless",
    "easy",
    "converged",
    "nothing_flagged",
    "rounds_spent",
    "budget",
    "backend_failed",
    "returned",
    "probabilities",
    "passed",
    "all_rejected",
]


@dataclass(frozen=True, slots=True)
class Triage:
    """Stage 1's raw signals and labels. A metric that abstains or is switched off has no label."""

    entropy: float
    confidence: float
    majority_share: float
    z_score: float
    predicted_steps: int | None
    confidence_label: Label | None
    reliability_label: Label | None
    complexity_label: Label | None
    label: Label


@dataclass(frozen=True, slots=True)
class Vote:
    """The chains that gave one answer."""

    answer: str
    key: str
    chains: tuple[str, ...]
    """Their ids, best first."""
    weight: float


@dataclass(frozen=True, slots=True)
class Evidence:
    """Words of the question: `trace.question[start:end]`, counted in code points."""

    text: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class FieldVote:
    """One field of an object. A list counts as one field."""

    path: str
    """Its name, after its parents' names and a dot each."""
    value: Any
    confidence: float | None
    runner_up: Any = None
    voted: bool = True
    """False for reasoning, which is the closest sample's."""
    evidence: tuple[Evidence, ...] = ()
    """With the setting `evidence`: what supports its value, or each of a list's items."""


@dataclass(frozen=True, slots=True)
class QueryResult:
    """What a query returns."""

    columns: tuple[str, ...]
    rows: tuple[tuple[Any, ...], ...]
    is_whole: bool = True
    """False if these are only the first rows."""


@dataclass(frozen=True, slots=True)
class Round:
    """The pool after sampling (round 0), or after a round of refinement."""

    number: int
    pool: tuple[str, ...]
    votes: tuple[Vote, ...]
    """The winner first."""
    triage: Triage | None = None


@dataclass(frozen=True, slots=True)
class MemberSummary:
    """A member of the panel. Its chains have its name as their `source`."""

    name: str
    model: str | None
    """`None` if it was down from the start."""
    weight: float = 1.0
    cost: float | None = field(default=None, compare=False)
    """Its part of `Trace.cost`. Its tokens are in `Trace.usage.members`."""
    left_out: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Trace:
    format: Literal[1] = 1
    question: str
    kind: Kind | DeclaredKind
    kind_guessed: bool = False
    """Nothing declared the kind, so it was inferred from the question's words."""
    strategy: str
    answer: str | None
    """`None` when no chain gave one."""
    value: Any = field(default=None, compare=False)
    """The answer in its declared type. Read back from JSON, it is a plain JSON value."""
    result: QueryResult | None = None
    """With a `database`, what the answer's query returns."""
    fields: tuple[FieldVote, ...] = ()
    confidence: float | None = None
    """The estimated probability of whatever `confidence_of` names."""
    confidence_of: ConfidenceOf = "matching_full_vote"
    unsettled: bool = False
    """The vote was still in doubt when the work stopped."""
    escalated: bool = False
    """The last round, and so the answer, is the stronger model's."""
    label: Label | None = None
    """How the question was routed: by the first triage, or Easy if it settled before one."""
    stop: StopReason
    rounds: tuple[Round, ...]
    chains: tuple[Chain, ...]
    """Every chain that was written, in the final pool or not."""
    members: tuple[MemberSummary, ...] = ()
    failed_chains: int = 0
    notes: tuple[str, ...] = ()
    usage: Bill
    """What was paid. Replies that came from a run store cost nothing."""
    charged: Bill
    """What the strategy would use alone: stored replies in full, and a prompt once a wave."""
    cost: float | None = field(default=None, compare=False)
    """`usage` in money, where prices are set."""
    charged_cost: float | None = field(default=None, compare=False)
    """`charged` in money."""
    seconds: float = field(default=0.0, compare=False)
    """From request to last token, loading excluded."""
    charged_seconds: float = field(default=0.0, compare=False)
    """`seconds`, with stored replies taking as long as they did when they were made."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The model, the scorers and the method's settings that differ from the strategy's own."""

    @property
    def votes(self) -> tuple[Vote, ...]:
        """The final vote, winner first."""
        return self.rounds[-1].votes if self.rounds else ()

    @property
    def runner_up(self) -> str | None:
        return self.votes[1].answer if len(self.votes) > 1 else None

    @property
    def best(self) -> Chain | None:
        """The best chain among those that gave the winning answer, or else the closest to it."""
        return self.chain(self.votes[0].chains[0]) if self.votes else None

    def chain(self, chain_id: str) -> Chain:
        return {chain.id: chain for chain in self.chains}[chain_id]

    def to_json(self, indent: int | None = None) -> str:
        return _adapter().dump_json(self, indent=indent, by_alias=True).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> "Trace":
        try:
            return _adapter().validate_json(text)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "the text"
            raise InputError(
                f"This is not a format 1 trace ({place}: {problem['msg']}); "
                "if a newer coficot wrote it, upgrade."
            ) from error


@cache
def _adapter() -> TypeAdapter[Trace]:
    return TypeAdapter(Trace)
