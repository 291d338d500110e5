"""Random rows: for a person to label, for a reference model, or to estimate the cost from."""

import random
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice

from coficot.errors import InputError
from coficot.labelling.input_table import DRAW, InputTable, read_input
from coficot.labelling.paths import RunPaths
from coficot.labelling.spool import Spool, temporary_file
from coficot.solver import Settings
from coficot.solver.row_prompt import find_column
from coficot.tables.rows import Column
from coficot.tables.writing import Table, write_table


def shuffled(numbers: Sequence[int], seed: int) -> Sequence[int]:
    """Its first n are a simple random sample, and a larger one holds every smaller one."""
    order = array("q", numbers)
    random.Random(seed).shuffle(order)
    return order


async def draw_rows(paths: RunPaths, settings: Settings, size: int) -> int:
    """Copy the table with `size` rows marked, and a column for their gold answers.

    Rows that an earlier draw marked stay marked. Returns how many now are.
    """
    if size < 1:
        raise InputError(f"--draw is {size}; give how many rows you will label.")
    if not (gold := settings.table.gold):
        raise InputError("--draw needs --gold COLUMN, the column that you will fill in.")
    paths.check()
    # The file may be one that somebody has spent hours on.
    if paths.out.exists():
        raise InputError(f"{paths.out} exists, and may hold labels; name a new file for the draw.")
    with temporary_file() as file, temporary_file() as copy:
        table = await read_input(paths, settings, Spool(file), with_gold=False)
        undrawn = array("q", (row.number for row in table.usable_rows() if not row.drawn))
        new = islice(shuffled(undrawn, settings.method.seed), max(size - table.drawn, 0))
        marks = {number: place for place, number in enumerate(new, table.drawn + 1)}
        columns = dict(table.columns) | {Column(DRAW): None}
        if not find_column([column.name for column in columns], gold):
            columns[Column(gold)] = None
        rows: Spool[dict[Column, object]] = Spool(copy)
        for cells in _marked(table, marks, Column(gold) if Column(gold) in columns else None):
            rows.append(cells)
        write_table(paths.out, Table([*columns], rows, table.layout, {}), "choose another --out")
    return table.drawn + len(marks)


def _marked(
    table: InputTable, marks: dict[int, int], gold: Column | None
) -> Iterator[dict[Column, object]]:
    for row in table.rows:
        if row.number in marks:
            row.saved[Column(DRAW)] = marks[row.number]
            if gold:
                row.saved.setdefault(gold, None)
        yield row.saved
