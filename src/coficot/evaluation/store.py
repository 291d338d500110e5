"""An evaluation's part of the store: its questions, and reading its results even during a run."""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from coficot.answers.gold import shown_matches
from coficot.batch.database import FILE, connect_to_read, explained, pack, read_meta, unpack
from coficot.batch.solve_operation import TraceSummary
from coficot.batch.store import Store, read_spending
from coficot.errors import InputError
from coficot.evaluation.data import Problem
from coficot.evaluation.grading import EvalQuestion, Outcome
from coficot.evaluation.manifest import Manifest
from coficot.evaluation.summary import Summary, summarize
from coficot.records import Trace


@dataclass(frozen=True, slots=True)
class Result:
    problem: Problem
    """With its gold answer, and the kind that it was asked as."""
    strategy: str
    """Its label in the manifest and the summary."""
    seed: int
    trace: Trace | None
    error: str | None
    """Why there is no trace."""
    correct: bool | None
    """`None` with no gold answer, or no trace."""
    gold_key: str | None
    """A chain is right if `coficot.answers.matches(chain.answer.key, gold_key)`."""


@dataclass(frozen=True, slots=True)
class QuestionOutcomes:
    """A question and its outcomes so far, without their traces."""

    problem: Problem
    gold_key: str | None
    outcomes: tuple[Outcome, ...]


class StoredRun:
    """The latest command's questions and strategies, as they stood when the run was opened."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self.manifest = unpack(Manifest, read_meta(connection, "manifest"))

    def summary(self) -> Summary:
        with explained(self._path):
            spent = read_spending(self._connection)
        questions = ((row.gold_key, row.outcomes) for row in self.rows())
        return summarize(self.manifest, questions, spent)

    def rows(self) -> Iterator[QuestionOutcomes]:
        """Every question in order, begun or not."""
        with explained(self._path):
            for task, gold_key, problem in self._problems():
                yield QuestionOutcomes(problem, gold_key, tuple(self._outcomes(task)))

    def results(self, strategy: str | None = None) -> Iterator[Result]:
        """One at a time: by question, then by strategy and seed in the manifest's order."""
        with explained(self._path):
            for task, gold_key, problem in self._problems():
                for label, seed, error, blob in self._results(task, "trace"):
                    if strategy not in (None, label):
                        continue
                    trace, correct = unpack(Trace, blob) if blob else None, None
                    if trace and gold_key is not None:
                        key = trace.votes[0].key if trace.votes else None
                        correct = shown_matches(trace.answer, key, gold_key)
                    yield Result(problem, label, seed, trace, error, correct, gold_key)

    def _problems(self) -> Iterator[tuple[str, str | None, Problem]]:
        query = "SELECT task, gold_key, problem FROM problems ORDER BY position"
        for task, gold_key, blob in self._connection.execute(query):
            yield task, gold_key, unpack(Problem, blob)

    def _outcomes(self, task: str) -> Iterator[Outcome]:
        columns = "facts, complete, results.rowid"
        for label, seed, error, facts, complete, rowid in self._results(task, columns):
            yield Outcome(label, seed, facts and self._summary(facts, rowid), error, bool(complete))

    def _summary(self, facts: bytes, rowid: int) -> TraceSummary:
        if (summary := unpack(TraceSummary, facts)).format > 1:
            return summary
        found = self._connection.execute("SELECT trace FROM results WHERE rowid = ?", [rowid])
        return TraceSummary.of(unpack(Trace, found.fetchone()[0]))

    def _results(self, task: str, columns: str) -> sqlite3.Cursor:
        return self._connection.execute(
            f"SELECT strategy, seed, error, {columns} FROM arms CROSS JOIN results USING (arm) "
            "WHERE task = ? ORDER BY position",
            [task],
        )


@contextmanager
def open_run(directory: str | os.PathLike[str]) -> Iterator[StoredRun]:
    path = Path(directory, FILE)
    with connect_to_read(path.parent) as connection:
        with explained(path):
            if connection is None or read_meta(connection, "manifest") is None:
                raise InputError(
                    f"{directory} holds no run; give the --out directory of `coficot eval`."
                )
            run = StoredRun(connection, path)
        yield run


def read_manifest(store: Store) -> Manifest | None:
    with store.transaction() as connection:
        blob = read_meta(connection, "manifest")
        return unpack(Manifest, blob) if blob else None


def save_run(
    store: Store,
    manifest: Manifest,
    questions: Sequence[EvalQuestion],
    variant_keys: Mapping[tuple[str, int], str],
) -> None:
    """Make these questions and variants the ones that `open_run` shows."""
    with store.transaction() as connection:
        connection.execute("REPLACE INTO meta VALUES ('manifest', ?)", [pack(manifest)])
        connection.execute("DELETE FROM problems")
        connection.executemany(
            "INSERT INTO problems VALUES (?, ?, ?, ?)",
            ((i, q.key, q.gold_key, pack(q.problem)) for i, q in enumerate(questions)),
        )
        connection.execute("DELETE FROM arms")
        connection.executemany(
            "INSERT INTO arms VALUES (?, ?, ?, ?)",
            ((i, key, label, seed) for i, ((label, seed), key) in enumerate(variant_keys.items())),
        )


def save_cap(store: Store, cap: str) -> None:
    """Say that it stopped the run."""
    if manifest := read_manifest(store):
        with store.transaction() as connection:
            blob = pack(replace(manifest, stopped_by_cap=cap))
            connection.execute("REPLACE INTO meta VALUES ('manifest', ?)", [blob])


def save_gold_key(store: Store, position: int, key: str) -> None:
    with store.transaction() as connection:
        connection.execute("UPDATE problems SET gold_key = ? WHERE position = ?", [key, position])
