"""What each stage of a table did, beside what one call a row would have cost."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, get_args

from coficot.jobs.predictions import Prediction
from coficot.jobs.run import JobRun

StageName = Literal["people", "learner", "one_call", "strategy", "stronger"]

MOST_DOUBTFUL = 100


@dataclass(frozen=True, slots=True)
class StageSummary:
    name: StageName
    rows: int
    tokens: int
    """All that its rows took, at earlier stages too. People's rows were asked about to weigh the
    model."""
    cost: float | None
    accuracy: float | None
    """Its rows' mean confidence, where that is the chance of being right. It is an estimate."""


@dataclass(frozen=True, slots=True)
class Baseline:
    """For each different row of the table, the mean of the single calls that were made."""

    rows: int
    tokens: int
    cost: float | None


@dataclass(frozen=True, slots=True)
class DoubtfulGold:
    row: int
    given: str
    likely: str


def stage_summaries(run: JobRun) -> list[StageSummary]:
    if not (learned := run.learned):
        return []
    rows, paid = defaultdict[StageName, list[float]](list), set[str | None]()
    tokens, costs = defaultdict[StageName, int](int), defaultdict[StageName, float](float)
    for own in run.predictions:
        if own.answer is not None:
            rows[name := _stage_of(own)].append(own.confidence or 0)
            if own.trace_key not in paid:  # Equal rows are paid for once.
                tokens[name] += own.tokens or 0
                costs[name] += own.cost or 0
                paid.add(own.trace_key)
    is_priced = run.asker.store.spending.cost is not None
    estimated = ("learner", "one_call", "strategy") if learned.is_calibrated else ()
    return [
        StageSummary(
            name,
            len(rows[name]),
            tokens[name],
            costs[name] if is_priced else None,
            round(fmean(rows[name]), 4) if name in estimated else None,
        )
        for name in get_args(StageName)
        if name in rows
    ]


def one_call_a_row(run: JobRun) -> Baseline | None:
    if not (run.learned and run.learned.one_calls):
        return None
    rows, (tokens, costs) = run.learned.teaching.size, zip(*run.learned.one_calls, strict=True)
    return Baseline(
        rows, round(rows * fmean(tokens)), None if None in costs else rows * fmean(costs)
    )


def doubtful_gold(run: JobRun) -> list[DoubtfulGold]:
    """Of this table's rows, numbered from 1, the likeliest mistake first."""
    if not (run.learned and run.learned.fitted):
        return []
    teaching, fitted = run.learned.teaching, run.learned.fitted
    return [
        DoubtfulGold(
            int(teaching.indices[position]) + 1,
            teaching.known[position],
            fitted.evidence.form.text(fitted.final.choices[position]),
        )
        for position in run.learned.mistaken[:MOST_DOUBTFUL]
        if position < teaching.size and position in teaching.known
    ]


def _stage_of(own: Prediction) -> StageName:
    by_status: dict[str, StageName] = {"reviewed": "people", "escalated": "stronger"}
    return by_status.get(own.status, own.stage)
