"""Limits on the size of a user's file, and opening it within them."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeVar

from coficot.errors import InputError
from coficot.tables.rows import quote

T = TypeVar("T")

MIB = 2**20
MAX_FILE_BYTES = 2048 * MIB
MAX_DOCUMENT_BYTES = 256 * MIB
"""For formats that must be parsed whole."""
MAX_JSON_LINE = 64 * MIB
"""A pool's line holds all the chains of a question."""
MAX_TABLE_LINE = 4 * MIB
MAX_ROWS = 5_000_000
MAX_DEPTH = 64


def check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{path} is over the limit of {limit // MIB} MiB (uncompressed) for its format; "
            "split it, or drop the columns that are not needed."
        )


def check_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{path} is over the limit of {MAX_ROWS:,} lines or rows; split it.")


def numbered(items: Iterable[T], path: Path) -> Iterator[tuple[int, T]]:
    """Lines or rows with their numbers from 1. Empty ones count towards the limit."""
    for number, item in enumerate(items, 1):
        check_rows(path, number)
        yield number, item


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever stops a file from being read into an `InputError`."""
    try:
        if not path.is_file():
            fault = "is not a regular file" if path.exists() else "does not exist"
            raise InputError(f"{path} {fault}; check the path.")
        yield
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.start + 10]
        raise InputError(
            f"{path} is not UTF-8 text (near {quote(near)}); "
            'save it as UTF-8, which spreadsheets call "CSV UTF-8".'
        ) from error
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}); copy it again.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror or error}).") from error


@contextmanager
def open_text(path: Path, limit: int, verbatim: bool = False) -> Iterator[TextIO]:
    """A plain or gzipped file of at most `limit` bytes.

    Unless `verbatim`, a byte-order mark is dropped and every line ending is read as `\\n`.
    """
    with reading(path):
        with path.open("rb") as raw:
            gzipped = raw.read(2) == b"\x1f\x8b"
        if gzipped:
            # Unpacking is far quicker than parsing, so size and checksum are settled first.
            with gzip.open(path) as packed:
                check_size(path, packed.seek(limit + 1), limit)
        else:
            check_size(path, path.stat().st_size, limit)
        encoding, newline = ("utf-8", "") if verbatim else ("utf-8-sig", None)
        with (gzip.open if gzipped else open)(
            path, "rt", encoding=encoding, newline=newline
        ) as text:
            yield text


def lines(text: TextIO, path: Path, limit: int) -> Iterator[str]:
    for number, line in numbered(iter(lambda: text.readline(limit + 1), ""), path):
        if len(line) > limit:
            raise InputError(
                f"{path}, line {number} is over the limit of {limit:,} characters; "
                "put each row on a line of its own."
            )
        yield line
