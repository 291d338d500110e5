"""A list that lives in a temporary file, so that memory does not grow with a table."""

import pickle
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Generic, TypeVar

from coficot.errors import CoficotError

T = TypeVar("T")


class Spool(Generic[T]):
    """An item is a copy, so a change to one counts only once it is assigned."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        with _disk_errors():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the spool.
        weakref.finalize(self, _close, self._file).atexit = False  # A thread may still read.
        self._starts, self._end, self._lock = array("q"), 0, threading.Lock()
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> T:
        with self._lock, _disk_errors():
            self._file.seek(self._starts[index])
            item: T = pickle.load(self._file)
        return item

    def __setitem__(self, index: int, item: T) -> None:
        self._starts[index] = self._write(item)

    def append(self, item: T) -> None:
        self._starts.append(self._write(item))

    def _write(self, item: T) -> int:
        with self._lock, _disk_errors():
            start = self._file.seek(self._end)
            self._end += self._file.write(pickle.dumps(item))
        return start


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing fails too.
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
