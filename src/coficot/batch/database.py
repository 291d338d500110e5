"""The store's SQLite database: its format, opening it, and clear errors for its failures."""

import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from coficot.errors import CoficotError, InputError

T = TypeVar("T")

FORMAT = 1
FILE = "run.sqlite"
LOCK = "writer.lock"

# Blobs are zlib-compressed JSON, whose checksum catches the damage that SQLite's own checks miss.
SCHEMA = f"""
BEGIN;
CREATE TABLE meta (name TEXT PRIMARY KEY, value NOT NULL);
INSERT INTO meta VALUES ('format', {FORMAT});

-- Replies and results, each under a hash of all that it depends on. `task` is an input's key,
-- `arm` a variant's, and `facts` the result's summary.
CREATE TABLE calls (question TEXT, key TEXT, reply BLOB NOT NULL, PRIMARY KEY (question, key));
CREATE TABLE results (
    task TEXT, arm TEXT, complete INTEGER NOT NULL, error TEXT, facts BLOB, trace BLOB,
    PRIMARY KEY (task, arm)
);

-- The questions and variants of the latest `coficot eval`, for those who read the store.
CREATE TABLE problems (
    position INTEGER PRIMARY KEY, task TEXT NOT NULL, gold_key TEXT, problem BLOB NOT NULL
);
CREATE TABLE arms (
    position INTEGER PRIMARY KEY, arm TEXT NOT NULL, strategy TEXT NOT NULL, seed INTEGER NOT NULL
);
COMMIT;
"""
# Older stores lack these tables: the calls that have gone out and not ended, and what the results
# of each `arm` depend on, in the order of their last use.
LATER_TABLES = """
CREATE TABLE IF NOT EXISTS open_calls (id TEXT PRIMARY KEY, call BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS provenance (arm TEXT PRIMARY KEY, label TEXT, record BLOB NOT NULL);

-- For --batch: see batch_store.py.
CREATE TABLE IF NOT EXISTS batches (name TEXT PRIMARY KEY, server, model, file, id);
CREATE TABLE IF NOT EXISTS batch_calls (
    id INTEGER PRIMARY KEY, question TEXT, batch TEXT, call BLOB NOT NULL, reply BLOB, refused
);
CREATE INDEX IF NOT EXISTS batch_calls_by_question ON batch_calls (question);
CREATE INDEX IF NOT EXISTS batch_calls_unanswered ON batch_calls (batch) WHERE reply IS NULL;
"""

# By the start of SQLite's name for the error. The first match holds; any other error is damage.
_FIXES = {
    ("PROTOCOL", "IOERR_LOCK", "IOERR_RDLOCK", "IOERR_UNLOCK", "IOERR_SHMLOCK", "IOERR_SHMMAP"): (
        "its file locks do not work, as on NFS, so move the directory to a local disk"
    ),
    ("FULL", "IOERR"): (
        "free some disk space and run the same command again, which keeps all that was saved"
    ),
    ("CANTOPEN", "READONLY", "PERM", "BUSY", "LOCKED"): (
        "check its permissions, and that no other program is writing to it"
    ),
}


class StoreError(CoficotError):
    """The store cannot be read or written, so nothing more may be paid for."""


def pack(value: object) -> bytes:
    return zlib.compress(_adapter(type(value)).dump_json(value), 1)


def unpack(kind: type[T], blob: bytes) -> T:
    value: T = _adapter(kind).validate_json(zlib.decompress(blob))
    return value


def has_store(directory: Path) -> bool:
    return os.access(directory / FILE, os.F_OK)


@contextmanager
def connect_to_write(directory: Path, private: bool = False) -> Iterator[sqlite3.Connection]:
    """Creates the store if there is none, and keeps other writers out."""
    path = directory / FILE
    try:
        directory.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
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
            if not _is_blank(connection):
                _check_format(connection, path)
                (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
                if verdict != "ok":
                    raise _damaged(path, verdict.splitlines()[-1])
            # A commit then survives a killed process, and need not wait for the disk.
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            if _is_blank(connection):
                connection.executescript(SCHEMA)
            connection.executescript(LATER_TABLES)
        yield connection


def connect_to_temporary() -> sqlite3.Connection:
    """SQLite keeps it in memory while it is small, and deletes it when it is closed."""
    connection = sqlite3.connect("", check_same_thread=False)
    connection.executescript(SCHEMA + LATER_TABLES)
    return connection


@contextmanager
def connect_to_read(directory: Path) -> Iterator[sqlite3.Connection | None]:
    """A snapshot, which a writer does not disturb. `None` if there is no store."""
    path = directory / FILE
    if not has_store(directory):
        yield None
        return
    # SQLite keeps -wal and -shm files beside the store. It cannot make them in a read-only
    # directory, and only a connection that may write removes them when it closes.
    archived = not os.access(directory, os.W_OK) and not path.with_name(f"{FILE}-wal").exists()
    uri = f"{path.resolve().as_uri()}?{'immutable=1' if archived else 'mode=rw'}"
    with ExitStack() as stack:
        with explained(path):
            connection = sqlite3.connect(uri, uri=True, isolation_level=None)
            stack.callback(connection.close)
            connection.execute("PRAGMA query_only = ON")
            connection.execute("BEGIN")
            if not (blank := _is_blank(connection)):
                _check_format(connection, path)
        yield None if blank else connection


def read_meta(connection: sqlite3.Connection, name: str) -> Any:
    row = connection.execute("SELECT value FROM meta WHERE name = ?", [name]).fetchone()
    return row and row[0]


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns the failures of SQLite and of unpacking into a `StoreError` that says what to do."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if fix := next((fix for names, fix in _FIXES.items() if name.startswith(names)), None):
            raise StoreError(f"The run store {path} cannot be used ({error}); {fix}.") from error
        raise _damaged(path, error) from error
    except (zlib.error, ValidationError, UnicodeDecodeError) as error:
        raise StoreError(
            f"A record in the run store {path} is damaged; run the same command again, "
            "which makes it anew."
        ) from error


def _damaged(path: Path, cause: object) -> StoreError:
    return StoreError(
        f"The run store {path} is damaged ({cause}), and was left as it is; restore a copy, "
        "salvage it as docs/evaluation.md shows, or choose another directory."
    )


def _is_blank(connection: sqlite3.Connection) -> bool:
    return not connection.execute("SELECT 1 FROM sqlite_master").fetchone()


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if not {"meta", "calls"} <= tables:
        raise InputError(f"{path} is not a coficot run store; choose another directory.")
    if (found := read_meta(connection, "format")) is None:
        raise _damaged(path, "its format is lost")
    if found != FORMAT:
        raise InputError(
            f"{path} has format {found}, and this coficot reads format {FORMAT}; upgrade coficot."
        )


def _lock(lock: sqlite3.Connection, path: Path) -> None:
    """The lock is an open transaction, which every system releases when its process dies."""
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_BUSY":
            raise
        raise InputError(
            f"Another coficot run is writing to {path.parent}; wait for it to end, or choose "
            "another --out."
        ) from error


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
