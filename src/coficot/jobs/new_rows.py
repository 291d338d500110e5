"""A saved job's promise for new rows, and when it is withdrawn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from coficot.audit.error_rate import RISK
from coficot.audit.likeness import is_plainly_more
from coficot.audit.sample import Flags, Floats
from coficot.jobs.asking import Asking
from coficot.jobs.draw import text_of_row
from coficot.jobs.embeddings import Embeddings, text_to_embed
from coficot.jobs.job_file import needed_settings
from coficot.jobs.predictions import Prediction
from coficot.jobs.promise import ASSUMES, FAULT, Promise, Reference, percent
from coficot.jobs.rows import JobRow
from coficot.jobs.run import JobRun
from coficot.jobs.saved_job import SavedJob
from coficot.solver import Settings

CHUNK = 10_000
PLAINLY = 0.2
"""A batch has drifted if this much more of it is in doubt, or has some one answer."""
UNLIKE = "It is unlike the rows that the job was made on, so it is marked for review."


async def answer_new_rows(run: JobRun, askable: Sequence[int]) -> Sequence[int]:
    """With `job`, the only stage."""
    assert run.job.job
    job = SavedJob.load(run.job.job)
    embedder, vectors = job.record.stages.embedder, None
    if embedder:
        stored = Embeddings(embedder, run.asker.store, run.job, run.settings, run.progress)
        vectors = await stored.of(
            len(askable), lambda place: text_to_embed(run.table[askable[place]].texts.values())
        )

    async def ask(rows: Sequence[JobRow], how: Asking) -> list[Prediction]:
        await run.asker.ask("asking", rows, how)
        return [run.asker.prediction(row, how) for row in rows]

    novelties, answers, confidence = [], [], []
    for start in range(0, len(askable), CHUNK):
        rows = [run.table[index] for index in askable[start : start + CHUNK]]
        own_vectors = None if vectors is None else vectors[start : start + CHUNK]
        for row, own in zip(
            rows, await job.answer(rows, own_vectors, run.settings, ask), strict=True
        ):
            run.predictions[row.index] = own
            novelties.append(job.words.novelty(text_of_row(row)))
            answers += [own.answer] * (own.answer is not None)
            confidence += [own.confidence or -1.0] * (own.answer is not None)
    why = changed(job, run.asker.model, run.settings) or _drift(
        job, np.array(novelties), np.array(confidence), np.array(answers, object)
    )
    promise, accepted = promise_of(job, why or await _refuted(job, run)), 0
    for index, is_unlike in zip(askable, job.words.is_unlike(np.array(novelties)), strict=True):
        run.predictions[index] = own = judged(run.predictions[index], promise, is_unlike)
        accepted += not own.review
    run.saved_promise = promise and replace(promise, accepted=accepted)
    return ()


def judged(own: Prediction, promise: Promise | None, is_unlike: bool) -> Prediction:
    if is_unlike:
        return replace(own, review=True, notes=(*own.notes, UNLIKE))
    return replace(own, review=not promise.accepts(own.confidence)) if promise else own


def promise_of(job: SavedJob, why_withdrawn: str | None) -> Promise | None:
    if (saved := job.record.audited.promise) is None:
        return None
    against: Reference = "escalate" if saved.against == "escalate" else "gold"
    promise = Promise(max_error=saved.max_error, against=against, graded=saved.graded)
    if why_withdrawn:
        statement = f"The promise is withdrawn: {why_withdrawn}. Audit these rows, with --draw."
        return replace(promise, withdrawn=True, statement=statement)
    return replace(
        promise,
        made=True,
        threshold=saved.threshold,
        graded_accepted=saved.graded_accepted,
        graded_errors=saved.graded_errors,
        statement=(
            f"With {percent(promise.probability)} probability, at most {promise.limit} of the rows "
            f"with a confidence of {saved.threshold:g} or more are {FAULT[against]}, in the long "
            "run, assuming that new rows are fresh draws from the same source as those that "
            f"were audited. {ASSUMES[against]}"
        ),
    )


def changed(job: SavedJob, model: str, settings: Settings) -> str | None:
    """Why these are not the answers that were audited."""
    if model.partition(", ")[0] != job.record.model.partition(", ")[0]:  # Of a panel, the first.
        return f"it was made for the answers of {job.record.model}, and not of {model}"
    needs = needed_settings(settings)
    edited = [name for name, own in job.record.needs.items() if own != needs.get(name)]
    return f"the code of `{edited[0]}` has changed since the audit" if edited else None


async def _refuted(job: SavedJob, run: JobRun) -> str | None:
    """By the gold answers of these rows, however they were picked."""
    if not ((promise := promise_of(job, None)) and run.table.gold):
        return None
    wrong = [
        not await run.grader(row).is_right(own.answer, row.gold, own.vote_key)
        for row in run.table.askable_rows()
        if row.gold and promise.accepts((own := run.predictions[row.index]).confidence)
    ]
    if not any(wrong) or special.bdtrc(sum(wrong) - 1, len(wrong), promise.max_error) > RISK:
        return None
    return f"of the {len(wrong):,} gold rows that it would accept, {sum(wrong):,} are wrong"


def _drift(job: SavedJob, novelties: Floats, confidence: Floats, answers: Floats) -> str | None:
    record = job.record.audited

    def before(count: int) -> Flags:
        return np.arange(record.rows) < count

    if record.promise is None:
        return None
    if job.words.has_drifted(novelties):
        return "many of these rows are unlike those that were audited"
    doubtful = confidence < record.promise.threshold
    if is_plainly_more(doubtful, before(record.rows - record.reaching), PLAINLY):
        return "the job is in doubt about far more of these rows than of those that were audited"
    for label in set(answers) if record.labels else ():
        if is_plainly_more(answers == label, before(record.labels.get(label, 0)), PLAINLY):
            return "one answer is far commoner among these rows than among those that were audited"
    return None
