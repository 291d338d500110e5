"""The review page of `coficot run`: one offline file, with the doubtful rows first."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from coficot.answers.declared import Scale, Schema
from coficot.evaluation.statistics import Moments, accuracy
from coficot.jobs.audit import Audit
from coficot.jobs.corrections import Correction
from coficot.jobs.prompt import RowPrompt
from coficot.jobs.review_queue import ReviewRow, review_rows
from coficot.jobs.run import JobRun
from coficot.jobs.settings import JobSettings
from coficot.jobs.spool import Spool
from coficot.jobs.summary import TableSummary
from coficot.report.audit_figures import LABEL_HEADER, label_rows
from coficot.report.display_names import ROW_STATUSES
from coficot.report.html.page import write_page
from coficot.report.terminal.table_run import outcome_lines
from coficot.report.terminal.tables import spending_lines
from coficot.solver import Settings
from coficot.solver.grading import TIE

ROW_SCRIPTS = [
    "theme.js",
    "dom.js",
    *(f"rows/{name}.js" for name in ("keys", "card", "editor", "labels", "rating")),
    *(f"rows/{name}.js" for name in ("schema", "form")),
]
"""The cards and the editors, which the labelling page has too."""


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
    rows: Spool[ReviewRow]
    has_every_row: bool
    corrections: Sequence[Correction]
    points: Sequence[ErrorPoint]

    @classmethod
    def of(cls, run: JobRun, summary: TableSummary, findings: Audit) -> Self:
        (rows, has_every_row), decided = review_rows(run), run.corrections.latest()
        corrections = [
            Correction(row.id, row.row, *own)
            for row in (rows if decided else ())
            if (own := decided.get(row.id.partition("-")[0]))
        ]
        points, kind = _error_curve(summary, findings), answer_type(run.job, run.settings)
        return cls(summary, run.job.prompt, kind, rows, has_every_row, corrections, points)

    def write(self, path: Path) -> None:
        summary, file = self.summary, f"{path.stem.removesuffix('.review')}.corrections.json"
        limit = summary.promise.max_error if summary.promise else None
        data = {
            "corrections": [asdict(own) for own in self.corrections],
            "file": file,
            "type": self.answer_type,
            "statuses": ROW_STATUSES,
        }
        write_page(
            path,
            "review.html",
            scripts=[*ROW_SCRIPTS, "review/decisions.js", "review/page.js"],
            styles=["rows/rows.css", "review/page.css"],
            summary=summary,
            lines=list(outcome_lines(summary)),
            label_header=LABEL_HEADER,
            label_rows=label_rows(summary),
            spending=spending_lines(summary.paid, summary.paid_cost, summary.unconfirmed_cost),
            prompt=self.prompt,
            points=self.points,
            limit=limit,
            top=_axis_top(self.points, limit or 0),
            listed=len(self.rows),
            rows=map(_as_json, self.rows),
            left_out=summary.rows - sum(1 + len(row.equal) for row in self.rows),
            is_full=not self.has_every_row,
            corrections=file,
            data=data,
        )


def _as_json(row: ReviewRow) -> Markup:
    """`asdict` would copy every text, which takes most of the time on a large table."""
    return htmlsafe_json_dumps(
        row, separators=(",", ":"), default=lambda own: {n: getattr(own, n) for n in own.__slots__}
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


def answer_type(job: JobSettings, settings: Settings) -> dict[str, Any]:
    """What a page needs to offer every valid answer, and to refuse any other."""
    answer, declared = settings.answer, settings.answer.declared
    own: dict[str, Any] = {
        "kind": declared.kind if declared else "text",
        "labels": [*(answer.labels or ())],
        "meanings": [*answer.meanings.items()],
    }
    if answer.swap:
        prompt = RowPrompt.of(job, settings)
        pair = [name for name in prompt.columns if name in prompt.swap]
        return own | {"kind": "label", "labels": [*(own["labels"] or "AB"), TIE][:3], "pair": pair}
    if isinstance(declared, Scale):
        return own | {"low": declared.low, "high": declared.high, "points": declared.candidates}
    # As text, since the order of the fields must last, and a template's JSON sorts them.
    return own | {"schema": json.dumps(declared.schema)} if isinstance(declared, Schema) else own
