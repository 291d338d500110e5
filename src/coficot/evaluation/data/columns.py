"""Which column holds the question, the gold answer, the id and the options."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Protocol

from coficot.errors import InputError
from coficot.records import Task
from coficot.tables import HeaderFinder, Row, column_key, quote
from coficot.tables.header import HEAD_ROWS, Cells, Header, cell_key, filled


class Prompt(Protocol):
    @property
    def columns(self) -> tuple[str, ...]: ...

    def texts(self, row: Row) -> dict[str, str]: ...

    def task(self, texts: Mapping[str, str]) -> Task: ...


@dataclass(frozen=True, slots=True)
class Columns:
    """Which columns to read, and from where. One left as `None` is found by its usual names."""

    question: str | None = None
    answer: str | None = None
    id: str | None = None
    choices: str | None = None
    """One column that lists the options, or one column for each, comma-separated."""
    sheet: str | None = None
    encoding: str | None = None
    prompt: Prompt | None = None
    """It makes the question, of the columns that it names."""


@dataclass(frozen=True, slots=True)
class ColumnRole:
    """What a column is for, and its usual names."""

    flag: str
    usual: tuple[str, ...]
    """Equally likely, so a row with two of them is ambiguous."""
    fallbacks: tuple[str, ...] = ()
    """Tried in order when there is none of the usual names."""

    @property
    def all(self) -> frozenset[str]:
        return frozenset(self.usual + self.fallbacks)

    def named_in(self, keys: Collection[str], chosen: str | None) -> list[str]:
        if chosen is not None:
            return [column_key(chosen)] if chosen and column_key(chosen) in keys else []
        usual = [name for name in self.usual if name in keys]
        return usual or [name for name in self.fallbacks if name in keys][:1]

    def find(self, row: Row, chosen: str | None) -> str | None:
        found = self.named_in(row.cells, chosen)
        if len(found) > 1:
            raise row.error(
                f"both {quote(found[0])} and {quote(found[1])} could be meant; "
                f"choose one with {self.flag}."
            )
        return found[0] if found else None


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


QUESTION = ColumnRole(
    "--question-column",
    _words("question problem question_text problem_text problem_statement"),
    _words(
        "prompt query input questions problems q messages conversations conversation question_stem"
    ),
)
ANSWER = ColumnRole(
    "--answer-column",
    _words(
        "answer final_answer correct_answer gold gold_answer ground_truth expected expected_answer "
        "expected_output reference_answer answerkey answer_key correct_option"
    ),
    _words(
        "target answers ideal label correct solution reference result a accepted_answers "
        "golden_answers gold_answers correct_answers targets answer_text answer_value "
        "numeric_answer true_answer right_answer best_answer answer_index answer_idx"
    ),
)
ID = ColumnRole("--id-column", (), _words("id unique_id question_id problem_id qid uid idx"))
CHOICES = ColumnRole("--choices-column", _words("choices options answer_choices"), ("endings",))
CONTEXT = _words("instruction context passage")
"""Columns that hold text which the question cannot do without."""


def option_columns(keys: Collection[str]) -> list[str]:
    """A run such as `A, B, C`, `option_a, option_b` or `choice1, choice2`."""
    for prefix in ("option_", "option", "choice_", "choice", "answer_", "answer", ""):
        for labels in (ascii_lowercase, "123456789") if prefix else (ascii_lowercase,):
            run = []
            for label in labels:
                if prefix + label not in keys:
                    break
                run.append(prefix + label)
            if len(run) > 1:
                return run
    return []


class QuestionHeaderFinder(HeaderFinder):
    """Takes for the header the row that names the question column and the most others."""

    def __init__(self, columns: Columns) -> None:
        super().__init__(columns.question or "question")
        self._columns = columns

    def score(self, keys: Collection[str]) -> int:
        if not QUESTION.named_in(keys, self._columns.question):
            return 0
        roles = {ANSWER: self._columns.answer, ID: self._columns.id}
        return 1 + sum(bool(role.named_in(keys, chosen)) for role, chosen in roles.items())

    def find(self, head: Sequence[Cells]) -> Header | None:
        chosen = self._columns.question
        if chosen is None:
            return _mmlu_header(head) or super().find(head) or _two_column_header(head)
        named = super().find(head)
        if not chosen.isdecimal():
            return named
        # A number is a position, unless the header numbers its columns, as pandas does.
        is_numbered = named and named.row == 1 and "".join(named.names).isdecimal()
        return named if is_numbered else _numbered_header(head)

    def check(self, header: Header, head: Sequence[Cells], place: str) -> None:
        """Sorting a sheet can move its header down."""
        for number, cells in enumerate(head[: max(header.row - 1, 0)], 1):
            asks = any(isinstance(cell, str) and cell.rstrip().endswith("?") for cell in cells)
            if asks and sum(map(filled, cells)) > 1:
                raise InputError(
                    f"{place}, row {number} looks like a question, but the header is in row "
                    f"{header.row}; move the header to the top."
                )
        super().check(header, head, place)

    def advice(self) -> str:
        return (
            "name the column with --question-column, or if the file has no header, give "
            "positions: --question-column 1 --answer-column 2"
        )


def _filled_rows(head: Sequence[Cells]) -> list[Cells]:
    """The last row of a full head is left out, since it may end inside a quoted cell."""
    return [cells for cells in head[: HEAD_ROWS - 1] if any(map(filled, cells))]


def _numbered_header(head: Sequence[Cells]) -> Header | None:
    """Columns named by their positions, for a file whose rows are all as wide."""
    rows = _filled_rows(head)
    if len({len(cells) for cells in rows}) != 1:
        return None
    has_header = not (QUESTION.all | ANSWER.all).isdisjoint(
        k for k in map(cell_key, rows[0]) if len(k) > 1
    )
    names = tuple(str(place) for place, _ in enumerate(rows[0], 1))
    return Header(names, head.index(rows[0]) + 1 if has_header else 0, score=0)


def _two_column_header(head: Sequence[Cells]) -> Header | None:
    """MGSM's files have no header: a row is a question and its answer."""
    header = _numbered_header(head)
    if header is None or header.row:
        return None
    rows = _filled_rows(head)
    if len(rows[0]) < 2 or any(filled(cell) for cells in rows for cell in cells[2:]):
        return None
    question, answer = (str(cell).strip() for cell in rows[0][:2])
    # No header names a column with a question, or a number.
    is_number = re.match(r"-?\d", answer) and re.search(r"[^\W\d]", question)
    is_data = question.endswith(("?", "？")) or is_number
    return Header(("question", "answer", *[""] * len(rows[0][2:])), 0, score=0) if is_data else None


def _mmlu_header(head: Sequence[Cells]) -> Header | None:
    """MMLU's files have no header: a row is a question, four options and a letter."""
    for number, cells in enumerate(head):
        if sum(map(filled, cells)) < 2:
            continue
        keys = [cell_key(cell) for cell in cells]
        is_header = {"a", "b", "c", "d"} <= set(keys) or keys[0] in QUESTION.all | ID.all
        if len(keys) > 5 and re.fullmatch("[a-d]", keys[5]) and not any(keys[6:]) and not is_header:
            return Header(("question", "a", "b", "c", "d", "answer"), number, score=6)
        break
    return None
