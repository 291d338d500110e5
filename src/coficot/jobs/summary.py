"""What a job reports. docs/tables.md defines each figure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from coficot.audit.estimates import Interval
from coficot.errors import CoficotError
from coficot.evaluation.statistics import Estimate
from coficot.evaluation.summary import count_notes
from coficot.jobs.audit import Audit
from coficot.jobs.comparison import Comparison
from coficot.jobs.label_figures import Confusion, LabelQuality
from coficot.jobs.predictions import Status
from coficot.jobs.promise import Promise
from coficot.jobs.run import JobRun
from coficot.jobs.stage_summary import (
    Baseline,
    DoubtfulGold,
    StageSummary,
    doubtful_gold,
    one_call_a_row,
    stage_summaries,
)
from coficot.plurals import counted
from coficot.records import Usage

SHOWN_NOTES = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class TableSummary:
    format: Literal[1] = 1
    table: str
    out: str | None = None
    review_page: str | None = None
    model: str
    rows: int
    accepted: int
    review: int
    """With `accepted`, it adds up to `rows`."""
    statuses: Mapping[Status, int]
    accuracy: Estimate | None
    """Of the job's own answers, before any stronger model's, on the rows that were graded."""
    promise: Promise | None
    labels: Mapping[str, LabelQuality] | None = None
    confusions: Sequence[Confusion] = ()
    shares: Mapping[str, Interval] | None = None
    """Like `mean` and `win_rate`, the table's true ones. They need an audit."""
    mean: Interval | None = None
    win_rate: Mapping[str, Interval] | None = None
    comparison: Comparison | None = None
    stages: Sequence[StageSummary] = ()
    """Where the table was answered in stages, each that has the last word on some row."""
    one_call_a_row: Baseline | None = None
    doubtful_gold: Sequence[DoubtfulGold] = ()
    paid: Usage
    """By every command that has used this store."""
    paid_cost: float | None
    unconfirmed_cost: float | None
    notes: Sequence[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class CostEstimate:
    format: Literal[1] = 1
    rows: int
    left: int
    """The different rows that have no answer yet, which the figures below are for."""
    sampled: int
    tokens: Estimate
    cost: Estimate | None
    paid: Usage
    paid_cost: float | None
    unconfirmed_cost: float | None
    notes: Sequence[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class DrawSummary:
    format: Literal[1] = 1
    out: str | None
    drawn: int
    needed: int | None = None
    """About how many labels the promises that were named will take."""
    notes: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class SuggestSummary:
    format: Literal[1] = 1
    out: str | None
    suggested: int
    notes: Sequence[str]


def summarize(run: JobRun, findings: Audit, name: str) -> tuple[TableSummary, CoficotError | None]:
    """With the reason, if the run is not finished."""
    statuses, row_notes = Counter[Status](), Counter[str]()
    review = incomplete = failed = 0
    first_error = None
    for own in run.predictions:
        statuses[own.status] += 1
        count_notes(row_notes, own.notes)
        review, incomplete = review + own.review, incomplete + (not own.complete)
        if own.error and own.status != "empty":
            failed, first_error = failed + 1, first_error or own.error
    notes = [*run.notes]
    notes += [f"In {counted(n, 'row')}: {note}" for note, n in row_notes.most_common(SHOWN_NOTES)]
    if incomplete:
        notes.append(
            f"A call failed in {counted(incomplete, 'row')}, so fewer samples decided; "
            "the same command tries it again."
        )
    spent, error = run.asker.store.spending, run.asker.runner.stopped
    if failed and not error:
        error = CoficotError(
            f"{counted(failed, 'row')} failed, and the column {run.job.prefix}error says why; the "
            f"same command tries again. The first: {first_error}"
        )
    summary = TableSummary(
        table=name,
        model=run.asker.model,
        rows=len(run.predictions),
        accepted=len(run.predictions) - review,
        review=review,
        statuses={status: statuses[status] for status in get_args(Status)},
        accuracy=findings.accuracy,
        promise=findings.promise,
        labels=findings.labels,
        confusions=findings.confusions,
        shares=findings.true.shares,
        mean=findings.true.mean,
        win_rate=findings.true.win_rate,
        comparison=findings.comparison,
        stages=stage_summaries(run),
        one_call_a_row=one_call_a_row(run),
        doubtful_gold=doubtful_gold(run),
        paid=spent.usage,
        paid_cost=spent.cost,
        unconfirmed_cost=spent.unconfirmed_cost,
        notes=notes,
    )
    return summary, error
