"""Finding a table's header row, below whatever title or notes the file starts with."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import zip_longest

from coficot.errors import InputError
from coficot.plurals import counted
from coficot.tables import limits
from coficot.tables.rows import DUPLICATE_COLUMN, Column, Layout, Row, column_key, quote

HEAD_ROWS = 50
"""How far down a header is looked for."""
LONGEST_NAME = 10_000

Cells = Sequence[object]
Record = tuple[int, Cells, Cells]
"""A row's number in its file, its cells as they are shown, and as they are to be written back."""

_FIGURE = re.compile(r"\W*\d[\d\W]*(?:T[\d\W]+Z?)?(?:[AP]M)?")
_GAP = re.compile(r"n/?a|nan|null|none|unknown|missing|tbd|pending|\W*", re.I)
_ID = re.compile(r"(?:\b|_)id$|I[dD]$")
# What SurveyMonkey and Qualtrics write in the last row of their headers.
_SURVEY_MARK = re.compile(r'Open-Ended Response|\{"ImportId":.*')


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
    further_rows: int = 0
    """Rows below the names that belong to the header too, such as a survey's questions."""

    @cached_property
    def named_width(self) -> int:
        return _extent(self.names)

    def is_data(self, number: int, cells: Cells) -> bool:
        """Not above the header, not empty, and not the header again."""
        if number <= self.row or not any(map(filled, cells)):
            return False
        pairs = zip_longest(cells, self.names)
        return not (self.may_repeat and all(cell_key(a) == cell_key(b) for a, b in pairs))

    def rows(self, records: Iterable[Record], place: str, layout: Layout) -> Iterator[Row]:
        """An empty row is left out, except in a single column, where it is an empty cell."""

        def row(number: int, cells: Cells, saved: Cells) -> Row:
            own, by_column = f"{place}, row {number}", self._by_column(saved)
            return Row(own, self._label(cells), layout.separator == ";", layout, by_column)

        notes = (*layout.notes, *self._notes())
        layout = replace(layout, notes=notes)
        is_list = sum(map(bool, self.names)) == 1
        last, left_out = self.row, 0
        for number, cells, saved in records:
            is_lone_cell = len(cells) == len(self.names) == 1 and not filled(cells[0])
            if not (self.is_data(number, cells) or (is_lone_cell and number > self.row)):
                continue
            if is_list:
                if layout.delimited and layout.notes == notes and "\n" in "".join(map(str, cells)):
                    # With one column, nothing tells such a cell from rows between stray quotes.
                    note = f"Lines between quotes are read as one cell, first in row {number}."
                    layout = replace(layout, notes=(*notes, note))
                yield from (row(skipped, (), ()) for skipped in range(last + 1, number))
            elif number > last + 1:
                left_out += number - last - 1
                note = f"Empty, or the header again, and left out: {counted(left_out, 'row')}."
                layout = replace(layout, notes=(*notes, note))
            last = number
            yield row(number, cells if number > self.row + self.further_rows else (), saved)

    def _notes(self) -> Iterator[str]:
        if self.row > 1:
            yield f"Above the header, and left out: {counted(self.row - 1, 'row')}."
        if self.further_rows:
            yield (
                f"Taken for more of the header, and so kept but not asked about: "
                f"{counted(self.further_rows, 'row')} below the columns' names."
            )

    @cached_property
    def _columns(self) -> list[Column]:
        columns, seen = [], Counter[str]()
        for name in self.names:
            columns.append(Column(name, seen[name]))
            seen[name] += 1
        return columns

    def _by_column(self, cells: Cells) -> dict[Column, object]:
        """With any cells to the right of the header."""
        kept = dict(zip_longest(self._columns, cells[: len(self.names)]))
        for repeat, cell in enumerate(cells[len(self.names) :], self.names.count("")):
            if filled(cell):
                kept[Column("", repeat)] = cell
        return kept

    def _label(self, cells: Cells) -> dict[str, object]:
        return {
            column.name: DUPLICATE_COLUMN if column.repeat else cell
            for column, cell in zip_longest(self._columns, cells[: len(self.names)])
            if column.name
        }


class HeaderFinder:
    """Takes for the header the first row that names every `required` column."""

    def __init__(self, *required: str) -> None:
        self.required = required

    def score(self, keys: Collection[str]) -> int:
        """How well a row with these column keys fits; 0 if it cannot be the header."""
        return int(all(column_key(name) in keys for name in self.required))

    def find(self, head: Sequence[Cells]) -> Header | None:
        """The first of the best among a file's first `HEAD_ROWS`. It has yet to pass `check`."""
        headers = [
            Header(tuple(str(cell) if filled(cell) else "" for cell in cells), number, score)
            for number, cells in enumerate(head, 1)
            if len(cells) <= limits.MAX_COLUMNS
            and any(map(filled, cells))
            and (score := self.score(set(map(cell_key, cells))))
        ]
        return max(headers, key=lambda own: (not table_above(own, head), own.score), default=None)

    def check(self, header: Header, head: Sequence[Cells], place: str) -> None:
        """A cell of data may read like a column's name, and the rows above must not be dropped."""
        if above := table_above(header, head):
            raise InputError(
                f"{place} has no column named {self._missing(head[above - 1])} (row {above} has "
                f"{_listing(head[above - 1])}); correct the name or, if row {header.row} is the "
                "header, move it to the top."
            )

    def not_found(self, head: Sequence[Cells], place: str) -> InputError:
        limits.check_columns(place, max(map(len, head), default=0))
        rows = [[cell for cell in cells if filled(cell)] for cells in head]
        widest = max(rows, key=len, default=[])
        if not widest:
            return InputError(f"{place} is empty.")
        return InputError(
            f"{place} has no column named {self._missing(widest)} "
            f"(row {rows.index(widest) + 1} has {_listing(widest)}); {self.advice()}."
        )

    def advice(self) -> str:
        return f"correct the name, or add a header in the first {HEAD_ROWS} rows"

    def _missing(self, cells: Cells) -> str:
        keys = set(map(cell_key, cells))
        return " or ".join(quote(name) for name in self.required if column_key(name) not in keys)


class NamedHeaderFinder(HeaderFinder):
    """For columns that the user has named, as in a prompt."""

    def score(self, keys: Collection[str]) -> int:
        """A title may be a column's name, but it stands alone."""
        return super().score(keys) * min(sum(map(bool, keys)), 2)

    def find(self, head: Sequence[Cells]) -> Header | None:
        header = super().find(head)
        return (
            header
            and replace(
                header,
                may_repeat=header.named_width
                > 1,  # In a list of words, one may be the column's name.
                further_rows=_further_rows(header.names, head[header.row : HEAD_ROWS - 1]),
            )
        )


def table_above(header: Header, head: Sequence[Cells]) -> int | None:
    """The first row above `header` that is too full for a title, and so a row of the table."""
    above, below = head[: max(header.row - 1, 0)], head[header.row : header.row + 1]
    is_set_apart = above and not _extent(above[-1]) and all(map(_extent, below))
    if is_set_apart and not any(map(_is_figure, header.names)):
        return None
    named = sum(map(bool, header.names))
    for number, cells in enumerate(above, 1):
        count = sum(map(filled, cells))
        if _extent(cells) >= header.named_width and (count > named / 2 or count == named - 1):
            return number
    return None


def _further_rows(names: Sequence[str], rows: Sequence[Cells]) -> int:
    for count in (2, 1):
        last = rows[count - 1] if len(rows) >= count else ()
        is_survey_monkey = "Response" in last and not filled(last[0])
        if is_survey_monkey or any(
            _SURVEY_MARK.fullmatch(cell) for cell in last if isinstance(cell, str)
        ):
            return count
    # pandas writes further levels of names with no index, and then perhaps the index's name.
    has_index = [bool(cells and filled(cells[0])) for cells in rows if _extent(cells)]
    if not names[0] and has_index[1:] and not has_index[0] and all(has_index[1:]):
        return 1 + (_extent(rows[1]) == 1)
    return int(len(rows) > 1 and _describes_columns(names, rows[0], rows[1:]))


def _describes_columns(names: Sequence[str], cells: Cells, data: Sequence[Cells]) -> bool:
    """Words for an id, or two signs: a name said again, words above figures, or a question."""
    if any(map(_is_figure, cells)):
        return False
    signs = set()
    for place, (name, cell) in enumerate(zip(names, cells, strict=False)):
        if not isinstance(cell, str) or _GAP.fullmatch(cell):
            continue
        values = [row[place] for row in data if place < len(row) and filled(row[place])]
        again = cell_key(cell).replace("_", "") == cell_key(name).replace("_", "")
        above_figures = bool(values) and all(map(_is_figure, values))
        if above_figures and values[1:] and _ID.search(name) and not re.search(r"\d", cell):
            return True
        if again or above_figures:
            signs.add(cell)
        elif cell.rstrip().endswith("?") and not any(str(own).endswith("?") for own in values):
            signs.add("?")
    return len(signs) > 1


def _is_figure(cell: object) -> bool:
    if isinstance(cell, str):
        return len(cell) < 40 and bool(_FIGURE.fullmatch(cell))
    return isinstance(cell, int | float | Decimal | datetime.date)


def _extent(cells: Cells) -> int:
    return max((place for place, cell in enumerate(cells, 1) if filled(cell)), default=0)


def _listing(cells: Cells) -> str:
    return ", ".join(map(quote, list(filter(filled, cells))[:12]))


def filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def cell_key(cell: object) -> str:
    """Past the cache of `column_key`, which is for names."""
    return "" if cell is None else column_key.__wrapped__(str(cell)[:LONGEST_NAME])
