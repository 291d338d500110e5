"""The rows that would teach the most, for a person to label. No model is called."""

import asyncio

import numpy as np

from coficot.batch.runner import ProgressDisplay
from coficot.batch.store import Store
from coficot.jobs.rows import DRAW, SUGGEST
from coficot.jobs.teaching import Teaching
from coficot.learning import fit, suggest
from coficot.learning.space import Integers


async def suggest_rows(
    teaching: Teaching, count: int, store: Store, progress: ProgressDisplay
) -> tuple[dict[int, int], list[str]]:
    """By index, the new rows' numbers, which go on from any earlier ones. And notes."""
    is_open, earlier = np.arange(len(teaching.indices)) < teaching.size, 0
    is_open[list(teaching.known)] = False
    for row in teaching.table.askable_rows():
        earlier += SUGGEST in row.marks
        if row.gold or row.marks.keys() & {DRAW, SUGGEST}:
            is_open[teaching.positions[row.index]] = False
    notes = [*filter(None, [await teaching.embed(store, progress)])]
    picked: Integers
    if teaching.points is None:
        picked = np.flatnonzero(is_open)[:count]
        notes.append("With no embeddings, the suggested rows are random ones.")
    else:
        fitted = fit(teaching.evidence({})) if teaching.form and teaching.known else None
        seed = teaching.settings.method.seed
        picked = await asyncio.to_thread(suggest, teaching.points, is_open, count, fitted, seed)
    indices = teaching.indices[picked].tolist()
    return {index: number for number, index in enumerate(indices, earlier + 1)}, notes
