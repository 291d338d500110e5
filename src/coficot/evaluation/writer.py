"""The one process that writes a run store. Each reply is committed as it is saved."""

import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from coficot.errors import InputError
from coficot.evaluation import database
from coficot.evaluation.data import Problem
from coficot.evaluation.database import explained, pack, read_meta, unpack
from coficot.evaluation.facts import Outcome
from coficot.evaluation.manifest import Manifest
from coficot.evaluation.plan import Item, digest
from coficot.evaluation.store import Spending, read_outcomes
from coficot.evaluation.worker import Finished, Replied
from coficot.records import Paid

LOCK = "writer.lock"


class Writer:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self._keys: Mapping[tuple[str, int], str] = {}
        with self._transaction():
            self.dropped = self._drop_damaged()
            """How many records failed their checksum, and so must be made again."""
            manifest, spending = (read_meta(connection, n) for n in ("manifest", "spending"))
            self.previous = unpack(Manifest, manifest) if manifest else None
            self.spending = unpack(Spending, spending) if spending else Spending()

    def plan(
        self, manifest: Manifest, items: Sequence[Item], keys: Mapping[tuple[str, int], str]
    ) -> None:
        """Make these questions and arms the ones that readers see."""
        self._keys = keys
        with self._transaction() as connection:
            connection.execute("REPLACE INTO meta VALUES ('manifest', ?)", [pack(manifest)])
            self._save_spending()
            connection.execute("DELETE FROM problems")
            connection.executemany(
                "INSERT INTO problems VALUES (?, ?, ?, ?)",
                ((i, it.task_key, it.gold_key, pack(it.problem)) for i, it in enumerate(items)),
            )
            connection.execute("DELETE FROM arms")
            connection.executemany(
                "INSERT INTO arms VALUES (?, ?, ?, ?)",
                ((i, key, label, seed) for i, ((label, seed), key) in enumerate(keys.items())),
            )

    def outcomes(self, item: Item) -> tuple[Outcome, ...]:
        with explained(self._path):
            return read_outcomes(self._connection, item.task_key)

    def calls(self, item: Item) -> dict[str, str]:
        query = "SELECT key, reply FROM calls WHERE question = ?"
        with explained(self._path):
            rows = self._connection.execute(query, [digest(item.problem.question)])
            return {key: zlib.decompress(reply).decode() for key, reply in rows}

    def save(self, item: Item, news: Replied | Finished) -> None:
        with self._transaction() as connection:
            if isinstance(news, Replied):
                reply = zlib.compress(news.reply.encode(), 1)
                row = [digest(item.problem.question), news.key, reply]
                connection.execute("REPLACE INTO calls VALUES (?, ?, ?)", row)
            else:
                arm = self._keys[news.arm.label, news.arm.seed]
                connection.execute(
                    "REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?)",
                    [item.task_key, arm, news.complete, news.error, news.facts, news.trace],
                )

    def count(self, paid: Paid) -> None:
        """`flush` saves it, once for all the samples that arrived together."""
        cost = self.spending.cost if paid.cost is None else (self.spending.cost or 0) + paid.cost
        self.spending = Spending(self.spending.usage + paid.usage, cost)

    def flush(self) -> None:
        with self._transaction():
            self._save_spending()

    def _save_spending(self) -> None:
        self._connection.execute("REPLACE INTO meta VALUES ('spending', ?)", [pack(self.spending)])

    def _drop_damaged(self) -> int:
        self._connection.create_function("is_intact", 1, _is_intact)
        conditions = {
            "calls": "is_intact(reply)",
            "results": "is_intact(facts) AND is_intact(trace)",
            "meta": "name = 'format' OR is_intact(value)",
        }
        return sum(
            self._connection.execute(f"DELETE FROM {table} WHERE NOT ({intact})").rowcount
            for table, intact in conditions.items()
        )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with explained(self._path), self._connection:
            yield self._connection


class QuestionCalls:
    """One question's replies as a `CallStore`, for work that is done beside the writer."""

    def __init__(self, writer: Writer, question: str) -> None:
        self._writer, self._item = writer, Item(Problem("", question), None)

    async def get(self, keys: Sequence[str]) -> Sequence[str | None]:
        return list(map(self._writer.calls(self._item).get, keys))

    async def put(self, key: str, value: str) -> None:
        self._writer.save(self._item, Replied(key, value))


@contextmanager
def open_writer(directory: Path) -> Iterator[Writer]:
    path = directory / database.FILE
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"The directory {directory} cannot be made ({error.strerror}); choose another --out."
        ) from error
    if not os.access(directory, os.W_OK):
        raise InputError(f"The directory {directory} cannot be written to; choose another --out.")
    with ExitStack() as stack:
        with explained(path):
            _lock(stack.enter_context(closing(sqlite3.connect(directory / LOCK, timeout=0))), path)
            connection = stack.enter_context(closing(sqlite3.connect(path)))
            _check(connection, path)
            # With these two, a commit outlives the process at once, and needs no wait for the disk.
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            if database.is_blank(connection):
                connection.executescript(database.SCHEMA)
        yield Writer(connection, path)


def _lock(lock: sqlite3.Connection, path: Path) -> None:
    """An open transaction on an empty file: every system frees it when its process dies."""
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_BUSY":
            raise
        raise InputError(
            f"Another `coficot eval` is writing to {path.parent}; wait for it to end, or choose "
            "another --out."
        ) from error


def _check(connection: sqlite3.Connection, path: Path) -> None:
    if database.is_blank(connection):
        return
    database.check_format(connection, path)
    (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise database.damaged(path, verdict.splitlines()[-1])


def _is_intact(blob: bytes | None) -> bool:
    try:
        return blob is None or bool(zlib.decompress(blob))
    except (zlib.error, TypeError):
        return False
