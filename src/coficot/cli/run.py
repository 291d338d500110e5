"""`coficot run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from coficot.cli import batch_options
from coficot.cli.options import JsonFlag, flag, takes_settings
from coficot.errors import InputError


@takes_settings()
def run(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="CSV, TSV, JSON Lines, JSON, Excel or Parquet.")
    ],
    out: Annotated[Path, flag("out", "FILE", "The table with its answers. Run again, it resumes.")],
    prompt: Annotated[
        str | None, flag("prompt", "TEXT", "Each row's question, with {column} for a cell.")
    ] = None,
    swap: Annotated[
        str | None, flag("swap", "A,B", "Two columns of replies to judge, in both orders.")
    ] = None,
    gold: Annotated[
        str | None, flag("gold", "COLUMN", "Holds the right answer, on a random part of the rows.")
    ] = None,
    max_error: Annotated[
        float | None,
        flag("max-error", "SHARE", "Accept only rows of which at most this share is wrong."),
    ] = None,
    draw: Annotated[
        int | None, flag("draw", "N", "Only copy the table with N random rows marked, to label.")
    ] = None,
    reference_rows: Annotated[
        int | None,
        flag("reference-rows", "N", "With no gold, the rows that --escalate checks (400 at 0.05)."),
    ] = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Only answer 30 random rows, and estimate the cost.")
    ] = False,
    corrections: Annotated[
        Path | None, flag("corrections", "FILE", "What the review page saved.")
    ] = None,
    prefix: Annotated[str, flag("prefix", "TEXT", "Of the new columns' names.")] = "coficot_",
    store: Annotated[
        Path | None, flag("store", "DIR", "Where replies are kept (beside --out).")
    ] = None,
    cap_tokens: batch_options.CapTokens = None,
    cap_money: batch_options.CapMoney = None,
    ray: batch_options.RayAddress = None,
    workers: batch_options.Workers = None,
    as_json: JsonFlag = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Answer each row of a table, and say which answers to review."""
    import asyncio
    import json
    from dataclasses import asdict

    from rich.console import Console

    from coficot.batch.spending_cap import SpendingCap
    from coficot.batch.worker_pool import WorkerPool
    from coficot.cli.run_progress import RunProgress
    from coficot.labelling.cost_estimate import estimate_cost
    from coficot.labelling.paths import RunPaths
    from coficot.labelling.random_rows import draw_rows
    from coficot.labelling.summary import CostEstimate, TableResult
    from coficot.labelling.table_run import start_table_run
    from coficot.report.html.review import write_review
    from coficot.report.terminal.table_run import show_draw, show_estimate, show_table_result

    flags = {"prompt": prompt, "swap": swap, "gold": gold, "max_error": max_error}
    settings |= {name: value for name, value in flags.items() if value is not None}
    pool = WorkerPool.of(settings, ray, workers)
    chosen, paths = pool.settings[0], RunPaths(file, out, store, corrections)
    if reference_rows is not None and (
        reference_rows < 1 or chosen.table.gold or not chosen.table.max_error
    ):
        raise InputError("--reference-rows takes 1 or more, with --max-error and without --gold.")
    if draw is not None:
        drawn = asyncio.run(draw_rows(paths, chosen, draw))
        if as_json:
            print(json.dumps({"format": 1, "out": str(out), "drawn": drawn}, indent=2))
        else:
            show_draw(out, drawn, chosen.table.gold or "", Console())
        return

    async def work(progress: RunProgress) -> TableResult | CostEstimate:
        cap = SpendingCap(cap_tokens, cap_money)
        async with start_table_run(paths, pool, cap, progress, prefix) as started:
            return await (estimate_cost(started) if estimate else started.finish(reference_rows))

    with RunProgress(Console(stderr=True), "rows") as progress:
        result = asyncio.run(work(progress))
    if isinstance(result, TableResult):
        write_review(result, paths, chosen)
    if as_json:
        shown = result.summary if isinstance(result, TableResult) else result
        print(json.dumps(asdict(shown), indent=2))
    elif isinstance(result, TableResult):
        show_table_result(result, Console())
    else:
        show_estimate(result, Console())
    if isinstance(result, TableResult) and result.error:
        raise result.error
