"""What a table can teach: its different rows, people's answers to them, and their embeddings."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from coficot.answers.declared import Scale
from coficot.answers.declared.scale import MOST_POINTS, TOLERANCE, shown
from coficot.backends.embedding import default_for
from coficot.batch.runner import ProgressDisplay
from coficot.batch.store import Store
from coficot.batch.work import digest
from coficot.errors import BackendError
from coficot.jobs.embeddings import Embeddings, text_to_embed
from coficot.jobs.predictions import Prediction
from coficot.jobs.rows import JobRow, JobTable
from coficot.jobs.settings import JobSettings
from coficot.learning import Evidence, Form, Space
from coficot.learning.learner import LEAST_KNOWN
from coficot.learning.space import Floats, Integers
from coficot.solver import Settings

MOST_ROWS = 500_000
MOST_LABELS = 2000
MOST_CELLS = 50_000_000
"""Rows times labels, of which the learner holds several arrays."""
LANGUAGE_SAMPLE = 400
PRESUMED_PER_ANSWER = 3


@dataclass
class Teaching:
    """A row's position is its place in a random order of the different rows. The rows of
    `examples` come after the table's."""

    job: JobSettings
    settings: Settings
    table: JobTable
    indices: Integers
    """By position, the first such row's index. Those of `examples` go on from the table's."""
    positions: Integers
    """By index. Equal rows share one."""
    known: dict[int, str] = field(default_factory=dict)
    """People's answers, by position. Never an audit's."""
    corrected: set[int] = field(default_factory=set)
    """The known rows that a person decided on seeing an answer."""
    embedder: str | None = None
    space: Space | None = None
    points: Floats | None = None
    """By position, once the rows are embedded."""
    names: Floats | None = None

    @classmethod
    def of(
        cls, table: JobTable, corrections: Mapping[str, str], job: JobSettings, settings: Settings
    ) -> Self:
        """`corrections` are by `content_id`."""
        size, seed = len(table.rows), settings.method.seed
        rows = np.r_[table.askable, size + np.arange(len(table.examples))].astype(int)
        self = cls(job, settings, table, rows, np.full(size + len(table.examples), -1))
        # By a hash, so that neither sorting the table nor adding rows upsets the order.
        hashes = (int(digest(seed, self.row(at).key)[:15], 16) for at in range(len(rows)))
        _, firsts, kinds = np.unique(np.fromiter(hashes, int), True, True)
        order = np.argsort(rows[firsts] >= size, kind="stable")
        self.positions[rows] = np.argsort(order)[kinds]
        self.indices = rows[firsts[order]]
        self.learn_from_people(corrections)
        return self

    @cached_property
    def size(self) -> int:
        """How many of the positions are the table's."""
        return int((self.indices < len(self.table.rows)).sum())

    @property
    def unknown(self) -> list[int]:
        """The positions of the table's rows that nobody has answered."""
        return [position for position in range(self.size) if position not in self.known]

    def row(self, position: int) -> JobRow:
        index, size = int(self.indices[position]), len(self.table.rows)
        return self.table[index] if index < size else self.table.examples[index - size]

    def learn_from_people(self, corrections: Mapping[str, str]) -> None:
        """Gold wins over a correction, and that over an example. Equal rows' gold answers vote."""
        table, golds = self.table, defaultdict[int, Counter[str]](Counter)
        self.known, self.corrected = {}, set()
        for index, row in enumerate(table.examples, len(table.rows)):
            if row.gold and row.content_id not in table.held_out:
                self.known[int(self.positions[index])] = row.gold.text
        for row in table.askable_rows() if table.gold or corrections else ():
            position = int(self.positions[row.index])
            if row.gold and table.teaches(row):
                golds[position][row.gold.text] += 1
            elif row.content_id in corrections and row.content_id not in table.held_out:
                self.known[position] = corrections[row.content_id]
                self.corrected.add(position)
        self.known |= {position: own.most_common(1)[0][0] for position, own in golds.items()}
        self.corrected -= golds.keys()

    @cached_property
    def form(self) -> Form | None:
        """`None` for what the learner cannot learn, or a check must see."""
        answer, declared = self.settings.answer, self.settings.answer.declared
        if declared is None or answer.swap or self.settings.code.keys() & {"check", "compare"}:
            return None
        if isinstance(declared, Scale):
            levels = declared.candidates
            if not levels or not set(self.known.values()) <= set(levels):
                levels = tuple(map(shown, np.linspace(declared.low, declared.high, MOST_POINTS)))
            return Form("rating", levels, TOLERANCE)
        most = min(MOST_LABELS, MOST_CELLS // self.size)
        if declared.kind in ("label", "labels") and len(answer.labels) <= most:
            return Form(declared.kind, tuple(answer.labels))
        return None

    async def embed(self, store: Store, progress: ProgressDisplay) -> str | None:
        """Returns why there are no `points`, unless the user wants none."""
        count, answer = len(self.indices), self.settings.answer
        if self.job.embedder == "none":
            return None
        if count > MOST_ROWS:
            return f"Nothing is learned from over {MOST_ROWS:,} different rows; split the table."
        labels: list[str] = [*answer.labels] if self.form and answer.labels else []

        def text_at(place: int) -> str:
            if place < count:
                return text_to_embed(self.row(place).texts.values())
            name, meaning = labels[place - count], answer.meanings.get(labels[place - count])
            return name.replace("_", " ") + (f": {meaning}" if meaning else "")

        name = self.job.embedder
        if name == "auto":
            name = default_for([*map(text_at, range(min(count, LANGUAGE_SAMPLE)))])
        try:
            stored = Embeddings(name, store, self.job, self.settings, progress)
            vectors = await stored.of(count + len(labels), text_at)
        except BackendError as error:
            return f"Nothing is learned from the table, as its rows cannot be embedded. {error}"
        self.embedder, self.space = name, Space.of(vectors[:count])
        points = await asyncio.to_thread(self.space.points, vectors)
        self.points, self.names = points[:count], points[count:]
        return None

    def evidence(self, said: Mapping[int, Prediction]) -> Evidence:
        """For `learning.fit`. `said` has the model's predictions, by position."""
        form = self.form
        assert form and self.points is not None and self.names is not None
        known, theirs = np.full((2, len(self.points), form.width), np.nan, np.float32)
        for position, text in self.known.items():
            known[position] = form.vector({text: 1})
        for position, own in said.items():
            if own.answer is not None:
                theirs[position] = vector_of(form, own)
        presumed = self.presumed(said)
        known[presumed] = theirs[presumed]
        return Evidence(form, self.points, self.names, known, theirs)

    def presumed(self, said: Mapping[int, Prediction]) -> list[int]:
        """Rows on which to take the model as right, where people answered only the rows that it got
        wrong or doubted. Those alone would seem to show that it is never to be trusted."""
        answered = {at: own for at, own in said.items() if own.answer is not None}
        others = sorted(answered.keys() - self.known.keys())
        known = [at for at in self.known if at in answered]
        same = [answered[at].answer == self.known[at] for at in known if at in self.corrected]
        doubted = {at for at, own in answered.items() if own.review and own.confidence is not None}
        sure = [at for at in others if at not in doubted]
        are_fixes = 4 * len(same) > len(known) and 5 * sum(same) < len(same)
        are_doubts = len(doubted.intersection(known)) > 0.8 * len(known)
        if are_fixes or (are_doubts and 2 * len(sure) > len(others)):
            return sure[: PRESUMED_PER_ANSWER * len(known)] if len(known) >= LEAST_KNOWN else []
        return []


def vector_of(form: Form, own: Prediction) -> Floats:
    """A label's doubt goes to the runner-up, or with none to all the labels."""
    assert own.answer is not None
    vector = form.vector({own.answer: 1})
    if form.kind != "label" or own.confidence is None:
        return vector
    rest = form.vector({own.runner_up: 1}) if own.runner_up in form.options else 1 / form.width
    sure = max(own.confidence, 0.51)
    return sure * vector + (1 - sure) * rest
