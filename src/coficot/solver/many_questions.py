"""`Solver.solve_many`: questions answered side by side, and given back in their order."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from coficot.backends.ledger import Ledger
from coficot.errors import BackendError, CoficotError, InputError, ProtocolError
from coficot.records import Bill, Listener, Task, Trace
from coficot.solver.event_loop import wait_for
from coficot.solver.grading import Grader
from coficot.solver.model_set import ModelSet
from coficot.solver.question_runner import QuestionRunner
from coficot.solver.row_prompt import AmbiguousColumn, RowPrompt, cell_text, find_column
from coficot.solver.settings import Settings
from coficot.solver.table_settings import TableSettings
from coficot.solver.task_validation import as_task
from coficot.tables import Row, quote

Item = str | Task | Mapping[str, Any]

LOOKAHEAD = 8
"""Times `concurrency`: how many questions may wait behind a slow one."""
REMEMBERED = 4096
"""A question that equals one of this many latest ones is not paid for again."""
MOST_FAILURES = 10


class QuestionQueue:
    def __init__(self, settings: Settings, models: ModelSet, listener: Listener | None) -> None:
        self.settings, self._models, self._listener = settings, models, listener
        self._prompt = RowPrompt.of(settings) if settings.table.prompt else None
        concurrency = settings.server.concurrency
        # A question's `budget_seconds` must not run while it only waits for its turn.
        self._turns = asyncio.Semaphore(concurrency + concurrency // 4)
        self._waiting: deque[tuple[asyncio.Task[Trace], bool]] = deque()
        self._recent: OrderedDict[str, asyncio.Task[Trace]] = OrderedDict()
        self._count = self._failures = 0
        self._last_failure: BackendError | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def is_full(self) -> bool:
        return len(self) >= LOOKAHEAD * self.settings.server.concurrency

    async def add(self, item: Item) -> None:
        self._count += 1
        task = self.task_of(item, self._count)
        key = repr(task if self.settings.reads_rows else _without_row(task))
        is_repeat = key in self._recent
        if not is_repeat:
            self._recent[key] = asyncio.create_task(self._answer(task, key))
        self._waiting.append((self._recent[key], is_repeat))
        self._recent.move_to_end(key)
        if len(self._recent) > REMEMBERED:
            self._recent.popitem(last=False)

    async def next(self) -> Trace:
        answering, is_repeat = self._waiting[0]
        trace = await answering
        self._waiting.popleft()
        return replace(trace, usage=Bill(), cost=trace.cost and 0.0) if is_repeat else trace

    def cancel(self) -> None:
        """It waits for nothing, as a generator may be collected on any thread, or at exit."""
        for answering, _ in self._waiting:
            if not (loop := answering.get_loop()).is_closed():
                loop.call_soon_threadsafe(_drop, answering)

    def task_of(self, item: Item, number: int) -> Task | InputError:
        """The error, where it is this item's alone."""
        if self._prompt is None:
            if not isinstance(item, str | Task):
                raise InputError(
                    f"A question is a string or a Task, not {type(item).__name__}; for rows, "
                    'also give a prompt, such as prompt="What is this about? {text}".'
                )
        elif not isinstance(item, Mapping):
            raise InputError(f"With a `prompt`, each row is a dict, not {type(item).__name__}.")
        elif number == 1:
            for name in self._prompt.columns:
                if find_column(item, name) is None:
                    raise InputError(f"The prompt names {quote(name)}, and row 1 has no such key.")
        try:
            if isinstance(item, str | Task):
                return as_task(item)
            assert self._prompt
            row = Row(f"Row {number}", item)
            return as_task(self._prompt.question(row, self._prompt.texts(row)).task)
        except AmbiguousColumn:
            raise
        except InputError as error:
            return error

    async def _answer(self, task: Task | InputError, key: str) -> Trace:
        ledger = Ledger(self.settings.budget, self._listener)
        if isinstance(task, InputError):
            return self._failed("", task, ledger)
        async with self._turns:
            if self._failures >= MOST_FAILURES:
                raise BackendError(
                    f"{MOST_FAILURES} questions in a row failed. {self._last_failure}"
                ) from self._last_failure
            # A model that cannot be opened is no fault of one question's.
            await self._models.open(self.settings)
            try:
                trace = await QuestionRunner(task, self.settings, self._models).answer(ledger)
            except ProtocolError:
                raise
            except CoficotError as error:
                self._recent.pop(key, None)
                if isinstance(error, BackendError) and not error.blames_request:
                    self._failures, self._last_failure = self._failures + 1, error
                return self._failed(task.question, error, ledger)
        self._failures = 0
        return trace

    def _failed(self, question: str, error: CoficotError, ledger: Ledger) -> Trace:
        return Trace(
            question=question,
            kind="text",
            strategy=self.settings.method.strategy,
            answer=None,
            unsettled=True,
            stop="backend_failed",
            rounds=(),
            chains=(),
            notes=(str(error),),
            usage=ledger.paid.bill,
            charged=ledger.attributed.bill,
            cost=ledger.paid.cost,
        )


def with_changes(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """A table's own settings may change too, unlike for one question."""
    own = {name: changes[name] for name in changes.keys() & TableSettings.model_fields.keys()}
    others = {name: value for name, value in changes.items() if name not in own}
    return Settings.of({**settings.override(others).given, **own})


def answer_all(queue: QuestionQueue, items: Iterable[Item]) -> Iterator[Trace]:
    """`items` is read on the caller's thread, since a database's cursor may belong to it."""
    _check_is_collection(items)
    if queue.settings.table.max_error is None:
        return _in_order(queue, items)
    return (trace for trace in wait_for(_with_promise(queue, list(items))))


async def aanswer_all(
    queue: QuestionQueue, items: Iterable[Item] | AsyncIterable[Item]
) -> AsyncGenerator[Trace, None]:
    _check_is_collection(items)
    if queue.settings.table.max_error is not None:
        for trace in await _with_promise(queue, [item async for item in _each(items)]):
            yield trace
        return
    async with aclosing(_ain_order(queue, items)) as traces:
        async for trace in traces:
            yield trace


def _in_order(queue: QuestionQueue, items: Iterable[Item]) -> Generator[Trace, None, None]:
    try:
        for item in items:
            wait_for(queue.add(item))
            if queue.is_full:
                yield wait_for(queue.next())
    except Exception:
        yield from _rest(queue)  # They are paid for.
        raise
    else:
        yield from _rest(queue)
    finally:
        queue.cancel()


def _rest(queue: QuestionQueue) -> Iterator[Trace]:
    while queue:
        yield wait_for(queue.next())


async def _ain_order(
    queue: QuestionQueue, items: Iterable[Item] | AsyncIterable[Item]
) -> AsyncGenerator[Trace, None]:
    try:
        async for item in _each(items):
            await queue.add(item)
            if queue.is_full:
                yield await queue.next()
    except Exception:
        while queue:
            yield await queue.next()
        raise
    else:
        while queue:
            yield await queue.next()
    finally:
        queue.cancel()


async def _with_promise(queue: QuestionQueue, rows: list[Item]) -> list[Trace]:
    """A trace is `unsettled` unless the promise covers it."""
    from coficot.solver.table_promise import RowGrades

    settings, table = queue.settings, queue.settings.table
    if not (table.prompt and table.gold and table.max_error) or settings.models.escalate:
        raise InputError(
            "Here `max_error` needs rows, a `prompt` and a `gold` key, and no `escalate`; "
            "for a stronger model, use `coficot run`."
        )
    gold = {}
    for index, row in enumerate(rows):
        if isinstance(task := queue.task_of(row, index + 1), Task) and isinstance(row, Mapping):
            place = f"Row {index + 1}"
            if text := cell_text(Row(place, row), table.gold):
                grader = Grader(task, settings)
                gold[index] = grader, await grader.read(text, place)
    if not rows:
        return []
    traces, grades = [trace async for trace in _ain_order(queue, rows)], RowGrades()
    for index, trace in enumerate(traces):
        grades.add(trace.question, trace.confidence)
        if index in gold:
            grader, truth = gold[index]
            grades.grade(index, await grader.is_right(trace.answer, truth))
    promise = grades.promise(table.max_error, "gold")
    return [
        replace(t, unsettled=not promise.accepts(t.confidence), notes=(*t.notes, promise.statement))
        for t in traces
    ]


async def _each(items: Iterable[Item] | AsyncIterable[Item]) -> AsyncGenerator[Item, None]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


def _check_is_collection(items: object) -> None:
    """A string would be asked letter by letter, and a data frame column by column."""
    if isinstance(items, str | bytes | Mapping) or hasattr(items, "columns"):
        raise InputError(
            f"`solve_many` takes a list of questions or rows, not a {type(items).__name__}; "
            'for a data frame, give frame.to_dict("records").'
        )


def _drop(answering: asyncio.Task[Trace]) -> None:
    """Its exception is read, or asyncio would print it."""
    answering.cancel()
    answering.add_done_callback(lambda done: done.cancelled() or done.exception())


def _without_row(task: Task | InputError) -> Task | InputError:
    return replace(task, row={}) if isinstance(task, Task) else task
