"""The results of `eval`, `replay` and `steps` as tables. Empty columns are left out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from rich.console import Console
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from coficot.evaluation.statistics import Estimate
from coficot.evaluation.summary import Pair, StrategySummary, Summary, average_accuracy
from coficot.plurals import counted
from coficot.records import Label, Role, Usage
from coficot.report.display_names import ROLES
from coficot.report.sanitize import sanitize

REASONS_SHOWN = 3

Columns = Mapping[str, Callable[[StrategySummary], str]]


def show_summaries(summaries: Sequence[Summary], console: Console) -> None:
    for summary in summaries:
        seeds = f", {len(summary.seeds)} seeds" if len(summary.seeds) > 1 else ""
        questions = counted(summary.questions, "question")
        title = f"{summary.dataset}: {questions}, {summary.model}{seeds}"
        console.print(Rule(Text(sanitize(title), "bold"), align="left", style="dim"))
        for heading, columns in _sections(summary):
            rows = summary.strategies
            cells = {name: [cell(s) for s in rows.values()] for name, cell in columns.items()}
            _print_table(console, heading, [*rows], cells)
        for line in _footnotes(summary):
            console.print(Text(sanitize(line)))
    if len(summaries) > 1:
        averages = average_accuracy(summaries)
        cells = {
            summary.dataset: [_percent(summary.strategies[label].accuracy) for label in averages]
            for summary in summaries
        }
        console.print(Rule(Text("All data sets", "bold"), align="left", style="dim"))
        cells["Avg."] = [*map(_percent, averages.values())]
        _print_table(console, "Accuracy, %", [*averages], cells)


def _sections(summary: Summary) -> Iterator[tuple[str, Columns]]:
    first = next((name for name, own in summary.strategies.items() if own.finished), "")
    # Where a figure covers less than the title's questions, its table says how many.
    whole = summary.questions * len(summary.seeds)
    all_graded = all(own.graded in (0, whole) for own in summary.strategies.values())
    yield (
        "Accuracy, %, with 95% intervals",
        {
            "graded": lambda s: "" if all_graded else _count(s.graded),
            "accuracy": lambda s: _percent(s.accuracy),
            "interval": lambda s: " to ".join(map(_percent, s.interval or ())),
            f"paired with {first}": lambda s: _difference(s.differences.get(first)),
            "ceiling": lambda s: _percent(s.ceiling),
        },
    )
    yield (
        "A question's mean cost, if each ran alone",
        {
            "finished": lambda s: "" if summary.is_finished else _count(s.finished),
            "samples": lambda s: _mean(s.samples, 1),
            "written": lambda s: _mean(s.tokens),
            "read": lambda s: _mean(s.prompt_tokens),
            "calls": lambda s: _mean(s.calls, 1),
            "waves": lambda s: _mean(s.waves, 1),
            "seconds": lambda s: _mean(s.seconds.mean, 2),
            "cost": lambda s: "" if s.cost is None else f"{s.cost:.3g}",
        },
    )
    yield (
        f"Against {sanitize(first)}, on the questions that both finished",
        {
            "both finished": _paired(first, lambda pair: _count(pair.finished)),
            "won": _paired(first, lambda pair: _count(pair.won)),
            "lost": _paired(first, lambda pair: _count(pair.lost)),
            "answers differ": _paired(first, lambda pair: _count(pair.differing)),
            "written, as a ratio": _paired(first, lambda pair: _mean(pair.token_ratio or 0, 2)),
        },
    )
    if any(len(s.roles) > 1 for s in summary.strategies.values()):
        by_role = {name: partial(_role_tokens, role) for role, name in ROLES.items()}
        yield "Tokens written and read, by role", by_role
    if members := sorted({name for s in summary.strategies.values() for name in s.members}):
        by_member = {sanitize(name): partial(_member_tokens, name) for name in members}
        yield "Tokens written and read, by member", by_member
    yield (
        "Routing, %, and stop reasons",
        {
            "easy": partial(_share, "easy"),
            "medium": partial(_share, "medium"),
            "hard": partial(_share, "hard"),
            "stops": lambda s: ", ".join(f"{n:,} {why}" for why, n in s.stops.items()),
        },
    )
    yield (
        "What refinement changed: wrong to right (fixed), and right to wrong (broken)",
        {
            "answers fixed": lambda s: _count(s.answer_flips.wrong_to_right),
            "answers broken": lambda s: _count(s.answer_flips.right_to_wrong),
            "chains fixed": lambda s: _count(s.chain_flips.wrong_to_right),
            "chains broken": lambda s: _count(s.chain_flips.right_to_wrong),
        },
    )
    yield (
        "What escalation changed",
        {
            "escalated": lambda s: _count(s.escalated),
            "answers fixed": lambda s: _count(s.escalation_flips.wrong_to_right),
            "answers broken": lambda s: _count(s.escalation_flips.right_to_wrong),
        },
    )
    yield (
        "Questions",
        {
            "right": lambda s: _count(s.correct),
            "wrong": lambda s: _count(s.wrong),
            "not graded": lambda s: _count(s.ungraded),
            "no answer": lambda s: _count(s.unanswered),
            "errors": lambda s: _count(s.errors),
            "not tried": lambda s: _count(s.pending),
        },
    )
    yield (
        "Chains that cast no vote, or were cut off",
        {
            "no answer": lambda s: _count(s.unanswered_chains),
            "truncated": lambda s: _count(s.truncated_chains),
            "failed": lambda s: _count(s.failed_chains),
        },
    )


def _footnotes(summary: Summary) -> Iterator[str]:
    for note, count in summary.notes.items():
        yield f"{count:,} × {note}"
    if incomplete := sum(s.incomplete for s in summary.strategies.values()):
        yield f"A call failed in {counted(incomplete, 'result')}; the same command tries it again."
    yield from spending_lines(summary.paid, summary.paid_cost, summary.unconfirmed_cost)


def spending_lines(
    paid: Usage, cost: float | None, unconfirmed_cost: float | None
) -> Iterator[str]:
    facts = [f"{paid.total_tokens:,} tokens in {counted(paid.calls, 'call')}"]
    if cost is not None:
        facts.append(f"cost {cost:,.4g}")
    if paid.estimated_calls:
        facts.append(f"calls with estimated tokens: {paid.estimated_calls:,}")
    yield f"Paid in all, with any earlier runs: {', '.join(facts)}."
    if paid.unconfirmed_calls:
        # The first release counted such calls, but not their tokens.
        most = f", at most {paid.unconfirmed_tokens:,} more tokens" * bool(paid.unconfirmed_tokens)
        money = f", cost {unconfirmed_cost:,.4g}" if unconfirmed_cost else ""
        calls = counted(paid.unconfirmed_calls, "call")
        yield f"Lost or cancelled, and perhaps billed: {calls}{most}{money}."


def show_replay(name: str, result: Mapping[str, Any], console: Console) -> None:
    labels, rows = [*result["strategies"]], [*result["strategies"].values()]
    questions, shuffles = result["questions"], result["shuffles"]
    gaps = [_difference(Estimate(**row["difference"], questions=questions)) for row in rows[1:]]
    accuracies = {
        "accuracy": [_percent(row["accuracy"]) for row in rows],
        "interval": [" to ".join(map(_percent, row["interval"])) for row in rows],
        f"paired with {labels[0]}": ["", *gaps],
    }
    costs = {
        "samples": [_mean(row["samples"], 1) for row in rows],
        "scored": [_mean(row["scored"], 1) for row in rows],
        "written": [_mean(row["tokens"]) for row in rows],
        "read": [_mean(row["prompt_tokens"]) for row in rows],
        "waves": [_mean(row["waves"], 1) for row in rows],
        "wait": [_mean(row["wait"]) for row in rows],
        "cost": ["" if row["cost"] is None else f"{row['cost']:.3g}" for row in rows],
    }
    orders = counted(shuffles, "shuffle") if shuffles else "in the recorded order"
    console.print(Text(sanitize(f"{name}: {counted(questions, 'question')}, {orders}\n")))
    _print_table(console, "Accuracy, %, with 95% intervals", labels, accuracies)
    _print_table(console, "A question's mean cost", labels, costs)
    for note in result["notes"]:
        console.print(Text(sanitize(note)))


def show_steps(result: Mapping[str, Any], console: Console) -> None:
    rows, charged = result["rules"].values(), result["charged"]
    columns = {
        "wrong located": [_percent(row["located"]) for row in rows],
        "right passed": [_percent(row["passed"]) for row in rows],
        "F1": [_percent(row["f1"]) for row in rows],
        "95% interval": [" to ".join(map(_percent, row["interval"])) for row in rows],
    }
    heading = f"{result['solutions']:,} solutions, {result['right']:,} of them right; in %"
    _print_table(console, heading, [*result["rules"]], columns)
    console.print(
        f"The scorer took {charged['prompt_tokens']:,} prompt and "
        f"{charged['completion_tokens']:,} completion tokens.",
        highlight=False,
    )
    if result["unscored"]:
        console.print(
            f"It abstained on {counted(result['unscored'], 'solution')}, taken as passed."
        )
    for reason in result["abstentions"][:REASONS_SHOWN]:
        console.print(Text(sanitize(f"It abstained: {reason}")))


def _print_table(
    console: Console, heading: str, labels: Sequence[str], cells: Mapping[str, Sequence[str]]
) -> None:
    if not (filled := {name: column for name, column in cells.items() if any(column)}):
        return
    table = Table(box=None, header_style="dim", pad_edge=False)
    table.add_column(overflow="fold")
    for name in filled:
        header = Text(sanitize(name))
        table.add_column(header, justify="left" if name == "stops" else "right", overflow="fold")
    for label, *row in zip(labels, *filled.values(), strict=True):
        table.add_row(Text(sanitize(label)), *(cell or "-" for cell in row))
    console.print(Text(heading, "bold"), table, "", sep="\n")


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def _difference(gap: Estimate | None) -> str:
    if gap is None:
        return ""
    return f"{100 * gap.value:+.1f} ({100 * gap.low:+.1f} to {100 * gap.high:+.1f})"


def _mean(value: float, digits: int = 0) -> str:
    return f"{value:,.{digits}f}" if value else ""


def _count(count: int) -> str:
    return f"{count:,}" if count else ""


def _paired(other: str, cell: Callable[[Pair], str]) -> Callable[[StrategySummary], str]:
    return lambda strategy: cell(strategy.pairs[other]) if other in strategy.pairs else ""


def _share(label: Label, strategy: StrategySummary) -> str:
    return _percent(strategy.labels.get(label))


def _member_tokens(name: str, strategy: StrategySummary) -> str:
    used = strategy.members.get(name)
    return _mean(used.prompt_tokens + used.completion_tokens) if used else ""


def _role_tokens(role: Role, strategy: StrategySummary) -> str:
    used = strategy.roles.get(role)
    return _mean(used.prompt_tokens + used.completion_tokens) if used else ""
