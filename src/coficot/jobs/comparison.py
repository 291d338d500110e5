"""Two versions of a job on the same rows: this run, and the table that an earlier one wrote."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from coficot.errors import InputError
from coficot.evaluation.statistics import Estimate, paired_difference
from coficot.jobs.prompt import RowPrompt, cell_text, find_column
from coficot.jobs.rows import JobRow, Source
from coficot.jobs.run import JobRun
from coficot.tables import quote

NO_ANSWER = "(no answer)"
"""As the runner-up of a gold row, which is otherwise the job's own answer where that differs."""
SHOWN_CHANGES = 1000


@dataclass(frozen=True, slots=True)
class Earlier:
    answer: str | None
    tokens: float
    cost: float | None


@dataclass(frozen=True, slots=True)
class Change:
    row: int
    before: str | None
    after: str | None
    gold: str | None


@dataclass(frozen=True, slots=True)
class Comparison:
    """Each difference is this run's figure less the earlier one's."""

    rows: int
    """That both have."""
    accuracy: Estimate | None
    """Paired, on the graded rows."""
    fixed: int
    broken: int
    tokens: float
    cost: float | None
    """Like `tokens`, for the mean row."""
    changed: int
    changes: Sequence[Change]
    """The first of them."""


def read_earlier(source: Source, prompt: RowPrompt, prefix: str) -> dict[str, Earlier]:
    """By `content_id`. It is the job's own answers that are compared, and not people's."""
    found, answer = {}, f"{prefix}answer"
    for row in source.read([*prompt.columns], all_cells=True):
        with suppress(InputError, ValueError):  # Such a row failed then, too.
            own = {
                name: cell_text(row, prefix + name)
                for name in ("answer", "status", "runner_up", "tokens", "cost")
            }
            said = (own["status"] == "reviewed" and own["runner_up"]) or own["answer"]
            found[JobRow(0, texts=prompt.texts(row)).content_id] = Earlier(
                None if said == NO_ANSWER else said,
                float(own["tokens"] or 0),
                None if own["cost"] is None else float(own["cost"]),
            )
    if missing := [n for n in (answer, *prompt.columns) if not find_column([*source.columns], n)]:
        raise InputError(
            f"{source.name} has no column named {quote(missing[0])}; --baseline takes the table "
            "that an earlier run wrote."
        )
    return found


async def compare(
    run: JobRun, earlier: Mapping[str, Earlier], right: Mapping[int, bool]
) -> Comparison:
    """`right` grades this run's answers, by index."""
    gains, changes, costs = [], list[Change](), []
    rows = changed = 0
    tokens = 0.0
    for row in run.table.askable_rows():
        if (old := earlier.get(row.content_id)) is None:
            continue
        new, grader, before = run.predictions[row.index], run.grader(row), old.answer
        if before and before.startswith("'") and not await grader.agree(before, new.answer):
            before = before[1:]  # A CSV file guards so against a formula.
        rows, tokens = rows + 1, tokens + (new.tokens or 0) - old.tokens
        if new.cost is not None and old.cost is not None:
            costs.append(new.cost - old.cost)
        if row.gold and row.index in right:
            gains.append(right[row.index] - await grader.is_right(before, row.gold))
        if before != new.answer and not await grader.agree(before, new.answer):
            changed += 1
            if len(changes) < SHOWN_CHANGES:
                gold = row.gold.text if row.gold else None
                changes.append(Change(row.index + 1, before, new.answer, gold))
    return Comparison(
        rows,
        paired_difference(gains),
        gains.count(1),
        gains.count(-1),
        tokens / max(rows, 1),
        sum(costs) / len(costs) if costs else None,
        changed,
        changes,
    )
