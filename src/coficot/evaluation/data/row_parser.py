"""From the rows of one file, in any format, to its problems."""

import re
from collections.abc import Iterable
from dataclasses import replace

from coficot.errors import InputError
from coficot.evaluation.data import benchmark_layouts, multiple_choice
from coficot.evaluation.data.columns import (
    ANSWER,
    CHOICES,
    CONTEXT,
    ID,
    QUESTION,
    Columns,
    option_columns,
)
from coficot.evaluation.data.gold_notation import in_plain_notation
from coficot.evaluation.data.problem import Problem, RawProblem, UniqueIds, kind_at
from coficot.tables import Row, as_text, column_key, quote, text_at
from coficot.tables.limits import MAX_DOCUMENT_BYTES

_GSM8K_GOLD = re.compile(r"(?<!#)#### *(-?[0-9][0-9,]*(?:\.[0-9]+)?)\Z")
# JSON reads the \f of \frac, the \b of \boxed and the \t of \times as control characters.
_LOST_BACKSLASH = re.compile(r"\frac|\x08[a-z]|\t(?:imes|heta|ext|frac)")
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.I)


def read_problems(rows: Iterable[Row], columns: Columns, source: str) -> list[Problem]:
    parser = _RowParser(columns)
    problems = []
    for row in map(Row.keyed, rows):
        if any(value not in (None, "") for value in row.cells.values()):
            problems.append(_recognise_gold(parser.parse(row)))
    if not problems:
        raise InputError(f"{source} holds no questions; put one in each row.")
    parser.check_flags(source)
    return [
        Problem(raw.id, multiple_choice.render(raw.question, raw.options), raw.gold, raw.kind)
        for raw in in_plain_notation(multiple_choice.with_letters(problems))
    ]


class _RowParser:
    """Finds the columns in each row afresh, because JSON rows need not have the same fields."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._choices = [column_key(name) for name in (columns.choices or "").split(",") if name]
        self._ids = UniqueIds()
        self._seen: dict[str, None] = {}
        self._answer_column: str | None = None
        self._characters = 0

    def parse(self, row: Row) -> RawProblem:
        self._seen.update(dict.fromkeys(row.cells))
        if self._columns.question is None:
            row = benchmark_layouts.rewrite(row)
        choice_columns = self._choice_columns(row)
        question = self._question(row)
        listed = multiple_choice.read_options(row, choice_columns)
        gold, typed = self._gold(row, choice_columns)
        self._count(row, question, gold or "", *(option.text for option in listed))
        return RawProblem(
            place=row.place,
            id=self._ids.take(row, text_at(row, ID.find(row, self._columns.id))),
            question=question,
            options=listed,
            gold=gold,
            kind="choice" if listed else kind_at(row, "kind"),
            literal=typed or isinstance(row.cells.get("samples"), list),
            semicolons=row.semicolons,
        )

    def check_flags(self, source: str) -> None:
        for name in (self._columns.answer, self._columns.id, *self._choices):
            if name and column_key(name) not in self._seen:
                raise InputError(
                    f"{source} has no column named {quote(name)}; "
                    f"choose from {_listing(self._seen)}."
                )

    def _choice_columns(self, row: Row) -> list[str]:
        if self._columns.choices is not None:
            return self._choices
        listing = CHOICES.find(row, None)
        return [listing] if listing else option_columns(row.cells)

    def _question(self, row: Row) -> str:
        chosen = self._columns.question
        column = QUESTION.find(row, chosen)
        if column is None:
            raise row.error(
                f"there is no {quote(chosen or 'question')} among its fields "
                f"({_listing(row.cells)}); add it, or name the field with --question-column."
            )
        context = [text_at(row, name) for name in CONTEXT if chosen is None]
        question = text_at(row, column)
        if question is None and not (chosen is None and text_at(row, "instruction")):
            raise row.error(f"{quote(column)} is empty; fill it in, or remove the row.")
        if question and _TOTAL.fullmatch(question):
            raise row.error(f"{quote(question)} is not a question; remove the row of totals.")
        return "\n\n".join(filter(None, [*context, question]))

    def _gold(self, row: Row, choice_columns: list[str]) -> tuple[str | None, bool]:
        """The answer as text, and whether it was stored as something better than text."""
        column = ANSWER.find(row, self._columns.answer)
        if column is None or column in choice_columns:
            return None, False
        self._answer_column = self._answer_column or column
        if column != self._answer_column:
            raise row.error(
                f"its answer is in {quote(column)}, but earlier ones are in "
                f"{quote(self._answer_column)}; use one name, or choose it with --answer-column."
            )
        value = row.cells[column]
        if isinstance(value, list) and len(value) == 1:
            (value,) = value
        if isinstance(value, str) and _LOST_BACKSLASH.search(value):
            raise row.error(
                f"the answer {quote(value)} has lost a backslash; in JSON, write each one twice."
            )
        return as_text(value, row, column), not isinstance(value, str)

    def _count(self, row: Row, *texts: str) -> None:
        """Workbooks and Parquet store a repeated text once, so their size does not bound this."""
        self._characters += sum(map(len, texts))
        if self._characters > MAX_DOCUMENT_BYTES:
            raise row.error(
                f"the questions so far are over the limit of {MAX_DOCUMENT_BYTES:,} characters; "
                "split the file."
            )


def _recognise_gold(raw: RawProblem) -> RawProblem:
    """GSM8K's `#### 18` after a solution, or BIG-Bench Hard's `(B)` for options in the question."""
    if raw.gold is None or raw.options:
        return raw
    if final := _GSM8K_GOLD.search(raw.gold):
        gold = final[1].replace(",", "")
        return replace(raw, gold=gold, kind=raw.kind or "number", literal=True)
    letter = re.fullmatch(r"\(?([A-Z])\)?", raw.gold)
    if letter and all(f"\n({label}) " in raw.question for label in ("A", "B", letter[1])):
        return replace(raw, gold=letter[1], kind=raw.kind or "choice")
    return raw


def _listing(columns: Iterable[str]) -> str:
    return ", ".join(map(quote, list(columns)[:12]))
