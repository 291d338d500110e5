"""Finding a table's header row, below whatever title or notes the file starts with."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from coficot.errors import InputError
from coficot.tables.rows import DUPLICATE_COLUMN, Column, column_key, quote

HEAD_ROWS = 50
"""How far down a header is looked for."""

Cells = Sequence[object]


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    """One for each column, as the file spells it; empty where a column has no name."""
    row: int
    """The data follow this row, counted from 1. It is 0 where the file starts with data."""
    score: int
    """Higher for a likelier header."""
    may_repeat: bool = True
    """Whether a row that equals it is the header again, as in joined files, and not data."""

    @cached_property
    def _columns(self) -> list[Column]:
        return [Column(name, self.names[:i].count(name)) for i, name in enumerate(self.names)]

    def by_column(self, cells: Cells) -> dict[Column, object]:
        """With any cells to the right of the header."""
        kept = dict(zip(self._columns, cells, strict=False))
        for repeat, cell in enumerate(cells[len(self.names) :], self.names.count("")):
            if filled(cell):
                kept[Column("", repeat)] = cell
        return dict.fromkeys(self._columns) | kept

    @property
    def named_width(self) -> int:
        return max(place for place, name in enumerate(self.names, 1) if name)

    def label(self, cells: Cells) -> dict[str, object]:
        labelled: dict[str, object] = dict.fromkeys(self.names)
        seen = set()
        for name, cell in zip(self.names, cells, strict=False):
            labelled[name] = DUPLICATE_COLUMN if name in seen else cell
            seen.add(name)
        labelled.pop("", None)
        return labelled

    def is_data(self, number: int, cells: Cells) -> bool:
        """Not above the header, not empty, and not the header again."""
        pairs = zip(cells, self.names, strict=False)
        is_header = all(cell_key(cell) == cell_key(name) for cell, name in pairs if name)
        return number > self.row and any(map(filled, cells)) and not (is_header and self.may_repeat)


class HeaderFinder:
    """Takes for the header the first row that names every `required` column."""

    def __init__(self, *required: str) -> None:
        self.required = required

    def score(self, keys: Collection[str]) -> int:
        """How well a row with these column keys fits; 0 if it cannot be the header."""
        return int(all(column_key(name) in keys for name in self.required))

    def find(self, head: Sequence[Cells]) -> Header | None:
        """The first of the best rows among a file's first `HEAD_ROWS`."""
        headers = [
            Header(tuple(str(cell) if filled(cell) else "" for cell in cells), number, score)
            for number, cells in enumerate(head, 1)
            if any(map(filled, cells)) and (score := self.score(set(map(cell_key, cells))))
        ]
        return max(headers, key=lambda header: header.score, default=None)

    def check(self, header: Header, head: Sequence[Cells], place: str) -> None:
        """Sorting a sheet can move its header down, and the rows above must not be dropped."""
        for number, cells in enumerate(head[: max(header.row - 1, 0)], 1):
            asks = any(isinstance(cell, str) and cell.rstrip().endswith("?") for cell in cells)
            if asks and sum(map(filled, cells)) > 1:
                raise InputError(
                    f"{place}, row {number} looks like a question, but the header is in row "
                    f"{header.row}; move the header to the top."
                )

    def not_found(self, head: Sequence[Cells], place: str) -> InputError:
        rows = [[cell for cell in cells if filled(cell)] for cells in head]
        widest = max(rows, key=len, default=[])
        if not widest:
            return InputError(f"{place} is empty.")
        keys = set(map(cell_key, widest))
        missing = [name for name in self.required if column_key(name) not in keys]
        return InputError(
            f"{place} has no column named {' or '.join(map(quote, missing))} "
            f"(row {rows.index(widest) + 1} has {', '.join(map(quote, widest[:12]))}); "
            f"{self.advice()}."
        )

    def advice(self) -> str:
        return f"add a header in the first {HEAD_ROWS} rows"


class NamedHeaderFinder(HeaderFinder):
    """For columns that the user has named, as in a prompt."""

    def score(self, keys: Collection[str]) -> int:
        """A title may be a column's name, but it stands alone."""
        return super().score(keys) * min(sum(map(bool, keys)), 2)

    def find(self, head: Sequence[Cells]) -> Header | None:
        header = super().find(head)
        # In a list of words, one may be the column's name.
        return header and replace(header, may_repeat=header.named_width > 1)

    def check(self, header: Header, head: Sequence[Cells], place: str) -> None:
        """Rows above the header are pointed out in a note."""

    def advice(self) -> str:
        return f"correct the name, or add a header in the first {HEAD_ROWS} rows"


def filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def cell_key(cell: object) -> str:
    return "" if cell is None else column_key(str(cell)[:200])
