"""The review page of `coficot run`: one offline file, with the doubtful rows first."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from coficot.answers.declared import Scale
from coficot.evaluation.statistics import Moments, accuracy
from coficot.labelling.paths import RunPaths
from coficot.labelling.review_queue import MOST_ROWS
from coficot.labelling.summary import TableResult
from coficot.report.display_names import ROW_STATUSES
from coficot.report.html.page import write_page
from coficot.report.sanitize import sanitize
from coficot.report.terminal.table_run import outcome_lines
from coficot.report.terminal.tables import spending_lines
from coficot.solver import Settings
from coficot.solver.grading import TIE


@dataclass(frozen=True, slots=True)
class ErrorPoint:
    """Each is a share."""

    accepted: float
    error: float
    low: float
    high: float
    threshold: float
    graded: int
    chosen: bool


def write_review(result: TableResult, paths: RunPaths, settings: Settings) -> None:
    summary, points = result.summary, _error_curve(result)
    limit = summary.promise.max_error if summary.promise else None
    data = {
        "rows": [asdict(row) for row in result.rows],
        "corrections": [asdict(own) for own in result.corrections],
        "file": paths.corrections.name,
        "type": _answer_type(settings),
        "statuses": ROW_STATUSES,
    }
    write_page(
        paths.review_page,
        "review.html",
        scripts=["theme.js", "dom.js", "review.js"],
        styles=["review.css"],
        summary=summary,
        lines=list(outcome_lines(summary)),
        spending=spending_lines(summary.paid, summary.paid_cost, summary.unconfirmed_cost),
        prompt=settings.table.prompt,
        points=points,
        limit=limit,
        top=_axis_top(points, limit or 0),
        left_out=summary.review - sum(row.copies for row in result.rows if row.review),
        is_full=len(result.rows) == MOST_ROWS,
        corrections=paths.corrections.name,
        data=_sanitized(data),
    )


def _error_curve(result: TableResult) -> list[ErrorPoint]:
    promise, points = result.summary.promise, []
    for cut in result.cuts:
        if rate := accuracy(Moments(cut.graded, cut.errors, cut.errors)):
            share = cut.rows / result.summary.rows
            chosen = promise is not None and promise.threshold == cut.threshold
            points.append(
                ErrorPoint(
                    share, rate.value, rate.low, rate.high, cut.threshold, cut.graded, chosen
                )
            )
    return points


def _axis_top(points: list[ErrorPoint], limit: float) -> float:
    """With round quarters. The narrowest sets' intervals may pass it, as they have few labels."""
    wanted = max(1.5 * limit, 0.002, *(p.error for p in points), *(p.high for p in points[-1:]))
    power = 10.0 ** math.floor(math.log10(wanted))
    return min(next(step * power for step in (1.2, 2, 4, 8, 10) if step * power >= wanted), 1)


def _answer_type(settings: Settings) -> dict[str, Any]:
    """What the page needs to refuse a correction that the next run would."""
    declared, labels = settings.answer.declared, [*(settings.answer.labels or ())]
    if settings.answer.swap:
        labels = labels or ["A", "B"]
        return {"kind": "label", "labels": [*labels, TIE][:3]}
    ends = {"low": declared.low, "high": declared.high} if isinstance(declared, Scale) else {}
    return {"kind": declared.kind if declared else "text", "labels": labels, **ends}


def _sanitized(value: Any) -> Any:
    if isinstance(value, dict):
        return {sanitize(name): _sanitized(own) for name, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_sanitized, value))
    return sanitize(value) if isinstance(value, str) else value
