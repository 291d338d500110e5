"""Learning from the table: the model is asked only where that helps, and is weighed, not obeyed."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from coficot.jobs.examples import Examples
from coficot.jobs.job_file import Stages
from coficot.jobs.model_stages import ModelStages, Trial, after, starts_with_one_call
from coficot.jobs.page_state import PageState
from coficot.jobs.predictions import DIGITS, Prediction
from coficot.jobs.rows import SUGGEST
from coficot.jobs.run import JobRun, Learned
from coficot.jobs.teaching import Teaching
from coficot.learning import Fit, fit, mistaken, next_to_ask
from coficot.learning.asking import TOLERANCE
from coficot.learning.learner import LEAST_KNOWN
from coficot.method.stopping import EFFORTS
from coficot.records import Task

LARGE = 500
"""Different rows from which a table is worth learning from, though nobody has labelled any."""
LARGE_WITH_ANSWERS = 200
LEAST_WEIGHED, MOST_WEIGHED = 50, 400
"""Known rows that the model is asked about, to see how far it can be trusted."""
GOLD_HAS_TAUGHT = "gold_has_taught"
"""In the store: its answers had examples that would audit, if a promise came with no draw."""


async def learn(run: JobRun, indices: Sequence[int]) -> Sequence[int]:
    """It passes on every row of a small table, and those that release 0.1 finished."""
    if not (stage := await LearningStage.of(run)):
        return indices
    await stage.answer()
    return stage.kept


@dataclass
class LearningStage:
    run: JobRun
    teaching: Teaching
    model: ModelStages
    kept: Sequence[int]
    """By index, the rows that must stay as they are."""
    is_large: bool
    fitted: Fit | None = None
    examples: Examples | None = None

    @classmethod
    async def of(cls, run: JobRun) -> "LearningStage | None":
        """Embeds the rows, and asks nothing."""
        table, settings = run.table, run.settings
        is_typed = bool(settings.answer.declared or settings.checks.kind)
        if settings.answer.swap or not (is_typed or table.examples):
            return None
        teaching = Teaching.of(table, run.corrections.answers(), run.job, settings)
        # Examples and suggested rows were labelled in order to teach, however few they are.
        is_meant = bool(table.examples) or any(
            SUGGEST in teaching.row(position).marks for position in teaching.known
        )
        is_taught = len(teaching.known) >= LEAST_KNOWN and (
            is_meant or teaching.size >= LARGE_WITH_ANSWERS
        )
        # A table with every answer in it is there to grade the model.
        is_large = bool(teaching.unknown) and (
            is_taught or (teaching.size >= LARGE and starts_with_one_call(run))
        )
        if not (is_large or is_meant):
            return None
        kept = [r.index for r in table.askable_rows() if run.asker.is_old(r, run.first_asking)]
        if len(kept) == len(table.askable):
            return None
        model = ModelStages(run, teaching, is_large and starts_with_one_call(run))
        stage = cls(run, teaching, model, kept, is_large)
        can_use = teaching.known or teaching.form
        if can_use and (why := await teaching.embed(run.asker.store, run.progress)):
            run.progress.note(why)  # Before every row is paid for.
            run.notes.append(why)
        if teaching.points is not None:
            await stage._prepare()
        return stage

    async def _prepare(self) -> None:
        """Prompts depend on people's answers alone, and so not on the order of the calls."""
        teaching, points = self.teaching, self.teaching.points
        assert points is not None
        if teaching.form and self.is_large:
            await self._fit({})
        if not teaching.known:
            return
        table = self.run.table
        if any(table.teaches(row) and SUGGEST not in row.marks for row in table.askable_rows()):
            PageState(self.run.asker.store).put(GOLD_HAS_TAUGHT, True)
        self.examples = examples = Examples.of(teaching, self.fitted)
        chances = self.fitted.alone.chances if self.fitted and examples.labels else None

        def task_of(at: int, shortlist: bool) -> Task:
            own = chances[at, 0] if shortlist and chances is not None else None
            return examples.task(teaching.row(at), points[at], own)

        self.model.task_of = task_of

    async def answer(self) -> None:
        await self.model.resume()
        await self.model.ask("asking", self.first_wave)
        while wave := await self.next_wave():
            await self.model.ask("asking", wave)
        weighed = [at for at in self.weighed if at in self.model.first]
        trial = await self.model.trial(weighed if len(weighed) >= LEAST_KNOWN else ())
        said = {position: self.model.with_trial(position) for position in self.model.first}
        if self.model.has_one_call and not self._is_calibrated:
            unread = [at for at, own in said.items() if own.status == "unanswered"]
            for position, own in (await self.model.by_strategy("again", unread, True)).items():
                said[position] = after(self.model.first[position], own)
        predictions = await self._predictions(said, trial)
        if doubtful := self._worth_more_samples(predictions, trial):
            for position, own in (await self.model.by_strategy("more samples", doubtful)).items():
                first = self.model.first[position]
                # If the strategy fails, the one call is still an answer.
                failed = replace(first, complete=own.status == "unanswered")
                said[position] = failed if own.answer is None else after(first, own)
            if self.fitted:
                await self._fit(said)
            predictions = await self._predictions(said, trial)
        self._publish(predictions, await self._choices(said, trial))

    @cached_property
    def weighed(self) -> list[int]:
        """The known rows to ask about: fewer where few rows would repay their cost."""
        teaching, known = self.teaching, sorted(self.teaching.known)
        if not self.fitted:
            return [position for position in known if position < teaching.size]
        return known[: min(max(teaching.size // 5, LEAST_WEIGHED), MOST_WEIGHED)]

    @property
    def first_wave(self) -> list[int]:
        if not self.fitted:
            return list(range(self.teaching.size))
        return [*self.weighed, *self.fitted.evidence.random_rows.tolist()]

    async def next_wave(self) -> list[int]:
        """Refits the learner, which says what it still wants to know."""
        if not self.fitted or self.run.asker.runner.stopped:
            return []
        effort = self.run.settings.given.get("effort") or "medium"
        tolerance = TOLERANCE * EFFORTS["medium"] / float(EFFORTS.get(effort, effort))
        is_open = np.zeros(len(self.teaching.indices), bool)
        is_open[self.teaching.unknown] = True
        is_open[list(self.model.first)] = False
        return list(map(int, next_to_ask(await self._fit(self.model.first), is_open, tolerance)))

    async def _fit(self, said: Mapping[int, Prediction]) -> Fit:
        self.fitted = None  # Two at once would double the memory.
        self.fitted = await asyncio.to_thread(fit, self.teaching.evidence(said))
        return self.fitted

    @property
    def _is_calibrated(self) -> bool:
        return bool(self.fitted and self.fitted.learner.together.size)

    def _worth_more_samples(self, predictions: Mapping[int, Prediction], trial: Trial) -> list[int]:
        job, settings = self.run.job, self.run.settings
        # The stronger model comes after the strategy, and a promise needs some confidence.
        wanted = trial.helps or (settings.models.escalate and not job.wants_promise)
        return [
            position
            for position, own in predictions.items()
            if self.model.has_had_one_call(position)
            and (
                (wanted and own.review) or (job.wants_promise and not self._ranks(position, trial))
            )
        ]

    def _ranks(self, position: int, trial: Trial) -> bool:
        """Whether the row's confidence says something of this row, or no samples would."""
        has_own = self._is_calibrated or self.model.first[position].confidence is not None
        return has_own or (trial.agreement is not None and not trial.helps)

    async def _predictions(
        self, said: Mapping[int, Prediction], trial: Trial
    ) -> dict[int, Prediction]:
        """For the rows that were asked about."""
        if self._is_calibrated:
            return {at: self._combined(at, own) for at, own in said.items()}
        usual = await self._accuracy_on_known(said) or trial.agreement
        support = self._support()
        predictions = dict(said)
        for position, own in said.items():
            sure = usual if own.confidence is None else own.confidence
            if own.stage == "one_call" and own.answer is not None and sure is not None:
                weighed = sure * support.get(position, 1.0)
                predictions[position] = self._sure(own, weighed / (weighed + 1 - sure))
        return predictions

    async def _accuracy_on_known(self, said: Mapping[int, Prediction]) -> float | None:
        """Where no learner can say more. Known rows that are one-sided would mislead."""
        right = [
            await self.run.grader(self.teaching.row(at)).agree(said[at].answer, truth)
            for at, truth in self.teaching.known.items()
            if at in said and not self.fitted and at not in self.teaching.corrected
        ]
        return (sum(right) + 1) / (len(right) + 2) if len(right) >= LEAST_KNOWN else None

    def _support(self) -> dict[int, float]:
        """How much likelier than usual the other rows make each of the model's answers."""
        chances = self._chances_of_said()
        usual = fmean(chances.values()) if chances else 1
        return {position: own / usual for position, own in chances.items()}

    def _chances_of_said(self) -> dict[int, float]:
        if not self.fitted:
            return {}
        evidence, chances = self.fitted.evidence, self.fitted.alone.chances
        rows = np.flatnonzero(evidence.is_said)
        form = evidence.form
        own = form.confidence(chances[rows], form.choices(evidence.said[rows])) + 1e-6
        return dict(zip(rows.tolist(), own.tolist(), strict=True))

    def _combined(self, position: int, own: Prediction) -> Prediction:
        """The stronger model's answers were not weighed, so they stand."""
        if own.status == "unanswered" and own.stage == "one_call":
            note = "The model gave no valid answer, so this is the learner's."
            own = replace(own, status="answered", notes=(note,))
        elif own.answer is None or own.status == "escalated":
            return own
        answer, runner_up, confidence = self._estimate(position)
        if answer != own.answer and self.fitted and self.fitted.evidence.form.kind != "rating":
            own, runner_up = replace(own, fields=(), vote_key=None), own.answer or runner_up
        return self._sure(replace(own, answer=answer, runner_up=runner_up), confidence)

    def _learned(self, position: int) -> Prediction:
        answer, runner_up, confidence = self._estimate(position)
        free = 0.0 if self.run.settings.prices.price_input is not None else None
        own = Prediction(
            status="learned",
            stage="learner",
            answer=answer,
            runner_up=runner_up,
            tokens=0,
            cost=free,
        )
        return self._sure(own, confidence)

    def _estimate(self, position: int) -> tuple[str, str | None, float]:
        assert self.fitted
        form, final = self.fitted.evidence.form, self.fitted.final
        second = np.argsort(final.chances[position, 0])[-2]
        runner_up = form.options[second] if form.kind == "label" else None
        return form.text(final.choices[position]), runner_up, float(final.confidence[position])

    def _sure(self, own: Prediction, confidence: float) -> Prediction:
        confidence = round(confidence, DIGITS)
        is_settled = confidence >= self.run.settings.method.settled_confidence
        return replace(own, confidence=confidence, review=not is_settled)

    async def _choices(self, said: Mapping[int, Prediction], trial: Trial) -> Stages:
        """`SavedJob` repeats this stage's steps with them, so the two must change together."""
        wants_promise, chances = self.run.job.wants_promise, self._chances_of_said().values()
        return Stages(
            has_one_call=self.model.has_one_call,
            resamples_doubtful=trial.helps,
            resamples_unranked=wants_promise and (trial.agreement is None or trial.helps),
            usual_accuracy=await self._accuracy_on_known(said) or trial.agreement,
            usual_support=fmean(chances) if chances else 1.0,
        )

    def _publish(self, predictions: Mapping[int, Prediction], choices: Stages) -> None:
        run, teaching, fitted = self.run, self.teaching, self.fitted
        kept, learned = set(self.kept), []
        for index in (own for own in run.table.askable if own not in kept):
            position = int(teaching.positions[index])
            own = predictions.get(position)
            if own is None and fitted and not run.asker.runner.stopped:
                own = self._learned(position)
                learned += [own.confidence or 0] * (position not in teaching.known)
            is_copy = position in teaching.known and position not in teaching.corrected
            # A row that taught keeps the prediction that was made without it, to be graded.
            if own and is_copy and not run.table.teaches(run.table[index]):
                own = own.copying(teaching.known[position], run.settings.method.settled_confidence)
            if own:
                run.predictions[index] = own
        one_calls = [own for own in self.model.first.values() if own.stage == "one_call"]
        run.learned = Learned(
            teaching,
            fitted,
            self.examples,
            least_confidence=min(learned, default=None),
            is_calibrated=self._is_calibrated and not teaching.presumed(self.model.first),
            one_calls=[(own.tokens, own.cost) for own in one_calls if own.tokens],
            choices=choices,
            mistaken=mistaken(fitted).tolist() if fitted and self._is_calibrated else [],
        )
        run.notes += self._notes()

    def _notes(self) -> Iterable[str]:
        if self.fitted and self.fitted.evidence.is_one_sided:
            yield (
                "The labelled rows are no fair sample of the table, so they cannot tell when the "
                "model is wrong; --suggest picks rows from all of it."
            )
