"""What a batch is made of: inputs, the variants to run on each, and the operation that does it."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from coficot.backends.base import Identity
from coficot.backends.batched import BatchCall
from coficot.backends.ledger import Ledger
from coficot.backends.remote.batch_api import BatchReply
from coficot.errors import InputError
from coficot.records import Task
from coficot.solver import Settings
from coficot.solver.question_runner import QuestionRunner

MOST_STRATEGIES = 64
MOST_SEEDS = 100

Strategies = Mapping[str, Mapping[str, Any]]
"""By label, the settings that each strategy changes, `strategy` among them."""


class Input(Protocol):
    """One row of a batch. It is pickled for Ray."""

    @property
    def key(self) -> str:
        """A hash of the content, so that results follow a row when it moves."""

    @property
    def task(self) -> Task: ...


class Inputs(Protocol):
    """They are read several times and never copied, so they may stream from a file."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Input]: ...


@dataclass(frozen=True, slots=True)
class Variant:
    """One strategy with one seed."""

    label: str
    seed: int
    changes: Mapping[str, Any]


@dataclass(slots=True)
class BatchEntry:
    number: int
    call: BatchCall
    reply: BatchReply | None
    is_read: bool = False


@dataclass(frozen=True, slots=True)
class WorkItem:
    input: Input
    variants: Sequence[Variant]
    replies: dict[str, str]
    """All that the store has for this question, by call key."""
    batched: Sequence[BatchEntry] = ()
    """Its calls in the server's batches, the oldest first."""
    defers: bool = False
    """New calls go into a batch too."""


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkResult:
    """What one variant made of one input."""

    summary: bytes | None = None
    """Packed. `None` after an error."""
    trace: bytes | None = None
    """Packed, and kept apart from the summary because it is large."""
    complete: bool = False
    """False if any call failed, so that the next command tries it again."""
    error: str | None = None
    backend_error: str | None = None
    """A failure that the next input will probably meet too. It is not stored."""
    is_fatal: bool = False
    """Every input will meet the `backend_error`."""


@dataclass(frozen=True, slots=True)
class VariantInfo:
    """The settings and models that a variant's results depend on."""

    settings: Mapping[str, Any]
    model: Identity | None
    other_models: Mapping[str, Identity]
    warning: str | None = None


class Operation(Protocol):
    """What a worker does with an input. It is pickled for Ray."""

    def uses_main_model(self, settings: Settings) -> bool: ...

    async def describe(self, question: QuestionRunner) -> VariantInfo: ...

    async def run(self, question: QuestionRunner, input: Any, ledger: Ledger) -> WorkResult: ...


def variants_of(settings: Settings, strategies: Strategies, seeds: int) -> tuple[Variant, ...]:
    """Each strategy with each seed. Bad settings are refused here, before any model loads."""
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"--seeds is {seeds}; give how many seeds to run, from 1 to {MOST_SEEDS}.")
    if len(strategies) > MOST_STRATEGIES:
        raise InputError(f"A run compares at most {MOST_STRATEGIES} strategies; name fewer.")
    for label, changes in strategies.items():
        if shared := sorted(changes.keys() & {"seed", "kind"}):
            raise InputError(
                f"The strategy {label!r} sets `{shared[0]}`, which all must share to be "
                f"compared; give --{shared[0]} once, for the whole run."
            )
        settings.override(changes)
    first = settings.method.seed
    return tuple(
        Variant(label, seed, {**changes, "seed": seed})
        for label, changes in strategies.items()
        for seed in range(first, first + seeds)
    )


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def model_names(model: Identity, others: Mapping[str, Identity]) -> str:
    """Of the model that answers, or of a panel's models."""
    members = (own for role, own in others.items() if role.startswith("members."))
    return ", ".join(dict.fromkeys(own.model for own in (model, *members)))
