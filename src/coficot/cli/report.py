"""`coficot report`."""

from pathlib import Path
from typing import Annotated

import typer

from coficot.errors import InputError


def report(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="The --out directory of `coficot eval`.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Where to write it. [default: DIR/report.html]"),
    ] = None,
) -> None:
    """Write a run's figures and traces as one offline HTML file, and print its path.

    A run of several data sets gets a file for each.
    """
    from rich.console import Console

    from coficot.evaluation.run_directories import runs_in
    from coficot.evaluation.store import open_run
    from coficot.report.html.page import write

    runs = runs_in(directory)
    if out and len(runs) > 1:
        raise InputError(
            f"{directory} holds {len(runs)} data sets, and --out names one file; leave it out, "
            f"or give one data set's folder, such as {runs[0]}."
        )
    for folder in runs:
        path = out or folder / "report.html"
        with open_run(folder) as run, Console(stderr=True).status("Writing the report"):
            write(run, path)
        typer.echo(typer.format_filename(path))
