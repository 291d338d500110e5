"""Rows of JSON Lines files and JSON documents."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from coficot.errors import InputError
from coficot.tables import limits
from coficot.tables.header import HeaderFinder
from coficot.tables.rows import Row, SpelledFloat, column_key, quote

_DOCUMENT_START = re.compile(r"\s*(\[|\{\s*$)")
_SPACE = re.compile(r"[\s\ufeff]*")  # Joining files with `cat` leaves byte-order marks inside.


def read_json_lines(path: Path, finder: HeaderFinder | None = None) -> Iterator[Row]:
    """One object a line, read as it is needed. A file that starts as a document is read as one."""
    started = False
    with limits.open_text(path, limits.MAX_FILE_BYTES) as text:
        for number, line in enumerate(limits.lines(text, path, limits.MAX_JSON_LINE), 1):
            if line.isspace():
                continue
            if not started and _DOCUMENT_START.match(line):
                yield from read_json(path, finder)
                return
            started = True
            for _, value in _values(line.rstrip("\n"), path, number):
                yield _row(value, f"{path}, line {number}")


def read_json(path: Path, finder: HeaderFinder | None = None) -> Iterator[Row]:
    """A list of objects, an object that wraps such a list, or objects one after another."""
    with limits.open_text(path, limits.MAX_DOCUMENT_BYTES) as text:
        values = _values(text.read(), path)
    start = list(islice(values, 2))
    if len(start) == 1 and (items := _items(start[0][1], finder)) is not None:
        for number, item in limits.numbered(items, path):
            yield _row(item, f"{path}, item {number}")
    else:
        for _, (line, value) in limits.numbered(chain(start, values), path):
            yield _row(value, f"{path}, line {line}")


def _items(document: Any, finder: HeaderFinder | None) -> list[Any] | None:
    """None where the document is a single row, as it is if it has the expected columns."""
    if isinstance(document, dict) and not (finder and finder.score(set(map(column_key, document)))):
        lists = [
            value
            for value in document.values()
            if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        return lists[0] if len(lists) == 1 else None
    return document if isinstance(document, list) else None


def _row(value: Any, place: str) -> Row:
    if not isinstance(value, dict):
        raise InputError(
            f'{place}: {quote(value)} is not an object; write each row as {{"column": value}}.'
        )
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
