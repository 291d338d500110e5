"""What a job says of one row."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from coficot.records import FieldVote, QueryResult, Trace

Stage = Literal["learner", "one_call", "strategy"]
Status = Literal[
    "learned", "answered", "escalated", "reviewed", "unanswered", "failed", "not_tried", "empty"
]

DIGITS = 6
"""Confidence is rounded to these before a threshold is set, so that the output can be checked."""
LONGEST_RESULT = 30_000
"""A spreadsheet's cell holds little more."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    format: Literal[2] = 2
    """Release 0.1 stored another record, so its rows are read from their traces."""
    status: Status
    stage: Stage = "strategy"
    answer: str | None = None
    confidence: float | None = None
    review: bool = True
    """A person should check the row."""
    runner_up: str | None = None
    fields: tuple[FieldVote, ...] = ()
    result: str | None = None
    """What the answer's query returns, as JSON."""
    tokens: int | None = None
    cost: float | None = None
    error: str | None = None
    notes: tuple[str, ...] = ()
    complete: bool = True
    """No call failed on the way."""
    trace_key: str | None = None
    """Where the store has its trace, if a model was asked."""
    vote_key: str | None = None
    """The winning vote's, by which an answer with no declared type is graded."""
    chances: Mapping[str, float] = field(default_factory=dict)
    """Of the labels whose recall is to be promised. Only their order among rows counts."""
    attempt: int = 0
    """How many earlier runs got no answer."""
    in_batch: bool = False
    """Its cost is at a batch's prices."""

    @classmethod
    def of(cls, trace: Trace, trace_key: str, complete: bool = True, attempt: int = 0) -> Self:
        # Stored replies are only in `charged`, and a prompt that was read many times in `usage`.
        is_fresh = trace.usage.total_tokens >= trace.charged.total_tokens
        answered: Status = "escalated" if trace.escalated else "answered"
        return cls(
            status="unanswered" if trace.answer is None else answered,
            answer=trace.answer,
            confidence=None if trace.confidence is None else round(trace.confidence, DIGITS),
            review=trace.unsettled or trace.answer is None,
            runner_up=trace.runner_up,
            fields=trace.fields,
            result=_as_json(trace.result) if trace.result else None,
            tokens=(trace.usage if is_fresh else trace.charged).total_tokens,
            cost=trace.cost if is_fresh else trace.charged_cost,
            notes=trace.notes,
            complete=complete,
            trace_key=trace_key,
            vote_key=trace.votes[0].key if trace.votes else None,
            attempt=attempt,
        )

    def copying(self, answer: str, settled: float) -> Self:
        """With the answer that a person gave to an equal row, at least `settled` sure."""
        if self.answer is None:
            return self
        sure = max(settled, self.confidence or 0) if answer == self.answer else settled
        own = replace(self, answer=answer, runner_up=None, fields=())
        return replace(own, confidence=round(sure, DIGITS), review=False)


def _as_json(result: QueryResult) -> str:
    """A list of rows, which ends with "..." if there are more."""
    rows, size = [], 0
    for row in result.rows:
        text = json.dumps(row, ensure_ascii=False)
        if (size := size + len(text) + 2) > LONGEST_RESULT:
            break
        rows.append(text)
    more = [] if result.is_whole and len(rows) == len(result.rows) else ['"..."']
    return f"[{', '.join(rows + more)}]"
