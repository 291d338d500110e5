"""When two queries' results are the same: in a vote, and against a gold query."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from coficot.checks.sql.database import Database, QueryFailed
from coficot.records import QueryResult

Row = tuple[Any, ...]
Run = tuple[int, Counter[Row]]
"""How many rows in a row may come in any order, and the rows that they may be."""

MOST_COLUMN_ORDERS = 1000

_RANKS = {type(None): 0, int: 1, float: 1, str: 2, bytes: 3}
_TOKEN = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]|(?P<comment>--.*|/\*(?s:.*?)\*/)|[();]"""
    r"|\b(?P<clause>order\s+by|limit)\b",
    re.IGNORECASE,
)
_LIMIT = re.compile(r"limit\s+(?:(\d+)\s*,\s*\d+|\d+(?:\s+offset\s+(\d+))?)\s*", re.IGNORECASE)


def vote_key(query: str, result: QueryResult) -> str:
    """Equal for the same rows, in any order unless the query sorts them."""
    rows = _rounded(result)
    if _sorted_part(query) is None:
        rows.sort(key=lambda row: [(_RANKS[type(cell)], cell) for cell in row])
    return f"{len(rows)} rows, {hashlib.sha256(repr(rows).encode()).hexdigest()[:16]}"


def matches(database: Database, found: QueryResult, gold_query: str, gold: QueryResult) -> bool:
    """The columns may come in any order, and the rows in any that the gold query allows."""
    rows, wanted = _rounded(found), _rounded(gold)
    if (len(rows), len(found.columns)) != (len(wanted), len(gold.columns)):
        return False
    if rows == wanted:
        return True
    runs = _runs(database, gold_query, wanted)
    allowed = [set(own) for own in zip(*(row for _, tied in runs for row in tied), strict=True)]
    columns = list(zip(*rows, strict=True))
    return any(_fits(zip(*own, strict=True), runs) for own in _column_orders(columns, allowed))


def _runs(database: Database, query: str, rows: list[Row]) -> list[Run]:
    """Breaking the query's ties both ways shows where they are, even across its LIMIT."""
    if (parts := _sorted_part(query)) is None:
        return [(len(rows), Counter(rows))]
    (sort, limit), exactly = parts, [(1, Counter([row])) for row in rows]
    if not (window := _LIMIT.fullmatch(limit or "limit 0")):
        return exactly
    places = range(1, len(rows[0]) + 1)
    try:
        up, down = (
            _rounded(database.run(sort + "".join(f", {n} COLLATE BINARY {way}" for n in places)))
            for way in ("ASC", "DESC")
        )
    except QueryFailed:
        return exactly
    first = int(window[1] or window[2] or 0)
    runs = [
        (count, Counter(up[start:end]))
        for start, end in _ties(up, down)
        if (count := min(end, first + len(rows)) - max(start, first)) > 0
    ]
    return runs if _fits(iter(rows), runs) else exactly


def _ties(up: list[Row], down: list[Row]) -> Iterator[tuple[int, int]]:
    """The spans in which the two orders hold the same rows."""
    start, balance = 0, Counter[Row]()
    for end, pair in enumerate(zip(up, down, strict=False), 1):
        for row, change in zip(pair, (1, -1), strict=True):
            balance[row] += change
            if not balance[row]:
                del balance[row]
        if not balance or end == len(up):
            yield start, end
            start = end


def _fits(rows: Iterator[Row], runs: Sequence[Run]) -> bool:
    fit = all(Counter(islice(rows, count)) <= tied for count, tied in runs)
    return fit and next(rows, None) is None


def _column_orders(columns: list[Row], allowed: list[set[Any]]) -> Iterator[list[Row]]:
    """Those in which each column holds only values that its place allows."""
    # A stack, since a result may have more columns than Python has room to recurse.
    stack = [(list[Row](), columns)]
    for _ in range(MOST_COLUMN_ORDERS + len(columns)):
        if not stack:
            return
        placed, left = stack.pop()
        if not left:
            yield placed
        for column in reversed(dict.fromkeys(left)):
            if allowed[len(placed)].issuperset(column):
                at = left.index(column)
                stack.append(([*placed, column], left[:at] + left[at + 1 :]))


def _rounded(result: QueryResult) -> list[Row]:
    """3 equals 3.0, and sums of floats may differ in their last digits."""

    def rounded(number: float) -> float:
        short = number if number.is_integer() else float(f"{number:.12g}")
        return int(short) if short.is_integer() else short

    return [tuple(rounded(c) if isinstance(c, float) else c for c in row) for row in result.rows]


def _sorted_part(query: str) -> tuple[str, str] | None:
    """The query up to its LIMIT, and the rest, if it sorts its result. A subquery or a window
    does not."""
    query = _TOKEN.sub(
        lambda token: " " if token["comment"] or token[0] == ";" else token[0], query
    )
    depth, starts = 0, {}
    for token in _TOKEN.finditer(query):
        depth += (token[0] == "(") - (token[0] == ")")
        if token["clause"] and not depth:
            starts[token[0][:5].lower()] = token.start()
    end = starts.get("limit", len(query))
    return (query[:end], query[end:]) if "order" in starts else None
