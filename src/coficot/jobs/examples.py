"""What people's answers add to a row's prompt: the nearest of them, and a shortlist of labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coficot.jobs.rows import JobRow
from coficot.jobs.teaching import Teaching
from coficot.learning import Fit, nearest
from coficot.learning.space import Floats
from coficot.records import Task

EXAMPLES = 4
MOST_EXAMPLES = 20_000
LONGEST_EXAMPLES = 6000
"""In characters, of all of one row's."""
SHORTLIST = 10
LEAST_COVERAGE = 0.93
"""Of the known answers, the share that a shortlist made without each must hold."""


@dataclass(frozen=True)
class Examples:
    """It holds no row of the table but the known ones, and so also serves new rows."""

    points: Floats
    shown: Sequence[tuple[str, str]]
    """For each point, a row's cells and its answer."""
    labels: Sequence[str] = ()
    """All of them, if a shortlist is offered."""

    @classmethod
    def of(cls, teaching: Teaching, fitted: Fit | None) -> Self:
        assert teaching.points is not None
        known = sorted(teaching.known)[:MOST_EXAMPLES]
        shown = [(_cells(teaching.row(at)), teaching.known[at]) for at in known]
        labels = fitted.evidence.form.options if fitted and _shortlist_suffices(fitted) else ()
        return cls(teaching.points[known], shown, labels)

    def task(self, row: JobRow, point: Floats, chances: Floats | None = None) -> Task:
        """`chances` are the learner's, by label. A known row is never its own example."""
        assert row.task
        examples, room, own = list[tuple[str, str]](), LONGEST_EXAMPLES, _cells(row)
        for place in nearest(point[None], self.points, EXAMPLES + 1)[0]:
            cells, answer = example = self.shown[place]
            if cells != own and len(examples) < EXAMPLES and len(cells + answer) <= room:
                examples.insert(0, example)  # The nearest goes next to the question.
                room -= len(cells + answer)
        shortlist: tuple[str, ...] = ()
        if self.labels and chances is not None:
            likeliest = np.argsort(-chances, kind="stable")[:SHORTLIST]
            shortlist = tuple(self.labels[place] for place in likeliest)
        return replace(row.task, examples=tuple(examples), shortlist=shortlist)


def _cells(row: JobRow) -> str:
    """Without the prompt, which would be paid for once more with each example."""
    if len(row.texts) == 1:
        return "".join(row.texts.values())
    return "\n".join(f"{name}: {text}" for name, text in row.texts.items())


def _shortlist_suffices(fitted: Fit) -> bool:
    evidence = fitted.evidence
    labels = evidence.form.width
    if evidence.form.kind != "label" or labels <= 2 * SHORTLIST or not evidence.can_weigh:
        return False
    chances = fitted.alone.chances[evidence.is_known, 0]
    truth = evidence.known[evidence.is_known].argmax(axis=1)
    ranks = (chances >= chances[np.arange(len(truth)), truth, None]).sum(axis=1)
    return 2 * len(set(truth)) > labels and bool((ranks <= SHORTLIST).mean() >= LEAST_COVERAGE)
