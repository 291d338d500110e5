"""What `coficot run` reports. docs/tables.md defines each figure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from coficot.errors import CoficotError
from coficot.evaluation.statistics import Estimate
from coficot.labelling.corrections import Correction
from coficot.labelling.outcomes import Status
from coficot.labelling.review_queue import ReviewRow
from coficot.method.error_promise import Cut
from coficot.records import Usage
from coficot.solver.table_promise import Promise


@dataclass(frozen=True, slots=True, kw_only=True)
class TableSummary:
    format: Literal[1] = 1
    table: str
    out: str
    review_page: str
    model: str
    rows: int
    accepted: int
    review: int
    """With `accepted`, it adds up to `rows`."""
    statuses: Mapping[Status, int]
    accuracy: Estimate | None
    """Of the first model's answers, on the rows that were graded."""
    promise: Promise | None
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


@dataclass(frozen=True)
class TableResult:
    summary: TableSummary
    rows: Sequence[ReviewRow]
    cuts: Sequence[Cut]
    corrections: Sequence[Correction]
    error: CoficotError | None
    """Why the run is not finished."""
