"""Limits on the size of a user's file, and opening it within them."""

import codecs
import gzip
import os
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
MAX_COLUMNS = 8192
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


def check_columns(place: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{place} is over the limit of {MAX_COLUMNS:,} columns; drop those that are not needed."
        )


def known_encoding(name: str | None) -> str | None:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding {quote(name)} is not known; name one such as cp1252, utf-16 or shift_jis."
        ) from None
    return name


def is_utf8(encoding: str | None) -> bool:
    return codecs.lookup(encoding or "utf-8").name in ("utf-8", "utf-8-sig")


def is_folder(path: Path) -> bool:
    return os.access(path, os.F_OK) and path.is_dir()


def numbered(items: Iterable[T], path: Path) -> Iterator[tuple[int, T]]:
    """Lines or rows with their numbers from 1. Empty ones count towards the limit."""
    for number, item in enumerate(items, 1):
        check_rows(path, number)
        yield number, item


@contextmanager
def reading(path: Path, encoding: str | None = None) -> Iterator[None]:
    """Turn whatever stops a file from being read into an `InputError`."""
    try:
        if not path.is_file():
            fault = "is not a regular file" if path.exists() else "does not exist"
            raise InputError(f"{path} {fault}; check the path.")
        yield
    except UnicodeError as error:
        where = str(error)
        if isinstance(error, UnicodeDecodeError):
            where = f"near {quote(error.object[max(0, error.start - 20) : error.start + 10])}"
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text ({where}); save it as UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from error
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}); copy it again.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror or error}).") from error


@contextmanager
def open_text(
    path: Path, limit: int, encoding: str | None = None, verbatim: bool = False
) -> Iterator[TextIO]:
    """A plain or gzipped file of at most `limit` bytes.

    Unless `verbatim`, a byte-order mark is dropped and every line ending is read as `\\n`.
    """
    with reading(path, known_encoding(encoding)):
        with path.open("rb") as raw:
            start = raw.read(3)
        # As does a run's copy of a file that was in another encoding.
        if start == codecs.BOM_UTF8 and not is_utf8(encoding):
            raise InputError(f"{path} is marked as UTF-8; leave out --encoding.")
        if gzipped := start.startswith(b"\x1f\x8b"):
            # Unpacking is far quicker than parsing, so size and checksum are settled first.
            with gzip.open(path) as packed:
                check_size(path, packed.seek(limit + 1), limit)
        else:
            check_size(path, path.stat().st_size, limit)
        if is_utf8(encoding):
            encoding = "utf-8" if verbatim else "utf-8-sig"
        newline = "" if verbatim else None
        with (gzip.open if gzipped else open)(
            path, "rt", encoding=encoding, newline=newline
        ) as text:
            yield text


def lines(text: TextIO, path: Path, limit: int) -> Iterator[str]:
    # Counting is far quicker than parsing, so a file that is too long is refused at once.
    count = 0
    for chunk in iter(lambda: text.read(MIB), ""):
        check_rows(path, count := count + (chunk.count("\n") or chunk.count("\r")))
    text.seek(0)
    for number, line in numbered(iter(lambda: text.readline(limit + 1), ""), path):
        if len(line) > limit:
            raise InputError(
                f"{path}, line {number} is over the limit of {limit:,} characters; "
                "put each row on a line of its own."
            )
        yield line
