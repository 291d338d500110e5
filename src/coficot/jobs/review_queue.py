"""The rows that a person should see first, with their competing answers and the reasons given."""

import heapq
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from coficot.answers.thinking import visible
from coficot.jobs.run import JobRun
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


def review_rows(run: JobRun) -> list[ReviewRow]:
    """The first `MOST_ROWS`. Equal rows are one entry."""
    first: dict[str, tuple[bool, bool, bool, float, int]] = {}
    copies = Counter[str]()
    for row in run.table.askable_rows():
        if (own := run.predictions[row.index]).status != "not_tried":
            # A failed row may only need another try, and a gold one has been seen by a person.
            can_wait = own.review and (own.status == "failed" or row.gold is not None)
            confidence = -1.0 if own.confidence is None else own.confidence
            rank = own.status == "reviewed", not own.review, can_wait, confidence, row.index
            first.setdefault(content := row.content_id, rank)
            copies[content] += 1
    shown = heapq.nsmallest(MOST_ROWS, first, key=first.__getitem__)
    return [review_row(run, first[content][-1], copies[content]) for content in shown]


def review_row(run: JobRun, index: int, copies: int = 1) -> ReviewRow:
    row, own = run.table[index], run.predictions[index]
    trace = run.asker.trace(own.trace_key)
    models = trace if own.status == "reviewed" else own
    return ReviewRow(
        id=run.corrections.id_of(row),
        row=index + 1,
        copies=copies,
        texts=[(name, _cut(text, LONGEST_CELL)) for name, text in row.texts.items()],
        review=own.review,
        status=own.status,
        answer=models.answer if models else None,
        confidence=models.confidence if models else None,
        gold=row.gold.text if row.gold else None,
        candidates=tuple(_candidates(trace)) if trace else (),
        fields=tuple(_doubted_fields(trace)) if trace else (),
        notes=(*filter(None, [own.error]), *own.notes),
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
