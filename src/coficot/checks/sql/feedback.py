"""Which part of a query is at fault, and what the database has in its place.

A value from the user's rows is named only where it is the query's own, in another spelling.
"""

import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from functools import cached_property

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from coficot.checks.sql.database import Database, QueryFailed, literal, name

MOST_CONDITIONS = 20
MOST_NAMES = 12
MOST_SEARCHED_COLUMNS = 100
MOST_SEARCHED_VALUES = 200_000
LONGEST_PARSED_QUERY = 20_000

_EQUAL = (exp.EQ, exp.NEQ, exp.In, exp.Is, exp.Case)
_MATCHING = (*_EQUAL, exp.Like, exp.Glob, exp.Match)
_COMPARING = (*_MATCHING, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_QUOTED = re.compile(r"""'[^']*'|`[^`]*`|\[[^]]*]|--.*|/\*(?s:.*?)\*/|"((?:[^"]|"")*)\"""")
_UNLIKE_A_NAME = re.compile(r"([\W\d_]|%\w)+|\$[.\[].*|[+-]\d.*|now")
"""A separator, a date, a format, a JSON path or a date's modifier."""
_UNKNOWN = re.compile(r"no such (column|table): (?:(.+)\.)?(.+)")

# It warns of each statement that it does not know, and SQLite has the last word on those.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Finding:
    text: str
    is_certain: bool = False
    """The query is wrong, and does not merely find nothing."""


@dataclass(frozen=True)
class Condition:
    """A table's column compared with constants, such as `city = 'Oslo'`."""

    table: str
    column: str
    test: str
    """In SQL, over that table alone. A negated condition is given without its negation."""
    text: str | None
    """The text that the column is to match, if that is the test."""
    is_pattern: bool = False
    """The test is not plain equality, so `text` has no other spelling to look for."""

    @property
    def place(self) -> str:
        return f"{self.table}.{self.column}"


@dataclass
class Diagnosis:
    database: Database
    query: str
    shows_values: bool

    def with_strict_names(self) -> str:
        """The query with no name that SQLite could take for a text, as it does `"surname"` where
        there is no such column. In `city = "Oslo"`, a text is what was meant."""
        texts = {
            side.this.meta.get("start")
            for node in self._tree.find_all(*_MATCHING)
            if node.this and any(map(self._is_column, node.this.find_all(exp.Column)))
            for side in _right_sides(node)
            if _is_quoted(side)
        }
        texts |= {
            node.this.meta.get("start")
            for node in self._tree.find_all(exp.Column)
            if _is_quoted(node) and _UNLIKE_A_NAME.fullmatch(node.name)
            if not isinstance(node.parent, exp.Select | exp.Alias | exp.Ordered | exp.Sum | exp.Avg)
        }

        def strict(token: re.Match[str]) -> str:
            is_name = token[1] and token.start() not in texts
            return name(token[1].replace('""', '"')) if is_name else token[0]

        return _QUOTED.sub(strict, self.query)

    def of_error(self, message: str) -> str:
        """What there is in place of an unknown name, and any misspelt value, to save a repair."""
        said = [f"SQLite says: {message.rstrip('.')}."]
        with suppress(QueryFailed):
            if unknown := _UNKNOWN.fullmatch(message):
                said += self._in_place_of(*unknown.groups())
            said += [own.text for own in self.of_conditions(is_empty=False) if own.is_certain]
        return " ".join(said)

    def _in_place_of(self, kind: str, alias: str | None, wanted: str) -> Iterator[str]:
        columns = self.database.columns
        if kind == "table":
            yield f"The tables are {_nearest(wanted, columns)}."
            return
        nodes = list(self._tree.find_all(exp.Table))
        if alias:
            nodes = [own for own in nodes if own.alias_or_name.lower() == alias.lower()]
        used = list(dict.fromkeys(filter(None, map(self._table, nodes))))[:MOST_NAMES]
        for table in used:
            if not _among(wanted, columns[table]):
                yield f"{table} has only {_nearest(wanted, columns[table])}."
        if owners := [table for table in columns if _among(wanted, columns[table])]:
            yield f"{wanted} is a column of {_nearest('', owners)}."
        elif f'"{wanted}"' in self.query:
            yield "A text takes single quotes."
        for node in self._tree.find_all(exp.EQ):
            if node.this.name == wanted and (text := self._text(node.expression)):
                yield from self._places_of(text, used)
                break

    def of_conditions(self, is_empty: bool) -> list[Finding]:
        """Those that match no row. Only texts are looked at unless the query found nothing."""
        wanted = [own for own in dict.fromkeys(self._conditions()) if is_empty or own.text]
        findings: list[Finding] = []
        for condition in wanted[:MOST_CONDITIONS]:
            with suppress(QueryFailed):
                if not self._has_row(condition.table, condition.test):
                    findings += self._unmatched(condition)
        return list(dict.fromkeys(findings))

    def _unmatched(self, condition: Condition) -> Iterator[Finding]:
        place, text = condition.place, condition.text
        if not text or condition.is_pattern:
            yield Finding(f"No row of {condition.table} has {condition.test.replace('`', '')}.")
            return
        values = self._values(condition.table, condition.column)
        if spellings := _spellings(text, values, condition.place):
            # A query may allow for several spellings.
            if not any(literal(own) in self.query for own in spellings):
                written = " and ".join(map(literal, spellings))
                yield Finding(f"The database writes {literal(text)} as {written}.", True)
            return
        said = f"No row has {literal(text)} in {place}."
        if self.shows_values and (near := get_close_matches(text, values, cutoff=0.5)):
            said += f" The nearest are {', '.join(map(literal, near))}."
        yield Finding(" ".join([said, *self._places_of(text, self.database.columns)]))

    def _places_of(self, text: str, tables: Iterable[str]) -> list[str]:
        columns = [(table, own) for table in tables for own in self.database.columns[table]]
        found: dict[str, list[str]] = {}
        for table, column in columns[:MOST_SEARCHED_COLUMNS]:
            same = f"{name(column)} = {literal(text)} COLLATE NOCASE"
            query = f"SELECT {name(column)} FROM {name(table)} WHERE {same} LIMIT 1"
            for (value,) in self.database.run(query).rows:
                found.setdefault(str(value), []).append(f"{table}.{column}")
        return [f"{literal(value)} is in {_nearest('', own)}." for value, own in found.items()]

    def _has_row(self, table: str, test: str) -> bool:
        return bool(self.database.run(f"SELECT 1 FROM {name(table)} WHERE {test} LIMIT 1").rows)

    def _values(self, table: str, column: str) -> list[str]:
        own = name(column)
        query = f"SELECT DISTINCT {own} FROM {name(table)} WHERE typeof({own}) = 'text'"
        return [value for (value,) in self.database.run(query, MOST_SEARCHED_VALUES).rows]

    def _conditions(self) -> Iterator[Condition]:
        for node in self._tree.find_all(*_COMPARING, bfs=False):
            left, sides = node.this, _right_sides(node)
            if isinstance(node, exp.EQ | exp.NEQ) and self._text(left) is not None:
                left, sides = node.expression, [left]
            inner = left.this if isinstance(left, exp.Lower | exp.Upper | exp.Paren) else left
            if not (sides and (place := self._places.get(id(inner)))):
                continue
            table, column = place
            texts = [self._text(side.unnest()) for side in sides]
            if isinstance(left, exp.Lower | exp.Upper):
                for text in filter(None, texts if isinstance(node, _EQUAL) else ()):
                    test = f"{left.key}({name(column)}) = {literal(text)}"
                    yield Condition(table, column, test, text, is_pattern=True)
            elif isinstance(node, _EQUAL) and None not in texts:
                for text in filter(None, texts):
                    yield Condition(table, column, f"{name(column)} = {literal(text)}", text)
            elif isinstance(node, exp.Like | exp.Glob) and texts[0]:
                if not isinstance(node.parent, exp.Escape):
                    test = f"{name(column)} {node.key.upper()} {literal(texts[0])}"
                    is_pattern = bool(re.search(r"[%_*?\[]", texts[0]))
                    yield Condition(table, column, test, texts[0], is_pattern)
            elif left is node.this and _is_plain_comparison(node):
                bare = node.copy()
                bare.set("this", exp.var(name(column)))
                yield Condition(table, column, bare.sql("sqlite"), None)

    def _text(self, node: exp.Expr) -> str | None:
        is_text = node.is_string or (_is_quoted(node) and not self._is_column(node))
        return node.name if is_text else None

    def _is_column(self, node: exp.Expr) -> bool:
        aliases = [own.alias for own in self._tree.find_all(exp.Alias)]
        tables = self.database.columns  # A full-text table is a column of itself.
        names = [*aliases, *tables, *(own for columns in tables.values() for own in columns)]
        return isinstance(node, exp.Column) and bool(_among(node.name, names))

    def _table(self, node: object) -> str | None:
        return _among(node.name, self.database.columns) if isinstance(node, exp.Table) else None

    @cached_property
    def _places(self) -> dict[int, tuple[str, str]]:
        """The table and column that each name stands for, by its node's id, where that is sure."""
        places = {}
        with suppress(sqlglot.errors.SqlglotError, RecursionError):
            for scope in traverse_scope(self._tree):
                for node in scope.find_all(exp.Column):
                    if place := self._place(scope, node.table, node.name):
                        places[id(node)] = place
        return places

    def _place(self, scope: Scope, alias: str, column: str) -> tuple[str, str] | None:
        found: list[tuple[str, str] | None] = []
        for own, (_, source) in scope.selected_sources.items():
            if alias.lower() not in ("", own.lower()):
                continue
            if isinstance(source, Scope):
                found += self._selected(source, column)
            elif table := self._table(source):
                spelt = _among(column, self.database.columns[table])
                found += [(table, spelt)] if spelt else []
        if not found and alias and scope.is_subquery and scope.parent:
            return self._place(scope.parent, alias, column)
        return found[0] if len(found) == 1 else None

    def _selected(self, scope: Scope, column: str) -> list[tuple[str, str] | None]:
        """Where a subquery has this column from, if it has one. `None` is for a computed one."""
        if not isinstance(scope.expression, exp.Select) or scope.outer_columns:
            return [None]
        for own in scope.expression.selects:
            if own.alias_or_name.lower() == column.lower():
                plain = own.unalias()
                is_plain = isinstance(plain, exp.Column)
                return [self._place(scope, plain.text("table"), plain.name) if is_plain else None]
        return [own for own in [self._place(scope, "", column)] if own and scope.expression.is_star]

    @cached_property
    def _tree(self) -> exp.Expr:
        """Of no query, if the parser cannot read this one."""
        if len(self.query) <= LONGEST_PARSED_QUERY:
            with suppress(sqlglot.errors.SqlglotError, RecursionError):
                return next(filter(None, sqlglot.parse(self.query, "sqlite")), exp.Null())
        return exp.Null()


def _right_sides(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, exp.Case):
        return [branch.this for branch in node.args["ifs"]]
    sides = [node.args.get(own) for own in ("expression", "low", "high")]
    return [*filter(None, sides), *node.expressions]


def _is_plain_comparison(node: exp.Expr) -> bool:
    is_negated = isinstance(node.parent, exp.Not) or node.args.get("negate")
    if is_negated or isinstance(node, exp.Case | exp.Match):
        return False
    return not any(side.find(exp.Column, exp.Select) for side in _right_sides(node))


def _is_quoted(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column) and not node.table and bool(node.this.args.get("quoted"))


def _among(wanted: str, names: Iterable[str]) -> str | None:
    return next((own for own in names if own.lower() == wanted.lower()), None)


def _nearest(wanted: str, names: Iterable[str]) -> str:
    def likeness(own: str) -> float:
        return SequenceMatcher(None, wanted.lower(), own.lower()).ratio()

    ranked = sorted(names, key=likeness, reverse=True)
    return ", ".join(ranked[:MOST_NAMES]) + (" and others" if ranked[MOST_NAMES:] else "")


def _spellings(text: str, values: list[str], place: str) -> list[str]:
    """The values that differ from `text` in case, accents or spacing, or else by a word that
    only names their kind, as in 'Lake Erie' for `lake.name`."""
    words, kind = _words(text), _words(place)
    for wanted in ("".join(words), "".join(word for word in words if word not in kind)):
        if wanted and (found := [own for own in values if "".join(_words(own)) == wanted]):
            return found[:3]
    return []


def _words(text: str) -> list[str]:
    """Signs count where they tell values apart, as in `C++`, `A-` and `1.5`."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return re.split(r"[\s_]+|(?<=[^\W\d])(?:[.,'’]|-(?=\w))", plain)
