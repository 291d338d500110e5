"""A run's questions, for the page's script: a small index to filter, and a parcel for each.

The browser unpacks a parcel only when its question is opened, so a large run opens as a small one.
"""

import base64
import gzip
import json
from collections.abc import Iterator
from itertools import groupby

from coficot.answers import matches
from coficot.evaluation.grading import Outcome
from coficot.evaluation.store import QuestionOutcomes, Result, StoredRun
from coficot.report.html.viewer import Json, Payload
from coficot.report.sanitize import sanitize


def index(run: StoredRun) -> list[Json]:
    return [_entry(row) for row in run.rows() if row.outcomes]


def parcels(run: StoredRun) -> Iterator[str]:
    """In the index's order, as base64 of gzip of JSON, which browsers unpack natively."""
    for problem, group in groupby(run.results(), key=lambda result: result.problem):
        results, payload = list(group), Payload()
        parcel = {
            "question": payload.text(problem.question),
            "gold": payload.answer(problem.answer),
            "rightKeys": _right_keys(results),
            "errors": [
                None if result.trace else sanitize(result.error or "") for result in results
            ],
            **payload.of(result.trace for result in results if result.trace),
        }
        packed = gzip.compress(json.dumps(parcel, separators=(",", ":")).encode(), 6, mtime=0)
        yield base64.b64encode(packed).decode()


def _right_keys(results: list[Result]) -> list[str] | None:
    if (gold_key := results[0].gold_key) is None:
        return None
    chains = (chain for result in results if result.trace for chain in result.trace.chains)
    keys = {chain.answer.key for chain in chains if chain.answer}
    return sorted(key for key in keys if matches(key, gold_key))


def _entry(row: QuestionOutcomes) -> Json:
    return {
        "id": row.problem.id,
        "text": sanitize(row.problem.question),
        "results": [_result(outcome, row.gold_key) for outcome in row.outcomes],
    }


def _result(outcome: Outcome, gold_key: str | None) -> tuple[object, ...]:
    """The fields that `RESULT` names in assets/list.js."""
    arm = (outcome.strategy, str(outcome.seed))
    if (summary := outcome.summary) is None:
        return (*arm, "failed")
    grade = {True: "right", False: "wrong", None: "ungraded"}[outcome.is_correct(gold_key)]
    repair = "repaired" if summary.refinements else "untouched"
    if gold_key is not None and (matches(summary.first_key, gold_key)) != (
        matches(summary.key, gold_key)
    ):
        repair = "fixed" if matches(summary.key, gold_key) else "broken"
    return (*arm, "unanswered" if summary.key is None else grade, summary.label, repair)
