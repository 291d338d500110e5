"""A batch's replies, results and spending. One process writes them, and commits as it goes."""

import sqlite3
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from coficot.backends.base import Identity
from coficot.backends.local.settings import FIRST_DEFAULT_MODEL
from coficot.batch.database import (
    FILE,
    connect_to_temporary,
    connect_to_write,
    explained,
    has_store,
    pack,
    read_meta,
    unpack,
)
from coficot.batch.provenance import OlderResults, Provenance
from coficot.batch.work import WorkResult, digest
from coficot.records import FREE, LOST, Call, Paid, Trace, Usage


@dataclass(frozen=True, slots=True)
class Spending:
    """What has been paid for a store's calls."""

    usage: Usage = FREE
    cost: float | None = None
    unconfirmed_cost: float | None = None
    """`usage.unconfirmed_tokens` in money."""

    def __add__(self, paid: Paid) -> "Spending":
        return Spending(
            self.usage + paid.usage,
            _sum(self.cost, paid.cost),
            _sum(self.unconfirmed_cost, paid.unconfirmed_cost),
        )


NOTHING_SPENT = Spending()


@dataclass(frozen=True, slots=True)
class _ModelRecord:
    model: Identity | None


class Store:
    def __init__(self, connection: sqlite3.Connection, path: Path, written: float = 0) -> None:
        self._connection, self._path = connection, path
        self._ended: list[str] = []
        with self.transaction():
            self.dropped = self._drop_damaged()
            """How many records failed their checksum, and so must be made again."""
            self.spending = read_spending(connection)
            connection.execute("DELETE FROM open_calls")
            self._write_spending()
            self.model = self._read_model()
            """The main model of the last command that used one."""
            older = pack(OlderResults(self.model, written))
            connection.execute("INSERT OR IGNORE INTO meta VALUES ('older', ?)", [older])

    @property
    def is_empty(self) -> bool:
        with explained(self._path):
            return not self._connection.execute("SELECT 1 FROM results").fetchone()

    def replies(self, question: str) -> dict[str, str]:
        """By call key."""
        query = "SELECT key, reply FROM calls WHERE question = ?"
        with explained(self._path):
            rows = self._connection.execute(query, [digest(question)])
            return {key: zlib.decompress(reply).decode() for key, reply in rows}

    def results(self, input_key: str) -> dict[str, WorkResult]:
        """By variant key, and without their traces."""
        query = "SELECT arm, facts, complete, error FROM results WHERE task = ?"
        with explained(self._path):
            return {
                key: WorkResult(summary=summary, complete=bool(complete), error=error)
                for key, summary, complete, error in self._connection.execute(query, [input_key])
            }

    def trace(self, input_key: str, variant_key: str) -> bytes | None:
        query = "SELECT trace FROM results WHERE task = ? AND arm = ?"
        with explained(self._path):
            found = self._connection.execute(query, [input_key, variant_key]).fetchone()
        return found[0] if found else None

    def save_reply(self, question: str, key: str, reply: str) -> None:
        row = digest(question), key, zlib.compress(reply.encode(), 1)
        with self.transaction() as connection:
            connection.execute("REPLACE INTO calls VALUES (?, ?, ?)", row)

    def save_result(self, input_key: str, variant_key: str, result: WorkResult) -> None:
        row = input_key, variant_key, result.complete, result.error, result.summary, result.trace
        with self.transaction() as connection:
            connection.execute("REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?)", row)

    def reopen(self, variant_key: str, input_key: str | None = None) -> None:
        """Have its results, or one of them, worked out again. Until then they stay readable."""
        query, keys = "UPDATE results SET complete = 0 WHERE arm = ?", [variant_key]
        if input_key:
            query, keys = f"{query} AND task = ?", [*keys, input_key]
        with self.transaction() as connection:
            connection.execute(query, keys)

    def keep_latest(self, results: int, replies: int) -> None:
        with self.transaction() as connection:
            for table, kept in (("results", results), ("calls", replies)):
                newest = f"SELECT max(rowid) FROM {table}"
                connection.execute(f"DELETE FROM {table} WHERE rowid <= ({newest}) - ?", [kept])

    def provenance(self, label: str) -> list[Provenance]:
        """Of the results that were made under this label, the latest first."""
        query = "SELECT record FROM provenance WHERE label = ? ORDER BY rowid DESC"
        with self.transaction() as connection:
            return [unpack(Provenance, blob) for (blob,) in connection.execute(query, [label])]

    def save_provenance(self, label: str, provenance: Provenance) -> None:
        with self.transaction() as connection:
            row = provenance.key, label, pack(provenance)
            connection.execute("REPLACE INTO provenance VALUES (?, ?, ?)", row)

    def migrate_results(
        self, variant_key: str, fit: Callable[[OlderResults, Iterator[Trace]], bool]
    ) -> bool:
        """Move release 0.1's latest results that `fit` to this key. False if none of them do."""
        unknown = (
            "SELECT arm FROM results WHERE arm NOT IN (SELECT arm FROM provenance) "
            "GROUP BY arm ORDER BY max(rowid) DESC"
        )
        traces = "SELECT trace FROM results WHERE arm = ? AND trace IS NOT NULL"
        with self.transaction() as connection:
            older = unpack(OlderResults, read_meta(connection, "older"))
            for (arm,) in (arms := connection.execute(unknown).fetchall()):
                if fit(older, (unpack(Trace, own) for (own,) in connection.execute(traces, [arm]))):
                    for table in ("results", "arms"):
                        update = f"UPDATE OR IGNORE {table} SET arm = ? WHERE arm = ?"
                        connection.execute(update, [variant_key, arm])
                    return True
        return not arms

    def save_model(self, model: Identity | None) -> None:
        with self.transaction() as connection:
            connection.execute("REPLACE INTO meta VALUES ('model', ?)", [pack(_ModelRecord(model))])

    def begin(self, call: Call) -> None:
        with self.transaction() as connection:
            connection.execute("INSERT INTO open_calls VALUES (?, ?)", [call.id, pack(call)])

    def count(self, paid: Paid) -> None:
        """`flush` saves it, once for all the calls that ended together."""
        self.spending += paid
        self._ended.append(paid.call)

    def flush(self) -> None:
        with self.transaction() as connection:
            connection.executemany("DELETE FROM open_calls WHERE id = ?", zip(self._ended))
            self._write_spending()
        self._ended.clear()

    def sync(self) -> None:
        """What is committed survives a killed process. After this it survives a power cut too."""
        with explained(self._path):
            self._connection.execute("PRAGMA wal_checkpoint(FULL)")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with explained(self._path), self._connection:
            yield self._connection

    def _write_spending(self) -> None:
        self._connection.execute("REPLACE INTO meta VALUES ('spending', ?)", [pack(self.spending)])

    def _read_model(self) -> Identity | None:
        # The first release recorded the model only in a run's manifest, under the same name.
        for name in ("model", "manifest"):
            if record := read_meta(self._connection, name):
                return unpack(_ModelRecord, record).model
        has_replies = self._connection.execute("SELECT 1 FROM calls").fetchone()
        return Identity(FIRST_DEFAULT_MODEL) if has_replies else None

    def _drop_damaged(self) -> int:
        self._connection.create_function("is_intact", 1, _is_intact)
        conditions = {
            "calls": "is_intact(reply)",
            "results": "is_intact(facts) AND is_intact(trace)",
            "open_calls": "is_intact(call)",
            "batch_calls": "is_intact(call) AND is_intact(reply)",
            "provenance": "is_intact(record)",
            "meta": "name = 'format' OR is_intact(value)",
        }
        return sum(
            self._connection.execute(f"DELETE FROM {table} WHERE NOT ({intact})").rowcount
            for table, intact in conditions.items()
        )


@contextmanager
def open_store(directory: Path, private: bool = False) -> Iterator[Store]:
    path = directory / FILE
    written = path.stat().st_mtime if has_store(directory) else 0
    with connect_to_write(directory, private) as connection:
        yield Store(connection, path, written)


def temporary_store() -> Store:
    """It lasts as long as the object does."""
    store = Store(connection := connect_to_temporary(), Path(tempfile.gettempdir()))
    # At exit another thread may be in a query, and closing under it crashes the process.
    weakref.finalize(store, connection.close).atexit = False
    return store


def read_spending(connection: sqlite3.Connection) -> Spending:
    """A call that never ended, as after `kill -9`, counts as unconfirmed."""
    blob = read_meta(connection, "spending")
    spending = unpack(Spending, blob) if blob else NOTHING_SPENT
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'open_calls'").fetchone():
        for (call,) in connection.execute("SELECT call FROM open_calls").fetchall():
            spending += unconfirmed(unpack(Call, call))
    return spending


def unconfirmed(call: Call) -> Paid:
    usage = replace(LOST, unconfirmed_tokens=call.worst.total_tokens)
    return Paid(call.role, usage, call=call.id, unconfirmed_cost=call.worst_cost)


def _sum(total: float | None, more: float | None) -> float | None:
    return total if more is None else (total or 0) + more


def _is_intact(blob: bytes | None) -> bool:
    try:
        return blob is None or bool(zlib.decompress(blob))
    except (zlib.error, TypeError):
        return False
