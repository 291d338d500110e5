"""Rows of JSON Lines files and JSON documents."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from coficot.errors import InputError
from coficot.tables import limits
from coficot.tables.header import HeaderFinder
from coficot.tables.rows import Row, Source, SpelledFloat, column_key, quote

_DOCUMENT_START = re.compile(r"[\s\ufeff]*(\[|\{\s*$)")
_SPACE = re.compile(r"[\s\ufeff]*")  # Joining files with `cat` leaves byte-order marks inside.


def read_json_lines(
    path: Path, finder: HeaderFinder | None = None, encoding: str | None = None
) -> Iterator[Row]:
    """One object a line, read as it is needed. A file that starts as a document is read as one."""
    with limits.open_text(path, limits.MAX_FILE_BYTES, encoding) as text:
        numbered = enumerate(limits.lines(text, path, limits.MAX_JSON_LINE), 1)
        lines = ((number, line) for number, line in numbered if not line.isspace())
        start = list(islice(lines, 2))
        # A whole table on one line is what pandas writes by default.
        if len(start) == 1 or (start and _DOCUMENT_START.match(start[0][1])):
            yield from read_json(Source(path, encoding=encoding), finder)
            return
        for number, line in chain(start, lines):
            for _, value in _values(line.rstrip("\n"), path, number):
                yield _row(value, f"{path}, line {number}")


def read_json(source: Source, finder: HeaderFinder | None = None) -> Iterator[Row]:
    """A document that holds a table, or objects one after another."""
    path = source.path
    with limits.open_text(path, limits.MAX_DOCUMENT_BYTES, source.encoding) as text:
        values = _values(text.read(), path)
    start = list(islice(values, 2))
    if len(start) == 1 and (items := _items(start[0][1], finder)) is not None:
        limits.check_rows(path, len(items))
        for number, item in enumerate(items, 1):
            yield _row(item, f"{path}, item {number}")
    else:
        for _, (line, value) in limits.numbered(chain(start, values), path):
            yield _row(value, f"{path}, line {line}")


def _items(document: Any, finder: HeaderFinder | None) -> list[Any] | None:
    """The rows, in any of the ways in which pandas saves them. None for a single row."""

    def has_columns(names: Any) -> bool:
        return bool(finder and finder.score(set(map(column_key, names))))

    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    if has_columns(document):
        return _from_columns(document)
    values = list(document.values())
    if values and all(isinstance(value, dict) for value in values) and has_columns(values[0]):
        return _with_index(list(document), values)
    match document:
        case {"columns": [*names], "data": [*rows], **rest} if _are_lists(rows, len(names)):
            items = [dict(zip(map(str, names), row, strict=True)) for row in rows]
            index = rest.get("index")
            return _with_index(index, items) if _are_lists([index], len(rows)) else items
    lists = [own for own in values if isinstance(own, list) and own and isinstance(own[0], dict)]
    return lists[0] if len(lists) == 1 else None


def _from_columns(columns: dict[str, Any]) -> list[Any] | None:
    """Each column is a list of cells, or an object from the rows' index to its cells."""
    first = next(iter(columns.values()), None)
    if isinstance(first, list) and _are_lists(columns.values(), len(first)):
        if all(isinstance(cell, dict) for cell in first):  # Such as a chat's messages.
            return None
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if not all(isinstance(column, dict) for column in columns.values()):
        return None
    index = list(dict.fromkeys(chain.from_iterable(columns.values())))
    is_whole = len(index) > 1 and all(len(own) == len(index) for own in columns.values())
    if not (is_whole or all(map(str.isdecimal, index))):
        return None
    return _with_index(index, [{name: own.get(i) for name, own in columns.items()} for i in index])


def _are_lists(values: Iterable[Any], length: int) -> bool:
    return all(isinstance(value, list) and len(value) == length for value in values)


def _with_index(index: Any, rows: list[Any]) -> list[Any]:
    """It is kept as a column, unless it only counts the rows."""
    if all(str(own) == str(number) for number, own in enumerate(index)):
        return rows
    return [{"index": own} | row for own, row in zip(index, rows, strict=True)]


def _row(value: Any, place: str) -> Row:
    if not isinstance(value, dict):
        raise InputError(
            f'{place}: {quote(value)} is not an object; write each row as {{"column": value}}.'
        )
    limits.check_columns(place, len(value))
    return Row(place, value)


def _values(text: str, path: Path, line: int = 1) -> Iterator[tuple[int, Any]]:
    """Each JSON value in `text`, which starts on `line`, with the line where the value starts."""
    first_line, start, end = line, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line += text.count("\n", start, space.end())
        start = space.end()
        try:
            value, end = _DECODER.raw_decode(text, start)
            _check_depth(value)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {first_line + error.lineno - 1}, column {error.colno} is not valid "
                f"JSON ({error.msg.removesuffix(' at')}); correct or remove it."
            ) from error
        except RecursionError:
            raise InputError(
                f"{path}, line {line} nests deeper than the limit of {limits.MAX_DEPTH} levels; "
                "flatten it."
            ) from None
        except ValueError as error:
            raise InputError(f"{path}, from line {line}: {error}.") from error
        yield line, value


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(limits.MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [x for item in containers for x in (item.values() if type(item) is dict else item)]
    raise RecursionError


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        for key, value in pairs:
            if counts[key] > 1 and fields[key] != value:
                raise ValueError(f"the field {quote(key)} has two different values; keep one")
    return fields


def _float(text: str) -> float:
    if repr(number := float(text)) != text:
        number = SpelledFloat(text)
        number.text = text
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_float)
