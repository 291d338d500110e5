"""What a store knows of the calls that go through a server's batch API.

A call is queued, then belongs to a batch, then has a reply, and is deleted when its question is
finished. A batch is recorded before each step that reaches the server, and deleted after its files.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from coficot.backends.batched import BatchCall
from coficot.backends.remote.batch_api import BatchReply
from coficot.batch.database import pack, unpack
from coficot.batch.store import Store
from coficot.batch.work import BatchEntry, digest
from coficot.records import Paid


@dataclass
class StoredBatch:
    name: str
    server: str
    model: str
    file: str | None = None
    id: str | None = None
    """The server's."""


class BatchStore:
    def __init__(self, store: Store) -> None:
        self.store = store

    def entries(self, question: str) -> list[BatchEntry]:
        query = "SELECT id, call, reply FROM batch_calls WHERE question = ? ORDER BY id"
        with self.store.transaction() as connection:
            return [
                BatchEntry(number, unpack(BatchCall, call), reply and unpack(BatchReply, reply))
                for number, call, reply in connection.execute(query, [digest(question)])
            ]

    def queue(self, question: str, calls: Sequence[BatchCall]) -> None:
        rows = [(digest(question), pack(call)) for call in calls]
        with self.store.transaction() as connection:
            connection.executemany("INSERT INTO batch_calls (question, call) VALUES (?, ?)", rows)

    def unanswered(self, batch: StoredBatch | None) -> Iterator[tuple[int, BatchCall]]:
        """In a batch, or else in the queue."""
        query = "SELECT id, call FROM batch_calls WHERE batch IS ? AND reply IS NULL ORDER BY id"
        with self.store.transaction() as connection:
            for number, call in connection.execute(query, [batch and batch.name]):
                yield number, unpack(BatchCall, call)

    def size(self, batch: StoredBatch) -> int:
        """How many of its calls have no reply."""
        query = "SELECT count(*) FROM batch_calls WHERE batch = ? AND reply IS NULL"
        with self.store.transaction() as connection:
            return int(connection.execute(query, [batch.name]).fetchone()[0])

    def forget(self, numbers: Iterable[int]) -> None:
        with self.store.transaction() as connection:
            connection.executemany("DELETE FROM batch_calls WHERE id = ?", zip(numbers))

    def forget_used(self, question: str, entries: Sequence[BatchEntry]) -> None:
        """For a finished question. A reply that it did not read may serve other settings."""
        stored = self.store.replies(question)
        self.forget(own.number for own in entries if own.is_read or stored.keys() & own.call.keys)

    def forget_unpaid(self, failures: bool = False) -> None:
        """The queue, and perhaps the refusals. Their questions will ask again."""
        with self.store.transaction() as connection:
            connection.execute("DELETE FROM batch_calls WHERE batch IS NULL")
            connection.execute("DELETE FROM batch_calls WHERE refused AND ?", [failures])

    def batches(self) -> list[StoredBatch]:
        query = "SELECT name, server, model, file, id FROM batches ORDER BY rowid"
        with self.store.transaction() as connection:
            return [StoredBatch(*row) for row in connection.execute(query)]

    def begin(self, server: str, model: str, numbers: Sequence[int]) -> StoredBatch:
        batch = StoredBatch(f"coficot-{secrets.token_hex(8)}", server, model)
        with self.store.transaction() as connection:
            update = "UPDATE batch_calls SET batch = ? WHERE id = ?"
            connection.executemany(update, ((batch.name, number) for number in numbers))
            connection.execute(
                "INSERT INTO batches VALUES (?, ?, ?, NULL, NULL)", [batch.name, server, model]
            )
        self.store.sync()
        return batch

    def save(self, batch: StoredBatch) -> None:
        with self.store.transaction() as connection:
            update = "UPDATE batches SET file = ?, id = ? WHERE name = ?"
            connection.execute(update, [batch.file, batch.id, batch.name])
        self.store.sync()

    def call(self, batch: StoredBatch, number: int) -> BatchCall | None:
        """If it is in this batch, and still without a reply."""
        query = "SELECT call FROM batch_calls WHERE id = ? AND batch = ? AND reply IS NULL"
        with self.store.transaction() as connection:
            found = connection.execute(query, [number, batch.name]).fetchone()
            return unpack(BatchCall, found[0]) if found else None

    def answer(self, number: int, reply: BatchReply, paid: Paid | None = None) -> None:
        with self.store.transaction() as connection:
            update = "UPDATE batch_calls SET reply = ?, refused = ? WHERE id = ?"
            connection.execute(update, [pack(reply), reply.status != 200, number])
            if paid:
                self.store.count(paid)
                self.store.flush()  # One commit, so that a reply is counted exactly once.

    def end(self, batch: StoredBatch) -> None:
        """Its calls that have no reply go back to the queue."""
        with self.store.transaction() as connection:
            update = "UPDATE batch_calls SET batch = NULL WHERE batch = ? AND reply IS NULL"
            connection.execute(update, [batch.name])
            connection.execute("DELETE FROM batches WHERE name = ?", [batch.name])
