"""A prompt with `{column}` placeholders, and the task that it makes of a row."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from coficot.errors import InputError
from coficot.records import Task
from coficot.solver.settings import Settings
from coficot.tables import Row, as_text, column_key, quote
from coficot.tables.rows import DUPLICATE_COLUMN, UnreadableCell, encodable

_PART = re.compile(r'\{\{|\}\}|\{([^{}"\n]+)\}|[{}]')


class RowQuestion(NamedTuple):
    """Plain values, since a table's worth of them is pickled."""

    text: str
    swapped: str | None
    cells: Mapping[str, Any]
    """The row without its gold answer, which nothing that answers may see."""

    @property
    def task(self) -> Task:
        swapped = () if self.swapped is None else Task.ask(self.swapped).messages
        return Task(Task.ask(self.text).messages, swapped=swapped, row=self.cells)


@dataclass(frozen=True)
class RowPrompt:
    template: str
    columns: tuple[str, ...]
    swap: Mapping[str, str]
    gold: str | None

    @classmethod
    def of(cls, settings: Settings) -> "RowPrompt":
        template, gold = settings.table.prompt or "", settings.table.gold
        parts = list(_PART.finditer(template))
        if lone := next((part for part in parts if len(part[0]) == 1), None):
            raise InputError(
                f"The prompt has a lone brace, at {quote(template[lone.start() :])}; write "
                "{column} for a cell, and {{ and }} for braces that are text."
            )
        columns = tuple(dict.fromkeys(part[1].strip() for part in parts if part[1]))
        if not columns:
            raise InputError(
                "The prompt must name a column in single braces, as in "
                '--prompt "What is this ticket about? {text}".'
            )
        if gold is not None and find_column(columns, gold):
            raise InputError(f"The prompt shows the gold column {quote(gold)}; leave it out.")
        pair = [find_column(columns, name) for name in settings.answer.swap]
        if None in pair:
            missing = settings.answer.swap[pair.index(None)]
            raise InputError(f"`swap` names {quote(missing)}, and the prompt does not; add it.")
        names = list(filter(None, pair))
        return cls(template, columns, dict(zip(names, reversed(names), strict=True)), gold)

    def texts(self, row: Row) -> dict[str, str]:
        """By placeholder. It raises for a row that cannot be asked about."""
        texts = {name: cell_text(row, name) or "" for name in self.columns}
        if not any(texts.values()):
            raise row.error(f"there is nothing in {' or '.join(map(quote, self.columns))}.")
        return texts

    def question(self, row: Row, texts: Mapping[str, str], *hidden: str) -> RowQuestion:
        swapped = {name: texts[self.swap.get(name, name)] for name in texts}
        left_out = {find_column(row.cells, name) for name in (self.gold, *hidden) if name}
        cells = {
            name: None if isinstance(value, UnreadableCell) else value
            for name, value in row.cells.items()
            if name not in left_out
        }
        return RowQuestion(self._filled(texts), self._filled(swapped) if self.swap else None, cells)

    def _filled(self, texts: Mapping[str, str]) -> str:
        filled = _PART.sub(lambda p: texts[p[1].strip()] if p[1] else p[0][0], self.template)
        return filled.strip()


class AmbiguousColumn(InputError):
    """It is the table's fault, and not one row's."""


def find_column(names: Collection[str], wanted: str) -> str | None:
    """The exact name, or else the one that differs only in case and spacing."""
    if wanted in names:
        return wanted
    alike = [name for name in names if column_key(str(name)) == column_key(wanted)]
    if len(alike) > 1:
        raise AmbiguousColumn(
            f"{quote(wanted)} could be {quote(alike[0])} or {quote(alike[1])}; spell it as one."
        )
    return alike[0] if alike else None


def cell_text(row: Row, column: str) -> str | None:
    """A list or an object is given as JSON."""
    if (name := find_column(row.cells, column)) is None:
        return None
    if (value := row.cells[name]) is DUPLICATE_COLUMN:
        raise AmbiguousColumn(f"{row.place}: {quote(name)} {DUPLICATE_COLUMN.reason}.")
    if isinstance(value, dict | list | tuple):
        value = encodable(json.dumps(value, ensure_ascii=False, default=str))
    return as_text(value, row, name)
