"""The public `Solver`: one question at a time, or many through a job."""

import os
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from coficot import solver
from coficot.errors import InputError
from coficot.jobs.job_file import with_saved
from coficot.jobs.prompt import one_question
from coficot.jobs.settings import JobSettings, split_settings
from coficot.records import Listener, Task, Trace
from coficot.solver.config_file import layered, read_config
from coficot.solver.event_loop import in_background, wait_for
from coficot.solver.settings import load_code
from coficot.solver.solver import models_of, settings_of

if TYPE_CHECKING:  # One question should not wait for all that a table needs.
    from coficot.batch.worker_pool import WorkerPool
    from coficot.jobs.stream import Stream

Item = str | Task | Mapping[str, Any]


class Solver(solver.Solver):
    """Answers questions with one model. Threads and event loops may share it.

    `settings` are those of docs/settings.md, and win over the `config` file's. No model is loaded
    or reached until the first question.
    """

    def __init__(
        self,
        *,
        config: str | os.PathLike[str] | None = None,
        generator: Any = None,
        **settings: Any,
    ) -> None:
        named = {n: v for n, v in settings.items() if v is not None or n not in _MAY_BE_NONE}
        given = layered(read_config(config) if config else {}, named)
        job, others = split_settings(with_saved(given))
        self._job = {name: getattr(job, name) for name in job.model_fields_set}
        super().__init__(generator=generator, **others)

    async def asolve(
        self, question: str | Task, *, listener: Listener | None = None, **settings: Any
    ) -> Trace:
        """`solve`, for async code. Cancelling it cancels its calls."""
        job, others = split_settings({**self._job, **settings})
        asked = one_question(question, job, settings_of(self))
        return await super().asolve(asked, listener=listener, **others)

    def solve_many(
        self, questions: Iterable[Item], *, listener: Listener | None = None, **settings: Any
    ) -> Iterator[Trace]:
        """Answer questions, or rows under a `prompt`, side by side. Traces come in their order."""
        job, workers = self._for_many(questions, listener, settings)
        if _needs_all_rows(job):
            return (trace for trace in wait_for(_as_table(job, workers, list(questions))))
        return _in_order(_stream(job, workers), questions)

    async def asolve_many(
        self,
        questions: Iterable[Item] | AsyncIterable[Item],
        *,
        listener: Listener | None = None,
        **settings: Any,
    ) -> AsyncGenerator[Trace, None]:
        """`solve_many`, for `async for`."""
        job, workers = self._for_many(questions, listener, settings)
        if _needs_all_rows(job):
            for trace in await _as_table(job, workers, [own async for own in _each(questions)]):
                yield trace
            return
        stream = _stream(job, workers)
        try:
            async for item in _each(questions):
                await stream.add(item)
                if stream.is_full:
                    yield await stream.next()
        except Exception:
            while stream:
                yield await stream.next()  # They are paid for.
            raise
        else:
            while stream:
                yield await stream.next()
        finally:
            await stream.aclose()

    def _for_many(
        self, items: object, listener: Listener | None, changes: Mapping[str, Any]
    ) -> tuple[JobSettings, "WorkerPool"]:
        from coficot.batch.worker_pool import WorkerPool

        # A string would be asked letter by letter, and a data frame column by column.
        if isinstance(items, str | bytes | Mapping) or hasattr(items, "columns"):
            raise InputError(
                f"`solve_many` takes a list of questions or rows, not a {type(items).__name__}; "
                "for a data frame, use `coficot.Job`."
            )
        job, others = split_settings({**self._job, **changes})
        if job.draw or job.suggest or job.estimate or job.ray:
            raise InputError("`solve_many` only answers, in this process; use `coficot.Job`.")
        settings = settings_of(self).override(load_code(others))
        return job, WorkerPool([settings], models=models_of(self), listener=listener)


_MAY_BE_NONE = ("orm", "prm", "extract")
"""`None` for one of these leaves the config's."""


def _needs_all_rows(job: JobSettings) -> bool:
    """As gold answers do, to teach or to audit."""
    return bool(job.model_fields_set - {"prompt", "cap_tokens", "cap_money"})


def _stream(job: JobSettings, workers: "WorkerPool") -> "Stream":
    from coficot.jobs.stream import Stream

    return Stream(job, workers)


def _in_order(stream: "Stream", items: Iterable[Item]) -> Generator[Trace, None, None]:
    """`items` is read on the caller's thread, since a database's cursor may belong to it."""
    try:
        for item in items:
            wait_for(stream.add(item))
            if stream.is_full:
                yield wait_for(stream.next())
    except Exception:
        while stream:
            yield wait_for(stream.next())  # They are paid for.
        raise
    else:
        while stream:
            yield wait_for(stream.next())
    finally:
        # It waits for nothing, as a generator may be collected on any thread, or at exit.
        in_background(stream.aclose())


async def _as_table(job: JobSettings, workers: "WorkerPool", rows: list[Item]) -> list[Trace]:
    from coficot.api.table_work import TableWork
    from coficot.batch.runner import NoProgress
    from coficot.batch.store import temporary_store
    from coficot.jobs.stages import answer_table
    from coficot.jobs.stream import as_repeat, as_trace

    if not job.prompt:
        raise InputError(f"`{min(job.model_fields_set)}` needs rows, and a `prompt` for them.")
    if not rows:
        return []
    async with TableWork.of(
        rows, None, temporary_store(), job, workers, NoProgress()
    ).start() as run:
        promise = (await answer_table(run)).promise
        if run.asker.runner.stopped:
            raise run.asker.runner.stopped
        notes, paid, traces = (*run.notes, *([promise.statement] if promise else ())), set(), []
        for row, own in zip(run.table.rows, run.predictions, strict=True):
            trace = as_trace(row, own, run.asker.trace(own.trace_key), run.settings)
            trace = replace(trace, notes=(*trace.notes, *notes))
            traces.append(as_repeat(trace) if row.key in paid else trace)
            paid.add(row.key)
        return traces


async def _each(items: Iterable[Item] | AsyncIterable[Item]) -> AsyncGenerator[Item, None]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item
