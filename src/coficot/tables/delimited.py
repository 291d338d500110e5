"""Rows of CSV and TSV files."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, dropwhile, islice, tee
from typing import Any

from coficot.errors import InputError
from coficot.plurals import counted
from coficot.tables import limits
from coficot.tables.header import HEAD_ROWS, Header, HeaderFinder, Record, filled, table_above
from coficot.tables.rows import Layout, Row, Source, quote

_CR = re.compile(r"\r\n?")
_QUOTED = re.compile(r'\s*"(?:\\"(?=.*")|[^"]|"")*+"\s*')
_HOW_TO_QUOTE = 'put the whole cell in quotes, and write each " inside it as "".'

Dialect = dict[str, Any]
"""The arguments of `csv.reader`."""


def read_delimited(source: Source, finder: HeaderFinder) -> Iterator[Row]:
    # The module's own limit is process-wide, and lower than ours.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_TABLE_LINE))
    with _lines(source) as lines:
        first = next(lines, "")
        top = [first.removeprefix("\ufeff"), *islice(lines, HEAD_ROWS - 1)]
        dialect, header = _find_table(top, source, finder)
        layout = Layout(
            separator=dialect["delimiter"],
            line_ending="\r\n" if first.endswith("\r\n") else "\n",
            # The copy is UTF-8, which Excel knows only by the mark.
            byte_order_mark=first != top[0] or not limits.is_utf8(source.encoding),
            delimited=True,
        )
        place = str(source.path)
        records = _records(chain(top, lines), dialect, place)
        yield from header.rows(_of_one_width(records, header, place, layout), place, layout)


@contextmanager
def _lines(source: Source) -> Iterator[Iterator[str]]:
    path = source.path
    with limits.open_text(path, limits.MAX_FILE_BYTES, source.encoding, verbatim=True) as text:
        yield limits.lines(text, path, limits.MAX_TABLE_LINE)


def _find_table(top: list[str], source: Source, finder: HeaderFinder) -> tuple[Dialect, Header]:
    """The separator is whichever reveals the best header."""
    separators = "\t,;|" if ".tsv" in source.path.name.lower() else ",\t;|"
    dialects = {separator: _dialect(separator, top, source) for separator in separators}
    heads = {separator: _head(top, dialect) for separator, dialect in dialects.items()}
    headers = {
        separator: header for separator, head in heads.items() if (header := finder.find(head))
    }
    if not headers:
        likeliest = max(heads.values(), key=lambda head: max(map(len, head), default=0))
        raise finder.not_found(likeliest, str(source.path))

    def rank(separator: str) -> tuple[bool, int, int]:
        """Where no name was recognised, any separator that splits the rows is as good."""
        header = headers[separator]
        width = len(header.names) if header.score else min(len(header.names), 2)
        return not table_above(header, heads[separator]) or header.score > 1, header.score, width

    separator = max(headers, key=rank)
    finder.check(headers[separator], heads[separator], str(source.path))
    return dialects[separator], headers[separator]


def _dialect(separator: str, top: list[str], source: Source) -> Dialect:
    is_text = separator in "\t|" and separator in "".join(top) and _has_bare(separator, source)
    return {"delimiter": separator, "quoting": csv.QUOTE_NONE if is_text else csv.QUOTE_MINIMAL}


def _has_bare(separator: str, source: Source) -> bool:
    """Whether quotes are text, as in most TSV: each line is a row, and some enclose no cell."""
    found, width = False, None
    with _lines(source) as lines:
        for line in filter(str.strip, dropwhile(lambda line: separator not in line, lines)):
            if line.count(separator) != (width := width or line.count(separator)):
                return False
            if '"' in line and not found:
                cells = line.removeprefix("\ufeff").split(separator)
                found = not all(_QUOTED.fullmatch(cell) for cell in cells if '"' in cell)
    return found


def _head(top: list[str], dialect: Dialect) -> list[list[str]]:
    head: list[list[str]] = []
    # What is malformed is reported, with its row, once the separator is known.
    with suppress(csv.Error):
        head.extend(csv.reader(top, skipinitialspace=True, **dialect))
    return head


def _records(lines: Iterable[str], dialect: Dialect, place: str) -> Iterator[Record]:
    """The cells that are written back have their own spaces and line endings."""
    number = start = 0
    lines, again = tee(lines)
    reader = csv.reader(lines, skipinitialspace=True, strict=True, **dialect)
    try:
        for number, cells in enumerate(reader, 1):
            own_lines, start = list(islice(again, reader.line_num - start)), reader.line_num
            spaced = next(csv.reader(own_lines, **dialect))
            # In `a, "b, c"` the space belongs to the separator, and the two readings differ.
            if spaced != cells and [c.lstrip(" ") for c in spaced] != [
                c.lstrip(" ") for c in cells
            ]:
                spaced = cells
            if len(own_lines) > 1:
                if _are_rows(own_lines, len(cells), dialect["delimiter"]):
                    raise InputError(
                        f"{place}, row {number}: a quote that starts a cell takes in the rows "
                        f"below it; if it is part of the text, {_HOW_TO_QUOTE} If those lines "
                        "are one cell, save the table as .xlsx or .jsonl."
                    )
                cells = [_CR.sub("\n", cell) for cell in cells]
            yield number, cells, spaced
    except csv.Error as error:
        raise InputError(
            f"{place}, row {number + 1}: a quoted cell does not end where it should "
            f"({quote(str(error))}); {_HOW_TO_QUOTE}"
        ) from error


def _are_rows(lines: list[str], width: int, separator: str) -> bool:
    """Each line has a row's cells, and looks like a row, or has the next id."""
    if width < 2 or any(line.count(separator) < width - 1 for line in lines):
        return False
    # Not the commas of prose or of 1,000, unless the file puts a space after its own.
    after = "" if f'{separator} "' in lines[0] else r"(?=\S)"
    between_cells = re.compile(rf"(?!(?<=\d),\d{{3}}\b){re.escape(separator)}{after}")
    # Doubled quotes show a writer that knows how to quote.
    fit = (
        len(between_cells.findall(own.strip())) == width - 1 and '""' not in own for own in lines
    )
    # Two lines may fit by chance, so the closing quote must then be an inch mark.
    if all(fit) and (len(lines) > 2 or re.search(r' \d\d?"', lines[-1])):
        return True
    ids = [re.fullmatch(r"(\D*)(\d{1,18})", line.partition(separator)[0]) for line in lines]
    return all(ids) and len({(own[1], int(own[2]) - n) for n, own in enumerate(ids) if own}) == 1


def _of_one_width(
    records: Iterable[Record], header: Header, place: str, layout: Layout
) -> Iterator[Record]:
    """Rows may all end in empty cells, but one that differs has had its values shifted."""
    width = None
    for number, cells, saved in records:
        if header.is_data(number, cells):
            width = width or len(cells)
            fits = len(cells) >= header.named_width
            fits &= not any(map(filled, cells[len(header.names) :]))
            if not fits or len(cells) != width:
                expected = f"first row of data has {width}"
                has_row_names = number == header.row + 1 and len(cells) == len(header.names) + 1
                raise InputError(
                    f"{place}, row {number}: it has {counted(len(cells), 'cell')} where the "
                    f"{expected if fits else f'table has {header.named_width}'}; put quotes "
                    f"around any text that holds {layout.separator!r} or a line break, and "
                    "remove rows that are not data."
                    + " If R wrote it, give write.table `row.names = FALSE`."
                    * has_row_names
                )
        yield number, cells, saved
