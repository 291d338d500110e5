"""What a table will cost, judged from a few random rows. Their answers are kept for the run."""

import math
from array import array
from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np

from coficot.errors import CoficotError
from coficot.evaluation.statistics import Estimate, Z
from coficot.labelling.random_rows import shuffled
from coficot.labelling.row_operation import RowJob
from coficot.labelling.summary import CostEstimate
from coficot.labelling.table_run import TableRun

SAMPLE_ROWS = 30


async def estimate_cost(run: TableRun) -> CostEstimate:
    numbers, keys = array("q"), array("q")
    for row in run.table.usable_rows():
        numbers.append(row.number)
        keys.append(int(row.key[:15], 16))
    is_first = np.zeros(len(run.table.rows) + 1, bool)
    is_first[np.asarray(numbers)[np.unique(keys, return_index=True)[1]]] = True
    sample = set(
        shuffled(np.flatnonzero(is_first).tolist(), run.settings.method.seed)[:SAMPLE_ROWS]
    )
    await run.answer("estimating", lambda row: row.number in sample, run.first_pass)
    if run.runner.stopped:
        raise run.runner.stopped

    answers, left, failure = [], 0, None
    for row in run.table.usable_rows():
        if is_first[row.number]:
            answer, error = run.results.get(RowJob.of(row, run.first_pass))
            left, failure = left + (answer is None), failure or error
            if answer and row.number in sample:
                answers.append(answer)
    if not answers:
        raise CoficotError(f"No row was answered, so nothing can be estimated. {failure}")
    if run.first_pass is False:
        run.notes.append("The `escalate` model is left out, since the threshold decides its rows.")
    costs, spent = [a.cost for a in answers if a.cost is not None], run.results.store.spending
    return CostEstimate(
        rows=len(run.table.rows),
        left=left,
        sampled=len(answers),
        tokens=_total([answer.tokens for answer in answers], left),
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
