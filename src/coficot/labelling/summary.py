"""What `coficot run` reports. docs/tables.md defines each figure."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from coficot.errors import CoficotError
from coficot.evaluation.statistics import Estimate
from coficot.evaluation.summary import count_notes
from coficot.labelling.corrections import Correction
from coficot.labelling.outcomes import Status
from coficot.labelling.review_queue import ReviewRow
from coficot.labelling.row_operation import RowAnswer
from coficot.method.error_promise import Cut
from coficot.plurals import counted
from coficot.records import Usage
from coficot.solver.table_promise import Promise

SHOWN_NOTES = 5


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


@dataclass
class RowNotes:
    """What went wrong or was assumed in rows that got an answer all the same."""

    _counts: Counter[str] = field(default_factory=Counter)
    _incomplete: int = 0

    def add(self, answer: RowAnswer | None) -> None:
        if answer:
            count_notes(self._counts, answer.notes)
            self._incomplete += not answer.complete

    def lines(self) -> Iterator[str]:
        for note, rows in self._counts.most_common(SHOWN_NOTES):
            yield f"In {counted(rows, 'row')}: {note}"
        if self._incomplete:
            yield (
                f"A call failed in {counted(self._incomplete, 'row')}, so fewer samples decided; "
                "the same command tries it again."
            )


@dataclass(frozen=True)
class TableResult:
    summary: TableSummary
    rows: Sequence[ReviewRow]
    cuts: Sequence[Cut]
    corrections: Sequence[Correction]
    error: CoficotError | None
    """Why the run is not finished."""
