"""The versions of a job that one audit has graded. Each further one is another chance to be lucky.

The store also keeps the answers of the version that earned the widest promise, so that teaching or
correcting afterwards never costs a promise that was already made.
"""

from collections.abc import Iterable, Iterator

from coficot.batch.database import pack, unpack
from coficot.batch.store import Store
from coficot.jobs.predictions import Prediction

# Format 1. `answers` is a hash of the predictions.
_TABLES = """
CREATE TABLE IF NOT EXISTS versions (
    scope TEXT NOT NULL, number INTEGER NOT NULL, recipe TEXT NOT NULL, answers TEXT NOT NULL,
    kept_for TEXT, PRIMARY KEY (scope, number)
);
CREATE TABLE IF NOT EXISTS kept_rows (content TEXT PRIMARY KEY, row BLOB NOT NULL);
"""


class Versions:
    """Of those that were graded on the rows that `scope` names."""

    def __init__(self, store: Store, scope: str) -> None:
        self._store, self._scope = store, scope
        with store.transaction() as connection:
            connection.executescript(_TABLES)

    def number(self, recipe: str, answers: str) -> int:
        """From 1. One `recipe` is one version, though a retry may have changed a few answers,
        until a promise has been made of them."""
        with self._store.transaction() as connection:
            query = "SELECT number, recipe, answers, kept_for FROM versions WHERE scope = ?"
            known = connection.execute(query, [self._scope]).fetchall()
            if same := [number for number, _, own, _ in known if own == answers]:
                return int(min(same))
            alike = [number for number, own, _, kept in known if own == recipe and not kept]
            number = int(max(alike, default=len(known) + 1))
            row = self._scope, number, recipe, answers
            connection.execute("REPLACE INTO versions VALUES (?, ?, ?, ?, NULL)", row)
            return number

    def kept(self, question: str) -> int | None:
        """The version whose answers are kept, if it was asked the same and of the same model."""
        with self._store.transaction() as connection:
            query = "SELECT number FROM versions WHERE scope = ? AND kept_for = ?"
            found = connection.execute(query, [self._scope, question]).fetchone()
        return int(found[0]) if found else None

    def rows(self, contents: Iterable[str]) -> Iterator[Prediction]:
        for content in contents:
            with self._store.transaction() as connection:
                query = "SELECT row FROM kept_rows WHERE content = ?"
                found = connection.execute(query, [content]).fetchone()
            yield unpack(Prediction, found[0]) if found else Prediction(status="not_tried")

    def keep(self, number: int, question: str, rows: Iterable[tuple[str, Prediction]]) -> None:
        with self._store.transaction() as connection:
            connection.execute("DELETE FROM kept_rows")
            packed = ((content, pack(row)) for content, row in rows)
            connection.executemany("REPLACE INTO kept_rows VALUES (?, ?)", packed)
            connection.execute(
                "UPDATE versions SET kept_for = CASE WHEN scope = ? AND number = ? THEN ? END",
                [self._scope, number, question],
            )
