"""Asking a model about rows: on the batch runner, with every result kept in the store."""

import json
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from coficot.backends.ledger import Ledger
from coficot.batch.database import pack, unpack
from coficot.batch.runner import BatchRunner, ProgressDisplay
from coficot.batch.solve_operation import SolveOperation
from coficot.batch.spending_cap import SpendingCap
from coficot.batch.starting import start_runner
from coficot.batch.store import Store
from coficot.batch.work import Variant, WorkResult, digest, model_names
from coficot.batch.worker_pool import WorkerPool
from coficot.jobs.predictions import Prediction
from coficot.jobs.rows import JobRow
from coficot.jobs.settings import JobSettings
from coficot.jobs.spool import Spool
from coficot.records import Task, Trace
from coficot.solver.question_runner import QuestionRunner

SEEDS_APART = 1_000_003
"""Between two attempts at a row, so that none repeats a seed that a user would choose."""


@dataclass(frozen=True)
class Asking:
    """One way of asking. A row has a stored result for each."""

    changes: Mapping[str, Any] = field(default_factory=dict)
    """To the job's settings."""
    escalates: bool | None = None
    """As in `QuestionRunner`."""
    task_of: Callable[[JobRow], Task] | None = None
    """In place of the row's own task. A row that is finished stays so whatever this now gives."""
    name: str = ""
    """Tells two ways apart that differ only in `task_of`."""
    insists: bool = True
    """A row that got no answer gets new samples in the next run."""

    def key(self, row: JobRow) -> str:
        changes = f":{digest(self.changes)}" if self.changes else ""
        return f"{row.key}:{self.escalates}{changes}{self.name}"


@dataclass(frozen=True, slots=True)
class _RowInput:
    key: str
    task: Task
    changes: Mapping[str, Any] = field(default_factory=dict)
    escalates: bool | None = None
    attempt: int = 0


class _AnswerRow(SolveOperation):
    async def run(self, question: QuestionRunner, input: _RowInput, ledger: Ledger) -> WorkResult:
        seed = {"seed": question.settings.method.seed + SEEDS_APART * input.attempt}
        settings = question.settings.override({**input.changes, **(seed if input.attempt else {})})
        trace = await replace(question, settings=settings, escalates=input.escalates).answer(ledger)
        if input.escalates and ledger.failed and not trace.escalated:
            error = f"The stronger model failed. {' '.join(trace.notes)}"
            return WorkResult(error=error, backend_error=error)
        prediction = Prediction.of(trace, input.key, not ledger.failed, input.attempt)
        summary = pack(replace(prediction, in_batch=bool(ledger.batch and ledger.batch.defers)))
        return WorkResult(summary=summary, trace=pack(trace), complete=not ledger.failed)


class Asker:
    apart = ""
    """Keeps this run's results from those that it must not reuse. Equal calls are still shared."""

    def __init__(self, runner: BatchRunner, store: Store) -> None:
        self.runner, self.store = runner, store
        (self.variant_key,) = runner.infos[0].keys.values()

    @property
    def model(self) -> str:
        (info,) = self.runner.infos[0].variants.values()
        return model_names(info.model, info.other_models) if info.model else ""

    async def ask(self, name: str, rows: Iterable[JobRow], how: Asking) -> None:
        """Those that are not finished. One that got no answer before now gets new samples."""
        if not self.runner.stopped and (inputs := Spool(self._input(row, how) for row in rows)):
            await self.runner.run(name, self.store, inputs)

    def prediction(self, row: JobRow, how: Asking) -> Prediction:
        key = how.key(row) + self.apart
        result = self.store.results(key).get(self.variant_key)
        if result is None:
            return Prediction(status="not_tried")
        if result.summary is None:
            return Prediction(status="failed", error=result.error)
        if _is_old(result.summary) and (old := self.trace(key)):
            return Prediction.of(old, key, result.complete)
        return unpack(Prediction, result.summary)

    def is_old(self, row: JobRow, how: Asking) -> bool:
        """Whether release 0.1 finished it."""
        result = self.store.results(how.key(row) + self.apart).get(self.variant_key)
        return bool(result and result.summary and result.complete and _is_old(result.summary))

    def trace(self, trace_key: str | None) -> Trace | None:
        blob = trace_key and self.store.trace(trace_key, self.variant_key)
        return unpack(Trace, blob) if blob else None

    def _input(self, row: JobRow, how: Asking) -> _RowInput:
        assert row.task
        key, earlier = how.key(row) + self.apart, self.prediction(row, how)
        # After a failed call, it is the same samples that are still wanted.
        if again := how.insists and earlier.status == "unanswered" and earlier.complete:
            self.store.reopen(self.variant_key, key)
        task = how.task_of(row) if how.task_of else row.task
        return _RowInput(key, task, how.changes, how.escalates, earlier.attempt + again)


def _is_old(summary: bytes) -> bool:
    return "format" not in json.loads(zlib.decompress(summary))


@asynccontextmanager
async def start_asker(
    workers: WorkerPool, store: Store, job: JobSettings, example: Task, progress: ProgressDisplay
) -> AsyncIterator[Asker]:
    """It checks the models and the settings on `example`, and pays nothing."""
    variants = [Variant("run", workers.settings[0].method.seed, {})]
    cap, first = SpendingCap(job.cap_tokens, job.cap_money), _RowInput("", example)
    defers = job.batch and not job.estimate  # Nobody wants to wait a day for an estimate.
    starting = start_runner(
        workers, _AnswerRow(), variants, first, [store], cap, progress, job.redo, defers
    )
    async with starting as runner:
        yield Asker(runner, store)
