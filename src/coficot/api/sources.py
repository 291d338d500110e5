"""A user's table in each of its kinds: read as rows, and given back with new cells."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coficot.errors import InputError
from coficot.jobs.prompt import find_column
from coficot.jobs.rows import MARKS
from coficot.jobs.settings import JobSettings
from coficot.jobs.spool import Spool
from coficot.tables import Row, read_columns
from coficot.tables.rows import Column, Layout, SheetCell
from coficot.tables.writing import Table, Untrusted, check_fits

Types = Mapping[str, type | None]
"""The columns to add or fill in. Where a type is `None`, the values decide."""
Cells = Iterable[Mapping[str, object]]
"""For each row. A cell that it lacks keeps its value, or is empty in a new column."""


class FileSource:
    def __init__(self, path: Path, job: JobSettings, out: Path) -> None:
        self.path, self.name, self._job, self._out = path, path.name, job, out
        # By each column's number, as pickling the columns themselves would take most of the time.
        self._saved: Spool[dict[int, object]] = Spool()
        self._columns: dict[Column, int] = {}
        self._layout = Layout()

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self._columns]

    @property
    def notes(self) -> Sequence[str]:
        return self._layout.notes

    def read(self, needed: list[str], all_cells: bool) -> Iterator[Row]:
        rows = read_columns(self.path, needed, sheet=self._job.sheet, encoding=self._job.encoding)
        for number, row in enumerate(rows, 1):
            check_fits(self._out, number, row)
            self._saved.append({_number(self._columns, c): own for c, own in row.saved.items()})
            self._layout = row.layout
            yield row

    def cells(self, index: int) -> dict[str, str]:
        """Of a row that has been read, as a person would search for them."""
        names, saved = self.columns, self._saved[index].items()
        plain = ((n, own.plain if isinstance(own, SheetCell) else own) for n, own in saved)
        return {names[number]: str(own) for number, own in plain if own is not None}

    def with_cells(self, types: Types, cells: Cells) -> Table:
        numbers = dict(self._columns)
        new = {name: _number(numbers, Column(name)) for name in types}
        rows = Spool(
            saved | {new[name]: Untrusted(value) for name, value in own.items() if name in new}
            for saved, own in zip(self._saved, cells, strict=True)
        )
        stated = {Column(name): own for name, own in types.items() if own}
        columns = list(numbers)
        return Table(columns, _NamedRows(columns, rows), self._layout, stated)


def _number(numbers: dict[Column, int], column: Column) -> int:
    return numbers.setdefault(column, len(numbers))


@dataclass(frozen=True)
class _NamedRows:
    columns: Sequence[Column]
    rows: Iterable[Mapping[int, object]]

    def __iter__(self) -> Iterator[dict[Column, object]]:
        return ({self.columns[number]: own for number, own in row.items()} for row in self.rows)


class DictsSource:
    name, notes = "The table", ()

    def __init__(self, rows: Iterable[Any]) -> None:
        self._rows = list(rows)
        if odd := [row for row in self._rows if not isinstance(row, Mapping)]:
            raise InputError(f"With a `prompt`, each row is a dict, not {type(odd[0]).__name__}.")
        self.columns = list(dict.fromkeys(str(name) for row in self._rows for name in row))

    def read(self, needed: list[str], all_cells: bool) -> Iterator[Row]:
        for number, row in enumerate(self._rows, 1):
            yield Row(f"Row {number}", {str(name): value for name, value in row.items()})

    def with_cells(self, types: Types, cells: Cells) -> list[dict[str, Any]]:
        return [
            {**row, **{name: own.get(name, row.get(name)) for name in types}}
            for row, own in zip(self._rows, cells, strict=True)
        ]


class FrameSource:
    """pandas, Polars or Arrow. The user's own columns and index are never converted."""

    name, notes = "The table", ()

    def __init__(self, frame: Any) -> None:
        import narwhals

        try:
            self._frame = narwhals.from_native(frame, eager_only=True)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"This {type(frame).__name__} cannot be read as a table "
                f"({str(error).splitlines()[0]}); give a frame that is in memory, with a name of "
                "its own for each column."
            ) from error
        self._names = {str(name): name for name in self._frame.columns}
        self.columns = list(self._names)

    def read(self, needed: list[str], all_cells: bool) -> Iterator[Row]:
        found = (find_column(self.columns, name) for name in (*needed, *MARKS))
        names = self.columns if all_cells else list(dict.fromkeys(filter(None, found)))
        values = {name: self._frame.get_column(self._names[name]).to_list() for name in names}
        for index in range(len(self._frame)):
            yield Row(f"Row {index + 1}", {name: values[name][index] for name in names})

    def with_cells(self, types: Types, cells: Cells) -> Any:
        frame, empty = self._frame, [None] * len(self._frame)
        columns: dict[str, list[Any]] = {
            n: frame[n].to_list() if n in self._names else [*empty] for n in types
        }
        for index, own in enumerate(cells):
            for name in own.keys() & columns.keys():
                columns[name][index] = own[name]
        added = [self._series(name, values, types[name]) for name, values in columns.items()]
        return frame.with_columns(added).to_native()

    def _series(self, name: str, values: list[Any], stated: type | None) -> Any:
        import narwhals

        kinds = {stated} if stated else {type(value) for value in values if value is not None}
        kind = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else str
        if kind not in (bool, int, float) or any(_is_too_long(value) for value in values):
            kind = str
            values = [v if isinstance(v, str | None) else _as_json(v) for v in values]
        elif kind is float:
            values = [None if value is None else float(value) for value in values]
        backend = self._frame.implementation
        if backend.is_pandas() and (kind is str or None in values):
            # Only these of its types hold a missing value.
            nullable = {bool: "boolean", int: "Int64", float: "float64", str: "object"}[kind]
            series = backend.to_native_namespace().Series(values, name=name, dtype=nullable)
            return narwhals.from_native(series, series_only=True)
        dtypes: dict[type, Any] = {
            bool: narwhals.Boolean,
            int: narwhals.Int64,
            float: narwhals.Float64,
        }
        return narwhals.new_series(name, values, dtypes.get(kind, narwhals.String), backend=backend)


def in_memory(table: Any) -> DictsSource | FrameSource:
    if isinstance(table, DictsSource | FrameSource):
        return table
    if hasattr(type(table), "columns"):
        return FrameSource(table)
    if isinstance(table, Mapping | bytes | os.PathLike) or not isinstance(table, Iterable):
        raise InputError(
            "A table is a pandas, Polars or Arrow table, a list of dicts or a path, not "
            f"{type(table).__name__}."
        )
    return DictsSource(table)


def _is_too_long(value: object) -> bool:
    return isinstance(value, int) and abs(value) >= 2**63


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
