"""Grading the predictions on random rows, and accepting those that the promise covers."""

import math
from array import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from coficot.errors import InputError
from coficot.evaluation.statistics import Estimate, Moments, accuracy
from coficot.jobs.asking import Asking
from coficot.jobs.draw import shuffled
from coficot.jobs.promise import Promise, RowGrades
from coficot.jobs.rows import DRAW, JobTable
from coficot.jobs.run import JobRun
from coficot.jobs.settings import JobSettings
from coficot.method.error_promise import Cut, fewest_labels
from coficot.solver import Settings
from coficot.tables import quote

REFERENCE_ERRORS = 20
"""By default, the reference sample is so large that `max_error` of it is this many rows."""

_STRONGER = Asking(escalates=True)


@dataclass(frozen=True, slots=True)
class Audit:
    accuracy: Estimate | None = None
    promise: Promise | None = None
    cuts: Sequence[Cut] = ()


def check_audit(table: JobTable, job: JobSettings, settings: Settings) -> None:
    """Before any call."""
    if job.max_error and not (job.gold or settings.models.escalate):
        raise InputError(
            "--max-error needs something to check answers against; give --gold COLUMN, or a "
            "stronger model with --escalate."
        )
    if job.max_error and job.gold and not table.gold:
        raise InputError(
            f"No row has a gold answer in {quote(job.gold)} yet; fill in at least "
            f"{fewest_labels(job.max_error):,} random rows, which --draw picks."
        )


async def audit(run: JobRun) -> Audit:
    limit, reference = run.job.max_error, frozenset[int]()
    if limit and not run.job.gold:
        size = run.job.reference_rows or math.ceil(REFERENCE_ERRORS / limit)
        reference = frozenset(shuffled(run.table.askable, run.settings.method.seed)[:size])
        await run.ask("reference", sorted(reference), _STRONGER)
    if not (run.job.gold or limit):
        return Audit()
    grades, scores = await _grade(run, reference)
    promise = None
    if limit:
        finished = not run.asker.runner.stopped
        promise = grades.promise(limit, "escalate" if reference else "gold", finished)
        await _apply(run, promise, reference)
    return Audit(accuracy(scores), promise, grades.cuts)


async def _grade(run: JobRun, reference: Collection[int]) -> tuple[RowGrades, Moments]:
    grades, scores, missing = RowGrades(), Moments(), 0
    for row in run.table.askable_rows():
        own = run.predictions[row.index]
        place = grades.add(row.key, own.confidence)
        if row.index in reference:
            # A reference that is missing counts as a disagreement, which errs on the safe side.
            second = run.asker.prediction(row, _STRONGER)
            expected = second.answer if second.status == "escalated" else None
            missing += expected is None
            grades.grade(place, await run.grader(row).agree(own.answer, expected))
        # Once rows have been drawn, gold answers on any others are no random sample.
        elif row.gold and (DRAW in row.marks or not run.table.drawn):
            right = await run.grader(row).is_right(own.answer, row.gold, own.vote_key)
            grades.grade(place, right)
            if own.status not in ("failed", "not_tried"):
                scores.add(right)
    if missing and not run.asker.runner.stopped:
        run.notes.append(
            f"The `escalate` model gave no answer on {missing:,} of its "
            f"{len(reference):,} random rows, and each counts as a disagreement."
        )
    if run.job.max_error and grades.look_consecutive:
        run.notes.append(
            "The gold rows stand together in the table. Unless its order is random, they are "
            "no random sample, and no promise holds; --draw picks random rows."
        )
    return grades, scores


async def _apply(run: JobRun, promise: Promise, reference: Collection[int]) -> None:
    """The threshold decides which rows are accepted, and the stronger model gets the rest."""
    rejected, corrected = array("q"), run.corrections.answers()
    for index in run.table.askable:
        own = run.predictions[index]
        run.predictions[index] = replace(own, review=not promise.accepts(own.confidence))
        if own.trace_key and not promise.accepts(own.confidence):
            rejected.extend([index] * (run.table[index].content_id not in corrected))
    if not run.settings.models.escalate:
        return
    too_few = min(fewest_labels(promise.max_error), len(run.table.askable))
    if not promise.made and promise.graded < too_few:
        run.notes.append("Nothing is escalated, since with so few labels that would be every row.")
        del rejected[:]
    await run.ask("escalating", rejected, _STRONGER)
    for index in {*rejected, *reference}:
        row, first = run.table[index], run.predictions[index]
        second = run.asker.prediction(row, _STRONGER)
        agreed = await run.grader(row).agree(first.answer, second.answer)
        if second.trace_key is None:
            final = replace(first, error=first.error or second.error)
        elif second.status != "escalated" or (agreed and not first.review):
            final = replace(first, tokens=second.tokens, cost=second.cost)
        else:
            # A promise of agreeing with that model covers its answers. One of being right cannot.
            runner_up = first.answer if first.answer and not agreed else second.runner_up
            final = replace(second, review=not reference, runner_up=runner_up)
        run.predictions[index] = final
