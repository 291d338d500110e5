"""A SQLite file that can only be read, within limits of time and memory."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from coficot.checks.worker import Worker, WorkerDied
from coficot.errors import InputError, PicklableError
from coficot.records import QueryResult

T = TypeVar("T")

MOST_ROWS = 100_000
LONGEST_TABLES = 50_000
LONGEST_SHOWN_VALUE = 60
ROWS_SEARCHED_FOR_EXAMPLES = 1000

# Without the tables in which a full-text or an R-tree table keeps its index.
_TABLES = """
    SELECT name, sql FROM sqlite_master AS own
    WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' AND NOT EXISTS (
        SELECT 1 FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL %' AND own.name IN (
            name || '_data', name || '_idx', name || '_content', name || '_docsize',
            name || '_config', name || '_segments', name || '_segdir', name || '_stat',
            name || '_node', name || '_rowid', name || '_parent'))
"""


class QueryFailed(PicklableError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        """SQLite's name for the error, such as `READONLY`."""


@dataclass
class Database:
    uri: str
    seconds: float
    worker: Worker

    def run(self, query: str, most_rows: int = MOST_ROWS) -> QueryResult:
        try:
            code, found = self.worker.ask((self.uri, query, most_rows), self.seconds)
        except TimeoutError:
            late = f"It did not end within {self.seconds:g} seconds"
            raise QueryFailed("INTERRUPT", late) from None
        except WorkerDied:
            raise QueryFailed("IOERR", "its process ended") from None
        if code is not None:
            raise QueryFailed(code, found)
        columns, rows, is_whole = found
        return QueryResult(tuple(columns), tuple(rows), is_whole)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """By table or view. One that cannot be read, as for want of an extension, is left out."""
        found = {}
        for table, _ in self.run(_TABLES).rows:
            try:
                found[table] = list(self.run(f"SELECT * FROM {name(table)} LIMIT 0").columns)
            except QueryFailed:
                continue
        return found


async def reading(path: Path, seconds: float, work: Callable[[Database], T]) -> T:
    uri = _uri(path)
    worker = Worker("sql/script.py", "-I", "-S")
    return await worker.run(lambda own: work(Database(uri, seconds, own)))


def describe(path: Path, seconds: float, values: int) -> str:
    """The tables' definitions for the prompt, each with `values` examples of its columns' texts."""
    lines = []
    try:
        with closing(sqlite3.connect(_uri(path), uri=True, timeout=seconds)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            for table, definition in connection.execute(_TABLES).fetchall():
                lines.append(" ".join(definition.split()))
                # Reading a view may take any time.
                if values and definition.startswith("CREATE TABLE"):
                    lines += _examples(connection, table, values)
    except sqlite3.Error as error:
        raise InputError(
            f"The database {path} cannot be read ({error}); name a SQLite file."
        ) from error
    if not lines or len(text := "\n".join(lines)) > LONGEST_TABLES:
        raise InputError(
            f"The database {path} must have tables, whose definitions take at most "
            f"{LONGEST_TABLES:,} characters; copy those that matter to a file of their own."
        )
    return text


def name(identifier: str) -> str:
    """In backticks, since SQLite takes an unknown name in double quotes for a text."""
    return "`{}`".format(identifier.replace("`", "``"))


def literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def _examples(connection: sqlite3.Connection, table: str, count: int) -> list[str]:
    shown = []
    for column, *_ in connection.execute(f"SELECT * FROM {name(table)} LIMIT 0").description:
        first = f"SELECT {name(column)} AS v FROM {name(table)} LIMIT {ROWS_SEARCHED_FOR_EXAMPLES}"
        texts = connection.execute(
            f"SELECT DISTINCT v FROM ({first}) WHERE typeof(v) = 'text' "
            f"AND length(v) <= {LONGEST_SHOWN_VALUE} LIMIT {count}"
        ).fetchall()
        if texts:
            shown.append(f"{column}: {', '.join(literal(' '.join(t.split())) for (t,) in texts)}")
    return [f"-- For example, {'; '.join(shown)}"] if shown else []


def _uri(path: Path) -> str:
    return f"{path.resolve().as_uri()}?mode=ro"
