"""The latest requests, with their prompts and traces, in one SQLite file of limited size."""

import asyncio
import json
import sqlite3
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from coficot.errors import InputError
from coficot.server.protocols.adapter import Json
from coficot.server.telemetry.context import RequestContext
from coficot.server.telemetry.log import LOG

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"cfTr")
MOST_WAITING = 256

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE requests (id TEXT, client_id TEXT, caller TEXT, record BLOB);
CREATE INDEX by_id ON requests (id);
CREATE INDEX by_client_id ON requests (client_id);
"""


class TraceStore:
    """One thread does all its work, in order, so no request waits for the disk."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._database = _open(path)
        self._thread = ThreadPoolExecutor(1, "traces")
        self._room = threading.BoundedSemaphore(MOST_WAITING)

    def put(self, context: RequestContext, line: Json) -> None:
        if self._room.acquire(blocking=False):
            self._thread.submit(self._put, context, line)
        else:
            LOG.warning(json.dumps({"id": context.id, "not_stored": "the disk is too slow"}))

    async def get(self, request_id: str, caller: str) -> Json | None:
        """By coficot's id for the request, or by the client's."""
        return await asyncio.wrap_future(self._thread.submit(self._get, request_id, caller))

    def close(self) -> None:
        self._thread.shutdown()
        self._database.close()

    def _put(self, context: RequestContext, line: Json) -> None:
        try:
            record = zlib.compress(json.dumps(_record(context, line)).encode())
            if len(record) > self._most_bytes // 2:  # It would push out all the others.
                record = zlib.compress(json.dumps({"format": FORMAT, **line}).encode())
            with self._database as database:
                row = (context.id, context.client_id, context.caller.name, record)
                database.execute("INSERT INTO requests VALUES (?, ?, ?, ?)", row)
                oldest = "DELETE FROM requests WHERE rowid = (SELECT min(rowid) FROM requests)"
                while self._bytes_used() > self._most_bytes and database.execute(oldest).rowcount:
                    pass
        except sqlite3.Error as error:
            LOG.warning(json.dumps({"id": context.id, "not_stored": str(error)}))
        finally:
            self._room.release()

    def _get(self, request_id: str, caller: str) -> Json | None:
        found = self._database.execute(
            "SELECT record FROM requests WHERE (id = ?1 OR client_id = ?1) AND caller = ?2"
            " ORDER BY rowid DESC LIMIT 1",
            (request_id, caller),
        ).fetchone()
        record: Json | None = found and json.loads(zlib.decompress(found[0]))
        return record

    def _bytes_used(self) -> int:
        pages, free, size = (
            int(self._database.execute(f"PRAGMA {name}").fetchone()[0])
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size


def _open(path: Path) -> sqlite3.Connection:
    try:
        path.touch(mode=0o600)  # It holds prompts.
        database = sqlite3.connect(path, check_same_thread=False)
        if not path.stat().st_size:
            database.executescript(_SCHEMA)
        # A crash may lose the last traces, which are only for looking at.
        database.execute("PRAGMA synchronous = OFF")
        kind, version = (
            database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version")
        )
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot keep traces in {path} ({cause}); name another file.") from None
    if (kind, version) != (APPLICATION_ID, FORMAT):
        database.close()
        raise InputError(f"{path} is no trace store of format {FORMAT}; name another file.")
    return database


def _record(context: RequestContext, line: Json) -> Json:
    messages = [
        choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
        for choice in context.reply or ()
        if not choice.get("index")
    ]
    texts = [message.get("content") for message in messages]
    return {
        "format": FORMAT,
        **line,
        "messages": context.request and context.request.messages,
        "reply": "".join(text for text in texts if isinstance(text, str)),
        "tool_calls": [call for message in messages for call in message.get("tool_calls") or ()],
        "finish_reasons": context.finish_reasons,
        "message": context.error,
        "trace": context.trace and json.loads(context.trace.to_json()),
    }
