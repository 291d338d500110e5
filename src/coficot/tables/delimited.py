"""Rows of CSV and TSV files."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, tee
from pathlib import Path

from coficot.errors import InputError
from coficot.tables import limits
from coficot.tables.header import HEAD_ROWS, Header, HeaderFinder, filled
from coficot.tables.rows import Layout, Row, quote

_CR = re.compile(r"\r\n?")


def read_delimited(path: Path, finder: HeaderFinder) -> Iterator[Row]:
    # The module's own limit is process-wide, and lower than ours.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_TABLE_LINE))
    with limits.open_text(path, limits.MAX_FILE_BYTES, verbatim=True) as text:
        lines = limits.lines(text, path, limits.MAX_TABLE_LINE)
        first = next(lines, "")
        top = [first.removeprefix("\ufeff"), *islice(lines, HEAD_ROWS - 1)]
        separator, header = _find_table(top, path, finder)
        ending = "\r\n" if first.endswith("\r\n") else "\n"
        layout = Layout(separator, ending, first != top[0], rows_above=max(header.row - 1, 0))
        width = None
        for number, cells, verbatim in _records(chain(top, lines), separator, path):
            if not header.is_data(number, cells):
                continue
            place, saved = f"{path}, row {number}", header.by_column(verbatim)
            row = Row(place, header.label(cells), separator == ";", layout, saved)
            # Rows may all end in empty cells, but one that differs has had its values shifted.
            if len(cells) < header.named_width or any(map(filled, cells[len(header.names) :])):
                raise _wrong_width(
                    row, len(cells), f"the table has {header.named_width}", separator
                )
            if len(cells) != (width := width or len(cells)):
                raise _wrong_width(row, len(cells), f"the first row of data has {width}", separator)
            yield row


def _find_table(top: list[str], path: Path, finder: HeaderFinder) -> tuple[str, Header]:
    """The separator is whichever reveals the best header."""
    separators = "\t,;|" if ".tsv" in path.name.lower() else ",\t;|"
    heads = {separator: _head(top, separator) for separator in separators}
    headers = {
        separator: header for separator, head in heads.items() if (header := finder.find(head))
    }
    if not headers:
        likeliest = max(heads.values(), key=lambda head: max(map(len, head), default=0))
        raise finder.not_found(likeliest, str(path))

    def rank(separator: str) -> tuple[int, int]:
        """Where no name was recognised, any separator that splits the rows is as good."""
        header = headers[separator]
        return header.score, len(header.names) if header.score else min(len(header.names), 2)

    separator = max(headers, key=rank)
    finder.check(headers[separator], heads[separator], str(path))
    return separator, headers[separator]


def _head(top: list[str], separator: str) -> list[list[str]]:
    head: list[list[str]] = []
    # What is malformed is reported, with its row, once the separator is known.
    with suppress(csv.Error):
        head.extend(csv.reader(top, delimiter=separator, skipinitialspace=True))
    return head


def _records(
    lines: Iterable[str], separator: str, path: Path
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each record's number, its cells, and those again with their own spaces and line endings."""
    number = 0
    lines, again = tee(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        start = 0
        for cells in reader:
            own_lines, start = list(islice(again, reader.line_num - start)), reader.line_num
            spaced = next(csv.reader(own_lines, delimiter=separator))
            # In `a, "b, c"` the space belongs to the separator, and the two readings differ.
            alike = [cell.lstrip(" ") for cell in spaced] == [cell.lstrip(" ") for cell in cells]
            number += 1
            yield number, [_CR.sub("\n", cell) for cell in cells], spaced if alike else cells
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: a quoted cell does not end where it should "
            f'({quote(str(error))}); put the whole cell in quotes, and write each " '
            'inside it as "".'
        ) from error


def _wrong_width(row: Row, cells: int, expected: str, separator: str) -> InputError:
    return row.error(
        f"it has {cells} cell{'s' * (cells != 1)} where {expected}; put quotes around any text "
        f"that holds {separator!r} or a line break, and remove rows that are not data."
    )
