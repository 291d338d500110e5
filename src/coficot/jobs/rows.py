"""The rows of a job: each one's task and gold answer, read and checked before any call."""

import asyncio
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from coficot.batch.work import digest
from coficot.errors import InputError
from coficot.jobs.prompt import AmbiguousColumn, RowPrompt, cell_text, find_column
from coficot.jobs.settings import JobSettings
from coficot.jobs.spool import Spool
from coficot.plurals import counted
from coficot.records import Task, text_of
from coficot.solver import Settings
from coficot.solver.grading import Gold, Grader
from coficot.solver.task_validation import as_task
from coficot.tables import Row, column_key, quote
from coficot.tables.rows import UnreadableCell

DRAW = "coficot_draw"
"""The column in which a draw numbers its rows."""
DRAWN_FROM = "coficot_drawn_from"
"""The column in which a draw records every row that it could have picked."""
SUGGEST = "coficot_suggest"
CANNOT_TELL = "?"
"""In place of a drawn row's gold answer. The row then counts against a promise."""
MARKS = (DRAW, DRAWN_FROM, SUGGEST)
"""The columns that an earlier command may have added, to mark rows for labelling."""


@dataclass(frozen=True, slots=True)
class JobRow:
    index: int
    """From 0, among the rows of data."""
    task: Task | None = None
    """`None` if the row is empty, or has an `error`."""
    key: str = ""
    """A hash of all that its answer depends on."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """The cells that the prompt shows."""
    gold: Gold | None = None
    marks: Mapping[str, str] = field(default_factory=dict)
    """Its cells in `MARKS`, where they are not empty."""
    error: str | None = None
    """Why a cell cannot be read."""
    is_skipped: bool = False
    """It was drawn, and a person could not tell its answer."""
    is_from_page: bool = False
    """Its gold answer, or its skip, was given on the labelling page."""

    @property
    def content_id(self) -> str:
        """It outlasts a move of the row, and a rewording of the prompt."""
        return digest({column_key(name): text for name, text in self.texts.items()})[:16]


class Source(Protocol):
    """A user's table, of any kind."""

    @property
    def name(self) -> str: ...

    @property
    def columns(self) -> Iterable[str]:
        """Like `notes`, it is whole once the rows have been read."""

    @property
    def notes(self) -> Iterable[str]: ...

    def read(self, needed: list[str], all_cells: bool) -> Iterator[Row]:
        """Without `all_cells`, a row may have only the `needed` ones and the `MARKS`."""


@dataclass
class JobTable:
    rows: Spool[JobRow] = field(default_factory=Spool)
    askable: "array[int]" = field(default_factory=lambda: array("q"))
    """The indices of the rows that have a task."""
    gold: int = 0
    drawn: int = 0
    notes: list[str] = field(default_factory=list)
    examples: Spool[JobRow] = field(default_factory=Spool)
    """The labelled rows of another table."""
    takes_gold_as_random: bool = False
    """Unless there is a draw."""

    def __getitem__(self, index: int) -> JobRow:
        return self.rows[index]

    def askable_rows(self) -> Iterator[JobRow]:
        return map(self.rows.__getitem__, self.askable)

    def audits(self, row: JobRow) -> bool:
        """Whether its gold answer, now or later, is the audit's."""
        if self.drawn or not self.takes_gold_as_random:
            return DRAW in row.marks
        return row.gold is not None and SUGGEST not in row.marks

    def teaches(self, row: JobRow) -> bool:
        """Not if its gold answer may have been copied from an audited row that equals it."""
        if row.gold is None or self.audits(row):
            return False
        return DRAWN_FROM not in row.marks or row.content_id not in self.held_out

    @cached_property
    def held_out(self) -> frozenset[str]:
        """The audit's `content_id`s. No correction or example with one of them may teach."""
        return frozenset(row.content_id for row in self.askable_rows() if self.audits(row))


@dataclass(frozen=True)
class RowReader:
    prompt: RowPrompt
    settings: Settings
    gold: str | None
    with_gold: bool = True
    """If not, the gold column is only hidden."""

    @property
    def needed(self) -> list[str]:
        return [*self.prompt.columns, *([self.gold] if self.gold and self.with_gold else [])]

    async def read(self, index: int, row: Row) -> JobRow:
        try:
            texts = self.prompt.texts(row)
            if not any(texts.values()):
                return JobRow(index)
            task = as_task(self.prompt.task(texts, self._cells(row)))
        except AmbiguousColumn:
            raise
        except InputError as error:
            return JobRow(index, error=str(error))
        written = cell_text(row, self.gold) if self.gold and self.with_gold else None
        swapped = text_of(task.swapped[0]) if task.swapped else None
        marks = {n: text for n in MARKS if n in row.cells and (text := cell_text(row, n))}
        labels = self.settings.answer.labels or ()
        if is_skipped := DRAW in marks and written == CANNOT_TELL and written not in labels:
            written = None
        return JobRow(
            index,
            task,
            digest(task.question, swapped, repr(task.row) if self.settings.reads_rows else None),
            texts,
            await Grader(task, self.settings).read(written, row.place) if written else None,
            marks,
            is_skipped=is_skipped,
        )

    def _cells(self, row: Row) -> dict[str, Any]:
        """Nothing that answers may see the gold answer."""
        if not self.settings.reads_rows:
            return {}
        hidden = {*MARKS, self.gold and find_column(row.cells, self.gold)}
        return {
            name: None if isinstance(value, UnreadableCell) else value
            for name, value in row.cells.items()
            if name not in hidden
        }


async def read_rows(
    source: Source,
    job: JobSettings,
    settings: Settings,
    with_gold: bool = True,
    gold_may_lack: bool = False,
) -> JobTable:
    reader = RowReader(RowPrompt.of(job, settings), settings, job.gold, with_gold)
    needed = list(reader.prompt.columns) if gold_may_lack else reader.needed
    table, partly_empty = JobTable(), 0
    table.takes_gold_as_random = job.wants_promise and not job.draw
    first_error = first_partly_empty = None
    for index, cells in enumerate(source.read(needed, settings.reads_rows or gold_may_lack)):
        if index % 1000 == 999:
            await asyncio.sleep(0)  # Or Ctrl-C would wait for the whole file.
        table.rows.append(row := await reader.read(index, cells))
        first_error = first_error or row.error
        if row.task:
            table.askable.append(index)
            table.gold += row.gold is not None
            table.drawn += DRAW in row.marks
            if not all(row.texts.values()):
                partly_empty += 1
                first_partly_empty = first_partly_empty or cells.place

    if not table.rows:
        raise InputError(f"{source.name} has no rows of data.")
    names = list(source.columns)
    if missing := [name for name in needed if find_column(names, name) is None]:
        raise InputError(
            f"{source.name} has no column named {quote(missing[0])} (it has "
            f"{', '.join(map(quote, names[:12]))}); correct the name."
        )
    if not table.askable:
        why = first_error or nothing_in(reader.prompt)
        raise InputError(f"No row can be asked about. {why}")
    table.notes += source.notes
    if partly_empty:
        table.notes.append(
            f"Asked with an empty cell in the prompt: {counted(partly_empty, 'row')}, first "
            f"{first_partly_empty}. Remove any that hold totals or units."
        )
    return table


async def read_examples(source: Source, job: JobSettings, settings: Settings) -> Spool[JobRow]:
    table = await read_rows(source, job, settings)
    if not table.gold:
        raise InputError(f"No row of `examples` has an answer in {quote(job.gold or '')}.")
    # One that audited another table was a random row of that table, not of this one.
    return Spool(replace(row, marks={}) for row in table.askable_rows() if row.gold)


def nothing_in(prompt: RowPrompt) -> str:
    return f"There is nothing in {' or '.join(map(quote, prompt.columns))}."
