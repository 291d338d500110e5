"""A list that lives in a temporary file, so that memory does not grow with a table."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Generic, TypeVar

from coficot.errors import CoficotError

T = TypeVar("T")


class Spool(Generic[T]):
    """Append first, and then read it as often as needed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def __len__(self) -> int:
        return self._count

    def append(self, item: T) -> None:
        with _disk_errors():
            pickle.dump(item, self._file)
        self._count += 1

    def __iter__(self) -> Iterator[T]:
        position = 0
        for _ in range(self._count):
            with _disk_errors():
                self._file.seek(position)
                item: T = pickle.load(self._file)
                position = self._file.tell()
            yield item


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    with _disk_errors():
        file = tempfile.TemporaryFile()  # noqa: SIM115 - closing it can fail too.
    try:
        yield file
    finally:
        with suppress(OSError):
            file.close()


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CoficotError(
            f"A working copy of the table cannot be written ({error.strerror}); free some disk "
            "space or set TMPDIR, and run the same command again, which pays nothing twice."
        ) from error
