"""One command on one table: reading it, opening its store, and giving it back with new columns."""

import os
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from coficot.api.job_files import JobFiles
from coficot.api.result import JobResult
from coficot.api.sources import Cells, DictsSource, FileSource, FrameSource, Types, in_memory
from coficot.batch.database import has_store
from coficot.batch.runner import ProgressDisplay
from coficot.batch.spending_cap import SpendingCap
from coficot.batch.store import Store, open_store, temporary_store
from coficot.batch.worker_pool import WorkerPool
from coficot.errors import InputError
from coficot.jobs.asking import start_asker
from coficot.jobs.audit import Audit, check_audit, check_recall
from coficot.jobs.chances import chances_before_asking
from coficot.jobs.columns import OutputColumns
from coficot.jobs.comparison import Earlier, read_earlier
from coficot.jobs.corrections import Corrections, read_corrections
from coficot.jobs.draw import TableDraw, before_labelling
from coficot.jobs.estimate import estimate_cost
from coficot.jobs.last_answers import LastAnswers, NoModel
from coficot.jobs.page_state import Labels, PageState, described_labels
from coficot.jobs.prompt import RowPrompt, find_column
from coficot.jobs.rows import DRAW, DRAWN_FROM, SUGGEST, JobTable, read_examples, read_rows
from coficot.jobs.run import JobRun
from coficot.jobs.settings import JobSettings
from coficot.jobs.stages import conclude, run_stages
from coficot.jobs.suggesting import suggest_rows
from coficot.jobs.summary import DrawSummary, SuggestSummary, summarize
from coficot.jobs.teaching import Teaching
from coficot.report.html.review import ReviewPage
from coficot.solver import Settings
from coficot.tables.writing import write_table


@dataclass
class TableWork:
    job: JobSettings
    workers: WorkerPool
    progress: ProgressDisplay
    source: FileSource | DictsSource | FrameSource
    files: JobFiles | None
    """For a table that came as a path."""
    store: Path | Store
    """A folder, or a temporary store that is open."""
    given_labels: Labels = field(default_factory=dict)
    """Before the labelling page's changes."""

    @classmethod
    def of(
        cls,
        table: Any,
        out: str | os.PathLike[str] | None,
        store: Path | Store,
        job: JobSettings,
        workers: WorkerPool,
        progress: ProgressDisplay,
    ) -> Self:
        if not isinstance(table, str | os.PathLike):
            if out is not None:
                raise InputError("`out` goes with a path; save the result's `table` yourself.")
            return cls(job, workers, progress, in_memory(table), None, store)
        path, folder = Path(table), store if isinstance(store, Path) else None
        if out is None:
            if folder is None:
                raise InputError("A file's answers need a place; give `out`, or the job a `store`.")
            out = folder / (f"{path.name}.jsonl" if path.is_dir() else path.name)
        (files := JobFiles(path, Path(out), folder)).check()
        return cls(job, workers, progress, FileSource(path, job, files.out), files, files.store)

    @property
    def settings(self) -> Settings:
        return self.workers.settings[0]

    async def result(self) -> JobResult:
        if self.job.draw:
            return await self._draw(self.job.draw)
        if self.job.suggest:
            return await self._suggest(self.job.suggest)
        baseline = self.baseline()
        async with self.start() as run:
            if self.job.estimate:
                return JobResult(None, await estimate_cost(run))
            await run_stages(run)
            if self.files:
                LastAnswers.save(run)
            return self.finish(run, await conclude(run, baseline))

    @asynccontextmanager
    async def start(self) -> AsyncIterator[JobRun]:
        """Checks all that can be checked, and pays nothing."""
        async with self.open() as run:
            check_audit(run.table, run.job, run.settings)
            PageState(run.asker.store).mark_taught(run.table, run.corrections)
            async with self.with_model(run):
                yield run

    @asynccontextmanager
    async def open(self, for_page: bool = False) -> AsyncIterator[JobRun]:
        """The table and its store, with what was done on the labelling page, and no model yet."""
        job, files = self.job, self.files
        SpendingCap(job.cap_tokens, job.cap_money).check(self.settings)
        if job.batch and not isinstance(self.store, Path):
            raise InputError("A batch outlives its process, so `batch` needs a `Job(store=DIR)`.")
        paths = [*(files.saved_corrections() if files else ()), *job.corrections]
        saved = [(path, read_corrections(path)) for path in paths]
        with ExitStack() as stack:
            # A new store is made only once the table is known to be sound.
            store = self._open_store(stack, may_make=False)
            is_labelled = self._take_pages_labels(store) or for_page
            table = await self._read(is_labelled or job.examples is not None or bool(job.job))
            OutputColumns(job.prefix, settings := self.settings).check(self.source.columns)
            if not is_labelled:
                check_audit(table, job, settings)
            store = store or self._open_store(stack, may_make=True)
            assert store
            corrections = Corrections(store, job, settings, table)
            if corrections.is_new:
                self.progress.note("The question changed, so its rows are answered anew.")
            notes = [*table.notes, *(n for own in saved for n in corrections.take_in(*own))]
            notes += corrections.carry_over(job.keep_corrections)
            if is_labelled:
                job = await PageState(store).lay_over(table, corrections, job, settings, for_page)
            asker = NoModel(store, settings)
            run = JobRun(job, settings, table, corrections, asker, notes, self.progress)
            run.folder = self.store if isinstance(self.store, Path) else None
            yield run

    @asynccontextmanager
    async def with_model(self, run: JobRun) -> AsyncIterator[None]:
        example = run.table[run.table.askable[0]].task
        assert example
        async with start_asker(
            self.workers, run.asker.store, run.job, example, run.progress
        ) as own:
            run.asker = own
            yield

    def finish(self, run: JobRun, findings: Audit) -> JobResult:
        columns, files = OutputColumns(self.job.prefix, self.settings), self.files
        types, cells = columns.types(run.predictions), map(columns.cells, run.predictions)
        table: Any = self.source.with_cells(types, cells)
        if files is None:
            summary, error = summarize(run, findings, self.source.name)
            return JobResult(table, summary, error, ReviewPage.of(run, summary, findings))
        new = [path for path in (files.out, files.review_page) if not path.exists()]
        run.notes += files.write(table)
        summary, error = summarize(run, findings, self.source.name)
        summary = replace(summary, out=str(files.out), review_page=str(files.review_page))
        (page := ReviewPage.of(run, summary, findings)).write(files.review_page)
        files.protect(*new, *files.store.iterdir())
        return JobResult(files.out, summary, error, page)

    async def _draw(self, size: int) -> JobResult:
        """Rows that an earlier draw marked stay marked."""
        self._check_copy("--draw")
        check_recall(self.job, self.settings)
        table, chances = await self._read(gold_may_lack=True), []
        if self.job.min_recall:
            with self._store_of_copy() as store:
                teaching = Teaching.of(table, {}, self.job, self.settings)
                chances = await chances_before_asking(teaching, store, self.progress)
        draw = TableDraw(table)
        marks = draw.extend(size, self.settings.method.seed, chances)
        needed, notes = before_labelling(self.job, draw, chances)
        out = str(self.files.out) if self.files else None
        drawn = int((draw.numbers > 0).sum())
        summary = DrawSummary(out=out, drawn=drawn, needed=needed, notes=notes)
        cells = (marks.get(index, {}) for index in range(len(table.rows)))
        types = {DRAW: None} | ({DRAWN_FROM: None} if draw.is_recorded else {})
        return JobResult(self._copy_to_label(types, cells), summary)

    async def _suggest(self, count: int) -> JobResult:
        self._check_copy("--suggest")
        table = await self._read(gold_may_lack=True)
        teaching, files = Teaching.of(table, {}, self.job, self.settings), self.files
        with self._store_of_copy() as store:
            numbers, notes = await suggest_rows(teaching, count, store, self.progress)
        cells = ({SUGGEST: numbers[i]} if i in numbers else {} for i in range(len(table.rows)))
        out = str(files.out) if files else None
        summary = SuggestSummary(out=out, suggested=len(numbers), notes=notes)
        return JobResult(self._copy_to_label({SUGGEST: None}, cells), summary)

    def _open_store(self, stack: ExitStack, may_make: bool) -> Store | None:
        if not isinstance(folder := self.store, Path):
            return folder
        if not (may_make or has_store(folder)):
            return None
        store = stack.enter_context(open_store(folder, private=self.files is None))
        if self.files:
            self.files.protect(folder, *folder.iterdir())
        return store

    def _take_pages_labels(self, store: Store | None) -> bool:
        """Returns whether the labelling page has been opened on this store."""
        self.given_labels = described_labels(self.settings)
        if not (store and (page := PageState(store)).is_used):
            return False
        if labels := page.edited_labels(self.given_labels):
            self.workers = self.workers.with_settings({"labels": labels})
            self.progress.note("The labels are as they were changed on the labelling page.")
        return True

    def _store_of_copy(self) -> AbstractContextManager[Store]:
        """A copy is not run under its own name, so a store beside it would never be read."""
        store = temporary_store() if self.files and not self.files.own_store else self.store
        return open_store(store, private=True) if isinstance(store, Path) else nullcontext(store)

    def _other_table(self, given: Any) -> FileSource | DictsSource | FrameSource:
        if not isinstance(given, str | os.PathLike):
            return in_memory(given)
        return FileSource(Path(given), self.job.model_copy(update={"sheet": None}), Path(given))

    def baseline(self) -> dict[str, Earlier] | None:
        if self.job.baseline is None:
            return None
        prompt = RowPrompt.of(self.job, self.settings)
        return read_earlier(self._other_table(self.job.baseline), prompt, self.job.prefix)

    async def _read(self, gold_may_lack: bool) -> JobTable:
        job, given = self.job, self.job.examples
        table = await read_rows(self.source, job, self.settings, gold_may_lack=gold_may_lack)
        if given is not None:
            table.examples = await read_examples(self._other_table(given), job, self.settings)
        return table

    def _check_copy(self, flag: str) -> None:
        if not self.job.gold:
            raise InputError(f"{flag} needs --gold COLUMN, the column that you will fill in.")
        # The file may be one that somebody has spent hours on.
        if self.files and self.files.out.exists():
            raise InputError(f"{self.files.out} exists, and may hold labels; name a new file.")

    def _copy_to_label(self, types: Types, cells: Cells) -> Any:
        """With these marks, and an empty gold column if the table has none."""
        gold = self.job.gold or ""
        if not find_column(self.source.columns, gold):
            types, cells = {**types, gold: None}, (own and {gold: None, **own} for own in cells)
        table: Any = self.source.with_cells(types, cells)
        if self.files is None:
            return table
        write_table(self.files.out, table, "choose another --out")
        self.files.protect(self.files.out)
        return self.files.out
