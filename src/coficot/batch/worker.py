"""Running items. A worker has no store: an item brings its stored replies, and new ones go back."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Protocol

from coficot.backends.base import Identity
from coficot.backends.batched import BatchCall
from coficot.backends.ledger import Ledger
from coficot.backends.remote import RemoteGenerator
from coficot.backends.retry import patiently
from coficot.batch.database import StoreError
from coficot.batch.deferring import ItemBatchCalls
from coficot.batch.provenance import Provenance
from coficot.batch.work import Input, Operation, Variant, VariantInfo, WorkItem, WorkResult
from coficot.errors import BackendError, CoficotError, Filtered, ProtocolError
from coficot.records import Call, Event, Listener, Paid, Waiting
from coficot.solver.model_set import ModelSet
from coficot.solver.question_runner import QuestionRunner
from coficot.solver.settings import Settings, load_code
from coficot.solver.task_validation import as_task

MOST_EQUAL_REFUSALS = 50


@dataclass(frozen=True, slots=True)
class ReplyReceived:
    key: str
    reply: str


@dataclass(frozen=True, slots=True)
class VariantFinished:
    variant: Variant
    result: WorkResult


@dataclass(frozen=True, slots=True)
class Deferred:
    """The item is put aside until a batch has answered its calls, of which these are new."""

    calls: Sequence[BatchCall]


Message = Call | ReplyReceived | Paid | Waiting | Deferred | VariantFinished
Send = Callable[[Message], None]


@dataclass(frozen=True)
class WorkerInfo:
    """Everything that a worker's results depend on."""

    version: str
    variants: Mapping[str, VariantInfo]
    """By label."""
    provenance: Mapping[tuple[str, int], Provenance]
    """By label and seed."""

    @cached_property
    def keys(self) -> Mapping[tuple[str, int], str]:
        """A stored result is reused only under the same key."""
        return {variant: own.key for variant, own in self.provenance.items()}

    @property
    def model(self) -> Identity | None:
        return next(iter(self.variants.values())).model


class Worker(Protocol):
    @property
    def servers(self) -> Sequence[RemoteGenerator]:
        """Those of its models that this process can reach."""
        ...

    async def describe(self, variants: Sequence[Variant], example: Input) -> WorkerInfo: ...

    async def work(self, item: WorkItem, send: Send) -> None: ...

    def halt(self) -> None:
        """Start no more calls. Those in flight are still reported."""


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
    listener: Listener | None = None
    batch: ItemBatchCalls | None = None

    async def get(self, keys: Sequence[str]) -> Sequence[str | None]:
        if not (self.may_pay() or all(key in self.replies for key in keys)):
            raise _Halted
        return [self.replies.get(key) for key in keys]

    async def put(self, key: str, value: str) -> None:
        self.replies[key] = value
        self.send(ReplyReceived(key, value))

    async def begin(self, call: Call) -> None:
        self.send(call)
        if self.batch:
            self.batch.live_calls += 1

    def ledger(self, question: QuestionRunner) -> Ledger:
        return Ledger(question.settings.budget, self._listen, self, self.batch)

    def _listen(self, event: Event) -> None:
        if isinstance(event, Paid | Waiting):
            self.send(event)
        if self.batch and isinstance(event, Paid):
            self.batch.live_calls -= 1
        if self.listener:
            self.listener(event)


class LocalWorker:
    def __init__(
        self,
        settings: Settings,
        operation: Operation,
        models: ModelSet,
        listener: Listener | None = None,
    ) -> None:
        self._settings, self._operation = settings, operation
        self._models, self._listener = models, listener
        self._halted = False
        self._refusals = Counter[str]()
        """Since the last question that was answered."""

    @property
    def servers(self) -> Sequence[RemoteGenerator]:
        return [model.remote for model in self._models.language_models if model.remote]

    async def describe(self, variants: Sequence[Variant], example: Input) -> WorkerInfo:
        """Also runs each variant up to its first call, so that a fault shows before paying."""
        infos, provenance = {}, {}
        for variant in variants:
            store = _ItemCallStore({}, lambda message: None, may_pay=lambda: False)
            question = self._question(example, variant)
            with suppress(_Halted):
                await self._operation.run(question, example, store.ledger(question))
            infos[variant.label] = info = await self._operation.describe(question)
            provenance[variant.label, variant.seed] = Provenance.of(info, question.settings)
        return WorkerInfo(version("coficot"), infos, provenance)

    async def work(self, item: WorkItem, send: Send) -> None:
        """The variants run one after another, so that no two pay for the same missing call."""
        batch = ItemBatchCalls(item.batched, item.defers) if item.batched or item.defers else None
        store = _ItemCallStore(item.replies, send, lambda: not self._halted, self._listener, batch)
        with suppress(_Halted), patiently():
            async with batch.until_deferred() if batch else nullcontext():
                for variant in item.variants:
                    send(VariantFinished(variant, await self._run(item.input, variant, store)))
                return
            send(Deferred(batch.new if batch else ()))

    def halt(self) -> None:
        self._halted = True

    def _question(self, input: Input, variant: Variant) -> QuestionRunner:
        settings = self._settings.override(load_code(variant.changes))
        return QuestionRunner(as_task(input.task), settings, self._models)

    def _keeps_refusing(self, error: BackendError) -> bool:
        """Some servers give the status of a bad request to a fault of the whole account."""
        self._refusals[str(error)] += not isinstance(error, Filtered)
        return self._refusals[str(error)] >= MOST_EQUAL_REFUSALS

    async def _run(self, input: Input, variant: Variant, store: _ItemCallStore) -> WorkResult:
        try:
            question = self._question(input, variant)
            ledger = store.ledger(question)
            result = await self._operation.run(question, input, ledger)
            self._refusals.clear()
            if ledger.fatal:
                return replace(result, backend_error=str(ledger.fatal), is_fatal=True)
            return result
        except (StoreError, ProtocolError, _Halted):
            raise
        except BackendError as error:
            is_fatal = error.stops_run or (not store.batch and self._keeps_refusing(error))
            general = str(error) if is_fatal or not error.blames_request else None
            return WorkResult(error=str(error), backend_error=general, is_fatal=is_fatal)
        except CoficotError as error:
            return WorkResult(error=str(error))
        except Exception as error:
            if self._listener or self._models.has_python_objects:
                raise  # It may be the caller's own, who needs its traceback.
            # One odd question must not stop the rest. The error's text might quote an API key.
            bug = f"coficot itself failed ({type(error).__name__}); `coficot solve` shows where."
            return WorkResult(error=bug)
