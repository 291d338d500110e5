"""Answering the whole table, once the person has seen what that costs."""

import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from coficot.api.table_work import TableWork
from coficot.errors import CoficotError, InputError
from coficot.jobs.audit import audit
from coficot.jobs.chances import add_chances
from coficot.jobs.draw import shuffled
from coficot.jobs.estimate import SAMPLE_ROWS, estimate_cost
from coficot.jobs.last_answers import LastAnswers, NoModel
from coficot.jobs.page_state import PageState
from coficot.jobs.run import JobRun
from coficot.jobs.saved_job import save_job
from coficot.jobs.spool import Spool
from coficot.jobs.stages import run_stages
from coficot.jobs.summary import CostEstimate
from coficot.labelling.activity import Activity
from coficot.labelling.teacher import Teacher

CHARACTERS_A_TOKEN = 4
REPLY_TOKENS = {"bare": 10, "object": 100, "reasoned": 250}
"""Guesses, which the page calls that. Only a trial measures."""


class Answering:
    """`run` holds the last answers, and can call no model. `on_change` hears of new ones."""

    def __init__(
        self, work: TableWork, run: JobRun, on_change: Callable[[], Awaitable[None]]
    ) -> None:
        self._work, self._on_change, self._notes = work, on_change, [*run.notes]
        self.last = LastAnswers.load(loaded := replace(run))
        self.run = loaded if self.last else run
        self.activity = Activity()
        self._measured: CostEstimate | None = None
        self._a_call = _tokens_a_call(run)

    def start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if self.activity.is_running:
            raise InputError("The table is being answered; wait for that, or stop it.")
        self.activity.start(work())

    async def measure(self) -> None:
        async with self._work.with_model(run := self._new_run()):
            self._measured = await estimate_cost(run)

    async def by_model(self) -> None:
        began = time.time()
        async with self._work.with_model(run := self._new_run()):
            await run_stages(run)
            if not (last := LastAnswers.save(run, began)):
                reason = next((own.error for own in run.predictions if own.status == "failed"), "")
                raise run.asker.runner.stopped or CoficotError(f"No row was answered. {reason}")
            # Only now is there a model to save. A later promise is added to this job.
            save_job(copy := copied(run), await audit(copy))
        await self._take(run, last)

    async def by_learner(self, teacher: Teacher) -> None:
        await teacher.caught_up()
        if not (teacher.fitted and teacher.fitted.evidence.can_weigh):
            raise InputError("The learner cannot answer alone yet; teach it more rows.")
        run = self.learners_run(teacher, self._new_run())
        add_chances(run)
        await self._take(run, LastAnswers.save(run))

    def learners_run(self, teacher: Teacher, run: JobRun | None = None) -> JobRun:
        run = run or replace(self.run, notes=[*self.run.notes])
        run.asker = NoModel(run.asker.store, run.settings)
        for index in run.table.askable:
            run.predictions[index] = teacher.prediction(index) or run.predictions[index]
        return run

    def view(self, rows: int) -> dict[str, Any]:
        """Of a table with this many different `rows`."""
        job, settings, (prompt, reply) = self.run.job, self.run.settings, self._a_call
        prices, spent = settings.prices, self.run.asker.store.spending
        cost, samples = None, 1 if settings.answer.direct else settings.method.k
        if prices.price_input is not None and prices.price_output is not None:
            cost = rows * (prompt * prices.price_input + reply * prices.price_output) / 1e6
        return {
            "by": self.last and self.last.model,
            "model": settings.models.model,
            "is_local": not settings.server.base_url,
            "guess": {
                "rows": rows,
                "tokens": rows * (prompt + reply),
                "cost": cost,
                "samples": samples,
            },
            "trial_rows": SAMPLE_ROWS,
            "measured": self._measured and asdict(self._measured),
            "cap": {"tokens": job.cap_tokens, "cost": job.cap_money},
            "paid": {"tokens": spent.usage.total_tokens, "cost": spent.cost},
            "activity": self.activity.view(),
        }

    def _new_run(self) -> JobRun:
        run = replace(self.run, notes=[*self._notes], progress=self.activity, learned=None)
        PageState(run.asker.store).mark_taught(run.table, run.corrections)
        return run

    async def _take(self, run: JobRun, last: LastAnswers | None) -> None:
        run.asker = NoModel(run.asker.store, run.settings, last)
        run.has_run_stages = False
        self.run, self.last, self._measured = run, last, None
        await self._on_change()


def copied(run: JobRun) -> JobRun:
    """To be audited and corrected, which leaves the last answers as they are."""
    copy = replace(run, notes=[*run.notes])
    copy.predictions = Spool(run.predictions)
    return copy


def _tokens_a_call(run: JobRun) -> tuple[int, int]:
    """Of the prompt and the reply, without asking anything."""
    answer, declared = run.settings.answer, run.settings.answer.declared
    rows = map(run.table.__getitem__, shuffled(run.table.askable, 0)[:200])
    question = fmean(len(row.task.question) for row in rows if row.task)
    added = len(run.settings.method.system_prompt or "") + len(
        declared.description if declared else ""
    )
    is_bare = answer.direct or answer.direct_first
    kind = "reasoned" if not is_bare else "object" if answer.schema is not None else "bare"
    orders = 2 if answer.swap else 1
    return orders * (30 + round((question + added) / CHARACTERS_A_TOKEN)), orders * REPLY_TOKENS[
        kind
    ]
