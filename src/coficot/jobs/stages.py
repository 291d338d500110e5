"""A table from coarse to fine. Each stage takes the rows that the earlier ones left in doubt."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from coficot.jobs.audit import Audit, audit, escalate
from coficot.jobs.chances import add_chances
from coficot.jobs.comparison import NO_ANSWER, Earlier, compare
from coficot.jobs.learning_stage import GOLD_HAS_TAUGHT, learn
from coficot.jobs.new_rows import answer_new_rows
from coficot.jobs.page_state import PageState
from coficot.jobs.run import JobRun, Stage
from coficot.jobs.saved_job import save_job


async def answer_table(run: JobRun, baseline: Mapping[str, Earlier] | None = None) -> Audit:
    await run_stages(run)
    return await conclude(run, baseline)


async def run_stages(run: JobRun) -> None:
    _keep_audit_apart(run)
    doubtful: Sequence[int] = run.table.askable
    for stage in (answer_new_rows,) if run.job.job else STAGES:
        doubtful = await stage(run, doubtful)
    run.has_run_stages = True
    add_chances(run)


def _keep_audit_apart(run: JobRun) -> None:
    """With no draw, the same gold rows teach without a promise and audit with one. Answers that had
    them as examples are not this job's, so they are not the ones to audit."""
    if run.table.takes_gold_as_random and not run.table.drawn:
        run.asker.apart = ":audited" if PageState(run.asker.store).get(GOLD_HAS_TAUGHT) else ""


async def conclude(run: JobRun, baseline: Mapping[str, Earlier] | None = None) -> Audit:
    """People's answers come last, so that the audit grades what the stages say without them."""
    findings = await audit(run)
    save_job(run, findings)
    if promise := findings.promise or run.saved_promise:
        findings = replace(findings, promise=promise)
        await escalate(run, promise, findings.reference)
    if baseline is not None:
        findings = replace(findings, comparison=await compare(run, baseline, findings.right))
    apply_peoples_answers(run)
    return findings


async def ask_model(run: JobRun, indices: Sequence[int]) -> Sequence[int]:
    await run.ask("asking", indices, how := run.first_asking)
    for index in indices:
        run.predictions[index] = run.asker.prediction(run.table[index], how)
    return ()


STAGES: tuple[Stage, ...] = (learn, ask_model)


def apply_peoples_answers(run: JobRun) -> None:
    """A gold answer in the table wins over a correction, and makes the job's the runner-up."""
    corrections, matched = run.corrections.answers(), set()
    for row in run.table.askable_rows() if corrections or run.table.gold else ():
        if (corrected := corrections.get(row.content_id)) is not None:
            matched.add(row.content_id)
        own = run.predictions[row.index]
        gold = None if row.is_from_page else row.gold
        answer = run.grader(row).shown(gold, corrected or own.answer) if gold else corrected
        if answer is not None:
            run.predictions[row.index] = replace(
                own,
                status="reviewed",
                answer=answer,
                review=False,
                confidence=None,
                runner_up=(own.answer or NO_ANSWER) if row.gold and own.answer != answer else None,
                fields=(),
                result=own.result if own.answer == answer else None,
                error=None,
            )
        elif row.is_skipped or row.is_from_page:
            run.predictions[row.index] = replace(own, review=True)
    if unmatched := len(corrections) - len(matched):
        run.notes.append(f"Corrections that match no row of this table: {unmatched:,}.")
