"""The user's table, read and checked once, before any call."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from coficot.batch.work import digest
from coficot.errors import InputError
from coficot.labelling.paths import RunPaths
from coficot.labelling.spool import Spool
from coficot.plurals import counted
from coficot.solver import Settings
from coficot.solver.grading import Gold, Grader
from coficot.solver.row_prompt import (
    AmbiguousColumn,
    RowPrompt,
    RowQuestion,
    cell_text,
    find_column,
)
from coficot.tables import HeaderFinder, Row, column_key, quote, read_table
from coficot.tables.header import HEAD_ROWS, Cells, Header
from coficot.tables.rows import Column, Layout
from coficot.tables.writing import check_fits

DRAW = "coficot_draw"
"""The column in which `--draw` marks its rows."""
MOST_COLUMNS = 8192


class InputRow(NamedTuple):
    number: int
    """From 1, among the rows of data."""
    saved: dict[Column, object]
    question: RowQuestion | None = None
    problem: str | None = None
    """Why there is no question."""
    key: str = ""
    """Of all that its answer depends on."""
    texts: dict[str, str] | None = None
    """The cells that the prompt shows."""
    gold: Gold | None = None
    drawn: bool = False

    @property
    def content_id(self) -> str:
        """It outlasts a move of the row, and a rewording of the prompt."""
        texts = self.texts or {}
        return digest({column_key(name): text for name, text in texts.items()})[:16]


@dataclass
class InputTable:
    rows: Spool[InputRow]
    columns: dict[Column, None] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    usable: int = 0
    drawn: int = 0
    notes: list[str] = field(default_factory=list)

    def usable_rows(self) -> Iterator[InputRow]:
        return (row for row in self.rows if row.question)

    def is_graded(self, row: InputRow) -> bool:
        """Once rows have been drawn, gold answers on any others are no random sample."""
        return row.gold is not None and (row.drawn or not self.drawn)


class _PromptHeaderFinder(HeaderFinder):
    def score(self, keys: Collection[str]) -> int:
        """A title may be a column's name, but it stands alone."""
        return super().score(keys) * min(sum(map(bool, keys)), 2)

    def find(self, head: Sequence[Cells]) -> Header | None:
        header = super().find(head)
        # In a list of words, one may be the column's name.
        return header and replace(header, may_repeat=header.named_width > 1)

    def check(self, header: Header, head: Sequence[Cells], place: str) -> None:
        """Rows above the header are pointed out in a note."""

    def advice(self) -> str:
        return f"correct the name, or add a header in the first {HEAD_ROWS} rows"


async def read_input(
    paths: RunPaths, settings: Settings, rows: Spool[InputRow], with_gold: bool = True
) -> InputTable:
    prompt, table = RowPrompt.of(settings), InputTable(rows)
    gold = prompt.gold if with_gold else None
    needed = [*prompt.columns, *filter(None, [gold])]
    unlabelled = outside = partly_empty = 0
    first_problem = first_partly_empty = None
    for number, row in enumerate(read_table(paths.source, _PromptHeaderFinder(*needed)), 1):
        if number % 1000 == 0:
            await asyncio.sleep(0)  # Or Ctrl-C would wait for the whole file.
        check_fits(paths.out, number, row)
        own = await _read_row(number, row, prompt, gold, settings)
        rows.append(own)
        table.columns |= dict.fromkeys(own.saved)
        if len(table.columns) > MOST_COLUMNS:
            raise row.error(f"the table is over the limit of {MOST_COLUMNS:,} columns.")
        table.layout, first_problem = row.layout, first_problem or own.problem
        table.usable += own.question is not None
        table.drawn += own.drawn
        unlabelled += own.drawn and own.gold is None
        if own.texts and not all(own.texts.values()):
            partly_empty, first_partly_empty = partly_empty + 1, first_partly_empty or row.place
        outside += own.gold is not None and not own.drawn

    if not rows:
        raise InputError(f"{paths.source} has no rows of data.")
    names = [column.name for column in table.columns]
    if missing := [name for name in needed if find_column(names, name) is None]:
        raise InputError(
            f"{paths.source} has no column named {quote(missing[0])} (it has "
            f"{', '.join(map(quote, names[:12]))}); correct the name."
        )
    if not table.usable:
        raise InputError(f"No row can be asked about. {first_problem}")
    if above := table.layout.rows_above:
        table.notes.append(f"Above the header, and left out: {counted(above, 'row')}.")
    if partly_empty:
        table.notes.append(
            f"Asked with an empty cell in the prompt: {counted(partly_empty, 'row')}, first "
            f"{first_partly_empty}. Remove any that hold totals or units."
        )
    if gold and 0 < unlabelled < table.drawn:
        table.notes.append(
            f"{unlabelled:,} of the {table.drawn:,} drawn rows have no gold answer. If they were "
            "skipped for being hard, the others are no random sample, and no promise holds."
        )
    if gold and table.drawn and outside:
        table.notes.append(f"Gold answers outside the draw are not counted: {outside:,}.")
    return table


async def _read_row(
    number: int, row: Row, prompt: RowPrompt, gold: str | None, settings: Settings
) -> InputRow:
    try:
        texts = prompt.texts(row)
    except AmbiguousColumn:
        raise
    except InputError as error:
        return InputRow(number, dict(row.saved), problem=str(error))
    question = prompt.question(row, texts, DRAW)
    cells = repr(question.cells) if settings.reads_rows else None
    written = cell_text(row, gold) if gold else None
    return InputRow(
        number,
        dict(row.saved),
        question,
        key=digest(question.text, question.swapped, cells),
        texts=texts,
        gold=await Grader(question.task, settings).read(written, row.place) if written else None,
        drawn=DRAW in row.cells and cell_text(row, DRAW) is not None,
    )
