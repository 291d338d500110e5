"""`coficot report`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from coficot.errors import InputError


def report(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="DIR|TRACE.json",
            help="The --out directory of `coficot eval`, or the output of `coficot solve --json`.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            help="Where to write it; a trace's page goes beside it. [default: DIR/report.html]",
        ),
    ] = None,
) -> None:
    """Write a run, or one trace, as an offline HTML file.

    Its path is printed. A run of several data sets gets a file for each.
    """
    is_file = os.access(source, os.F_OK) and not source.is_dir()
    (_report_trace if is_file else _report_runs)(source, out)


def _report_runs(directory: Path, out: Path | None) -> None:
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


def _report_trace(file: Path, out: Path | None) -> None:
    from coficot.report.html.page import write_trace
    from coficot.report.trace_file import read_trace

    trace, path = read_trace(file), out or file.with_suffix(".html")
    if path.resolve() == file.resolve():
        raise InputError(f"The page would replace {file}; choose another --out.")
    write_trace(trace, path)
    typer.echo(typer.format_filename(path))
