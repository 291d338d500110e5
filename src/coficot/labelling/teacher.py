"""Teaching: the row that would teach the most, and a learner that is refitted in the background."""

import asyncio
import time
from dataclasses import replace
from typing import Any

import numpy as np

from coficot.audit.sample import Flags
from coficot.jobs.draw import shuffled
from coficot.jobs.page_state import PageState
from coficot.jobs.predictions import DIGITS, Prediction
from coficot.jobs.review_queue import MOST_CANDIDATES, Candidate
from coficot.jobs.run import JobRun
from coficot.jobs.teaching import Teaching
from coficot.labelling import learning_curve
from coficot.labelling.activity import Activity
from coficot.labelling.decisions import Decisions
from coficot.labelling.finding import Standings
from coficot.labelling.row_index import RowIndex
from coficot.learning import Fit, fit, suggest
from coficot.learning.learner import LEAST_KNOWN

BATCH = 20
"""Rows are picked this many at a time, so that they differ from each other."""
LOW_WATER = 6
LEAST_TO_SUGGEST = 8
"""Answers, where the labels' names say nothing of which to give."""
MOST_ALIKE, LEAST_LIKENESS = 5, 0.5


class Teacher:
    def __init__(self, run: JobRun, rows: RowIndex, decisions: Decisions) -> None:
        self._run, self._rows, self._decisions = run, rows, decisions
        self._state, self._curve_name = (
            PageState(run.asker.store),
            f"curve {run.corrections.question}",
        )
        self._curve: list[learning_curve.Point] = self._state.get(self._curve_name) or []
        self._random = np.asarray(shuffled(run.table.askable, run.settings.method.seed + 1))
        self._picked: list[int] = []
        self._changed, self._fresh = asyncio.Event(), asyncio.Event()
        self._teaching: Teaching | None = None
        self.fitted: Fit | None = None
        self.is_held_out = np.zeros(len(rows.contents), bool)
        """By index, the rows that an audit drew, and those that equal them."""
        self.activity = Activity()
        self.activity.start(self._keep_learning())

    def refit(self) -> None:
        self._fresh.clear()
        self._changed.set()

    async def caught_up(self) -> None:
        while self.activity.is_running and not self._fresh.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    def next_row(self) -> int | None:
        """A random one, until some are picked."""
        is_open = self._is_open()
        found = [own for own in self._picked if is_open[own]] or self._random[is_open[self._random]]
        return int(found[0]) if len(found) else None

    def prediction(self, index: int) -> Prediction | None:
        if not (self._teaching and self.fitted):
            return None
        evidence, alone, position = (
            self.fitted.evidence,
            self.fitted.alone,
            self._teaching.positions[index],
        )
        sure = round(float(alone.confidence[position]), DIGITS) if evidence.can_weigh else None
        return Prediction(
            status="learned",
            stage="learner",
            answer=evidence.form.text(alone.choices[position]),
            confidence=sure,
            review=(sure or 0) < self._run.settings.method.settled_confidence,
            tokens=0,
        )

    def standings(self) -> Standings | None:
        if not (self._teaching and self.fitted):
            return None
        evidence, alone = self.fitted.evidence, self.fitted.alone
        positions = self._teaching.positions[: len(self._rows.contents)]
        choices, kinds = np.unique(alone.choices[positions], axis=0, return_inverse=True)
        texts = [*map(evidence.form.text, choices)]
        sure = alone.confidence[positions] if evidence.can_weigh else np.full(len(kinds), np.nan)
        answers: list[str | None] = [texts[kind] for kind in kinds.ravel().tolist()]
        return Standings(answers, ["learned"] * len(kinds), sure, np.ones(len(kinds), bool))

    def candidates(self, index: int) -> tuple[Candidate, ...]:
        """Of one label, with their chances once those mean something."""
        if not (self._teaching and self.fitted and self.fitted.evidence.form.kind == "label"):
            return ()
        evidence = self.fitted.evidence
        chances = self.fitted.alone.chances[self._teaching.positions[index], 0]
        return tuple(
            Candidate(evidence.form.options[at], _chance(chances[at]) if evidence.can_weigh else "")
            for at in np.argsort(-chances, kind="stable")[:MOST_CANDIDATES]
        )

    def alike(self, index: int) -> list[int]:
        """The nearest open rows, among those with the same suggestion."""
        if not (self._teaching and self.fitted):
            return []
        teaching, points, choices = (
            self._teaching,
            self.fitted.evidence.points,
            self.fitted.alone.choices,
        )
        position, indices = teaching.positions[index], teaching.indices[: teaching.size]
        is_same = (choices[: teaching.size] == choices[position]).all(axis=1)
        found = np.flatnonzero(is_same & self._is_open()[indices])
        found = found[found != position][:5000]
        cosines = points[found] @ points[position]
        nearest = np.argsort(-cosines, kind="stable")[:MOST_ALIKE]
        return [*map(int, indices[found[nearest[cosines[nearest] >= LEAST_LIKENESS]]])]

    def view(self) -> dict[str, Any]:
        teaching = self._teaching
        form = teaching.form if teaching and teaching.points is not None else None
        return {
            "taught": sum(own.step == "teach" for own in self._decisions.answers.values()),
            "curve": self._curve if form else [],
            "gain": learning_curve.recent_gain(self._curve),
            "levelled": bool(form and learning_curve.has_levelled(self._curve, len(form.options))),
            "is_of_use": self._is_of_use,
            "gives_examples": bool(teaching and teaching.points is not None),
            "learns": form is not None,
            "least": LEAST_KNOWN,
            "can_answer": bool(self.fitted and self.fitted.evidence.can_weigh),
            "refitting": self.activity.is_running and not self._fresh.is_set(),
            "preparing": self.activity.view()
            | {"running": self.activity.is_running and not teaching},
        }

    @property
    def _is_of_use(self) -> bool:
        """Pairs and answers with no type have no learner, and get no examples."""
        settings = self._run.settings
        return bool(settings.answer.declared or settings.checks.kind) and not settings.answer.swap

    def _is_open(self) -> Flags:
        decisions = self._decisions
        return ~(decisions.is_answered | decisions.is_skipped["teach"] | self.is_held_out)

    async def _keep_learning(self) -> None:
        run = self._run
        base = await asyncio.to_thread(Teaching.of, run.table, {}, run.job, run.settings)
        if self._is_of_use and (note := await base.embed(run.asker.store, self.activity)):
            self.activity.note(note)
        if base.points is None:
            self._teaching = base
            return
        while True:
            self._changed.clear()
            began = time.monotonic()
            await self._learn(replace(base, known=self._known(base) | base.known))
            if not self._changed.is_set():
                self._fresh.set()
            # A rest as long as the work leaves the page its share of the processor.
            await asyncio.sleep(min(time.monotonic() - began, 2))
            await self._changed.wait()

    def _known(self, teaching: Teaching) -> dict[int, str]:
        answers = self._decisions.answers.items()
        found = ((self._rows.equal[content][0], own.answer) for content, own in answers)
        return {int(teaching.positions[i]): a for i, a in found if a and not self.is_held_out[i]}

    async def _learn(self, teaching: Teaching) -> None:
        form, fitted = teaching.form, None
        if form and (form.kind == "label" or len(teaching.known) >= LEAST_TO_SUGGEST):
            fitted = await asyncio.to_thread(lambda: fit(teaching.evidence({})))
        self._teaching, self.fitted = teaching, fitted
        accuracy = fitted.accuracy if fitted else None
        self._curve = learning_curve.extended(self._curve, len(teaching.known), accuracy)
        self._state.put(self._curve_name, self._curve)

        is_open = self._is_open()
        # A row that was picked a while ago may since have nothing left to teach.
        picked = ((index, self.prediction(index)) for index in self._picked if is_open[index])
        self._picked = [index for index, own in picked if own is None or own.review]
        if len(self._picked) <= LOW_WATER and teaching.points is not None:
            is_open[self._picked] = False
            pool = np.zeros(len(teaching.indices), bool)
            pool[: teaching.size] = is_open[teaching.indices[: teaching.size]]
            seed = self._run.settings.method.seed
            found = await asyncio.to_thread(suggest, teaching.points, pool, BATCH, fitted, seed)
            self._picked += teaching.indices[found].tolist()


def _chance(share: float) -> str:
    return f"{min(int(100 * share), 99)}%" if share >= 0.01 else ""
