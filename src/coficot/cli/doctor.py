"""`coficot doctor`."""

import json
import textwrap
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import typer

from coficot.cli.options import JsonFlag, takes_settings
from coficot.plurals import counted

if TYPE_CHECKING:
    from coficot.doctor import BackendFindings, DoctorReport

_OPTIONS = ("model", "panel", "base_url", "strategy", "max_tokens", "reasoning_effort")
_ROLES = ("orm", "prm", "judge", "escalate")
_INDENT = " " * 12
_ANSWERS = {True: "yes", False: "no", None: "unknown"}


@takes_settings(only=(*_OPTIONS, *_ROLES))
def doctor(as_json: JsonFlag = False, *, settings: dict[str, Any]) -> None:
    """Try each model and scorer with a few small calls."""
    from rich.console import Console

    from coficot.backends.retry import retries_reported
    from coficot.doctor import examine
    from coficot.jobs.settings import split_settings
    from coficot.records import Event, Waiting
    from coficot.report.sanitize import sanitize
    from coficot.solver import Solver
    from coficot.solver.event_loop import wait_for

    # Or a setting called `config` would pass for the constructor's own.
    _, settings = split_settings(settings)
    solver = Solver(**settings)
    console = Console(stderr=True, markup=False, highlight=False)

    def say(event: Event) -> None:
        if isinstance(event, Waiting):
            console.print(sanitize(event.reason), style="yellow", soft_wrap=True)

    async def examined() -> "DoctorReport":
        with retries_reported(say):
            return await examine(solver)

    with nullcontext() if as_json else console.status("Trying each backend"):
        checkup = wait_for(examined())
    solver.close()
    if as_json:
        print(json.dumps(asdict(checkup), indent=2))
    else:
        _show(checkup)
    raise typer.Exit(max(finding.exit_status for finding in checkup.backends))


def _show(checkup: "DoctorReport") -> None:
    from rich.console import Console
    from rich.text import Text

    from coficot.report.sanitize import sanitize

    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    width = max(console.width - len(_INDENT), 40)
    for finding in checkup.backends:
        place = finding.server and f"{finding.software or 'served'} at {finding.server}"
        about = ", ".join(filter(None, (finding.name, place)))
        console.print(Text.assemble((finding.role, "bold"), f"  {sanitize(about)}".rstrip()))
        for label, text, style in _rows(finding):
            lines = textwrap.wrap(sanitize(text), width, break_on_hyphens=False)
            head = f"  {label}".ljust(len(_INDENT))
            console.print(Text.assemble((head, style), f"\n{_INDENT}".join(lines)))
        console.print()
    console.print(_spent(checkup))


def _rows(finding: "BackendFindings") -> Iterator[tuple[str, str, str]]:
    """Each row's label, its text and the label's colour."""
    for feature, support in finding.supports.items():
        answer = f"{_ANSWERS[support.works]}: {support.detail}"
        yield feature, answer, "green" if support.works else ""
    for solution, scores in finding.scores.items():
        yield solution, "  ".join("none" if s is None else f"{s:.2f}" for s in scores), ""
    for note in finding.notes:
        yield "note", note, "dim"
    for warning in finding.warnings:
        yield "warning", warning, "yellow"
    if finding.error:
        yield "error", finding.error, "red"


def _spent(checkup: "DoctorReport") -> str:
    usage = checkup.usage
    about = "about " * bool(usage.estimated_calls)
    money = "" if checkup.cost is None else f", costing {checkup.cost:.6f}"
    lost = f" Replies lost, and perhaps billed: {usage.unconfirmed_calls}."
    return (
        f"Spent {about}{usage.prompt_tokens:,} prompt and {usage.completion_tokens:,} completion "
        f"tokens in {counted(usage.calls, 'call')}{money}." + lost * bool(usage.unconfirmed_calls)
    )
