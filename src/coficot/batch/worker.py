"""Running items. A worker has no store: an item brings its stored replies, and new ones go back."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

from coficot.backends.base import Identity
from coficot.backends.ledger import Ledger
from coficot.batch.database import StoreError
from coficot.batch.work import Input, Operation, Variant, VariantInfo, WorkItem, WorkResult, digest
from coficot.errors import BackendError, CoficotError
from coficot.records import Call, Event, Paid
from coficot.solver.question_runner import QuestionRunner
from coficot.solver.solver import Solver, prepare


@dataclass(frozen=True, slots=True)
class ReplyReceived:
    key: str
    reply: str


@dataclass(frozen=True, slots=True)
class VariantFinished:
    variant: Variant
    result: WorkResult


Message = Call | ReplyReceived | Paid | VariantFinished
Send = Callable[[Message], None]


@dataclass(frozen=True, slots=True)
class WorkerInfo:
    """Everything that a worker's results depend on."""

    version: str
    variants: Mapping[str, VariantInfo]
    """By label."""
    keys: Mapping[tuple[str, int], str]
    """By label and seed. A stored result is reused only under the same key."""

    @property
    def model(self) -> Identity | None:
        return next(iter(self.variants.values())).model


class Worker(Protocol):
    async def describe(self, variants: Sequence[Variant], example: Input) -> WorkerInfo: ...

    async def work(self, item: WorkItem, send: Send) -> None: ...

    def halt(self) -> None:
        """Start no more calls. Those in flight are still reported."""

    async def aclose(self) -> None: ...


class WorkerLost(CoficotError):
    """A worker's process died and was replaced. What it had sent is saved."""


class _Halted(Exception):
    """Not a `CoficotError`, which a strategy would take for a failed call and carry on."""


@dataclass
class _ItemCallStore:
    """A `CallStore` that reads an item's replies, and sends new ones to the runner."""

    replies: dict[str, str]
    send: Send
    may_pay: Callable[[], bool]

    async def get(self, keys: Sequence[str]) -> Sequence[str | None]:
        if not (self.may_pay() or all(key in self.replies for key in keys)):
            raise _Halted
        return [self.replies.get(key) for key in keys]

    async def put(self, key: str, value: str) -> None:
        self.replies[key] = value
        self.send(ReplyReceived(key, value))

    async def begin(self, call: Call) -> None:
        self.send(call)

    def ledger(self, question: QuestionRunner) -> Ledger:
        return Ledger(question.settings.budget, self._listen, self)

    def _listen(self, event: Event) -> None:
        if isinstance(event, Paid):
            self.send(event)


class LocalWorker:
    def __init__(self, settings: Mapping[str, Any], operation: Operation) -> None:
        self._solver = Solver(**settings)
        self._operation = operation
        self._halted = False

    async def describe(self, variants: Sequence[Variant], example: Input) -> WorkerInfo:
        """Also runs each variant up to its first call, so that a fault shows before paying."""
        infos, keys = {}, {}
        for variant in variants:
            store = _ItemCallStore({}, lambda message: None, may_pay=lambda: False)
            question = prepare(self._solver, example.task, variant.changes)
            with suppress(_Halted):
                await self._operation.run(question, example, store.ledger(question))
            infos[variant.label] = info = await self._operation.describe(question)
            used = {"": info.model, **info.other_models}
            models = {name: (m.model, m.revision, m.settings) for name, m in used.items() if m}
            code = [_source_digest(), *(own.digest for own in question.settings.code.values())]
            keys[variant.label, variant.seed] = digest(code, models, info.settings, variant.seed)
        return WorkerInfo(version("coficot"), infos, keys)

    async def work(self, item: WorkItem, send: Send) -> None:
        """The variants run one after another, so that no two pay for the same missing call."""
        with suppress(_Halted):
            for variant in item.variants:
                store = _ItemCallStore(item.replies, send, lambda: not self._halted)
                send(VariantFinished(variant, await self._run(item.input, variant, store)))

    def halt(self) -> None:
        self._halted = True

    async def aclose(self) -> None:
        await self._solver.aclose()

    async def _run(self, input: Input, variant: Variant, store: _ItemCallStore) -> WorkResult:
        try:
            question = prepare(self._solver, input.task, variant.changes)
            return await self._operation.run(question, input, store.ledger(question))
        except (StoreError, _Halted):
            raise
        except CoficotError as error:
            general = isinstance(error, BackendError) and not error.blames_request
            return WorkResult(error=str(error), backend_error=str(error) if general else None)
        except Exception as error:
            # One odd question must not stop the rest. The error's text might quote an API key.
            bug = f"coficot itself failed ({type(error).__name__}); `coficot solve` shows where."
            return WorkResult(error=bug)


@cache
def _source_digest() -> str:
    """Of coficot itself, since an edited checkout keeps its version number."""
    package = Path(__file__).parents[1]
    sources = (file.read_bytes() for file in sorted(package.rglob("*.py")))
    return hashlib.sha256(b"\0".join(sources)).hexdigest()
