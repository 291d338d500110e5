"""What a table will cost, judged from a few random rows. Their answers are kept for the run."""

import math
from array import array
from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np

from coficot.backends.prices import BATCH_PRICE
from coficot.errors import CoficotError
from coficot.evaluation.statistics import Estimate, Z
from coficot.jobs.draw import shuffled
from coficot.jobs.learning_stage import LearningStage
from coficot.jobs.model_stages import LEAST_ROWS_FOR_TRIAL, LEAST_TRIAL
from coficot.jobs.run import JobRun
from coficot.jobs.summary import CostEstimate

SAMPLE_ROWS = 30
LIKELY_ASKED = 0.8
"""The confidence under which the learner usually leaves a row to the model."""


async def estimate_cost(run: JobRun) -> CostEstimate:
    if (stage := await LearningStage.of(run)) and stage.is_large:
        return await _estimate_stages(run, stage)
    keys = array("q", (int(row.key[:15], 16) for row in run.table.askable_rows()))
    different = np.asarray(run.table.askable)[np.sort(np.unique(keys, return_index=True)[1])]
    sample, how = (
        shuffled(different.tolist(), run.settings.method.seed)[:SAMPLE_ROWS],
        run.first_asking,
    )
    await run.ask("estimating", sample, how)
    if run.asker.runner.stopped:
        raise run.asker.runner.stopped

    sampled = [run.asker.prediction(run.table[index], how) for index in sample]
    answers, failure = [own for own in sampled if own.trace_key], sampled[0].error
    left = sum(not run.asker.prediction(run.table[index], how).trace_key for index in different)
    if not answers:
        raise CoficotError(f"No row was answered, so nothing can be estimated. {failure}")
    if how.escalates is False:
        run.notes.append("The `escalate` model is left out, since the threshold decides its rows.")
    price, spent = {True: BATCH_PRICE, False: 1}, run.asker.store.spending
    costs = [
        a.cost / price[a.in_batch] * price[run.job.batch] for a in answers if a.cost is not None
    ]
    if run.job.batch:
        run.notes.append("The estimate is at a batch's prices. Its own rows were sent at once.")
    return CostEstimate(
        rows=len(run.table.rows),
        left=left,
        sampled=len(answers),
        tokens=_total([answer.tokens or 0 for answer in answers], left),
        cost=_total(costs, left) if costs else None,
        paid=spent.usage,
        paid_cost=spent.cost,
        unconfirmed_cost=spent.unconfirmed_cost,
        notes=run.notes,
    )


async def _estimate_stages(run: JobRun, stage: LearningStage) -> CostEstimate:
    """Which rows need a call shows only as the run goes, so the range is wide."""
    model, teaching = stage.model, stage.teaching
    await model.resume()
    await model.ask("estimating", sample := teaching.unknown[:SAMPLE_ROWS])
    tried = [position for position in sample if model.has_had_one_call(position)]
    has_trial = len(teaching.unknown) >= LEAST_ROWS_FOR_TRIAL
    trial = await model.compare(tried[:LEAST_TRIAL] * has_trial, are_known=False)
    if run.asker.runner.stopped:
        raise run.asker.runner.stopped
    # If the trial finds that more samples help, most rows that are asked will have them.
    rows = tried[:LEAST_TRIAL] if trial.helps else sample
    answers = [model.with_trial(at) if trial.helps else model.first[at] for at in rows]
    if not (answers := [own for own in answers if own.trace_key]):
        failure = model.first[sample[0]].error
        raise CoficotError(f"No row was answered, so nothing can be estimated. {failure}")

    least = {*stage.first_wave} - model.first.keys()
    most = likely = least | ({*teaching.unknown} - model.first.keys())
    if fitted := stage.fitted:
        if len(model.first) > SAMPLE_ROWS and not least and not await stage.next_wave():
            most = likely = least
        elif fitted.evidence.can_weigh:
            likely = least | {at for at in most if fitted.alone.confidence[at] < LIKELY_ASKED}
        fewer = f", and likely {len(likely):,} or fewer" if likely < most else ""
        span = f"{len(least):,} to {len(most):,}" if least < most else f"{len(most):,}"
        run.notes.append(
            f"The model will be asked about {span} rows{fewer}; the learner answers any others "
            "with no call."
        )

    def total(values: Sequence[float]) -> Estimate:
        low, mean, high = (_total(values, len(own)) for own in (least, likely, most))
        return Estimate(mean.value, low.low, high.high, mean.questions)

    costs, spent = [a.cost for a in answers if a.cost is not None], run.asker.store.spending
    return CostEstimate(
        rows=len(run.table.rows),
        left=len(most),
        sampled=len(answers),
        tokens=total([answer.tokens or 0 for answer in answers]),
        cost=total(costs) if costs else None,
        paid=spent.usage,
        paid_cost=spent.cost,
        unconfirmed_cost=spent.unconfirmed_cost,
        notes=run.notes,
    )


def _total(values: Sequence[float], rows: int) -> Estimate:
    """With a normal interval, which is too narrow if a few unseen rows cost far more."""
    mean = fmean(values)
    margin = Z * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else mean
    return Estimate(rows * mean, rows * max(mean - margin, 0), rows * (mean + margin), len(values))
