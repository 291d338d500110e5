"""The rows that a person should see first, with their competing answers and the reasons given."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from coficot.answers.thinking import visible
from coficot.labelling.outcomes import Outcome
from coficot.labelling.row_operation import RowResults
from coficot.records import Trace, Vote

MOST_ROWS = 2000
"""On one page. The next run's page has those that come after the reviewed ones."""
MOST_CANDIDATES = 5
MOST_FIELDS = 12
LONGEST_CELL = 20_000
LONGEST_REASON = 1500


@dataclass(frozen=True, slots=True)
class Candidate:
    answer: str
    support: str
    """Such as "3 of 5"."""
    reason: str


@dataclass(frozen=True, slots=True)
class DoubtedField:
    path: str
    value: str
    confidence: float
    runner_up: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ReviewRow:
    id: str
    row: int
    copies: int
    texts: list[tuple[str, str]]
    """The cells that the prompt shows, with their columns."""
    review: bool
    status: str
    answer: str | None
    """The model's."""
    confidence: float | None
    gold: str | None
    candidates: tuple[Candidate, ...]
    fields: tuple[DoubtedField, ...]
    notes: tuple[str, ...]


class ReviewQueue:
    """Equal rows are one entry."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Outcome, int]] = {}
        self._last: tuple[object, ...] | None = None

    def add(self, outcome: Outcome) -> None:
        if outcome.status in ("empty", "not_tried"):
            return
        if self._last is not None and _rank(outcome)[:-1] > self._last:
            return
        content = outcome.row.content_id
        first, copies = self._kept.get(content, (outcome, 0))
        self._kept[content] = first, copies + 1
        if len(self._kept) >= 2 * MOST_ROWS:
            self._trim()

    def rows(self, results: RowResults) -> Iterator[ReviewRow]:
        self._trim()
        for content, (outcome, copies) in self._kept.items():
            row, result = outcome.row, outcome.result
            trace = results.trace(outcome.job) if outcome.job else None
            yield ReviewRow(
                id=content,
                row=row.number,
                copies=copies,
                texts=[
                    (name, _cut(text, LONGEST_CELL)) for name, text in (row.texts or {}).items()
                ],
                review=outcome.review,
                status=outcome.status,
                answer=result.answer.text if result and result.answer else None,
                confidence=result.confidence if result else None,
                gold=row.gold.text if row.gold else None,
                candidates=tuple(_candidates(trace)) if trace else (),
                fields=tuple(_doubted_fields(trace)) if trace else (),
                notes=(*filter(None, [outcome.error]), *(trace.notes if trace else ())),
            )

    def _trim(self) -> None:
        ranked = sorted(self._kept.items(), key=lambda pair: _rank(pair[1][0]))
        self._kept = dict(ranked[:MOST_ROWS])
        if len(ranked) > MOST_ROWS:
            self._last = _rank(ranked[MOST_ROWS - 1][1][0])[:-1]


def _rank(outcome: Outcome) -> tuple[bool, bool, bool, float, int]:
    """A failed row may only need another try, and a gold one has been seen by a person."""
    can_wait = outcome.status == "failed" or outcome.row.gold is not None
    confidence = -1.0 if outcome.confidence is None else outcome.confidence
    is_reviewed = outcome.status == "reviewed"
    return (
        is_reviewed,
        not outcome.review,
        outcome.review and can_wait,
        confidence,
        outcome.row.number,
    )


def _candidates(trace: Trace) -> Iterator[Candidate]:
    """The result first. After an escalation, the first model's answers follow the second's."""
    rounds = trace.rounds[:-3:-1] if trace.escalated else trace.rounds[-1:]
    shown: dict[str, Candidate] = {}
    for index, finished in enumerate(rounds):
        for vote in finished.votes[:MOST_CANDIDATES]:
            if trace.escalated and index == 0:
                support = "stronger model"
            elif not vote.weight and vote is finished.votes[0]:  # No one sample gave this result.
                support = "the two orders disagree" if trace.kind == "label" else "from all samples"
            elif trace.confidence_of == "model_probability":
                support = f"{vote.weight:.0%} likely"
            else:
                support = f"{len(vote.chains)} of {len(finished.pool)}"
            if earlier := shown.get(vote.key):
                shown[vote.key] = Candidate(
                    earlier.answer, f"{earlier.support}, and {support}", earlier.reason
                )
            else:
                shown[vote.key] = Candidate(vote.answer, support, _reason(trace, vote))
    yield from list(shown.values())[:MOST_CANDIDATES]


def _reason(trace: Trace, vote: Vote) -> str:
    text = visible(trace.chain(vote.chains[0]).text).strip() if vote.chains else ""
    return "" if text == vote.answer else _cut(text, LONGEST_REASON)


def _doubted_fields(trace: Trace) -> Iterator[DoubtedField]:
    contested = [own for own in trace.fields if own.voted and own.runner_up is not None]
    for own in sorted(contested, key=lambda own: own.confidence or 0)[:MOST_FIELDS]:
        value, other = (json.dumps(v, ensure_ascii=False) for v in (own.value, own.runner_up))
        yield DoubtedField(own.path, value, own.confidence or 0, other)


def _cut(text: str, limit: int) -> str:
    """A conclusion comes last, so the middle goes."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[… {len(text) - limit:,} characters …]\n{text[-limit // 2 :]}"
