"""`Job`: the question that is asked of each row, under Python and the command line alike."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from coficot.api.result import JobResult
from coficot.api.sources import in_memory
from coficot.api.table_work import TableWork
from coficot.batch.runner import NoProgress, ProgressDisplay
from coficot.batch.store import temporary_store
from coficot.batch.worker_pool import WorkerPool
from coficot.errors import InputError
from coficot.jobs.job_file import with_saved
from coficot.jobs.settings import JobSettings, split_settings
from coficot.method.protocols import Generator
from coficot.report.terminal.run_progress import RunProgress
from coficot.solver import Settings
from coficot.solver.config_file import layered, read_config
from coficot.solver.event_loop import wait_for

PathLike = str | os.PathLike[str]


class Job:
    """Asks one question of each row of a table.

    `settings` are those of docs/settings.md, and win over the `config` file's. Replies, results
    and corrections are kept in the folder `store`, or without one for as long as this object lives.
    """

    def __init__(
        self,
        store: PathLike | None = None,
        *,
        config: PathLike | None = None,
        generator: Generator | None = None,
        progress: bool = True,
        **settings: Any,
    ) -> None:
        self._given = layered(read_config(config) if config else {}, settings)
        self._store = temporary_store() if store is None else Path(store).expanduser()
        self._generator, self._shows_progress = generator, progress
        self._idle = threading.Lock()
        self._settings({})

    def run(self, table: Any, out: PathLike | None = None, **settings: Any) -> JobResult:
        """Answer each row of a pandas, Polars or Arrow table, a list of dicts, or a path."""
        if not isinstance(table, str | os.PathLike):
            table = in_memory(table)  # On the caller's thread, to which a cursor may belong.
        try:
            return wait_for(self.arun(table, out, **settings))
        except KeyboardInterrupt:
            with self._idle:  # The store must be whole and free before the caller goes on.
                raise

    async def arun(self, table: Any, out: PathLike | None = None, **settings: Any) -> JobResult:
        """`run`, for async code."""
        if not self._idle.acquire(blocking=False):
            raise InputError("This job is already running; wait for it, or make another.")
        try:
            job, workers = self._settings(settings)
            with self._progress() as progress:
                return await TableWork.of(table, out, self._store, job, workers, progress).result()
        finally:
            self._idle.release()

    def draw(self, table: Any, rows: int, out: PathLike | None = None) -> JobResult:
        """Number random rows for a person to label. It calls no model."""
        return self.run(table, out, draw=rows)

    def suggest(self, table: Any, rows: int, out: PathLike | None = None) -> JobResult:
        """Number the rows that would teach the most, for a person to label. It calls no model."""
        return self.run(table, out, suggest=rows)

    def estimate(self, table: Any, out: PathLike | None = None) -> dict[str, Any]:
        """What the table will cost, judged by a few rows whose answers are kept."""
        return self.run(table, out, estimate=True).summary

    def _settings(self, changes: Mapping[str, Any]) -> tuple[JobSettings, WorkerPool]:
        job, others = split_settings(with_saved(layered(self._given, changes)))
        workers = WorkerPool.of(others, job.ray, job.workers)
        if (generator := self._generator) is None:
            return job, workers
        if job.ray:
            raise InputError("A `generator` lives in this process, so it cannot go with `ray`.")

        async def make_generator(settings: Settings) -> Generator:
            return generator

        return job, replace(workers, make_generator=make_generator)

    @contextmanager
    def _progress(self) -> Iterator[ProgressDisplay]:
        if not self._shows_progress:
            yield NoProgress()
            return
        with RunProgress(Console(stderr=True), "rows") as progress:
            yield progress
