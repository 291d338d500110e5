"""Runs queries for `Database`. It is a process, since SQLite limits memory only by process."""

import faulthandler
import pickle
import sqlite3
import sys
from contextlib import closing
from typing import Any

MOST_MEMORY = 1 << 29
MOST_RESULT_BYTES = 1 << 26

# Full-text and R-tree tables ask for the first two, and the others describe the tables.
_PRAGMAS = (
    *("data_version", "page_size", "table_info", "table_xinfo", "table_list"),
    *("index_list", "index_info", "foreign_key_list"),
)
_FORBIDDEN_FUNCTIONS = ("load_extension", "fts3_tokenizer", "readfile", "writefile", "edit")


def authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    """Virtual tables prepare writes that they never run, so the connection must stop real ones."""
    if action == sqlite3.SQLITE_PRAGMA:
        is_allowed = str(first).lower() in _PRAGMAS
    else:
        is_allowed = action != sqlite3.SQLITE_FUNCTION or second not in _FORBIDDEN_FUNCTIONS
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def connect(uri: str, seconds: float) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, timeout=seconds / 2, isolation_level=None)
    connection.text_factory = lambda data: data.decode(errors="replace")
    connection.execute("PRAGMA query_only = ON")
    # A sort would otherwise spill to the disk without limit.
    connection.execute("PRAGMA temp_store = MEMORY")
    connection.execute(f"PRAGMA hard_heap_limit = {MOST_MEMORY}")
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MOST_RESULT_BYTES)
    connection.set_authorizer(authorize)
    return connection


def fetch(cursor: sqlite3.Cursor, most_rows: int) -> tuple[list[str], list[Any], bool]:
    """The columns, the rows, and whether those are all."""
    columns, rows, size = [column[0] for column in cursor.description or ()], list[Any](), 0
    for row in cursor:
        size += sum(map(sys.getsizeof, row))
        if len(rows) == most_rows or size > MOST_RESULT_BYTES:
            return columns, rows, False
        rows.append(row)
    return columns, rows, True


def run(seconds: float, uri: str, query: str, most_rows: int) -> tuple[str | None, object]:
    """An error's name and its message, or else `None` and the result."""
    try:
        with closing(connect(uri, seconds)) as connection:
            return None, fetch(connection.execute(query), most_rows)
    except MemoryError:
        return "NOMEM", f"it needs over {MOST_MEMORY >> 20} MiB of memory"
    except (sqlite3.Error, ValueError) as error:
        return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_"), str(error)


def main() -> None:
    reply = None
    while True:
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        seconds, request = pickle.load(sys.stdin.buffer)
        # The parent keeps the time. This ends a query whose parent was killed.
        faulthandler.dump_traceback_later(seconds + 1, exit=True)
        reply = run(seconds, *request)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
