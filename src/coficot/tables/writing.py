"""Writing a table in the format that its ending names, with each cell as it was read."""

import csv
import datetime
import gzip
import io
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from coficot.errors import InputError, needs_extra
from coficot.files import atomic_write
from coficot.tables.formats import format_suffix
from coficot.tables.rows import (
    Column,
    Layout,
    Row,
    SheetCell,
    SpelledFloat,
    encodable,
    native,
    quote,
)

SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL = 1_048_576, 16_384, 32_767
"""Excel's limits."""
PARQUET_GROUP = 4096
PARQUET_GROUP_CELLS = 250_000

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_HARMLESS = re.compile(r"[-+]?\d+([.,]\d+)*([eE][-+]?\d+|%)?|[-+]+")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Untrusted(NamedTuple):
    """A value that the table's owner did not write, and that must never act as a formula."""

    value: object


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Iterable[Mapping[Column, object]]
    """It may be read twice. A row need not have every column."""
    layout: Layout
    types: Mapping[Column, type]
    """For Parquet, of columns whose type must not depend on what they happen to hold."""


def check_destination(path: Path) -> None:
    """What can be known before any work is done for the file."""
    suffix = format_suffix(path)
    if suffix not in _WRITERS or (_is_gzipped(path) and suffix in (".xlsx", ".parquet")):
        raise InputError(f"{path} is not in a known format; end it in {', '.join(_WRITERS)}.")
    if os.access(path, os.F_OK) and path.is_dir():
        raise InputError(f"{path} is a folder; name a file.")
    if suffix == ".parquet":
        with needs_extra("parquet", "Writing Parquet"):
            import pyarrow  # noqa: F401


def check_fits(path: Path, number: int, row: Row) -> None:
    """A workbook would cut off in silence what it cannot hold."""
    if format_suffix(path) != ".xlsx":
        return
    longest = max((len(_as_text(_plain(value))) for value in row.saved.values()), default=0)
    if number >= SHEET_ROWS or len(row.saved) > SHEET_COLUMNS // 2 or longest > SHEET_CELL:
        raise row.error(
            f"a workbook holds {SHEET_ROWS:,} rows, {SHEET_COLUMNS:,} columns and "
            f"{SHEET_CELL:,} characters in a cell; write {quote(path.name)} in another format."
        )


def write_table(path: Path, table: Table, fix: str) -> None:
    with atomic_write(path, fix) as partial:
        file: Any
        with gzip.open(partial, "wb") if _is_gzipped(path) else partial.open("wb") as file:
            _WRITERS[format_suffix(path)](file, table)


def defused(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    if isinstance(value, str) and _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
        return f"'{value}"
    return value


def _write_csv(file: BinaryIO, table: Table) -> None:
    _write_delimited(file, table, table.layout.separator.replace("\t", ","))


def _write_tsv(file: BinaryIO, table: Table) -> None:
    _write_delimited(file, table, "\t")


def _write_delimited(file: BinaryIO, table: Table, separator: str) -> None:
    def text(value: object) -> str:
        """A text of a workbook or of JSON was no formula there, and must not become one."""
        if table.layout.delimited and isinstance(value, str):
            return value
        return _as_text(defused(_plain(value)))

    line = io.StringIO()
    # The writer quotes a cell for the characters of its own line ending only, so it gets both.
    writer = csv.writer(line, delimiter=separator, lineterminator="\r\n")
    file.write("\ufeff".encode() * table.layout.byte_order_mark)
    rows = ([text(row.get(column)) for column in table.columns] for row in table.rows)
    for cells in chain([[text(column.name) for column in table.columns]], rows):
        writer.writerow(cells)
        file.write(encodable(line.getvalue()[:-2] + table.layout.line_ending).encode())
        line.seek(0)
        line.truncate()


def _json_objects(table: Table) -> Iterator[bytes]:
    names = _unique_names(table.columns)
    for row in table.rows:
        fields = {names[column]: _plain(value) for column, value in row.items() if column in names}
        # Half of a character goes back as the escape that it came as.
        yield _as_json(fields).encode(errors="backslashreplace")


def _write_json_lines(file: BinaryIO, table: Table) -> None:
    file.writelines(line + b"\n" for line in _json_objects(table))


def _write_json(file: BinaryIO, table: Table) -> None:
    file.write(b"[")
    file.writelines((b",\n" if i else b"\n") + own for i, own in enumerate(_json_objects(table)))
    file.write(b"\n]\n")


def _write_workbook(file: BinaryIO, table: Table) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.formula.translate import Translator
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet(table.layout.sheet)
    sheet.freeze_panes = "A2"

    def cell(saved: object, row: int, column: int) -> Any:
        value = native(saved.value if isinstance(saved, SheetCell | Untrusted) else saved)
        is_as_it_was = table.layout.sheet is not None and not isinstance(saved, Untrusted)
        if not (is_as_it_was and isinstance(value, int)):
            value = _for_sheet(value)
        made = WriteOnlyCell(sheet, value)
        if isinstance(value, str):
            # XML takes a bare carriage return for a line feed.
            made.value = value.replace("\r", "_x000D_") if is_as_it_was else value
            made.data_type = "s"
        elif isinstance(value, int | float) and not isinstance(value, bool):
            made.value, made.data_type = repr(value), "n"  # openpyxl would write only 16 digits.
        if isinstance(saved, SheetCell):
            made.number_format = saved.number_format
            if saved.link:
                made.hyperlink = saved.link
            # Rows move up where a title or an empty row was left out.
            with suppress(Exception):  # openpyxl trips in many ways over text such as "=)".
                if saved.formula_at:
                    place = f"{get_column_letter(column)}{row}"
                    made.value = Translator(value, saved.formula_at).translate_formula(place)
        return made

    header = {column: column.name or None for column in table.columns}
    for number, row in enumerate(chain([header], table.rows), 1):
        sheet.append([cell(row.get(own), number, i) for i, own in enumerate(table.columns, 1)])
    book.save(file)


def _for_sheet(value: object) -> object:
    """As text, whatever a workbook would round, such as a 16-digit id, or cannot hold."""
    match value:
        case None | bool() | datetime.timedelta():
            return value
        case float() if math.isnan(value):
            return None
        case SpelledFloat() if not value.fits:
            return value.text
        case float() if math.isfinite(value):
            return value
        case int() | Decimal() if len(Decimal(value).as_tuple().digits) <= 15:
            return value
        case datetime.date() | datetime.time() if not getattr(value, "tzinfo", None):
            return value
    return _NOT_XML.sub(lambda bad: f"_x{ord(bad[0]):04X}_", encodable(_as_text(value)))


def _write_parquet(file: BinaryIO, table: Table) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    source, names = table.layout.arrow_schema or pa.schema([]), _unique_names(table.columns)
    types = {
        bool: pa.bool_(),
        int: pa.int64(),
        float: pa.float64(),
        datetime.date: pa.date32(),
        datetime.datetime: pa.timestamp("us"),
    }
    new = _python_types(table, [own for own in table.columns if own.name not in source.names])
    fields = [
        pa.field(names[own], types.get(new[own], pa.string()))
        if own in new
        else source.field(own.name)
        for own in table.columns
    ]
    as_text = {own for own in new if new[own] not in types}

    def value(row: Mapping[Column, object], column: Column) -> object:
        plain = _plain(row.get(column))
        return encodable(_as_text(plain)) if column in as_text and plain is not None else plain

    schema, rows = pa.schema(fields, source.metadata), iter(table.rows)
    size = min(PARQUET_GROUP, PARQUET_GROUP_CELLS // len(fields))
    with ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, size)):
            arrays = [
                pa.array([value(row, column) for row in group], field.type)
                for column, field in zip(table.columns, fields, strict=True)
            ]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))


def _python_types(table: Table, columns: Sequence[Column]) -> dict[Column, type]:
    """The one type of each column's values, or `str` where no one type holds them exactly."""
    found: dict[Column, set[type]] = {column: set() for column in columns}
    largest = dict.fromkeys(columns, 0)
    for row in table.rows:
        for column, kinds in found.items():
            if (value := _plain(row.get(column))) is not None:
                kinds.add(float if isinstance(value, float) else type(value))
            if isinstance(value, int):
                largest[column] = max(largest[column], abs(value))

    def one(kinds: set[type], largest: int) -> type:
        if kinds == {int, float} and largest <= 2**53:
            return float
        return kinds.pop() if len(kinds) == 1 and largest < 2**63 else str

    return {own: table.types.get(own) or one(found[own], largest[own]) for own in columns}


def _unique_names(columns: Sequence[Column]) -> dict[Column, str]:
    """A second `note` is `note.1`, as pandas has it."""
    names, taken = {}, {column.name for column in columns}
    for column in columns:
        name = column.name
        while column.repeat and name in taken:
            name += f".{column.repeat}"
        taken.add(name)
        names[column] = name
    return names


def _plain(value: object) -> object:
    if isinstance(value, SheetCell):
        return value.plain
    return native(value.value if isinstance(value, Untrusted) else value)


def _as_text(value: object) -> str:
    match value:
        case None:
            return ""
        case float() if math.isnan(value):
            return ""
        case bool() | float() | dict() | list():
            return _as_json(value)
        case bytes():
            return value.hex()
    return str(value)


def _as_json(value: object) -> str:
    match value:
        case SpelledFloat():
            return value.text
        case dict():
            pairs = (f"{_as_json(str(name))}: {_as_json(own)}" for name, own in value.items())
            return f"{{{', '.join(pairs)}}}"
        case list() | tuple():
            return f"[{', '.join(map(_as_json, value))}]"
        case Decimal():
            return str(value)
    return _ENCODER.encode(value)


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_as_text)
_WRITERS: dict[str, Callable[[BinaryIO, Table], None]] = {
    ".csv": _write_csv,
    ".tsv": _write_tsv,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".json": _write_json,
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}
