"""Rows of an xlsx workbook."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice, starmap
from pathlib import Path
from typing import Any
from xml.parsers import expat

from coficot.errors import InputError
from coficot.tables import limits
from coficot.tables.header import HEAD_ROWS, Header, HeaderFinder, Record, table_above
from coficot.tables.rows import Layout, Row, Source, column_key, quote
from coficot.tables.sheet_cells import saved, shown

Area = tuple[int, int, int, int]
"""Left, top, right and bottom, each counted from 1."""


@dataclass
class _Extras:
    """What follows the cells in a sheet's XML, and openpyxl leaves out when it streams them."""

    merged: list[Area] = field(default_factory=list)
    links: dict[tuple[int, int], str] = field(default_factory=dict)
    """By column and row."""


def read_workbook(source: Source, finder: HeaderFinder) -> Iterator[Row]:
    from openpyxl import load_workbook

    path = source.path
    with limits.reading(path), path.open("rb") as file, _parsing(path):
        archive = zipfile.ZipFile(file)
        size = sum(part.file_size for part in archive.infolist())
        limits.check_size(path, size, limits.MAX_DOCUMENT_BYTES)
        # Only the second view tells an empty cell from a formula that was never calculated.
        with (
            closing(load_workbook(file, read_only=True, data_only=True)) as results,
            closing(load_workbook(file, read_only=True)) as formulas,
        ):
            title, header = _find_table(results, formulas, source, finder)
            extras = _extras(archive, results[title]._worksheet_path)
            # A title is often merged across the table, and is no fuller for that.
            extras.merged = [area for area in extras.merged if area[3] > header.row]
            # A name that is merged downwards stands beside a further row of names.
            ends = [area[3] - header.row for area in extras.merged if area[1] <= header.row]
            header = replace(header, further_rows=max([header.further_rows, *ends]))
            notes = tuple(_notes(title, results.sheetnames, extras))
            # Excel takes a CSV for UTF-8 only if it has the mark.
            layout = Layout(byte_order_mark=True, sheet=title, notes=notes)
            records = _records(_grid(results[title], formulas[title]), extras, path)
            yield from header.rows(records, f"{path}, sheet {quote(title)}", layout)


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
    results: Any, formulas: Any, source: Source, finder: HeaderFinder
) -> tuple[str, Header]:
    heads = {
        sheet.title: [
            list(starmap(shown, pairs))
            for pairs in islice(_grid(sheet, formulas[sheet.title]), HEAD_ROWS)
        ]
        for sheet in _sheets(results, source)
    }
    found = {title: header for title, head in heads.items() if (header := finder.find(head))}
    if not found:
        longest = max(heads, key=lambda title: len(heads[title]), default="")
        raise finder.not_found(heads.get(longest, []), f"{source.path}, sheet {quote(longest)}")
    title, *others = [t for t in found if not table_above(found[t], heads[t])] or [*found][:1]
    if others:
        raise InputError(
            f"{source.path} has a table on both {quote(title)} and {quote(others[0])}; "
            "choose one with --sheet."
        )
    finder.check(found[title], heads[title], f"{source.path}, sheet {quote(title)}")
    return title, found[title]


def _sheets(book: Any, source: Source) -> list[Any]:
    if source.sheet is None:
        return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    named = [sheet for sheet in book.worksheets if sheet.title == source.sheet] or [
        sheet for sheet in book.worksheets if column_key(sheet.title) == column_key(source.sheet)
    ]
    if not named:
        raise InputError(
            f"{source.path} has no sheet named {quote(source.sheet)}; choose from "
            f"{', '.join(quote(sheet.title) for sheet in book.worksheets[:30])}."
        )
    return named


def _grid(results: Any, formulas: Any) -> Iterator[list[tuple[Any, Any]]]:
    for sheet in (results, formulas):
        sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
    for cells, sources in zip(results.iter_rows(), formulas.iter_rows(), strict=True):
        pairs = list(zip(cells, sources, strict=True))
        while pairs and pairs[-1][1].value is None:  # Such cells hold only a style.
            pairs.pop()
        yield pairs


def _extras(archive: zipfile.ZipFile, part: str) -> _Extras:
    from openpyxl.packaging.relationship import get_dependents, get_rels_path
    from openpyxl.utils import range_boundaries

    extras, listing = _Extras(), get_rels_path(part)
    relations = get_dependents(archive, listing) if listing in archive.namelist() else ()
    targets = {relation.Id: relation.Target for relation in relations}

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("mergeCell"):
            extras.merged.append(range_boundaries(attributes["ref"]))
        elif tag.endswith("hyperlink"):
            own = {name.rpartition(":")[2]: value for name, value in attributes.items()}
            if target := targets.get(own.get("id")):
                left, top, _, bottom = range_boundaries(own["ref"])
                limits.check_rows(Path(part), len(extras.links) + bottom - top)
                link = f"{target}#{own['location']}" if own.get("location") else target
                extras.links |= {(left, row): link for row in range(top, bottom + 1)}

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with archive.open(part) as xml:
        parser.ParseFile(xml)
    return extras


def _records(
    grid: Iterator[list[tuple[Any, Any]]], extras: _Extras, path: Path
) -> Iterator[Record]:
    """A merged cell's value is in each of the cells that it covers."""
    waiting = sorted(extras.merged, key=lambda area: -area[1])
    covering: list[tuple[Area, object, object]] = []
    width = 0
    for number, pairs in limits.numbered(grid, path):
        cells = list(starmap(shown, pairs))
        kept = [
            saved(*pair, own, extras.links.get((column, number)))
            for column, (pair, own) in enumerate(zip(pairs, cells, strict=True), 1)
        ]
        while waiting and waiting[-1][1] <= number:
            if (area := waiting.pop())[0] <= len(cells):
                covering.append((area, cells[area[0] - 1], kept[area[0] - 1]))
        covering = [merged for merged in covering if merged[0][3] >= number]
        # Where all of a row's cells are merged upwards, it is only the lower part of a tall row.
        is_row = cells or sum(area[2] - area[0] + 1 for area, _, _ in covering) < width
        width = len(cells) or width
        for (left, _, right, _), *values in covering if is_row else ():
            for row, value in zip((cells, kept), values, strict=True):
                row += [None] * (right - len(row))
                row[left - 1 : right] = [value] * (right - left + 1)
        yield number, cells, kept


def _notes(title: str, titles: list[str], extras: _Extras) -> Iterator[str]:
    if others := [quote(other) for other in titles if other != title]:
        yield f"The sheet {quote(title)} was read. Not in the output: {', '.join(others[:12])}."
    if extras.merged:
        yield "A merged cell's value is repeated in each cell that it covers."
    if extras.links:
        yield "The cells' links are kept only in an output that is a workbook."
