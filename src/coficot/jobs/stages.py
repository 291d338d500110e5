"""A table from coarse to fine. Each stage takes the rows that the earlier ones left in doubt."""

from collections.abc import Sequence
from dataclasses import replace

from coficot.jobs.audit import Audit, audit
from coficot.jobs.learning_stage import learn
from coficot.jobs.run import JobRun, Stage


async def answer_table(run: JobRun) -> Audit:
    doubtful: Sequence[int] = run.table.askable
    for stage in STAGES:
        doubtful = await stage(run, doubtful)
    # People's answers come last, so that the audit grades what the stages would say without them.
    findings = await audit(run)
    apply_corrections(run)
    return findings


async def ask_model(run: JobRun, indices: Sequence[int]) -> Sequence[int]:
    await run.ask("asking", indices, how := run.first_asking)
    for index in indices:
        run.predictions[index] = run.asker.prediction(run.table[index], how)
    return ()


STAGES: tuple[Stage, ...] = (learn, ask_model)


def apply_corrections(run: JobRun) -> None:
    answers, matched = run.corrections.answers(), set()
    for row in run.table.askable_rows() if answers else ():
        if (answer := answers.get(row.content_id)) is not None:
            matched.add(row.content_id)
            run.predictions[row.index] = replace(
                run.predictions[row.index],
                status="reviewed",
                answer=answer,
                review=False,
                confidence=None,
                runner_up=None,
                fields=(),
                error=None,
            )
    if unmatched := len(answers) - len(matched):
        run.notes.append(f"Corrections that match no row of this table: {unmatched:,}.")
