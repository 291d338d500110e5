"""What `coficot run` prints."""

from collections.abc import Iterable, Iterator
from itertools import islice

from rich.console import Console
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from coficot.jobs.review_queue import ReviewRow
from coficot.jobs.rows import CANNOT_TELL, DRAW, SUGGEST
from coficot.jobs.stage_summary import Baseline, StageSummary
from coficot.jobs.summary import CostEstimate, DrawSummary, SuggestSummary, TableSummary
from coficot.plurals import counted
from coficot.report.audit_figures import LABEL_HEADER, audit_lines, label_rows
from coficot.report.display_names import ROW_STATUSES, STAGE_NAMES
from coficot.report.sanitize import sanitize
from coficot.report.terminal.tables import spending_lines

ROWS_SHOWN = 6


def show_table(summary: TableSummary, rows: Iterable[ReviewRow], console: Console) -> None:
    title = f"{summary.table}: {counted(summary.rows, 'row')}, {summary.model}"
    console.print(Rule(Text(sanitize(title), "bold"), align="left", style="dim"))
    _say(console, outcome_lines(summary))
    if summary.labels:
        console.print("", _labels(summary), sep="\n")
    if summary.stages:
        console.print("", _stages(summary), sep="\n")
    if any(stage.name == "people" and stage.tokens for stage in summary.stages):
        _say(console, ["People's rows took tokens where the model was tested on them."], "dim")
    for own in summary.doubtful_gold[:ROWS_SHOWN]:
        given, likely = _short(own.given, 40), _short(own.likely, 40)
        _say(console, [f"Row {own.row:,} is labelled {given}, but looks like {likely}."], "yellow")
    if doubtful := [row for row in islice(rows, ROWS_SHOWN) if row.review]:
        console.print("", Text("To review first", "bold"), _table(doubtful), "", sep="\n")
    _say(console, (f"note: {note}" for note in summary.notes), "yellow")
    _say(console, spending_lines(summary.paid, summary.paid_cost, summary.unconfirmed_cost))
    console.print(Text(sanitize(f"The answers are in {summary.out}")), soft_wrap=True)
    console.print(Text(sanitize(f"Review them in {summary.review_page}")), soft_wrap=True)


def outcome_lines(summary: TableSummary) -> Iterator[str]:
    """The review page says the same."""
    odd = [
        f"{count:,} {ROW_STATUSES[status]}"
        for status, count in summary.statuses.items()
        if count and status != "answered"
    ]
    among = f" Of all rows: {', '.join(odd)}." if odd else ""
    yield f"{summary.accepted:,} accepted, {summary.review:,} to review.{among}"
    if right := summary.accuracy:
        yield (
            f"Right on {right.value:.1%} of {counted(right.questions, 'gold row')} "
            f"({right.low:.1%} to {right.high:.1%})."
        )
    if summary.promise:
        yield summary.promise.statement
    else:
        yield (
            "No error rate is promised: a model can be sure and wrong. "
            "Label a --draw, and give --max-error."
        )
    yield from audit_lines(summary)


def show_estimate(estimate: CostEstimate, console: Console) -> None:
    tokens, cost = estimate.tokens, estimate.cost
    money = f", and cost {cost.value:,.3g} ({cost.low:,.3g} to {cost.high:,.3g})" if cost else ""
    lines = [
        f"Judging by {counted(estimate.sampled, 'random row')}, the {estimate.left:,} different "
        f"rows that are left of {estimate.rows:,} will take about {tokens.value:,.0f} tokens "
        f"({tokens.low:,.0f} to {tokens.high:,.0f}){money}."
        if estimate.left
        else "Every row already has its answer.",
        *(f"note: {note}" for note in estimate.notes),
        *spending_lines(estimate.paid, estimate.paid_cost, estimate.unconfirmed_cost),
        "Without --estimate, the same command goes on from here.",
    ]
    _say(console, lines)


def show_draw(draw: DrawSummary, gold: str, console: Console) -> None:
    line = (
        f"{draw.out} is the table with {counted(draw.drawn, 'random row')} numbered in `{DRAW}`. "
        f"Fill in `{gold}` on them in that order, with {CANNOT_TELL} where you cannot tell, and "
        "then run that file. For a promise, add --max-error or --min-recall."
    )
    _say(console, [*draw.notes, line])


def show_suggested(summary: SuggestSummary, gold: str, console: Console) -> None:
    line = (
        f"{summary.out} is the table with {counted(summary.suggested, 'row')} newly numbered in "
        f"`{SUGGEST}`. Fill in `{gold}` on them, and then run that file."
    )
    _say(console, [*(f"note: {note}" for note in summary.notes), line])


def _labels(summary: TableSummary) -> Table:
    table, rows = (
        Table(*LABEL_HEADER, box=None, header_style="dim", pad_edge=False),
        label_rows(summary),
    )
    for label, *figures in rows[:ROWS_SHOWN]:
        table.add_row(Text(_short(label, 30)), *figures)
    if more := len(rows[ROWS_SHOWN:]):
        table.add_row(f"and {more:,} more", style="dim")
    return table


def _stages(summary: TableSummary) -> Table:
    table = Table("stage", box=None, header_style="dim", pad_edge=False)
    is_priced = summary.paid_cost is not None
    for name in ("rows", "tokens", *["cost"] * is_priced, "right, about"):
        table.add_column(name, justify="right")

    def add(name: str, own: StageSummary | Baseline, right: float | None, style: str = "") -> None:
        cost = [f"{own.cost or 0:,.3g}"] * is_priced
        shown = "-" if right is None else f"{right:.0%}"
        table.add_row(name, f"{own.rows:,}", f"{own.tokens:,}", *cost, shown, style=style)

    for stage in summary.stages:
        add(STAGE_NAMES[stage.name], stage, stage.accuracy)
    if plain := summary.one_call_a_row:
        add("(one call a row)", plain, None, "dim")
    return table


def _table(rows: Iterable[ReviewRow]) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    table.add_column("row", justify="right")
    table.add_column("text", overflow="fold", ratio=1)
    table.add_column("answers", overflow="fold")
    table.add_column("confidence", justify="right")
    for row in rows:
        answers = [
            f"{_short(own.answer, 30)} ({own.support.removeprefix('the result, ')})"
            for own in row.candidates[:2]
        ]
        table.add_row(
            f"{row.row:,}",
            Text(_short(" | ".join(text for _, text in row.texts), 110)),
            Text("\n".join(answers) or "none"),
            "-" if row.confidence is None else f"{row.confidence:.2f}",
        )
    return table


def _short(text: str, limit: int) -> str:
    line = sanitize(" ".join(text.split()))
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def _say(console: Console, lines: Iterable[str], style: str = "") -> None:
    for line in lines:
        console.print(Text(sanitize(line), style))
