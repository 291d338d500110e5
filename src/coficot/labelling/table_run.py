"""One `coficot run`: answer the rows, set the threshold, escalate, and write the table."""

import math
import os
from array import array
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import get_args

from coficot.batch.runner import BatchRunner, ProgressDisplay, start_runner
from coficot.batch.spending_cap import SpendingCap
from coficot.batch.store import open_store
from coficot.batch.work import Variant, model_names
from coficot.batch.worker_pool import WorkerPool
from coficot.errors import CoficotError, InputError
from coficot.evaluation.statistics import Moments, accuracy
from coficot.labelling.corrections import Correction, read_corrections
from coficot.labelling.input_table import InputRow, InputTable, read_input
from coficot.labelling.outcomes import Outcome, OutputColumns, Status
from coficot.labelling.output_file import replace_output
from coficot.labelling.paths import RunPaths
from coficot.labelling.random_rows import shuffled
from coficot.labelling.review_queue import ReviewQueue
from coficot.labelling.row_operation import AnswerRowOperation, RowJob, RowJobs, RowResults
from coficot.labelling.spool import Spool, temporary_file
from coficot.labelling.summary import RowNotes, TableResult, TableSummary
from coficot.method.error_promise import fewest_labels
from coficot.plurals import counted
from coficot.solver import Settings
from coficot.solver.grading import Grader
from coficot.solver.table_promise import Promise, Reference, RowGrades
from coficot.tables.rows import Column
from coficot.tables.writing import Table

REFERENCE_ERRORS = 20
"""By default, the reference sample is so large that `max_error` of it is this many rows."""


@dataclass
class TableRun:
    paths: RunPaths
    settings: Settings
    table: InputTable
    columns: OutputColumns
    corrections: dict[str, Correction]
    runner: BatchRunner
    results: RowResults
    notes: list[str]
    _grades: RowGrades = field(default_factory=RowGrades)
    _scores: Moments = field(default_factory=Moments)
    _reference: frozenset[int] = frozenset()
    _promise: Promise | None = None
    _escalates_rest: bool = False

    @property
    def first_pass(self) -> bool | None:
        """Under a promise the threshold decides what is escalated, so the first pass does not."""
        return False if self.settings.table.max_error and self.settings.models.escalate else None

    async def finish(self, reference_rows: int | None = None) -> TableResult:
        own = self.settings.table
        everything = RowJobs(self.table.usable_rows, self.table.usable, self.first_pass)
        await self.runner.run(self.paths.source.stem, self.results.store, everything)
        if own.max_error and not own.gold:
            await self._ask_reference(reference_rows or math.ceil(REFERENCE_ERRORS / own.max_error))
        if own.gold or own.max_error:
            await self._grade()
        if own.max_error:
            against: Reference = "gold" if own.gold else "escalate"
            self._promise = self._grades.promise(own.max_error, against, not self.runner.stopped)
            await self._escalate_rest(self._promise)
        return await self._write()

    async def answer(
        self, name: str, wanted: Callable[[InputRow], bool], escalates: bool | None
    ) -> None:
        with temporary_file() as file:
            rows: Spool[InputRow] = Spool(file)
            for row in filter(wanted, self.table.usable_rows()):
                rows.append(row)
            if rows:
                jobs = RowJobs(lambda: rows, len(rows), escalates)
                await self.runner.run(name, self.results.store, jobs)

    async def _ask_reference(self, size: int) -> None:
        numbers = array("q", (row.number for row in self.table.usable_rows()))
        self._reference = frozenset(shuffled(numbers, self.settings.method.seed)[:size])
        if not self.runner.stopped:
            await self.answer("reference", lambda row: row.number in self._reference, True)

    async def _grade(self) -> None:
        """The model's own answers. A row that a person corrected was chosen for being doubtful."""
        missing = 0
        for row in self.table.usable_rows():
            assert row.question
            first, _ = self.results.get(RowJob.of(row, self.first_pass))
            index = self._grades.add(row.question.text, first.confidence if first else None)
            grader, answer = Grader(row.question.task, self.settings), first and first.answer
            shown, key = (answer.text, answer.key) if answer else (None, None)
            if row.number in self._reference:
                # A reference that is missing counts as a disagreement, which errs on the safe side.
                second, _ = self.results.get(RowJob.of(row, True))
                expected = second.answer if second and second.escalated else None
                missing += expected is None
                right = await grader.agree(shown, expected.text if expected else None)
            elif row.gold and self.table.is_graded(row):
                right = await grader.is_right(shown, row.gold, key)
            else:
                continue
            self._grades.grade(index, right)
            if first and not self._reference:
                self._scores.add(right)
        if missing and not self.runner.stopped:
            self.notes.append(
                f"The `escalate` model gave no answer on {missing:,} of its "
                f"{len(self._reference):,} random rows, and each counts as a disagreement."
            )
        if self.settings.table.max_error and self._grades.look_consecutive:
            self.notes.append(
                "The gold rows stand together in the table. Unless its order is random, they are "
                "no random sample, and no promise holds; --draw picks random rows."
            )

    async def _escalate_rest(self, promise: Promise) -> None:
        if self.runner.stopped or not self.settings.models.escalate:
            return
        too_few = min(fewest_labels(promise.max_error), self.table.usable)
        if not promise.made and promise.graded < too_few:
            self.notes.append(
                "Nothing is escalated, since with so few labels that would be every row."
            )
            return
        self._escalates_rest = True

        def is_rejected(row: InputRow) -> bool:
            first, _ = self.results.get(RowJob.of(row, False))
            if first is None or promise.accepts(first.confidence):
                return False
            return not (self.corrections and row.content_id in self.corrections)

        await self.answer("escalating", is_rejected, True)

    async def _outcome(self, row: InputRow) -> Outcome:
        if row.question is None:
            return Outcome(row, "empty", error=row.problem)
        outcome = await self._models_outcome(row)
        if self.corrections and (own := self.corrections.get(row.content_id)):
            return replace(
                outcome, status="reviewed", review=False, correction=own.answer, error=None
            )
        return outcome

    async def _models_outcome(self, row: InputRow) -> Outcome:
        job, promise = RowJob.of(row, self.first_pass), self._promise
        first, error = self.results.get(job)
        if first is None:
            return Outcome(row, "failed" if error else "not_tried", error=error)
        accepted = promise.accepts(first.confidence) if promise else not first.unsettled
        status: Status = "escalated" if first.escalated else "answered"
        outcome = Outcome(row, status if first.answer else "unanswered", not accepted, first, job)
        if not (row.number in self._reference or (self._escalates_rest and not accepted)):
            return outcome

        second, error = self.results.get(job := RowJob.of(row, True))
        if second is None:
            return replace(outcome, error=error)
        texts = [own.answer.text if own.answer else None for own in (first, second)]
        agreed = await Grader(job.task, self.settings).agree(*texts)
        if not second.escalated or (accepted and agreed):
            return replace(outcome, result=replace(first, tokens=second.tokens, cost=second.cost))
        if first.answer and not agreed:
            second = replace(second, runner_up=first.answer.text)
        # A promise of agreeing with that model covers its own answers. One of being right cannot.
        return Outcome(row, "escalated", not self._reference, second, job)

    async def _write(self) -> TableResult:
        queue, statuses = ReviewQueue(), Counter[Status]()
        review, failed_escalations, matched = 0, 0, set()
        row_notes = RowNotes()
        with temporary_file() as file:
            rows: Spool[dict[Column, object]] = Spool(file)
            for row in self.table.rows:
                outcome = await self._outcome(row)
                rows.append(outcome.row.saved | self.columns.cells(outcome))
                queue.add(outcome)
                row_notes.add(outcome.result)
                statuses[outcome.status] += 1
                review += outcome.review
                failed_escalations += bool(outcome.result and outcome.error)
                if outcome.correction:
                    matched.add(outcome.row.content_id)
            columns = [*self.table.columns, *self.columns.columns]
            table = Table(columns, rows, self.table.layout, self.columns.types)
            if backup := replace_output(self.paths, table):
                self.notes.append(
                    f"{self.paths.out} was not as the last run left it, so it is kept as {backup}."
                )
        if unmatched := len(self.corrections) - len(matched):
            self.notes.append(f"Corrections that match no row of this table: {unmatched:,}.")

        spent, (info,) = self.results.store.spending, self.runner.infos[0].variants.values()
        summary = TableSummary(
            table=self.paths.source.name,
            out=str(self.paths.out),
            review_page=str(self.paths.review_page),
            model=model_names(info.model, info.other_models) if info.model else "",
            rows=len(rows),
            accepted=len(rows) - review,
            review=review,
            statuses={status: statuses[status] for status in get_args(Status)},
            accuracy=accuracy(self._scores),
            promise=self._promise,
            paid=spent.usage,
            paid_cost=spent.cost,
            unconfirmed_cost=spent.unconfirmed_cost,
            notes=[*self.notes, *row_notes.lines()],
        )
        error = self.runner.stopped
        if not error and (failed := statuses["failed"] + failed_escalations):
            error = CoficotError(
                f"{counted(failed, 'row')} failed, and the column {self.columns.prefix}error says "
                "why; the same command tries again."
            )
        shown, corrections = list(queue.rows(self.results)), [*self.corrections.values()]
        return TableResult(summary, shown, self._grades.cuts, corrections, error)


@asynccontextmanager
async def start_table_run(
    paths: RunPaths, workers: WorkerPool, cap: SpendingCap, progress: ProgressDisplay, prefix: str
) -> AsyncIterator[TableRun]:
    """Checks all that can be checked, and pays nothing."""
    settings = workers.settings[0]
    if settings.table.max_error and not (settings.table.gold or settings.models.escalate):
        raise InputError(
            "--max-error needs something to check answers against; give --gold COLUMN, or a "
            "stronger model with --escalate."
        )
    cap.check(settings)
    paths.check()
    corrections, columns = read_corrections(paths, settings), OutputColumns(prefix, settings)
    with temporary_file() as file:
        table = await read_input(paths, settings, Spool(file))
        columns.check(table)
        variants: Sequence[Variant] = [Variant("run", settings.method.seed, {})]
        example = RowJob.of(next(table.usable_rows()), None)
        with open_store(paths.store) as store:
            if paths.own_store and not os.access(paths.out.absolute().parent, os.W_OK):
                raise InputError(f"{paths.out.parent} cannot be written to; choose another --out.")
            operation = AnswerRowOperation()
            starting = start_runner(workers, operation, variants, example, [store], cap, progress)
            async with starting as runner:
                (key,) = runner.infos[0].keys.values()
                results = RowResults(store, key)
                yield TableRun(
                    paths, settings, table, columns, corrections, runner, results, table.notes
                )
