"""A row of any table format, and its cells as the text that their author meant."""

import datetime
import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from coficot.errors import InputError

MAX_CELL = 1_000_000

# JSON can spell half of a character, which no later stage could encode.
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    sheet: str | None = None
    encoding: str | None = None


class Column(NamedTuple):
    name: str
    repeat: int = 0
    """How many earlier columns have the same name, or likewise none."""


@dataclass(frozen=True, slots=True)
class Layout:
    """How a file was saved, so that a copy can be saved alike."""

    separator: str = ","
    line_ending: str = "\n"
    byte_order_mark: bool = False
    delimited: bool = False
    """Whether it was CSV or TSV, in which nothing tells a text from a formula."""
    sheet: str | None = None
    arrow_schema: Any = None
    notes: tuple[str, ...] = ()
    """What the user should be told of the reading. The last row's layout has them all."""


class SheetCell(NamedTuple):
    """A workbook's cell that is more than its value."""

    value: object
    number_format: str
    plain: object
    """What stands for it in a format without number formats, such as `007` for 7."""
    formula_at: str | None = None
    """Its address, if the value is a formula that has no result."""
    link: str | None = None


class SpelledFloat(float):
    """A JSON number that Python would spell otherwise, or round."""

    text: str

    @property
    def fits(self) -> bool:
        """Past a float's range, it would be infinite or 0."""
        return math.isfinite(self) and bool(self or not re.match(r"[-0.]*[1-9]", self.text))


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    """Where a person would look for it, such as `quiz.csv, row 7`."""
    cells: Mapping[str, Any]
    semicolons: bool = False
    """Whether semicolons separate its cells, as they do where a comma is the decimal mark."""
    layout: Layout = Layout()
    verbatim: Mapping[Column, object] | None = None
    """For formats in which `cells` leaves something out, such as a column with no name."""

    @property
    def saved(self) -> Mapping[Column, object]:
        """Every cell as the file has it, to be written back."""
        return self.verbatim or {Column(name): value for name, value in self.cells.items()}

    def keyed(self) -> "Row":
        """The same row, with each cell under the `column_key` of its name."""
        cells: dict[str, object] = {}
        for name, value in self.cells.items():
            key = column_key(name)
            cells[key] = value if cells.get(key, value) is value else DUPLICATE_COLUMN
        return Row(self.place, cells, self.semicolons)

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")


class CellTooLong(InputError):
    """A row that has something to ask about, and cannot be asked."""


@dataclass(frozen=True, slots=True)
class UnreadableCell:
    """A cell without a usable value. It is an error only in a column that is used."""

    reason: str


DUPLICATE_COLUMN = UnreadableCell("is the name of two columns; rename one")


@lru_cache(maxsize=16_384)
def column_key(name: str) -> str:
    """`Final Answer:` and `final-answer` are both `final_answer`."""
    return re.sub(r"[\s_-]+", "_", name.strip().strip("\ufeff:*").strip().casefold())


def quote(value: object) -> str:
    """A user's value for a message: short, on one line, with control characters escaped."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:56]} ..."


def encodable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _tidy(text: str) -> str:
    """Without the invisible differences between two saves of the same text."""
    text = unicodedata.normalize("NFC", encodable(text))
    return text.replace("\r\n", "\n").replace("\xa0", " ").replace("\0", "").strip()


def number_text(number: float | Decimal) -> str:
    """Without an exponent or a trailing `.0`."""
    text = f"{Decimal(str(number)):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def native(value: Any) -> object:
    """Python's own value for NumPy's, and `None` for pandas' `NA` and `NaT`."""
    kind = type(value)
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    if kind.__module__ != "numpy":
        return value
    if kind.__name__ in ("datetime64", "timedelta64"):
        return value.astype(f"{kind.__name__}[us]").item()
    # Widened directly, a float32's 0.1 becomes 0.10000000149.
    return float(str(value)) if kind.__name__.startswith("float") else value.tolist()


def as_text(value: object, row: Row, column: str) -> str | None:
    """`None` for a cell that is empty, null or NaN."""
    match value := native(value):
        case None:
            return None
        case str() if len(value) > MAX_CELL:
            raise CellTooLong(
                f"{row.place}: {quote(column)} is over the limit of {MAX_CELL:,} characters; "
                "shorten it."
            )
        case str():
            return _tidy(value) or None
        case UnreadableCell():
            raise row.error(f"{quote(column)} {value.reason}.")
        case bool():
            return str(value).lower()
        case SpelledFloat() if not value.fits:
            return value.text
        case float() | Decimal() if math.isnan(value):
            return None
        case int() | float() | Decimal():
            return number_text(value)
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case datetime.date() | datetime.time() | datetime.timedelta():
            return str(value)
    raise row.error(f"{quote(column)} holds {quote(value)}; it must be one text or number.")


def text_at(row: Row, column: str | None) -> str | None:
    return None if column is None else as_text(row.cells.get(column), row, column)
