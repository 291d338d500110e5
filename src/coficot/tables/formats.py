"""The table formats, told apart by a file's ending."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from coficot.errors import InputError
from coficot.tables import limits
from coficot.tables.delimited import read_delimited
from coficot.tables.documents import read_documents
from coficot.tables.header import HeaderFinder, NamedHeaderFinder
from coficot.tables.json_rows import read_json, read_json_lines
from coficot.tables.parquet import read_parquet
from coficot.tables.rows import Row, Source
from coficot.tables.workbook import read_workbook

READERS: dict[str, Callable[[Source, HeaderFinder], Iterable[Row]]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".json": read_json,
    ".jsonl": lambda source, finder: read_json_lines(source.path, finder, source.encoding),
    ".ndjson": lambda source, finder: read_json_lines(source.path, finder, source.encoding),
    ".parquet": lambda source, _: read_parquet(source.path),
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
}


def read_table(
    path: Path, finder: HeaderFinder, *, sheet: str | None = None, encoding: str | None = None
) -> Iterable[Row]:
    """A file's rows, or a folder's documents.

    In JSON, Parquet and a folder, they may lack columns that `finder` requires.
    """
    reader = READERS.get(format_suffix(path))
    if sheet is not None and reader is not read_workbook:
        raise InputError(f"{path} is not a workbook, and so has no sheets; leave out --sheet.")
    source = Source(path, sheet, limits.known_encoding(encoding))
    if limits.is_folder(path):
        return read_documents(source)
    if reader is None:
        raise InputError(
            f"{path} is not a folder or in a known format; check the path, or save it as one of "
            f"{', '.join(READERS)}."
        )
    return reader(source, finder)


def read_columns(
    path: Path,
    needed_names: Iterable[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[Row]:
    """The rows of the table whose header has `needed_names`, each with all of its cells."""
    names: set[str] = set()
    for row in read_table(path, NamedHeaderFinder(*needed_names), sheet=sheet, encoding=encoding):
        names.update(row.cells)  # Each row of JSON may bring new ones.
        limits.check_columns(row.place, max(len(names), len(row.verbatim or ())))
        yield row


def without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def format_suffix(path: Path) -> str:
    return without_gz(path).suffix.lower()
