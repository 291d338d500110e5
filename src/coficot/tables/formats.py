"""The table formats, told apart by a file's ending."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from coficot.errors import InputError
from coficot.tables.delimited import read_delimited
from coficot.tables.header import HeaderFinder, NamedHeaderFinder
from coficot.tables.json_rows import read_json, read_json_lines
from coficot.tables.parquet import read_parquet
from coficot.tables.rows import Row
from coficot.tables.workbook import read_workbook

READERS: dict[str, Callable[[Path, HeaderFinder], Iterable[Row]]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".parquet": lambda path, _: read_parquet(path),
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
}


def read_table(path: Path, finder: HeaderFinder) -> Iterable[Row]:
    """The rows with data. In JSON and Parquet, they may lack columns that `finder` requires."""
    reader = READERS.get(format_suffix(path))
    if reader is None:
        raise InputError(
            f"{path} is not in a known format; save it as one of {', '.join(READERS)}."
        )
    return reader(path, finder)


def read_columns(
    path: Path,
    needed_names: Iterable[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[Row]:
    """The rows of the table whose header has `needed_names`, each with all of its cells."""
    yield from read_table(path, NamedHeaderFinder(*needed_names))


def without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def format_suffix(path: Path) -> str:
    return without_gz(path).suffix.lower()
