"""A question with its gold answer, as it is read from a row."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast, get_args

from coficot.errors import InputError
from coficot.records import Kind
from coficot.tables import Row, as_text, quote, text_at


@dataclass(frozen=True, slots=True)
class Problem:
    id: str
    """Unique in its data set: the id column's value, else the row's index from 0."""
    question: str
    """The full text to ask, with any options as `(A) ...` lines."""
    answer: str | None = None
    """The gold answer, which is a letter where there are options."""
    kind: Kind | None = None
    """Set by a known benchmark, by options or by a `kind` column; else inferred when asked."""
    aliases: tuple[str, ...] = ()
    """Other answers that are right too."""
    row: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The file's cells, for checks."""
    swapped: str | None = None
    """The question with a pair in its other order."""
    text_spans: tuple[tuple[int, int], ...] = ()
    """Where a prompt put the row's cells in the question."""


@dataclass(frozen=True, slots=True)
class Option:
    label: str
    """The file's own, which may be a number."""
    text: str


@dataclass(frozen=True, slots=True)
class RawProblem:
    """Its gold answer is still as written: what `2` or `1,250` means depends on the other rows."""

    place: str
    id: str
    question: str
    options: tuple[Option, ...]
    gold: str | None
    kind: Kind | None
    literal: bool
    """The gold is a typed value or comes from a program, so no local notation applies."""
    semicolons: bool
    aliases: tuple[str, ...] = ()
    swapped: str | None = None
    text_spans: tuple[tuple[int, int], ...] = ()

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: the answer {quote(self.gold)} {problem}")


def spelled_out(text: str) -> list[object] | dict[str, object] | None:
    """The list or object in a cell's text, as JSON or pandas writes it."""
    if text.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):  # Both only parse; neither runs anything.
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(value := parse(text), list | dict):
                    return value
    return None


def accepted_answers(row: Row, column: str) -> list[str]:
    """A cell's one answer, or its list of those that are each right."""
    value = row.cells.get(column)
    lists_alternatives = column.endswith("s") or column == "ideal"
    if isinstance(value, str) and column.endswith("s"):
        value = spelled_out(value.strip()) or value
    match value:
        case {"text": list(values)}:  # SQuAD
            pass
        case {"value": first, "aliases": list(others)}:  # TriviaQA
            values = [first, *others]
        case list(values):
            is_words = all(isinstance(one, str) and re.search(r"[^\W\d]{2}", one) for one in values)
            if len(values) > 1 and not (lists_alternatives or is_words):
                raise row.error(
                    f"{quote(column)} holds {quote(values)}; if each is right, name the column "
                    "'answers', and if all are needed, write them as one text, such as '2, 3'."
                )
        case _:
            values = [value]
    return list(dict.fromkeys(filter(None, (as_text(one, row, column) for one in values))))


def kind_at(row: Row, column: str | None) -> Kind | None:
    text = text_at(row, column)
    if text is None:
        return None
    if text.lower() not in get_args(Kind):
        raise row.error(
            f"{quote(column)} is {quote(text)}; use one of {', '.join(get_args(Kind))}, "
            "or rename the column if it means something else."
        )
    return cast(Kind, text.lower())


class UniqueIds:
    """Gives each row its own id, else its index, and refuses one that is taken."""

    def __init__(self) -> None:
        self._places: dict[str, str] = {}

    def take(self, row: Row, given: str | None) -> str:
        chosen = str(len(self._places)) if given is None else given
        if chosen in self._places:
            raise row.error(
                f"the id {quote(chosen)} is already that of {self._places[chosen]}; "
                "give every question its own id, or none."
            )
        self._places[chosen] = row.place
        return chosen
