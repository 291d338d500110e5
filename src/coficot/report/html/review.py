"""The review page of `coficot run`: one offline file, with the doubtful rows first."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from coficot.answers.declared import Scale
from coficot.evaluation.statistics import Moments, accuracy
from coficot.jobs.audit import Audit
from coficot.jobs.corrections import Correction
from coficot.jobs.review_queue import MOST_ROWS, ReviewRow, review_rows
from coficot.jobs.run import JobRun
from coficot.jobs.summary import TableSummary
from coficot.report.audit_figures import LABEL_HEADER, label_rows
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


@dataclass(frozen=True)
class ReviewPage:
    summary: TableSummary
    prompt: str | None
    answer_type: dict[str, Any]
    rows: Sequence[ReviewRow]
    corrections: Sequence[Correction]
    points: Sequence[ErrorPoint]

    @classmethod
    def of(cls, run: JobRun, summary: TableSummary, findings: Audit) -> Self:
        rows, decided = review_rows(run), run.corrections.latest()
        corrections = [
            Correction(row.id, row.row, *own)
            for row in rows
            if (own := decided.get(row.id.partition("-")[0])) and own[0]
        ]
        points = _error_curve(summary, findings)
        return cls(summary, run.job.prompt, _answer_type(run.settings), rows, corrections, points)

    def write(self, path: Path) -> None:
        summary, file = self.summary, f"{path.stem.removesuffix('.review')}.corrections.json"
        limit = summary.promise.max_error if summary.promise else None
        data = {
            "rows": [asdict(row) for row in self.rows],
            "corrections": [asdict(own) for own in self.corrections],
            "file": file,
            "type": self.answer_type,
            "statuses": ROW_STATUSES,
        }
        write_page(
            path,
            "review.html",
            scripts=["theme.js", "dom.js", "review.js"],
            styles=["review.css"],
            summary=summary,
            lines=list(outcome_lines(summary)),
            label_header=LABEL_HEADER,
            label_rows=label_rows(summary),
            spending=spending_lines(summary.paid, summary.paid_cost, summary.unconfirmed_cost),
            prompt=self.prompt,
            points=self.points,
            limit=limit,
            top=_axis_top(self.points, limit or 0),
            left_out=summary.review - sum(row.copies for row in self.rows if row.review),
            is_full=len(self.rows) == MOST_ROWS,
            corrections=file,
            data=_sanitized(data),
        )


def _error_curve(summary: TableSummary, findings: Audit) -> list[ErrorPoint]:
    promise, points = summary.promise, []
    for cut in findings.cuts:
        if rate := accuracy(Moments(cut.graded, cut.errors, cut.errors)):
            share = cut.rows / summary.rows
            chosen = promise is not None and promise.threshold == cut.threshold
            points.append(
                ErrorPoint(
                    share, rate.value, rate.low, rate.high, cut.threshold, cut.graded, chosen
                )
            )
    return points


def _axis_top(points: Sequence[ErrorPoint], limit: float) -> float:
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
