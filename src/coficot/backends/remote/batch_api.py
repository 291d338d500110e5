"""OpenAI's batch API: a file of calls goes in, and files of replies come back within a day."""

import json
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from coficot.backends.remote.chat_response import Lenient
from coficot.backends.remote.connection import Connection
from coficot.backends.remote.errors import HttpError
from coficot.backends.retry import patiently, retried_call

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

MOST_CALLS = 50_000
MOST_BYTES = 200_000_000
ENDPOINT = "/v1/chat/completions"


class _Named(BaseModel):
    id: str
    filename: Lenient[str] = None
    input_file_id: Lenient[str] = None


class _Page(BaseModel):
    data: list[_Named]
    has_more: Lenient[bool] = None


class _Problem(BaseModel):
    code: Lenient[str] = None
    message: Lenient[str] = None


class _Problems(BaseModel):
    data: list[_Problem]


class _Counts(BaseModel):
    completed: int = 0
    failed: int = 0


class BatchState(BaseModel):
    status: str
    output_file_id: str | None = None
    error_file_id: str | None = None
    errors: Lenient[_Problems] = None
    request_counts: Lenient[_Counts] = None

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed", "expired", "cancelled")

    @property
    def done(self) -> int:
        return (own := self.request_counts or _Counts()).completed + own.failed

    @property
    def files(self) -> list[str]:
        return [own for own in (self.output_file_id, self.error_file_id) if own]

    @property
    def problem(self) -> _Problem:
        return self.errors.data[0] if self.errors and self.errors.data else _Problem()


@dataclass(frozen=True, slots=True)
class BatchReply:
    """What the call would have got if it had been sent by itself."""

    status: int | None
    """`None` if it was never run."""
    text: str


def request_line(name: str, body: str) -> bytes:
    head = json.dumps({"custom_id": name, "method": "POST", "url": ENDPOINT})
    return f'{head[:-1]}, "body": {body}}}\n'.encode()


def reply_line(line: bytes) -> tuple[str, BatchReply]:
    """Raises `ValueError` if it is not one."""
    match json.loads(line):
        case {"custom_id": str(name), "response": {"status_code": int(status), "body": body}}:
            return name, BatchReply(status, json.dumps(body))
        case {"custom_id": str(name), **rest}:
            return name, BatchReply(None, json.dumps({"error": rest.get("error")}))
    raise ValueError


class BatchApi:
    """Each method waits out an outage, and can be repeated without doing its work twice."""

    def __init__(self, connection: Connection, retries: int) -> None:
        self.connection, self._retries = connection, retries

    async def upload(self, name: str, lines: Callable[[], Iterable[bytes]], again: bool) -> str:
        """Returns the file's id. `again`, if an earlier attempt may have arrived."""

        async def find() -> str | None:
            with suppress(HttpError):  # A second file would cost nothing.
                return await self._find("/files?purpose=batch&", lambda own: own.filename == name)
            return None

        async def send() -> str:
            from coficot.backends.remote.http import form

            with TemporaryFile() as file:
                file.writelines(lines())
                file.seek(0)
                content = form({"purpose": "batch"}, name, file)
                return (await self._read(_Named, "POST", "/files", content)).id

        return await self._once(find, send, again)

    async def create(self, file: str, again: bool) -> str:
        """Returns the batch's id."""

        async def find() -> str | None:
            return await self._find("/batches?", lambda own: own.input_file_id == file)

        async def send() -> str:
            body = {"input_file_id": file, "endpoint": ENDPOINT, "completion_window": "24h"}
            return (await self._read(_Named, "POST", "/batches", json.dumps(body).encode())).id

        return await self._once(find, send, again)

    async def state(self, batch: str) -> BatchState:
        path = f"/batches/{quote(batch, safe='')}"
        return await self._retried(lambda: self._read(BatchState, "GET", path))

    async def download(self, file: str, into: IO[bytes]) -> bool:
        """False if the server has it no more."""

        async def attempt() -> bool:
            into.truncate(into.seek(0))
            path = f"/files/{quote(file, safe='')}/content"
            try:
                async with self.connection.request("GET", path) as response:
                    async for piece in response.pieces():
                        into.write(piece)
            except HttpError as error:
                if error.status != 404:
                    raise
                return False
            return True

        return await self._retried(attempt)

    async def delete(self, file: str) -> None:
        async def attempt() -> None:
            try:
                async with self.connection.request("DELETE", f"/files/{quote(file, safe='')}"):
                    return
            except HttpError as error:
                if error.status != 404:
                    raise

        await self._retried(attempt)

    async def _once(
        self,
        find: Callable[[], Awaitable[str | None]],
        send: Callable[[], Awaitable[str]],
        again: bool,
    ) -> str:
        async def attempt() -> str:
            nonlocal again
            found, again = again and await find(), True
            return found or await send()

        return await self._retried(attempt)

    async def _find(self, listing: str, is_it: Callable[[_Named], bool]) -> str | None:
        after = ""
        while True:
            page = await self._read(_Page, "GET", f"{listing}limit=100{after}")
            found = next((own.id for own in page.data if is_it(own)), None)
            if found or not (page.has_more and page.data):
                return found
            after = f"&after={quote(page.data[-1].id, safe='')}"

    async def _read(self, kind: type[M], method: str, path: str, content: Any = None) -> M:
        async with self.connection.request(method, path, content) as response:
            try:
                return kind.model_validate_json(await response.read())
            except ValidationError:
                raise HttpError("it sent no reply of a batch API", lost=True) from None

    async def _retried(self, attempt: Callable[[], Awaitable[T]]) -> T:
        def retry_after(error: Exception) -> float | None:
            return error.retry_after if isinstance(error, HttpError) else None

        explain = self.connection.explain
        try:
            with patiently():
                return await retried_call(attempt, self._retries, retry_after, explain)
        except HttpError as error:
            raise explain(error) from None
