"""A run's questions, for the page's script: a small index to filter, and a parcel for each.

The browser unpacks a parcel only when its question is opened, so a large run opens as a small one.
"""

import base64
import gzip
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import groupby, product

from coficot.answers import matches
from coficot.evaluation.store import QuestionOutcomes, Result, StoredRun
from coficot.report.html.viewer import Json, Payload, is_declared
from coficot.report.sanitize import sanitize


@dataclass(frozen=True, slots=True)
class Category:
    """What the list's filters ask of a result. Many results share one, so it is sent once."""

    grade: str
    counts: tuple[str, ...]
    """The summary's counts that include it."""
    label: str | None = None
    stop: str | None = None


_UNTRIED = Category("untried", ("untried",))


def index(run: StoredRun) -> Json:
    """Every question, with a result for each strategy and seed, tried or not."""
    categories: dict[Category, int] = {}
    expected = list(product(run.manifest.strategies, run.manifest.seeds))
    questions = [
        {
            "id": row.problem.id,
            "text": sanitize(row.problem.question),
            "results": [
                (strategy, str(seed), categories.setdefault(category, len(categories)), *rest)
                for strategy, seed, category, *rest in _results(row, expected)
            ],
        }
        for row in run.rows()
    ]
    return {"questions": questions, "categories": [*map(asdict, categories)]}


def parcels(run: StoredRun) -> Iterator[str]:
    """Of each question that was tried, as base64 of gzip of JSON, which browsers can unpack."""
    for problem, group in groupby(run.results(), key=lambda result: result.problem):
        results = list(group)
        traces = [result.trace for result in results if result.trace]
        payload = Payload(typesets=bool(traces) and not any(map(is_declared, traces)))
        parcel = {
            "question": payload.text(problem.question),
            "gold": payload.answer(problem.answer),
            "rightKeys": _right_keys(results),
            "errors": [
                None if result.trace else sanitize(result.error or "") for result in results
            ],
            **payload.of(traces),
        }
        packed = gzip.compress(json.dumps(parcel, separators=(",", ":")).encode(), 6, mtime=0)
        yield base64.b64encode(packed).decode()


def _right_keys(results: list[Result]) -> list[str] | None:
    if (gold_key := results[0].gold_key) is None:
        return None
    traces = [result.trace for result in results if result.trace]
    keys = {chain.answer.key for trace in traces for chain in trace.chains if chain.answer}
    # A merged object or list may be no chain's own.
    keys |= {vote.key for trace in traces for own in trace.rounds for vote in own.votes}
    return sorted(key for key in keys if matches(key, gold_key))


def _results(
    row: QuestionOutcomes, expected: list[tuple[str, int]]
) -> Iterator[tuple[str, int, Category, int | None, int | None]]:
    """The fields that assets/list.js names. Those that were tried come first, as in the parcel."""
    gold, answers = row.gold_key, [outcome.answer_key(row.gold_key) for outcome in row.outcomes]
    for outcome, answer in zip(row.outcomes, answers, strict=True):
        category, confidence = Category(outcome.grade(gold), tuple(outcome.counts(gold))), None
        if trace := outcome.summary:
            category = replace(category, label=trace.label or "none", stop=trace.stop)
            confidence = _percent(trace.confidence)
        yield outcome.strategy, outcome.seed, category, answers.index(answer), confidence
    tried = {(outcome.strategy, outcome.seed) for outcome in row.outcomes}
    yield from ((*arm, _UNTRIED, None, None) for arm in expected if arm not in tried)


def _percent(confidence: float | None) -> int | None:
    """As the viewer shows it: doubt never rounds away."""
    if confidence is None:
        return None
    return 100 if confidence == 1 else min(int(100 * confidence + 0.5), 99)
