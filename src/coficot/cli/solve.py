"""`coficot solve`."""

import sys
from typing import Annotated, Any

import typer

from coficot.cli.options import JsonFlag, takes_settings
from coficot.errors import InputError


@takes_settings()
def solve(
    question: Annotated[
        str | None,
        typer.Argument(metavar="QUESTION", help="Read from standard input if absent or `-`."),
    ] = None,
    as_json: JsonFlag = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Answer one question, and show how and at what cost."""
    from rich.console import Console

    from coficot.api.solver import Solver
    from coficot.jobs.settings import split_settings
    from coficot.report.terminal.progress import LiveProgress
    from coficot.report.terminal.trace import show_trace
    from coficot.solver.solver import models_of, settings_of

    job, _ = split_settings(settings)
    for name in job.given_besides("prompt"):
        print(f"note: `{name}` is for `coficot run`, and does nothing here.", file=sys.stderr)
    text = _standard_input() if question is None or question == "-" else question
    solver = Solver(**settings)
    if warning := models_of(solver).price_warning(settings_of(solver)):
        print(f"note: {warning}", file=sys.stderr)
    with LiveProgress(Console(stderr=True), quiet=as_json) as progress:
        trace = solver.solve(text, listener=progress)
    solver.close()
    if as_json:
        sys.stdout.buffer.write(f"{trace.to_json(indent=2)}\n".encode())
    else:
        show_trace(trace, Console())


def _standard_input() -> str:
    from coficot.solver.task_validation import LONGEST_CONVERSATION

    if sys.stdin is None or sys.stdin.isatty():
        raise InputError('Give a question, as in: coficot solve "What is 17% of 240?"')
    with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as stream:
        try:
            return stream.read(LONGEST_CONVERSATION + 1024)
        except UnicodeDecodeError:
            raise InputError("Standard input is not UTF-8 text; save it as UTF-8.") from None
