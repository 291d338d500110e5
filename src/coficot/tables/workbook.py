"""Rows of an xlsx workbook, with each cell as the spreadsheet shows it."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from itertools import islice, starmap
from pathlib import Path
from typing import Any

from coficot.errors import InputError
from coficot.tables import limits
from coficot.tables.header import HEAD_ROWS, Header, HeaderFinder
from coficot.tables.rows import Layout, Row, SheetCell, UnreadableCell, number_text, quote

# Quoted text, escaped characters, padding, colours and currency tags.
_DECORATION = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')


def read_workbook(path: Path, finder: HeaderFinder) -> Iterator[Row]:
    from openpyxl import load_workbook

    with limits.reading(path), path.open("rb") as file, _parsing(path):
        with zipfile.ZipFile(file) as archive:
            size = sum(part.file_size for part in archive.infolist())
        limits.check_size(path, size, limits.MAX_DOCUMENT_BYTES)
        # Only the second view tells an empty cell from a formula that was never calculated.
        with (
            closing(load_workbook(file, read_only=True, data_only=True)) as results,
            closing(load_workbook(file, read_only=True)) as formulas,
        ):
            title, header = _find_table(results, formulas, path, finder)
            layout = Layout(rows_above=max(header.row - 1, 0))
            for number, pairs in limits.numbered(_grid(results[title], formulas[title]), path):
                if header.is_data(number, cells := list(starmap(_shown, pairs))):
                    place = f"{path}, sheet {quote(title)}, row {number}"
                    saved = [_saved(*pair, shown) for pair, shown in zip(pairs, cells, strict=True)]
                    yield Row(place, header.label(cells), False, layout, header.by_column(saved))


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and charts.
            yield
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever a damaged part makes it trip over.
        raise InputError(
            f"{path} cannot be read as a workbook ({quote(str(error))}); "
            "save it again as .xlsx, without a password."
        ) from error


def _find_table(
    results: Any, formulas: Any, path: Path, finder: HeaderFinder
) -> tuple[str, Header]:
    heads = {
        sheet.title: [
            list(starmap(_shown, pairs))
            for pairs in islice(_grid(sheet, formulas[sheet.title]), HEAD_ROWS)
        ]
        for sheet in results.worksheets
        if sheet.sheet_state == "visible"
    }
    tables = [(t, found) for t, head in heads.items() if (found := finder.find(head))]
    if not tables:
        longest: list[list[object]] = max(heads.values(), key=len, default=[])
        raise finder.not_found(longest, str(path))
    if len(tables) > 1:
        raise InputError(
            f"{path} has a table on both {quote(tables[0][0])} and {quote(tables[1][0])}; "
            "hide or remove all but one."
        )
    title, header = tables[0]
    finder.check(header, heads[title], f"{path}, sheet {quote(title)}")
    return title, header


def _grid(results: Any, formulas: Any) -> Iterator[list[tuple[Any, Any]]]:
    for sheet in (results, formulas):
        sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
    for cells, sources in zip(results.iter_rows(), formulas.iter_rows(), strict=True):
        yield list(zip(cells, sources, strict=True))


def _saved(cell: Any, source: Any, shown: object) -> object:
    if cell.value is None and isinstance(shown, UnreadableCell) and isinstance(source.value, str):
        return SheetCell(source.value, source.number_format, None, source.coordinate)
    if cell.value is None or cell.number_format == "General":
        return cell.value
    padded = isinstance(shown, str) and shown.isdigit()
    plain = shown if padded or type(shown) is datetime.date else cell.value
    return SheetCell(cell.value, cell.number_format, plain)


def _shown(cell: Any, source: Any) -> object:
    match cell.value:
        case None if source.data_type == "f" and cell.data_type != "str":
            return UnreadableCell(
                "is a formula without a result; open the file in a spreadsheet and save it"
            )
        case _ if cell.data_type == "e":
            return UnreadableCell(f"is the spreadsheet error {quote(cell.value)}; correct the cell")
        case str(text):
            return text.replace("_x000D_", "\r")
        case bool(truth):
            return str(truth).upper()
        case int() | float():
            return _number(cell.value, _pattern(cell))
        case datetime.date() if not {"d", "y"} <= set(_pattern(cell)):
            return UnreadableCell(
                f"is the date {cell.value:%Y-%m-%d} shown in part, which is what a spreadsheet "
                "makes of 1/2 or 3-4; format the cell as text and type it again"
            )
        case datetime.datetime() if "h" not in _pattern(cell):
            return cell.value.date()
        case datetime.time() | datetime.timedelta():
            return _clock(cell.value, cell.number_format.lower())
    return cell.value


def _pattern(cell: Any) -> str:
    """The part of the cell's format that decides which digits are shown."""
    return _DECORATION.sub("", cell.number_format).split(";")[0].strip().lower()


def _number(value: float, pattern: str) -> Decimal | str:
    # Spreadsheets show 15 significant digits, which hides the error of 0.1 + 0.2.
    number = Decimal(value) if isinstance(value, int) else Decimal(f"{value:.15g}")
    if not number.is_finite() or abs(number) >= 10**15:
        return number
    if fraction := re.search(r"/(?:([1-9]\d{0,8})|([?#0]{1,9}))", pattern):
        if fraction[1]:
            return str(Fraction(round(number * int(fraction[1])), int(fraction[1])))
        return str(Fraction(number).limit_denominator(10 ** len(fraction[2]) - 1))
    if re.fullmatch("00+", pattern) and number == int(number):
        return str(int(number)).zfill(len(pattern))
    if "%" in pattern:
        number *= 100
    if re.search("[0#]", pattern) and not re.search("e[+-]", pattern):
        decimals = re.search(r"\.([0#?]*)", pattern)
        step = Decimal(1).scaleb(-len(decimals[1]) if decimals else 0)
        number = (number / step).to_integral_value(ROUND_HALF_UP) * step
    return f"{number_text(number)}%" if "%" in pattern else number


def _clock(value: datetime.time | datetime.timedelta, pattern: str) -> str:
    if isinstance(value, datetime.time):
        value = datetime.timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    minutes, seconds = divmod(round(value.total_seconds()), 60)
    if "h" not in pattern:
        return f"{minutes}:{seconds:02}"
    hours, minutes = divmod(minutes, 60)
    rest = f":{minutes:02}:{seconds:02}" if "ss" in pattern else f":{minutes:02}"
    if "am/pm" in pattern:
        return f"{hours % 12 or 12}{rest} {'AM' if hours < 12 else 'PM'}"
    return f"{hours}{rest}"
