"""One table on the labelling page: what a person can do to it. `views` says how it looks."""

from typing import Literal, Self

import numpy as np

from coficot.api.result import JobResult
from coficot.api.sources import FileSource
from coficot.api.table_work import TableWork
from coficot.audit.sample import Flags
from coficot.errors import InputError
from coficot.jobs.corrections import Step
from coficot.jobs.page_state import drawn_rows, fill_in
from coficot.jobs.run import JobRun
from coficot.jobs.stages import conclude
from coficot.labelling.answering import Answering, copied
from coficot.labelling.auditing import Auditing
from coficot.labelling.decisions import Decisions
from coficot.labelling.finding import Standings
from coficot.labelling.relabelling import relabelled
from coficot.labelling.row_index import RowIndex
from coficot.labelling.teacher import Teacher

Tab = Literal["teach", "audit", "review"]


class Session:
    decisions: Decisions
    teacher: Teacher
    answering: Answering
    auditing: Auditing
    standings: Standings

    def __init__(self, work: TableWork, run: JobRun) -> None:
        assert isinstance(work.source, FileSource)
        self.work, self.rows = work, RowIndex(run, work.source)
        self._can_be_asked = np.array([*map(bool, self.rows.contents)])

    @classmethod
    async def open(cls, work: TableWork, run: JobRun) -> Self:
        self = cls(work, run)
        await self._begin(run)
        return self

    async def close(self) -> None:
        await self._stop()
        self.rows.close()

    @property
    def run(self) -> JobRun:
        return self.answering.run

    @property
    def is_doubtful(self) -> Flags:
        """The rows that wait for a person. The audit says which, and until then the job does."""
        accepted = self.auditing.is_accepted
        doubts = self.standings.is_doubtful if accepted is None else ~accepted
        waiting: Flags = doubts & self._can_be_asked & ~self.decisions.is_answered
        return waiting

    async def next_row(self, tab: Tab) -> int | None:
        if tab == "teach":
            return self.teacher.next_row()
        if self.answering.last is None or self.answering.activity.is_running:
            return None
        if tab == "review":
            is_left = self.is_doubtful & ~self.decisions.is_skipped["skip"]
            return self.standings.least_sure(is_left)
        index = await self.auditing.next_row()
        self._hold_out()
        return index

    async def decide(self, indices: list[int], text: str | None, step: Step, action: str) -> None:
        """With no `text`, the rows are skipped, or in a review lose their answer."""
        run, rows, answer = self.run, self.rows, None
        if not all(index < len(rows.contents) and rows.contents[index] for index in indices):
            raise InputError("There is no such row; reload the page.")
        if any(index in rows.gold for index in indices):
            raise InputError(f"This row's answer is in the column {run.job.gold}; change it there.")
        if text is not None and (answer := run.corrections.valid(text)) is None:
            raise InputError(f"This is no valid answer: {run.corrections.objection(text)}.")
        if step == "audit":
            if not {rows.contents[i] for i in indices} <= {
                rows.contents[i] for i in self.auditing.drawn
            }:
                raise InputError("The audit has not drawn this row; reload the page.")
            if answer is not None:
                await run.grader(run.table[indices[0]]).read(answer, "This answer")
        self.decisions.decide(indices, answer, step, action)
        await self._changed(indices, step)

    async def undo(self, action: str | None) -> tuple[int, Step] | None:
        if undone := self.decisions.undo(action):
            await self._changed([undone[0]], undone[1])
        return undone

    async def relabel(self, was: str | None, name: str, meaning: str) -> None:
        if self.answering.activity.is_running:
            raise InputError("The table is being answered; change the labels after that.")
        run = relabelled(self.work, self.run, self.answering.last, was, name, meaning)
        await self._stop()
        await self._begin(run)

    async def write(self) -> JobResult:
        """With the last answers, or until there are any, with the learner's."""
        if self.answering.last is None:
            await self.teacher.caught_up()
            run = self.answering.learners_run(self.teacher)
        else:
            run = copied(self.run)
        if not self.auditing.audited:
            run.job = run.job.model_copy(update={"max_error": None, "min_recall": {}})
        return self.work.finish(run, await conclude(run, self.work.baseline()))

    async def _begin(self, run: JobRun) -> None:
        self.decisions = Decisions(run.corrections, self.rows)
        await fill_in(run.table, drawn_rows(run.table), self.decisions.audited, run.settings)
        self.answering = Answering(self.work, run, self._answered)
        self.auditing = Auditing(run, self.rows, self.decisions)
        self.teacher, self._held = Teacher(run, self.rows, self.decisions), 0
        self._hold_out()
        await self._answered()

    async def _stop(self) -> None:
        for part in (self.teacher, self.answering, self.auditing):
            await part.activity.stop()

    async def _answered(self) -> None:
        self.standings = Standings.of(self.run.predictions)
        if self.answering.last:
            await self.auditing.grade(self.run)

    async def _changed(self, indices: list[int], step: Step) -> None:
        if step == "audit":
            await self.auditing.hear(indices)
        else:
            self.teacher.refit()

    def _hold_out(self) -> None:
        for index in self.auditing.drawn[self._held :]:
            self.teacher.is_held_out[self.rows.equal[self.rows.contents[index]]] = True
        self._held = len(self.auditing.drawn)
