"""Questions or rows that keep coming: each goes to the model as it arrives, and nothing is kept."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from coficot.batch.runner import NoProgress
from coficot.batch.store import temporary_store
from coficot.batch.work import digest
from coficot.batch.worker_pool import WorkerPool
from coficot.errors import InputError
from coficot.jobs.asking import Asker, Asking, start_asker
from coficot.jobs.predictions import DIGITS, Prediction
from coficot.jobs.prompt import RowPrompt, find_column
from coficot.jobs.rows import JobRow, RowReader, nothing_in
from coficot.jobs.settings import JobSettings
from coficot.records import Bill, Task, Trace
from coficot.solver import Settings
from coficot.solver.answer_format import AnswerFormat
from coficot.solver.task_validation import as_task
from coficot.tables import Row, quote

Item = str | Task | Mapping[str, Any]

LOOKAHEAD = 8
"""Times `concurrency`: how many questions may wait behind a slow one."""
REMEMBERED = 4096
"""A question that equals one of this many latest ones is not paid for again."""


class Stream:
    def __init__(self, job: JobSettings, workers: WorkerPool) -> None:
        self._job, self._workers, self._settings = job, workers, workers.settings[0]
        prompt = RowPrompt.of(job, self._settings) if job.prompt else None
        self._reader = RowReader(prompt, self._settings, None) if prompt else None
        self._opened = AsyncExitStack()
        self._asker: Asker | None = None
        self._waiting: deque[tuple[asyncio.Task[Trace], bool]] = deque()
        self._recent: OrderedDict[str, asyncio.Task[Trace]] = OrderedDict()
        self._room, self._count = LOOKAHEAD * self._settings.server.concurrency, 0

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def is_full(self) -> bool:
        return len(self) >= self._room

    async def add(self, item: Item) -> None:
        row = await self._row(item)
        self._count += 1
        if row.task and not self._asker:
            store = temporary_store()
            starting = start_asker(self._workers, store, self._job, row.task, NoProgress())
            self._asker = await self._opened.enter_async_context(starting)
        if self._asker and self._count % REMEMBERED == 0:
            self._asker.store.keep_latest(self._room, self._room * self._settings.method.k)
        if not (is_repeat := bool(row.key) and row.key in self._recent):
            self._recent[row.key] = asyncio.create_task(self._answer(row))
        self._waiting.append((self._recent[row.key], is_repeat))
        self._recent.move_to_end(row.key)
        if len(self._recent) > REMEMBERED:
            self._recent.popitem(last=False)

    async def next(self) -> Trace:
        answering, is_repeat = self._waiting[0]
        trace = await answering
        self._waiting.popleft()
        return as_repeat(trace) if is_repeat else trace

    async def aclose(self) -> None:
        for answering, _ in self._waiting:
            answering.cancel()
        await asyncio.gather(*(own for own, _ in self._waiting), return_exceptions=True)
        await self._opened.aclose()

    async def _row(self, item: Item) -> JobRow:
        if self._reader is None:
            if not isinstance(item, str | Task):
                raise InputError(
                    f"A question is a string or a Task, not {type(item).__name__}; for rows, "
                    'also give a prompt, such as prompt="What is this about? {text}".'
                )
            try:
                task = as_task(item)
            except InputError as error:
                return JobRow(self._count, error=str(error))
            seen = task if self._settings.reads_rows else replace(task, row={})
            return JobRow(self._count, task, digest(repr(seen)))
        if not isinstance(item, Mapping):
            raise InputError(f"With a `prompt`, each row is a dict, not {type(item).__name__}.")
        for name in () if self._count else self._reader.needed:
            if find_column(item, name) is None:
                raise InputError(f"The prompt names {quote(name)}, and row 1 has no such key.")
        row = await self._reader.read(self._count, Row(f"Row {self._count + 1}", item))
        return row if row.task else replace(row, error=row.error or nothing_in(self._reader.prompt))

    async def _answer(self, row: JobRow) -> Trace:
        if not (row.task and self._asker):
            return as_trace(row, Prediction(status="failed", error=row.error), None, self._settings)
        await self._asker.ask("asking", [row], Asking())
        own = self._asker.prediction(row, Asking())
        if own.status == "not_tried" and (stopped := self._asker.runner.stopped):
            raise stopped
        if own.status == "failed":
            self._recent.pop(row.key, None)
        return as_trace(row, own, self._asker.trace(own.trace_key), self._settings)


def as_repeat(trace: Trace) -> Trace:
    """Equal rows are paid for once."""
    return replace(trace, usage=Bill(), cost=trace.cost and 0.0)


def as_trace(row: JobRow, own: Prediction, trace: Trace | None, settings: Settings) -> Trace:
    """The model's trace if there is one, with the row's final answer in the caller's own type."""
    declared = row.task and AnswerFormat.of(row.task, settings).declared
    trace = trace or Trace(
        question=row.task.question if row.task else "",
        kind=declared.kind if declared else "text",
        strategy=settings.method.strategy,
        answer=None,
        stop="backend_failed" if own.answer is None else "returned",
        rounds=(),
        chains=(),
        usage=Bill(),
        charged=Bill(),
    )
    value = trace.value
    if own.answer is not None and (declared or own.answer != trace.answer):
        value = declared.value(own.answer) if declared else own.answer
    if own.answer != trace.answer or own.confidence != (
        trace.confidence and round(trace.confidence, DIGITS)
    ):
        trace = replace(trace, answer=own.answer, confidence=own.confidence, fields=own.fields)
    notes = (*trace.notes, *filter(None, [own.error]))
    return replace(trace, value=value, unsettled=own.review, notes=notes)
