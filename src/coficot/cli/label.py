"""`coficot label`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from coficot.cli.options import JOB_FLAGS, flag, takes_settings


@takes_settings(JOB_FLAGS.keys() - {"draw", "suggest", "estimate"})
def label(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table, as for `run`.")],
    out: Annotated[Path, flag("out", "FILE", "The table with its answers. Run again, it resumes.")],
    store: Annotated[
        Path | None, flag("store", "DIR", "Where decisions are kept (beside --out).")
    ] = None,
    port: Annotated[int, flag("port", "N", "Of the page. 0 takes any that is free.")] = 0,
    host: Annotated[
        str, flag("host", "ADDRESS", "Any but this machine's sends the rows unencrypted.")
    ] = "127.0.0.1",
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the address as JSON, for programs.")
    ] = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Label a table in the browser: teach, audit until a promise holds, and review."""
    import asyncio
    import json

    from coficot.api.job_files import JobFiles
    from coficot.api.table_work import TableWork
    from coficot.batch.runner import NoProgress
    from coficot.batch.worker_pool import WorkerPool
    from coficot.jobs.job_file import with_saved
    from coficot.jobs.settings import split_settings
    from coficot.labelling.server import serve

    def announce(address: str) -> None:
        text = f"Open {address}\nEvery decision is saved as you make it. Ctrl-C stops."
        print(json.dumps({"url": address}) if as_json else text, flush=True)

    job, others = split_settings(with_saved(settings))
    workers = WorkerPool.of(others, job.ray, job.workers)
    work = TableWork.of(file, out, store or JobFiles(file, out).store, job, workers, NoProgress())
    asyncio.run(serve(work, host, port, announce))
