"""A trace, for a person at a terminal. The answer comes last, where the eye is."""

import json
from collections import Counter
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from coficot.plurals import counted
from coficot.records import FREE, Chain, Label, QueryResult, Round, Trace, Triage, Usage
from coficot.report.display_names import CONFIDENCE_OF, ROLES
from coficot.report.explanations import answer_of, caveats, stop_reason
from coficot.report.sanitize import sanitize

MOST_VOTES = 8
MOST_ROWS = 10
_COLOURS: dict[Label | None, str] = {
    "easy": "green",
    "medium": "yellow",
    "hard": "red",
    None: "dim",
}


def show_trace(trace: Trace, console: Console) -> None:
    for part in _parts(trace):
        console.print(part)


def _parts(trace: Trace) -> Iterator[RenderableType]:
    yield _heading("Question")
    yield _text(trace.question)
    for finished in trace.rounds:
        escalated = trace.escalated and finished is trace.rounds[-1]
        title = f"Round {finished.number}: refinement" if finished.number else "Round 0: samples"
        yield _heading("The stronger model" if escalated else title)
        for chain in trace.chains:
            if chain.origin and chain.id.startswith(f"{finished.number}."):
                yield from _refinement(chain, trace, kept=chain.id in finished.pool)
        yield _votes(finished, trace)
        if finished.triage:
            yield from ("", _signals(finished.triage))
    if trace.best:
        by = f", by {sanitize(trace.best.source)}" if trace.best.source else ""
        yield _heading(f"Best chain: {trace.best.id}{by}")
        if trace.best.thinking:
            yield Text("It thought first; --json shows what.", "dim")
        yield _text(trace.best.text)
    if trace.fields:
        yield from (_heading("Fields"), _fields(trace))
    if trace.result:
        yield from (_heading("Rows"), _rows(trace.result))
    if trace.members:
        yield from (_heading("Panel"), _members(trace))
    yield _heading("Usage")
    yield _usage(trace)
    yield _heading("Result")
    yield from (_text(f"Note: {note}", "dim") for note in trace.notes)
    yield from _result(trace)


def _refinement(child: Chain, trace: Trace, kept: bool) -> Iterator[RenderableType]:
    assert child.origin
    parent, frozen = trace.chain(child.origin.parent), child.origin.kept
    fate = "joins the pool" if kept else "dropped"
    yield _text(f"{_summary(parent)}  →  {_summary(child)}, {fate}", "bold")
    rows = _table()
    rows.add_column(style="dim", no_wrap=True)
    rows.add_column(overflow="fold")
    if frozen:
        rows.add_row("kept", _text("".join(step.text for step in child.steps[:frozen]), "dim"))
    if child.origin.rejected:
        rejected = parent.steps[frozen]
        rows.add_row(f"rejected {rejected.score or 0:.2f}", _text(rejected.text, "red"))
    if child.origin.feedback:
        rows.add_row("feedback", _text(child.origin.feedback, "italic"))
    rows.add_row("new", _text("".join(step.text for step in child.steps[frozen:]), "green"))
    yield from (rows, "")


def _summary(chain: Chain) -> str:
    score = "" if chain.score is None else f", score {chain.score:.2f}"
    return f"{chain.id} ({answer_of(chain)}{score})"


def _votes(finished: Round, trace: Trace) -> Table:
    table = _table("answer", "chains", "weight", "")
    for vote in finished.votes[:MOST_VOTES]:
        bar = "█" * max(round(20 * vote.weight / (finished.votes[0].weight or 1)), 1)
        colour = "cyan" if vote is finished.votes[0] else "dim"
        table.add_row(
            _text(vote.answer), str(len(vote.chains)), f"{vote.weight:.2f}", Text(bar, colour)
        )
    if rest := finished.votes[MOST_VOTES:]:
        table.add_row(f"{len(rest)} others", str(sum(len(v.chains) for v in rest)), style="dim")
    silent = (chain for chain in map(trace.chain, finished.pool) if not chain.answer)
    for why, count in Counter(map(answer_of, silent)).items():
        table.add_row(why, str(count), style="dim")
    return table


def _fields(trace: Trace) -> Table:
    has_evidence = any(own.evidence for own in trace.fields)
    table = _table("field", "value", "confidence", "runner-up", *["evidence"] * has_evidence)
    for own in trace.fields:
        sure = "" if own.confidence is None else f"{min(own.confidence, 0.99):.0%}"
        value, other = (json.dumps(v, ensure_ascii=False) for v in (own.value, own.runner_up))
        cells = own.path, value, sure if own.voted else "not voted", other.removeprefix("null")
        evidence = [" … ".join(found.text for found in own.evidence)] * has_evidence
        table.add_row(*map(_text, (*cells, *evidence)))
    return table


def _rows(result: QueryResult) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for column in result.columns:
        table.add_column(_text(column))
    for row in result.rows[:MOST_ROWS]:
        table.add_row(*(_text("NULL" if cell is None else f"{cell!s:.200}") for cell in row))
    if len(result.rows) > MOST_ROWS or not result.is_whole:
        table.add_row(Text("and more", "dim"))
    return table


def _members(trace: Trace) -> Table:
    priced = trace.cost is not None
    table = _table("member", "chains", "with the answer", "prompt", "completion", "cost" * priced)
    winners = trace.votes[0].chains if trace.votes else ()
    for member in trace.members:
        own = [chain.id for chain in trace.chains if chain.source == member.name]
        used = trace.usage.members.get(member.name, FREE)
        agreeing = sum(chain_id in winners for chain_id in own)
        counts = (len(own), agreeing, used.prompt_tokens, used.completion_tokens)
        table.add_row(
            _text(member.name + " (left out)" * member.left_out),
            *(f"{count:,}" for count in counts),
            "" if member.cost is None else f"{member.cost:.4g}",
        )
    return table


def _signals(triage: Triage) -> Table:
    steps = triage.predicted_steps
    table = _table()
    for name, signal, label in (
        (
            "confidence",
            f"{triage.confidence:.2f} (entropy {triage.entropy:.2f})",
            triage.confidence_label,
        ),
        (
            "reliability",
            f"z = {triage.z_score:+.2f} (majority {triage.majority_share:.0%})",
            triage.reliability_label,
        ),
        (
            "complexity",
            f"{counted(steps, 'step')} predicted" if steps else "",
            triage.complexity_label,
        ),
        ("triage", "", triage.label),
    ):
        style = "bold" if name == "triage" else ""
        table.add_row(name, signal, Text(label or "abstains", _COLOURS[label]), style=style)
    return table


def _usage(trace: Trace) -> Table:
    def cells(usage: Usage) -> list[str]:
        counts = (usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens)
        return [f"{count:,}" for count in (*counts, usage.calls, usage.waves)]

    table = _table("role", "prompt", "cached", "completion", "calls", "waves")
    for role, usage in trace.usage.roles.items():
        table.add_row(ROLES[role], *cells(usage))
    table.add_row("total", *cells(trace.usage), style="bold")
    return table


def _result(trace: Trace) -> Iterator[Text]:
    usage = trace.usage
    facts = [f"{usage.total_tokens:,} tokens", f"{trace.seconds:.1f} s"]
    if trace.cost is not None:
        facts.append(f"cost {trace.cost:.4g}")
    if usage.thinking_tokens:
        facts.append(f"{usage.thinking_tokens:,} of the tokens were thinking")
    if usage.estimated_calls:
        facts.append(f"calls with estimated tokens: {usage.estimated_calls}")
    if usage.unconfirmed_calls:
        facts.append(f"calls lost or cancelled, and perhaps billed: {usage.unconfirmed_calls}")
    yield Text(f"Stopped: {stop_reason(trace)}.")
    yield Text(f"Spent: {', '.join(facts)}.")
    if trace.confidence is not None:
        chance = min(trace.confidence, 0.99) if trace.confidence < 1 else 1
        yield Text(f"Confidence: {chance:.0%} {CONFIDENCE_OF[trace.confidence_of]}.")
    yield from (_text(f"{label}: {text}", "yellow") for label, text in caveats(trace))
    if trace.answer is None:
        yield Text("No answer: no chain gave one.", "bold red")
    else:
        yield _text(f"Answer: {trace.answer}", "bold green")


def _table(*headers: str) -> Table:
    table = Table(box=None, show_header=bool(headers), header_style="dim", pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="right" if index and header else "left", overflow="fold")
    return table


def _heading(title: str) -> Rule:
    return Rule(Text(title, "bold"), align="left", style="dim")


def _text(text: str, style: str = "") -> Text:
    return Text(sanitize(text.strip()), style)
