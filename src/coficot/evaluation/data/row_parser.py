"""From the rows of one file, in any format, to its problems."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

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
from coficot.evaluation.data.problem import (
    Problem,
    RawProblem,
    UniqueIds,
    accepted_answers,
    kind_at,
    spelled_out,
)
from coficot.records import Task
from coficot.tables import Row, column_key, quote, text_at
from coficot.tables.limits import MAX_DOCUMENT_BYTES

_GSM8K_GOLD = re.compile(r"(?<!#)#### *(-?[0-9][0-9,]*(?:\.[0-9]+)?)\Z")
# JSON reads the \f of \frac, the \b of \boxed and the \t of \times as control characters.
_LOST_BACKSLASH = re.compile(r"\frac|\x08[a-z]|\t(?:imes|heta|ext|frac)")
_GOLD_LIKE = re.compile(
    r"(?!.*(?:model|pred|type|kind))(?:.*(?:answer|gold|solution).*|targets?|label|ideal)"
)
_SURELY_GOLD = re.compile(r"(?:correct_(?:answer|choice|option)|gold_|ground_truth).*|.*_targets")
_SPELLED_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](?:role|content|from)["']""")
_ROLES = {"developer": "system", "human": "user", "gpt": "assistant"} | {
    role: role for role in ("system", "user", "assistant")
}
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.I)


def read_problems(rows: Iterable[Row], columns: Columns, source: str) -> list[Problem]:
    parser = _RowParser(columns)
    problems, cells = [], []
    for row in rows:
        if any(value not in (None, "") for value in row.cells.values()):
            problems.append(_recognise_gold(parser.parse(row.keyed())))
            cells.append({name: cell for name, cell in row.cells.items() if name != "samples"})
    if not problems:
        raise InputError(f"{source} holds no questions; put one in each row.")
    parser.check_flags(source)
    if not any(raw.gold for raw in problems):
        parser.check_no_gold_was_missed(source)
    return [
        Problem(
            raw.id,
            multiple_choice.render(raw.question, raw.options),
            raw.gold,
            raw.kind,
            raw.aliases,
            own,
            raw.swapped,
            raw.text_spans,
        )
        for raw, own in zip(
            in_plain_notation(multiple_choice.with_letters(problems)), cells, strict=True
        )
    ]


class _RowParser:
    """Finds the columns in each row afresh, because JSON rows need not have the same fields."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._choices = [column_key(name) for name in (columns.choices or "").split(",") if name]
        self._placeholders = [*map(column_key, columns.prompt.columns if columns.prompt else ())]
        self._ids = UniqueIds()
        self._seen: dict[str, None] = {}
        self._answer_column: str | None = None
        self._possible_gold: str | None = None
        self._characters = 0

    def parse(self, row: Row) -> RawProblem:
        self._seen.update(dict.fromkeys(row.cells))
        if self._columns.question is None:
            row = benchmark_layouts.rewrite(row)
        if not self._columns.prompt:
            row = self._with_conversation_as_text(row)
        task, choice_columns = self._task(row), self._choice_columns(row)
        question = task.question
        gold_column = ANSWER.find(row, self._columns.answer)
        if gold_column in self._placeholders:
            raise InputError(
                f"The prompt shows {quote(gold_column)}, which would be the gold answer; name the "
                "gold answers' column with --answer-column, or pass '' for none."
            )
        if gold_column and not choice_columns and self._columns.choices is None:
            row = benchmark_layouts.with_wrong_answers_as_options(row, question, gold_column)
            choice_columns = self._choice_columns(row)
        listed = multiple_choice.read_options(row, choice_columns)
        accepted = self._gold(row, None if gold_column in choice_columns else gold_column)
        gold = accepted[0] if accepted else None
        if not gold and not self._possible_gold:
            # With no column for it, "student_answer" is likelier to be what is asked about.
            self._possible_gold = _filled_column(row, _GOLD_LIKE if gold_column else _SURELY_GOLD)
        typed = not isinstance(row.cells.get(gold_column or ""), str)
        self._count(row, question, *accepted, *(option.text for option in listed))
        return RawProblem(
            place=row.place,
            id=self._ids.take(row, text_at(row, ID.find(row, self._columns.id))),
            question=question,
            options=listed,
            gold=gold,
            kind="choice" if listed else kind_at(row, "kind"),
            literal=typed or isinstance(row.cells.get("samples"), list),
            semicolons=row.semicolons,
            aliases=(*accepted[1:], *accepted_answers(row, "aliases")) if gold else (),
            swapped=Task(task.swapped).question or None,
            text_spans=task.text_spans,
        )

    def check_flags(self, source: str) -> None:
        for name in (self._columns.answer, self._columns.id, *self._choices, *self._placeholders):
            if name and column_key(name) not in self._seen:
                raise InputError(
                    f"{source} has no column named {quote(name)}; "
                    f"choose from {_listing(self._seen)}."
                )

    def check_no_gold_was_missed(self, source: str) -> None:
        if not self._possible_gold or self._columns.answer is not None:
            return
        other = quote(self._possible_gold)
        if self._answer_column:
            cause = f"{quote(self._answer_column)} is empty but {other} is not"
        else:
            cause = f"no column has a gold answer's usual name, but {other} may hold one"
        raise InputError(
            f"In {source}, {cause}; name the gold answers' column with --answer-column, "
            "or pass '' for none."
        )

    def _with_conversation_as_text(self, row: Row) -> Row:
        """Chat messages become the question. A closing reply is the gold, if there is no other."""
        column = QUESTION.find(row, self._columns.question) or ""
        value = row.cells.get(column)
        if isinstance(value, str) and _SPELLED_MESSAGES.match(value):
            value = spelled_out(value.strip())
        if not (isinstance(value, list) and value and all(isinstance(m, dict) for m in value)):
            return row
        turns = [_turn(message, row, column) for message in value]
        changes = {}
        if turns[-1][0] == "assistant":
            reply = turns.pop()[1]
            changes = {} if ANSWER.find(row, self._columns.answer) else {"answer": reply}
        is_dialogue = any(role == "assistant" for role, _ in turns)
        changes[column] = "\n\n".join(
            f"{role.title()}: {text}" if is_dialogue and role != "system" else text
            for role, text in turns
        )
        return Row(row.place, {**row.cells, **changes}, row.semicolons)

    def _choice_columns(self, row: Row) -> list[str]:
        if self._columns.choices is not None:
            return self._choices
        listing = CHOICES.find(row, None)
        found = [listing] if listing else option_columns(row.cells)
        return found if set(found).isdisjoint(self._placeholders) else []

    def _task(self, row: Row) -> Task:
        if not (prompt := self._columns.prompt):
            return Task.ask(self._question(row))
        if not any((texts := prompt.texts(row)).values()):
            raise row.error(
                f"there is nothing in {_listing(texts)}; fill it in, or remove the row."
            )
        return prompt.task(texts)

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

    def _gold(self, row: Row, column: str | None) -> list[str]:
        """The answers that are right."""
        if column is None:
            return []
        self._answer_column = self._answer_column or column
        if column != self._answer_column:
            raise row.error(
                f"its answer is in {quote(column)}, but earlier ones are in "
                f"{quote(self._answer_column)}; use one name, or choose it with --answer-column."
            )
        accepted = accepted_answers(row, column)
        if lost := next(
            filter(_LOST_BACKSLASH.search, map(str, _as_list(row.cells[column]))), None
        ):
            raise row.error(
                f"the answer {quote(lost)} has lost a backslash; in JSON, write each one twice."
            )
        return accepted

    def _count(self, row: Row, *texts: str) -> None:
        """Workbooks and Parquet store a repeated text once, so their size does not bound this."""
        self._characters += sum(map(len, texts))
        if self._characters > MAX_DOCUMENT_BYTES:
            raise row.error(
                f"the questions so far are over the limit of {MAX_DOCUMENT_BYTES:,} characters; "
                "split the file."
            )


def _filled_column(row: Row, names: re.Pattern[str]) -> str | None:
    filled = (name for name, value in row.cells.items() if value not in (None, "", []))
    return next(filter(names.fullmatch, filled), None)


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _turn(message: dict[str, Any], row: Row, column: str) -> tuple[str, str]:
    """The role and text of a message in OpenAI's or ShareGPT's shape."""
    role = str(message.get("role", message.get("from"))).strip().lower()
    content = message.get("content", message.get("value"))
    parts = [part.get("text") if isinstance(part, dict) else part for part in _as_list(content)]
    if role not in _ROLES or not all(isinstance(part, str) for part in parts):
        raise row.error(
            f"{quote(column)} holds the message {quote(message)}; give each a 'role' (system, "
            "user or assistant) and only text as its 'content'."
        )
    return _ROLES[role], "\n".join(map(str, parts))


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
