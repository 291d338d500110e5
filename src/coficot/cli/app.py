"""The table of commands."""

from typing import Annotated

import typer

from coficot.cli.calibrate import calibrate
from coficot.cli.doctor import doctor
from coficot.cli.evaluate import evaluate
from coficot.cli.help import GroupedCommand
from coficot.cli.label import label
from coficot.cli.replay import replay
from coficot.cli.report import report
from coficot.cli.run import run
from coficot.cli.serve import serve
from coficot.cli.solve import solve
from coficot.cli.steps import steps

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("run", cls=GroupedCommand)(run)
app.command("label", cls=GroupedCommand)(label)
app.command("solve", cls=GroupedCommand)(solve)
app.command("serve", cls=GroupedCommand)(serve)
app.command("eval", cls=GroupedCommand)(evaluate)
app.command("replay", cls=GroupedCommand)(replay)
app.command("report", cls=GroupedCommand)(report)
app.command("calibrate", cls=GroupedCommand)(calibrate)
app.command("steps", cls=GroupedCommand)(steps)
app.command("doctor", cls=GroupedCommand)(doctor)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"coficot {version('coficot')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print it and exit."
        ),
    ] = False,
) -> None:
    """Label a table or answer a question with few model calls, and know which answers to trust."""
