"""`coficot run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from coficot.cli.options import JOB_FLAGS, JsonFlag, flag, takes_settings


@takes_settings(JOB_FLAGS)
def run(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="CSV, TSV, JSON Lines, JSON, Excel or Parquet.")
    ],
    out: Annotated[Path, flag("out", "FILE", "The table with its answers. Run again, it resumes.")],
    store: Annotated[
        Path | None, flag("store", "DIR", "Where replies are kept (beside --out).")
    ] = None,
    as_json: JsonFlag = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Answer each row of a table, and say which answers to review."""
    import asyncio
    import json

    from rich.console import Console

    from coficot.api.job import Job
    from coficot.jobs.settings import split_settings
    from coficot.jobs.summary import CostEstimate, DrawSummary, SuggestSummary
    from coficot.report.terminal.table_run import (
        show_draw,
        show_estimate,
        show_suggested,
        show_table,
    )

    split_settings(settings)  # Or a setting called `config` would pass for the constructor's own.
    result = asyncio.run(Job(store, **settings).arun(file, out))
    if as_json:
        print(json.dumps(result.summary, indent=2))
    elif isinstance(result.figures, DrawSummary):
        show_draw(result.figures, settings["gold"], Console())
    elif isinstance(result.figures, SuggestSummary):
        show_suggested(result.figures, settings["gold"], Console())
    elif isinstance(result.figures, CostEstimate):
        show_estimate(result.figures, Console())
    else:
        show_table(result.figures, result.review.rows if result.review else (), Console())
    if result.error:
        raise result.error
