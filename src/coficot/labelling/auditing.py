"""The audit on the page: random rows, one at a time, and the promise after each."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import asdict
from itertools import dropwhile
from typing import Any

import numpy as np

from coficot.audit.error_rate import fewest_labels, usual_labels
from coficot.audit.sample import Flags
from coficot.errors import InputError
from coficot.jobs.audit import Auditor
from coficot.jobs.draw import before_labelling
from coficot.jobs.page_state import PageState, drawn_rows, fill_in, mark
from coficot.jobs.promise import Promise
from coficot.jobs.rows import DRAW
from coficot.jobs.run import JobRun
from coficot.labelling.activity import Activity
from coficot.labelling.decisions import Decisions
from coficot.labelling.row_index import RowIndex

LIMITS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2)
SHOWN_CONFUSIONS = 8


class Auditing:
    """A row is marked as drawn only when its turn comes. Until then it may still teach."""

    def __init__(self, run: JobRun, rows: RowIndex, decisions: Decisions) -> None:
        self._rows, self._decisions, self.drawn = rows, decisions, drawn_rows(run.table)
        self._run, self._state = run, PageState(run.asker.store)
        self._auditor: Auditor | None = None
        self._coming: deque[tuple[int, int | str]] = deque()
        self._is_stale, self._rests_until = False, 0.0
        self.activity = Activity()
        self.promise: Promise | None = None
        self.is_accepted: Flags | None = None
        """By index, once any row is audited."""

    @property
    def audited(self) -> int:
        return int(self._auditor.draw.is_labelled.sum()) if self._auditor else 0

    @property
    def golds(self) -> dict[int, str]:
        """By index, the answers of the rows that audit."""
        auditor = self._auditor
        return (
            {i: a for i, a in auditor.golds.items() if auditor.draw.is_labelled[i]}
            if auditor
            else {}
        )

    def waiting(self) -> set[str]:
        """The `content_id`s of the drawn rows that the audit has yet to hear of."""
        rows = self._rows
        drawn = {rows.contents[index] for index in self.drawn if index not in rows.gold}
        return drawn - self._decisions.audited.keys()

    async def grade(self, run: JobRun) -> None:
        """Begin on these answers."""
        await self.activity.stop()
        self._run = run
        self._auditor, self.promise, self.is_accepted = await Auditor.of(self._run), None, None
        self._coming.clear()
        self._test_soon()

    async def start(self, limit: float | None) -> None:
        if self._auditor is None:
            raise InputError("An audit checks answers; answer the table first.")
        run = self._run
        run.job = run.job.model_copy(update={"max_error": limit or run.job.max_error})
        self._state.put("max_error", run.job.max_error)
        if not self.drawn:
            self._state.mark_taught(run.table, run.corrections)
            # With a draw, only its rows audit, whatever gold answers the file has.
            run.table.takes_gold_as_random = False
        await self.grade(run)
        if await self.next_row(may_draw=True) is None and not self.drawn:
            raise InputError("Every row has a person's answer, so there is nothing to audit.")

    async def next_row(self, may_draw: bool = False) -> int | None:
        if self._auditor is None or not (self.drawn or may_draw):
            return None
        while not len(waiting := self._auditor.draw.waiting) and await self._draw_one():
            await self.hear(self.drawn[-1:])
        return int(waiting[0]) if len(waiting) else None

    async def hear(self, indices: Iterable[int]) -> None:
        """Of new decisions on these rows. The rows that were drawn before them stay as they are."""
        run, contents = self._run, self._rows.contents
        touched = {contents[index] for index in indices} | self.waiting()
        later = [*dropwhile(lambda index: contents[index] not in touched, self.drawn)]
        changed = await fill_in(run.table, later, self._decisions.audited, run.settings)
        if self._auditor and changed:
            for row in changed:
                await self._auditor.add(row)
            self._test_soon()

    def view(self) -> dict[str, Any]:
        limit = self._run.job.max_error
        limits = sorted({*LIMITS, limit} if limit else ())
        return {
            "started": bool(self.drawn),
            "audited": self.audited,
            "limit": limit,
            "limits": [
                {"limit": own, "fewest": fewest_labels(own), "usual": usual_labels(own)}
                for own in limits
            ],
            "promise": self.promise and asdict(self.promise),
            "testing": self.activity.is_running,
            "error": self.activity.error,
        }

    def confusions(self) -> list[tuple[str, str, int]]:
        """The true answer, the job's, and how often."""
        if (auditor := self._auditor) is None:
            return []
        own, golds = auditor.current, self.golds.items()
        wrong = Counter((a, own.answers[i] or "") for i, a in golds if own.is_wrong[i])
        return [(*pair, rows) for pair, rows in wrong.most_common(SHOWN_CONFUSIONS) if pair[1]]

    async def _draw_one(self) -> bool:
        assert self._auditor
        if not self._coming and self._auditor.draw.is_open.any():
            self._plan()
        if not self._coming:
            return False
        index, number = self._coming.popleft()
        self._save_marks({index: {DRAW: number}})
        self._auditor.draw.numbers[index] = number
        self.drawn.append(index)
        return True

    def _plan(self) -> None:
        """Record the rows that are drawn from, and learn the order in which they come."""
        assert self._auditor
        draw, run = self._auditor.draw, self._run
        chances = [np.nan_to_num(own) for own in self._auditor.current.chances.values()]
        size = len(self.drawn) + (before_labelling(run.job, draw, chances)[0] or 100)
        numbers = draw.numbers.copy()
        cells = draw.extend(size, run.settings.method.seed, chances)
        draw.numbers[:] = numbers
        coming = [(index, own.pop(DRAW)) for index, own in cells.items() if DRAW in own]
        self._coming.extend(sorted(coming, key=lambda pair: pair[1]))
        self._save_marks({index: own for index, own in cells.items() if own})

    def _save_marks(self, cells: dict[int, dict[str, int | str]]) -> None:
        rows, table = self._rows, self._run.table
        self._state.save_marks((rows.contents[i], rows.copy_number(i), cells[i]) for i in cells)
        for row in map(table.__getitem__, cells):
            mark(table, row, {**row.marks, **{n: str(v) for n, v in cells[row.index].items()}})

    def _test_soon(self) -> None:
        self._is_stale = True
        if not self.activity.is_running:
            self.activity.start(self._test())

    async def _test(self) -> None:
        while self._is_stale and (auditor := self._auditor):
            # A test holds up the page, so the next row goes first, and tests keep their distance.
            await asyncio.sleep(max(0.03, self._rests_until - time.monotonic()))
            self._is_stale, began = False, time.monotonic()
            if not auditor.draw.is_labelled.any():
                self.promise = self.is_accepted = None
                continue
            promise, version, test = await auditor.decide()
            assert promise
            auditor.keep(promise, version, test)
            self.promise, self.is_accepted = promise, test.is_accepted & promise.made
            self._rests_until = time.monotonic() + min(4 * (time.monotonic() - began), 2)
