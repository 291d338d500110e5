"""The batch runner: it hands inputs to workers, saves what they send, and decides when to stop."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol
from weakref import WeakValueDictionary

from coficot.backends.retry import retries_reported
from coficot.batch.batch_store import BatchStore
from coficot.batch.server_batches import ServerBatches
from coficot.batch.spending_cap import SpendingCap
from coficot.batch.store import NOTHING_SPENT, Spending, Store, unconfirmed
from coficot.batch.work import Input, Inputs, Variant, WorkItem, WorkResult
from coficot.batch.worker import (
    Deferred,
    Message,
    ReplyReceived,
    VariantFinished,
    Worker,
    WorkerInfo,
    WorkerLost,
)
from coficot.errors import BackendError, BudgetSpent, CoficotError, ProtocolError
from coficot.records import Call, Event, Paid, Waiting
from coficot.solver.settings import Settings

MOST_FAILURES = 10
"""After this many with no reply between them, a worker gets no more questions."""
MOST_LOSSES = 3
"""A question that was on this many workers when they died may be what kills them."""
MOST_COPIES = 256
"""Of one input, that are held in memory while it is being answered."""

_FINISHED, _NEW, _FAILED_BEFORE = range(3)


@dataclass
class RunStatus:
    """How far a batch has come."""

    name: str
    questions: int
    spending: Spending
    done: int = 0
    reused: int = 0
    """How many of `done` cost this command nothing."""
    errors: int = 0
    rates: Mapping[str, float] = field(default_factory=dict)
    """Fractions that the caller wants shown, by name."""
    waiting: str | None = None
    """Why, if the batch is being held up."""


class ProgressDisplay(Protocol):
    def begin(self, status: RunStatus) -> None:
        """Called for each batch. `status` then changes in place."""

    def note(self, text: str) -> None: ...


class NoProgress:
    def begin(self, status: RunStatus) -> None: ...

    def note(self, text: str) -> None: ...


OnDone = Callable[[Any, Sequence[VariantFinished], RunStatus], None]
"""Called once for each input that has all its results, stored or new."""


@dataclass
class WorkerState:
    worker: Worker
    concurrency: int
    items: int = 0
    failures: int = 0
    dropped: bool = False

    @property
    def has_room(self) -> bool:
        # An item spends some of its time between calls, so a few more items keep the server busy.
        return not self.dropped and self.items < self.concurrency + self.concurrency // 4


@dataclass
class _Batch:
    store: Store
    status: RunStatus
    on_done: OnDone | None
    running: dict[str, list[Input]] = field(default_factory=dict)
    """By key: an input that a worker has, and its duplicates."""
    failed: set[str] = field(default_factory=set)
    """Keys that this batch has tried and left incomplete."""
    deferred: set[str] = field(default_factory=set)
    """Keys that wait for the server's batch API."""

    def count(self, input: Input, results: Sequence[VariantFinished], reused: bool) -> None:
        self.status.done += 1
        self.status.reused += reused
        self.status.errors += sum(own.result.error is not None for own in results)
        if self.on_done:
            self.on_done(input, results, self.status)


class BatchRunner:
    def __init__(
        self,
        workers: Sequence[WorkerState],
        infos: Sequence[WorkerInfo],
        variants: Sequence[Variant],
        stores: Sequence[Store],
        cap: SpendingCap,
        progress: ProgressDisplay,
        settings: Settings,
        defers: bool,
    ) -> None:
        self._workers, self._variants, self._stores = workers, variants, stores
        self._cap, self._progress, self._settings = cap, progress, settings
        self._item_ended, self._paid = asyncio.Event(), asyncio.Event()
        self._questions = WeakValueDictionary[str, asyncio.Lock]()
        """Different inputs may ask the same question, and only the first must pay for it."""
        self._prompt_shares: list[float] = []
        """For each item under way, the part of the cap that reading its prompt can take."""
        self._most_readings = 0.0
        """The most that one item has cost, in readings of its prompt."""
        self._noted: set[str] = set()
        self._defers = defers
        """Calls go through the server's batch API."""
        self._server_batches: dict[Store, ServerBatches] = {}
        self.infos = infos
        """One for each worker. They differ only in the servers' addresses."""
        self.stopped: CoficotError | None = None
        """Why some inputs were not tried."""

    async def run(
        self, name: str, store: Store, inputs: Inputs, on_done: OnDone | None = None
    ) -> None:
        batch = _Batch(store, RunStatus(name, len(inputs), store.spending), on_done)
        states = bytes(self._state(batch, input) for input in inputs)
        self._progress.begin(batch.status)

        def show(waiting: str | None) -> None:
            batch.status.waiting, batch.status.spending = waiting, store.spending

        def hear(event: Event) -> None:
            if isinstance(event, Waiting):
                show(event.reason)

        calls, is_first = BatchStore(store), store not in self._server_batches
        if is_first:
            servers, note = self._workers[0].worker.servers, self._progress.note
            self._server_batches[store] = ServerBatches(calls, servers, self._cap, note)
        try:
            with retries_reported(hear):
                if is_first:
                    await self._server_batches[store].resume(show, wait=self._defers)
                await self._pass(batch, inputs, states)
                while batch.deferred and not self.stopped:
                    if not await self._server_batches[store].send(show):
                        self._stop_at_cap()
                        break
                    # Each pass takes the waiting inputs one wave further.
                    states = bytes(_NEW if i.key in batch.deferred else _FINISHED for i in inputs)
                    batch.deferred.clear()
                    await self._pass(batch, inputs, states)
        except ProtocolError:
            raise
        except BackendError as error:
            self.stopped = error
        if self._defers and self.stopped:
            calls.forget_unpaid(failures=True)
        show(None)

    async def _pass(self, batch: _Batch, inputs: Inputs, states: bytes) -> None:
        store, holds_cap = batch.store, self._cap and not self._defers
        try:
            async with asyncio.TaskGroup() as group:
                saving = group.create_task(self._save_spending(store))
                async for input in self._to_run(batch, inputs, states):
                    prompt = self._cap.prompt_share(input.task, self._settings) if holds_cap else 0
                    if (state := await self._free_worker(prompt)) is None:
                        break
                    state.items += 1
                    self._prompt_shares.append(prompt)
                    if holds_cap:
                        self._enforce_cap()
                    batch.running[input.key] = [input]
                    group.create_task(self._run_item(state, batch, input, prompt))
                while batch.running:
                    await _next(self._item_ended)
                saving.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            store.flush()

    async def _save_spending(self, store: Store) -> None:
        while True:
            store.flush()
            await _next(self._paid)

    def _results(self, store: Store, input: Input) -> list[VariantFinished]:
        stored, keys = store.results(input.key), self.infos[0].keys
        return [
            VariantFinished(variant, result)
            for variant in self._variants
            if (result := stored.get(keys[variant.label, variant.seed]))
        ]

    def _state(self, batch: _Batch, input: Input) -> int:
        results = self._results(batch.store, input)
        if not all(own.result.complete for own in results):
            return _FAILED_BEFORE
        if len(results) < len(self._variants):
            return _NEW
        batch.count(input, results, reused=True)
        return _FINISHED

    async def _to_run(self, batch: _Batch, inputs: Inputs, states: bytes) -> AsyncIterator[Input]:
        """Duplicates run once. Earlier failures go last, so that they cannot hold up the rest."""
        for wanted in sorted({_NEW, _FAILED_BEFORE} & set(states)):
            for index, (input, state) in enumerate(zip(inputs, states, strict=True)):
                if index % MOST_COPIES == 0:
                    await asyncio.sleep(0)  # Replies must be read while finished inputs are passed.
                if state != wanted or input.key in batch.deferred:
                    continue
                while len(batch.running.get(input.key, ())) >= MOST_COPIES:
                    await _next(self._item_ended)
                if input.key in batch.running:
                    batch.running[input.key].append(input)
                elif input.key in batch.failed:
                    batch.count(input, self._results(batch.store, input), reused=True)
                elif self._state(batch, input) != _FINISHED:
                    yield input

    async def _free_worker(self, prompt_share: float) -> WorkerState | None:
        while not self.stopped:
            free = [state for state in self._workers if state.has_room]
            if free and self._cap_has_room(prompt_share):
                return min(free, key=lambda state: state.items)
            await _next(self._item_ended)
        return None

    async def _run_item(
        self, state: WorkerState, batch: _Batch, input: Input, prompt_share: float
    ) -> None:
        store, question, share, paid = batch.store, input.task.question, 0.0, False
        done = [own.variant for own in self._results(store, input) if own.result.complete]
        left = [variant for variant in self._variants if variant not in done]
        open_calls: dict[str, Call] = {}
        calls = BatchStore(store)

        def receive(message: Message) -> None:
            nonlocal share, paid
            match message:
                case Call():
                    store.begin(message)
                    open_calls[message.id] = message
                case Paid():
                    open_calls.pop(message.call, None)
                    paid = True
                    store.count(message)
                    self._paid.set()
                    batch.status.spending = store.spending
                    share += self._cap.share([NOTHING_SPENT + message])
                    self._enforce_cap()
                case ReplyReceived(key, reply):
                    store.save_reply(question, key, reply)
                    state.failures, batch.status.waiting = 0, None
                case Waiting(reason):
                    batch.status.waiting = reason
                    self._note_once(reason)
                case Deferred(new):
                    calls.queue(question, new)
                    batch.deferred.add(input.key)
                case VariantFinished(variant, result):
                    key = self.infos[0].keys[variant.label, variant.seed]
                    store.save_result(input.key, key, result)
                    left.remove(variant)
                    # A batch's failures are in the past, and the replies beside them are paid for.
                    if result.backend_error and (result.is_fatal or not self._defers):
                        self._count_failure(state, result.backend_error, result.is_fatal)

        for _ in range(MOST_LOSSES):
            try:
                async with self._questions.setdefault(question, asyncio.Lock()):
                    replies, batched = store.replies(question), calls.entries(question)
                    item = WorkItem(input, tuple(left), replies, batched, self._defers)
                    await state.worker.work(item, receive)
                    if batched and not left:
                        calls.forget_used(question, batched)
                        paid = True
                break
            except WorkerLost as loss:
                self._progress.note(str(loss))
                for call in tuple(open_calls.values()):
                    receive(unconfirmed(call))
        else:
            lost = WorkResult(error=f"{MOST_LOSSES} workers died while answering it.")
            for variant in tuple(left):
                receive(VariantFinished(variant, lost))

        copies = batch.running.pop(input.key)
        if not left:
            results = self._results(store, input)
            for copy in copies:
                batch.count(copy, results, reused=not paid)
            if not all(own.result.complete for own in results):
                batch.failed.add(input.key)
        elif not (state.dropped or input.key in batch.deferred):
            self._stop_at_cap()
        self._prompt_shares.remove(prompt_share)
        if share and prompt_share:
            self._most_readings = max(self._most_readings, share / prompt_share)
        state.items -= 1
        self._item_ended.set()

    def _stop_at_cap(self) -> None:
        self.stopped = self.stopped or BudgetSpent(
            f"The run has reached {self._cap}, or its next call could pass it; run it again "
            "with a higher cap, or none, to go on."
        )

    def _note_once(self, reason: str) -> None:
        """A server's words on one limit differ from call to call in their numbers."""
        if (kind := re.sub(r"\w*\d[\w.]*", "", reason)) not in self._noted:
            self._noted.add(kind)
            self._progress.note(reason)

    def _count_failure(self, state: WorkerState, error: str, is_fatal: bool) -> None:
        state.failures += 1
        if state.dropped or not (is_fatal or state.failures >= MOST_FAILURES):
            return
        state.dropped = True
        state.worker.halt()
        if all(other.dropped for other in self._workers):
            when = "" if is_fatal else f" after {MOST_FAILURES} failures in a row"
            self.stopped = BackendError(
                f"The run stopped{when}; the same command resumes it. {error}"
            )
        else:
            self._progress.note(f"One worker gets no more questions, as it keeps failing. {error}")

    def _cap_has_room(self, prompt_share: float) -> bool:
        """Jobs go one at a time near the cap, and until the cost of one is known."""
        if self._defers or not (self._cap and self._prompt_shares):
            return True
        expected = (self._most_readings + 1) * (sum(self._prompt_shares) + prompt_share)
        return self._most_readings > 0 and self._spent() + expected <= 1

    def _enforce_cap(self) -> None:
        """No call starts unless the prompts of all the items under way still fit."""
        if self._cap and self._spent() + sum(self._prompt_shares) > 1:
            for state in self._workers:
                state.worker.halt()

    def _spent(self) -> float:
        return self._cap.share(store.spending for store in self._stores)


async def _next(event: asyncio.Event) -> None:
    event.clear()
    await event.wait()
