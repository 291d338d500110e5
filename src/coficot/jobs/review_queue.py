"""Rows as a person reviews them: with their competing answers and the reasons given."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from coficot.answers.thinking import visible
from coficot.jobs.predictions import Prediction
from coficot.jobs.rows import JobRow
from coficot.jobs.run import JobRun
from coficot.jobs.spool import Spool
from coficot.method.state import position
from coficot.records import Trace, Vote
from coficot.solver import Settings

MOST_CHARACTERS = 50_000_000
"""Of the rows on one page, which a browser must hold at once."""
CHARACTERS_AROUND_A_ROW = 300
MOST_EXPLAINED = 2000
"""The rows that come with the model's reasons, the least sure first."""
MOST_CANDIDATES = 5
MOST_FIELDS = 12
LONGEST_CELL = 20_000
LONGEST_REASON = 1500

Texts = Sequence[tuple[str, str]]

_FIXED = "The gold column answers this row, and overrules a correction; change it there."
_ORDINALS = {"first": "second", "second": "first", "First": "Second", "Second": "First"}
_ORDINAL = r"(?:[Ff]irst|[Ss]econd)(?= (?:one|reply|response|answer|text|option|is|has)\b)"
# "A good reply" opens with an article, and "A gives more" with a name.
_ARTICLE = re.compile(
    r"(?:^|[.!?:\n]\s*)(A) (?!(?:\w+(?:s|ed)|and|or|did|had|can|also|only|\w+ly \w+s)\b)[a-z]"
)


@dataclass(frozen=True, slots=True)
class Candidate:
    answer: str
    support: str
    """Such as "3 of 5"."""
    reason: str = ""


@dataclass(frozen=True, slots=True)
class DoubtedField:
    path: str
    value: str
    confidence: float
    runner_up: str


@dataclass(frozen=True, slots=True)
class Highlight:
    """The words that support a field, by code points in one of the row's `texts`."""

    path: str
    text: int
    start: int
    end: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ReviewRow:
    id: str
    row: int
    equal: Sequence[int] = ()
    """The numbers of the other rows that it stands for."""
    texts: Texts
    """The cells that the prompt shows, with their columns."""
    review: bool
    status: str
    answer: str | None
    """The job's, and never a person's."""
    confidence: float | None
    gold: str | None
    candidates: tuple[Candidate, ...]
    """`answer` is the first."""
    fields: tuple[DoubtedField, ...]
    evidence: tuple[Highlight, ...]
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls, id: str, row: JobRow, own: Prediction, trace: Trace | None, settings: Settings
    ) -> Self:
        texts = [(name, _cut(text, LONGEST_CELL)) for name, text in row.texts.items()]
        said = trace if own.status == "reviewed" else own
        answer = said.answer if said else None
        pair = (*(settings.answer.labels or "AB"),)[:2] if settings.answer.swap else ()
        voted = [*_candidates(trace, pair)] if trace else []
        is_fixed = row.gold is not None and not row.is_from_page
        return cls(
            id=id,
            row=row.index + 1,
            texts=texts,
            review=own.review,
            status=own.status,
            answer=answer,
            confidence=said.confidence if said else None,
            gold=row.gold.text if row.gold else None,
            candidates=_led_by(answer, voted, own.runner_up),
            fields=tuple(_doubted_fields(trace)) if trace else (),
            evidence=tuple(_highlights(row, texts, said)) if said else (),
            notes=(*filter(None, [own.error, _FIXED * is_fixed]), *own.notes),
        )


def review_rows(run: JobRun) -> tuple[Spool[ReviewRow], bool]:
    """The least sure first, with equal rows as one. And whether they are all there."""
    ranks: dict[str, tuple[bool, bool, bool, float, int]] = {}
    equal = defaultdict[int, list[int]](list)
    for row in run.table.askable_rows():
        own = run.predictions[row.index]
        # Some rows may only need another try, and a gold one has been seen by a person.
        can_wait = own.review and (own.status in ("failed", "not_tried") or row.gold is not None)
        confidence = -1.0 if own.confidence is None else own.confidence
        rank = own.status == "reviewed", not own.review, can_wait, confidence, row.index
        if (first := ranks.setdefault(row.content_id, rank)) is not rank:
            equal[first[-1]].append(row.index + 1)
    rows, room = Spool[ReviewRow](), MOST_CHARACTERS
    for *_, index in sorted(ranks.values()):
        if room < 0:
            return rows, False
        row, own = run.table[index], run.predictions[index]
        is_explained = len(rows) < MOST_EXPLAINED or own.status == "reviewed"
        trace = run.asker.trace(own.trace_key) if is_explained else None
        shown = ReviewRow.of(run.corrections.id_of(row), row, own, trace, run.settings)
        rows.append(replace(shown, equal=equal[index]) if index in equal else shown)
        room -= CHARACTERS_AROUND_A_ROW + sum(len(text) for _, text in shown.texts)
    return rows, True


def _led_by(
    answer: str | None, voted: Sequence[Candidate], runner_up: str | None
) -> tuple[Candidate, ...]:
    """The result leads even where no sample gave it, as with a mean or the learner's answer."""
    found = {own.answer: own for own in voted}
    if runner_up is not None:
        found.setdefault(runner_up, Candidate(runner_up, "the runner-up"))
    if answer is not None:
        own = found.pop(answer, Candidate(answer, ""))
        support = ", ".join(filter(None, ["the result", own.support]))
        found = {answer: replace(own, support=support), **found}
    return tuple(found.values())[:MOST_CANDIDATES]


def _candidates(trace: Trace, pair: Sequence[str]) -> Iterator[Candidate]:
    """After an escalation, the first model's answers follow the second's."""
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
                shown[vote.key] = replace(earlier, support=f"{earlier.support}, and {support}")
            else:
                shown[vote.key] = Candidate(vote.answer, support, _reason(trace, vote, pair))
    yield from shown.values()


def _reason(trace: Trace, vote: Vote, pair: Sequence[str]) -> str:
    """Of a pair, the odd samples saw the replies in the other order, and so name them so."""
    chains = [*map(trace.chain, vote.chains)]
    if pair:
        chains = [own for own in chains if own.answer and own.answer.key == vote.key]
        chains.sort(key=lambda own: position(own.id)[1] % 2)
    text = visible(chains[0].text).strip() if chains else ""
    if text in ("", vote.answer, *pair):
        return ""
    text = _cut(text, LONGEST_REASON)
    if pair and position(chains[0].id)[1] % 2:
        return f"{_exchanged(text, *pair)}\n(Judged in the other order; the names match this page.)"
    return text


def _exchanged(text: str, one: str, other: str) -> str:
    articles = {found.start(1) for found in _ARTICLE.finditer(text)}
    opposite = {**_ORDINALS, one: other, other: one}
    names = re.compile(rf"(?<!\w)(?:{re.escape(one)}|{re.escape(other)}|{_ORDINAL})(?!\w)")
    return names.sub(lambda name: name[0] if name.start() in articles else opposite[name[0]], text)


def _doubted_fields(trace: Trace) -> Iterator[DoubtedField]:
    contested = [own for own in trace.fields if own.voted and own.runner_up is not None]
    for own in sorted(contested, key=lambda own: own.confidence or 0)[:MOST_FIELDS]:
        value, other = (json.dumps(v, ensure_ascii=False) for v in (own.value, own.runner_up))
        yield DoubtedField(own.path, value, own.confidence or 0, other)


def _highlights(row: JobRow, texts: Texts, said: Prediction | Trace) -> Iterator[Highlight]:
    """Evidence is placed in the question. In a text that was cut, it is looked for again."""
    question = row.task.question if row.task else ""
    for field in said.fields:
        for words in field.evidence:
            cells = (question.rfind(text, 0, words.start + len(text)) for _, text in texts)
            exact = (words.start - start for start in cells)
            found = (text.find(words.text) for _, text in texts)
            for place, start in (*enumerate(exact), *enumerate(found)):
                if start >= 0 and texts[place][1].startswith(words.text, start):
                    yield Highlight(field.path, place, start, start + len(words.text))
                    break


def _cut(text: str, limit: int) -> str:
    """A conclusion comes last, so the middle goes."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[… {len(text) - limit:,} characters …]\n{text[-limit // 2 :]}"
