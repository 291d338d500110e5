"""Random rows: for a person to label, for a reference model, or to estimate the cost from."""

import random
from array import array
from collections.abc import Sequence

from coficot.jobs.rows import DRAW, JobTable


def shuffled(indices: Sequence[int], seed: int) -> Sequence[int]:
    """Its first n are a simple random sample, and a larger one holds every smaller one."""
    order = array("q", indices)
    random.Random(seed).shuffle(order)
    return order


def draw_rows(table: JobTable, size: int, seed: int) -> dict[int, int]:
    """By index, the numbers of the rows that bring the draw up to `size`."""
    undrawn = array("q", (row.index for row in table.askable_rows() if DRAW not in row.marks))
    new = shuffled(undrawn, seed)[: max(size - table.drawn, 0)]
    return {index: number for number, index in enumerate(new, table.drawn + 1)}
