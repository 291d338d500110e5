"""A finished job, kept in its store, that answers new rows as it answered its table's."""

import json
import zipfile
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from coficot.audit.likeness import BITS, Vocabulary
from coficot.audit.sample import Floats
from coficot.batch.work import digest
from coficot.errors import BackendError, InputError
from coficot.files import atomic_write, file_sha256
from coficot.jobs.asking import Asking
from coficot.jobs.audit import Audit
from coficot.jobs.draw import some_texts
from coficot.jobs.examples import Examples
from coficot.jobs.job_file import (
    ARRAYS,
    RECORD,
    Audited,
    JobRecord,
    Stages,
    needed_settings,
    read_record,
    saved_settings,
)
from coficot.jobs.label_figures import labels_of
from coficot.jobs.model_stages import ONE_CALL, after
from coficot.jobs.predictions import DIGITS, Prediction
from coficot.jobs.rows import JobRow
from coficot.jobs.run import JobRun
from coficot.jobs.teaching import vector_of
from coficot.learning import Estimates, Learner, Space
from coficot.records import NONE_OF_THESE, Task
from coficot.solver import Settings

Ask = Callable[[Sequence[JobRow], Asking], Awaitable[Sequence[Prediction]]]


@dataclass(frozen=True)
class SavedJob:
    record: JobRecord
    words: Vocabulary
    space: Space | None = None
    learner: Learner | None = None
    examples: Examples | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        record, path = read_record(folder), folder.expanduser() / ARRAYS
        stages, space, learner, examples = record.stages, None, None, None
        try:
            if file_sha256(path) != record.arrays:
                raise ValueError
            with np.load(path, allow_pickle=False) as arrays:
                is_known = np.zeros(1 << BITS, bool)
                is_known[arrays["words"]] = True
                words = Vocabulary(is_known, arrays["novelties"])
                if stages.embedder:
                    space = Space(arrays["mean"], arrays["anchors"])
                if "alone" in arrays:
                    learner = Learner.from_arrays(arrays)
                if stages.examples:
                    labels = learner.form.options if learner and stages.shortlists else ()
                    examples = Examples(arrays["examples"], stages.examples, labels)
        except (OSError, ValueError, LookupError, zipfile.BadZipFile):
            raise InputError(f"{path} is missing or damaged; copy it with its {RECORD}.") from None
        return cls(record, words, space, learner, examples)

    async def answer(
        self, rows: Sequence[JobRow], vectors: Floats | None, settings: Settings, ask: Ask
    ) -> list[Prediction]:
        """`vectors` are the rows' embeddings, if the job has an embedder."""
        stages, learner, points, alone = self.record.stages, self.learner, None, None
        if self.space and vectors is not None:
            if vectors.shape[1] != len(self.space.mean):
                raise BackendError(f"The embedder {stages.embedder} has changed since the job.")
            points = self.space.points(vectors)
            alone = learner.predict(points) if learner else None
        places = {row.index: place for place, row in enumerate(rows)}

        async def asked(wanted: Sequence[int], how: Asking, lists: bool) -> dict[int, Prediction]:
            def task(row: JobRow) -> Task:
                assert self.examples and points is not None
                place = places[row.index]
                chances = alone.chances[place, 0] if lists and alone else None
                return self.examples.task(row, points[place], chances)

            if self.examples:  # Another job's examples make other replies.
                how = replace(how, task_of=task, name=f"{how.name}:{self.record.arrays[:16]}")
            return dict(zip(wanted, await ask([rows[at] for at in wanted], how), strict=True))

        def weighed(place: int, own: Prediction) -> Prediction:
            point = None if points is None else points[place : place + 1]
            return self._weighed(own, point, settings)

        found = {
            place: _sure(self._learned(alone, place, settings), alone.confidence[place], settings)
            for place in range(len(rows))
            if alone
            and round(float(alone.confidence[place]), DIGITS) >= (stages.least_learned or 2)
        }
        wanted = [place for place in range(len(rows)) if place not in found]
        by_strategy = Asking(escalates=False if self.record.audited.promise else None)
        first: dict[int, Prediction] = {}
        if stages.has_one_call:
            how = Asking(ONE_CALL, escalates=False, insists=False)
            first = await asked(wanted, how, lists=True)
            if NONE_OF_THESE not in labels_of(settings):
                unlisted = [place for place in wanted if first[place].answer == NONE_OF_THESE]
                again = await asked(unlisted, replace(how, name="all labels"), lists=False)
                first |= {place: after(first[place], own) for place, own in again.items()}
            first = {place: replace(own, stage="one_call") for place, own in first.items()}
            found |= {place: weighed(place, own) for place, own in first.items()}
            wanted = [place for place in wanted if self._needs_more(first[place], found[place])]
        for place, own in (await asked(wanted, by_strategy, lists=False)).items():
            if own.answer is not None or place not in first:
                found[place] = weighed(place, after(first.get(place), own))
        for place, row in enumerate(rows):
            if (taught := stages.taught.get(row.content_id)) is not None:
                found[place] = found[place].copying(taught, settings.method.settled_confidence)
        return [found[place] for place in range(len(rows))]

    @property
    def is_calibrated(self) -> bool:
        return bool(self.learner and self.learner.together.size)

    def _needs_more(self, first: Prediction, weighed: Prediction) -> bool:
        if first.answer is None:
            return weighed.status == "unanswered"
        stages, is_unranked = (
            self.record.stages,
            first.confidence is None and not self.is_calibrated,
        )
        return (stages.resamples_doubtful and weighed.review) or (
            stages.resamples_unranked and is_unranked
        )

    def _learned(self, estimates: Estimates, place: int, settings: Settings) -> Prediction:
        assert self.learner
        form = self.learner.form
        second = np.argsort(estimates.chances[place, 0])[-2]
        return Prediction(
            status="learned",
            stage="learner",
            answer=form.text(estimates.choices[place]),
            runner_up=form.options[second] if form.kind == "label" else None,
            tokens=0,
            cost=0.0 if settings.prices.price_input is not None else None,
        )

    def _weighed(self, own: Prediction, point: Floats | None, settings: Settings) -> Prediction:
        """The model's answer with the learner's view of it, as `LearningStage` has it."""
        stages, learner, support = self.record.stages, self.learner, 1.0
        if own.answer is None or own.status == "escalated":
            return own
        if learner and point is not None:
            said = vector_of(learner.form, own)[None]
            estimates = learner.predict(point, said)
            if self.is_calibrated:
                both = self._learned(estimates, 0, settings)
                if both.answer != own.answer and learner.form.kind != "rating":
                    both = replace(both, runner_up=own.answer)
                    own = replace(own, fields=(), vote_key=None)
                own = replace(own, answer=both.answer, runner_up=both.runner_up)
                return _sure(own, estimates.confidence[0], settings)
            (chance,) = learner.form.confidence(estimates.chances, learner.form.choices(said))
            support = (chance + 1e-6) / stages.usual_support
        sure = stages.usual_accuracy if own.confidence is None else own.confidence
        if own.stage != "one_call" or sure is None:
            return own
        return _sure(own, sure * support / (sure * support + 1 - sure), settings)


def save_job(run: JobRun, findings: Audit) -> None:
    """While the predictions are the job's own. It leaves alone a job whose promise still stands."""
    covered = np.asarray(run.table.askable) if findings.covered is None else findings.covered
    if not run.folder or run.job.job or run.asker.runner.stopped or findings.is_of_earlier_version:
        return
    fingerprint = _fingerprint(run)
    if run.has_run_stages:
        record, arrays = _of_run(run)
    elif (earlier := _saved_with(run.folder, fingerprint)) is None:
        return
    else:  # The labelling page has audited the last run's answers.
        record, arrays = earlier

    words, promise = Vocabulary.of(some_texts(run.table, covered)), findings.for_new_rows
    arrays |= {"words": np.flatnonzero(words.is_known).astype("u4"), "novelties": words.novelties}
    reaching, answers, labels = 0, Counter[str](), set(labels_of(run.settings))
    for own in map(run.predictions.__getitem__, covered.tolist()):
        reaching += bool(promise and (own.confidence or -1) >= promise.threshold)
        answers.update(labels & {own.answer or ""})
    audited = Audited(len(covered), reaching, dict(answers), promise)
    with atomic_write(run.folder / RECORD) as new, atomic_write(run.folder / ARRAYS) as new_arrays:
        with new_arrays.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        record = replace(
            record, audited=audited, answers=fingerprint, arrays=file_sha256(new_arrays)
        )
        new.write_text(json.dumps(asdict(record), indent=1))


def _of_run(run: JobRun) -> tuple[JobRecord, dict[str, Any]]:
    stages, arrays = Stages(), dict[str, Any]()
    if learned := run.learned:
        teaching, fitted, examples = learned.teaching, learned.fitted, learned.examples
        if teaching.space and (fitted or examples):
            arrays |= {"mean": teaching.space.mean, "anchors": teaching.space.anchors}
        arrays |= {"examples": examples.points} if examples else {}
        arrays |= fitted.learner.arrays() if fitted else {}
        stages = replace(
            learned.choices,
            embedder=teaching.embedder if arrays else None,
            examples=examples.shown if examples else (),
            taught={
                teaching.row(position).content_id: answer
                for position, answer in teaching.known.items()
                if position not in teaching.corrected
            },
            shortlists=bool(examples and examples.labels),
            least_learned=learned.least_confidence,
        )
    record = JobRecord(
        settings=saved_settings(run.job.prompt, run.settings),
        needs=needed_settings(run.settings),
        model=run.asker.model,
        chosen_model=run.settings.models.model,
        on_a_server=bool(run.settings.server.base_url),
        stages=stages,
    )
    return record, arrays


def _saved_with(folder: Path, fingerprint: str) -> tuple[JobRecord, dict[str, Any]] | None:
    with suppress(InputError):
        if (record := SavedJob.load(folder).record).answers == fingerprint:
            with np.load(folder / ARRAYS, allow_pickle=False) as arrays:
                return record, dict(arrays)
    return None


def _fingerprint(run: JobRun) -> str:
    return digest(sorted(digest(own.answer, own.confidence) for own in run.predictions))


def _sure(own: Prediction, confidence: float, settings: Settings) -> Prediction:
    confidence = round(float(confidence), DIGITS)
    is_settled = confidence >= settings.method.settled_confidence
    return replace(own, confidence=confidence, review=not is_settled)
