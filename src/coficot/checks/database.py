"""A query on a SQLite file. It can only read, and two queries agree when their results do."""

import asyncio
import hashlib
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from coficot.errors import InputError
from coficot.method.checking import Shared
from coficot.records import CheckResult

MOST_ROWS = 100_000
LONGEST_VALUE = 1 << 18
"""In bytes, for a text, a blob or a row. It also bounds the time that one step can take."""
LONGEST_TABLES = 50_000
STEPS_BETWEEN_CHECKS = 20

_DEFINITIONS = (
    "SELECT sql FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
)
_RANKS = {type(None): 0, int: 1, float: 1, str: 2, bytes: 3}
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_FORBIDDEN_FUNCTIONS = ("load_extension", "fts3_tokenizer", "readfile", "writefile", "edit")
_NESTING = re.compile(r"""'[^']*'|"[^"]*"|--.*|[()]|\border\s+by\b""", re.IGNORECASE)


@dataclass(frozen=True)
class DatabaseCheck:
    path: Path
    seconds: float
    can_pass = False

    async def __call__(self, query: str) -> CheckResult | Shared:
        return await asyncio.to_thread(self._run, query)

    def tables(self) -> str:
        """Their definitions, for the prompt."""
        try:
            with self._connected() as connection:
                found = [" ".join(sql.split()) for (sql,) in connection.execute(_DEFINITIONS)]
        except sqlite3.Error as error:
            raise InputError(
                f"The database {self.path} cannot be read ({error}); name a SQLite file."
            ) from error
        if not found or len(text := "\n".join(found)) > LONGEST_TABLES:
            raise InputError(
                f"The database {self.path} must have tables, whose definitions take at most "
                f"{LONGEST_TABLES:,} characters; copy those that matter to a file of their own."
            )
        return text

    def _run(self, query: str) -> CheckResult | Shared:
        deadline = time.monotonic() + self.seconds
        try:
            with self._connected() as connection:
                connection.set_authorizer(_authorize)
                connection.set_progress_handler(
                    lambda: time.monotonic() > deadline, STEPS_BETWEEN_CHECKS
                )
                cursor = connection.execute(query)
                if cursor.description is None:
                    return CheckResult("rejected", "It is no query; write one SELECT.")
                rows = list(map(_summary, islice(cursor, MOST_ROWS + 1)))
        except (sqlite3.Error, ValueError, MemoryError) as error:
            return self._failure(error)
        if len(rows) > MOST_ROWS:
            return CheckResult("rejected", f"It returns over {MOST_ROWS:,} rows.")
        ordered = rows if _sorts_its_result(query) else sorted(rows)
        digest = hashlib.sha256(b"".join(digest for _, digest in ordered)).hexdigest()
        return Shared(f"{len(rows)} rows, {digest[:16]}")

    def _failure(self, error: Exception) -> CheckResult:
        name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if name == "INTERRUPT":
            return CheckResult("rejected", f"It did not end within {self.seconds:g} seconds.")
        if name in ("AUTH", "READONLY"):
            return CheckResult("rejected", "It may only read; write one SELECT.")
        if name.startswith(("BUSY", "LOCKED", "IOERR", "CANTOPEN", "CORRUPT", "NOTADB", "TOOBIG")):
            return CheckResult("unchecked", f"The database could not run the query: {error}.")
        return CheckResult("rejected", f"SQLite says: {error or 'out of memory'}")

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        uri = f"{self.path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=self.seconds)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.execute("PRAGMA query_only = ON")
            connection.execute("PRAGMA trusted_schema = OFF")
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LONGEST_VALUE)
            connection.setlimit(sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 1000)
            yield connection


def _authorize(action: int, table: str | None, name: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_FUNCTION:
        return sqlite3.SQLITE_DENY if name in _FORBIDDEN_FUNCTIONS else sqlite3.SQLITE_OK
    # A table-valued function, such as json_each, reports its own set-up as this update. A real one
    # is stopped by the read-only connection.
    is_setup = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING or is_setup else sqlite3.SQLITE_DENY


def _summary(row: tuple[Any, ...]) -> tuple[list[tuple[int, Any]], bytes]:
    """Enough of a row to sort it as SQLite would, and a hash of it all."""
    cells = [_rounded(cell) if isinstance(cell, float) else cell for cell in row]
    start = [(_RANKS[type(c)], c[:32] if isinstance(c, str | bytes) else c or 0) for c in cells[:3]]
    return start, hashlib.blake2b(repr(cells).encode(), digest_size=16).digest()


def _rounded(number: float) -> float:
    """3 equals 3.0, and sums of floats may differ in their last digits."""
    rounded = number if number.is_integer() else float(f"{number:.12g}")
    return int(rounded) if rounded.is_integer() else rounded


def _sorts_its_result(query: str) -> bool:
    """An ORDER BY in a subquery or a window does not."""
    depth = 0
    for token in _NESTING.findall(query):
        depth += (token == "(") - (token == ")")
        if token[0] in "oO" and not depth:
            return True
    return False
