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
from coficot.jobs.run import JobRun
from coficot.jobs.summary import CostEstimate

SAMPLE_ROWS = 30


async def estimate_cost(run: JobRun) -> CostEstimate:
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


def _total(values: Sequence[float], rows: int) -> Estimate:
    """With a normal interval, which is too narrow if a few unseen rows cost far more."""
    mean = fmean(values)
    margin = Z * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else mean
    return Estimate(rows * mean, rows * max(mean - margin, 0), rows * (mean + margin), len(values))
