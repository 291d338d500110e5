"""A prompt with `{column}` placeholders, and the task that it makes of a row."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from coficot.errors import InputError
from coficot.jobs.settings import JobSettings
from coficot.records import Task
from coficot.solver.settings import Settings
from coficot.tables import Row, as_text, column_key, quote
from coficot.tables.rows import DUPLICATE_COLUMN, encodable

# What starts with a quote is an example in JSON, and no column's name.
_PART = re.compile(r'\{\{|\}\}|\{(?!\s*")([^{}]+)\}|[{}]')


@dataclass(frozen=True)
class RowPrompt:
    template: str
    columns: tuple[str, ...]
    swap: Mapping[str, str]

    @classmethod
    def of(cls, job: JobSettings, settings: Settings) -> "RowPrompt":
        template, gold = job.prompt or "", job.gold
        parts = list(_PART.finditer(template))
        if lone := next((part for part in parts if len(part[0]) == 1), None):
            raise InputError(
                f"The prompt has a lone brace, at {quote(template[lone.start() :])}; write "
                "{column} for a cell, and {{ and }} for braces that are text."
            )
        columns = tuple(dict.fromkeys(part[1].strip() for part in parts if part[1]))
        if not columns:
            raise InputError(
                "The prompt must name a column in single braces, as in "
                '--prompt "What is this ticket about? {text}".'
            )
        if gold is not None and find_column(columns, gold):
            raise InputError(f"The prompt shows the gold column {quote(gold)}; leave it out.")
        pair = [find_column(columns, name) for name in settings.answer.swap]
        if None in pair:
            missing = settings.answer.swap[pair.index(None)]
            raise InputError(f"`swap` names {quote(missing)}, and the prompt does not; add it.")
        names = list(filter(None, pair))
        return cls(template, columns, dict(zip(names, reversed(names), strict=True)))

    def texts(self, row: Row) -> dict[str, str]:
        """By placeholder. It raises for a cell that cannot be read."""
        return {name: cell_text(row, name) or "" for name in self.columns}

    def task(self, texts: Mapping[str, str], cells: Mapping[str, Any] | None = None) -> Task:
        """`cells` are for checks and the user's code. No model sees them."""
        exchanged = {name: texts[self.swap.get(name, name)] for name in texts}
        swapped = Task.ask(self._filled(exchanged)).messages if self.swap else ()
        messages, spans = Task.ask(self._filled(texts)).messages, self._spans(texts)
        return Task(messages, swapped=swapped, row=cells or {}, text_spans=spans)

    def _spans(self, texts: Mapping[str, str]) -> tuple[tuple[int, int], ...]:
        """Where the cells stand in the question."""
        spans, filled, end = [], "", 0
        for part in _PART.finditer(self.template):
            filled += self.template[end : part.start()]
            text, end = texts[part[1].strip()] if part[1] else part[0][0], part.end()
            spans += [(len(filled), len(filled + text))] if part[1] and text.strip() else []
            filled += text
        filled += self.template[end:]
        lead, length = len(filled) - len(filled.lstrip()), len(filled.strip())
        return tuple((max(start - lead, 0), min(end - lead, length)) for start, end in spans)

    def _filled(self, texts: Mapping[str, str]) -> str:
        filled = _PART.sub(lambda p: texts[p[1].strip()] if p[1] else p[0][0], self.template)
        return filled.strip()


def one_question(question: str | Task, job: JobSettings, settings: Settings) -> str | Task:
    """A job's prompt with the question in its one placeholder, where there is no table."""
    if job.job:
        raise InputError("A saved `job` answers rows; use `coficot run`, `Job` or `solve_many`.")
    if not job.prompt:
        return question
    prompt = RowPrompt.of(job, settings)
    if len(prompt.columns) > 1 or not isinstance(question, str):
        raise InputError(
            "For one question, the `prompt` must have one placeholder and the question must be "
            "text; for rows, use `coficot run` or `Job`."
        )
    texts = {prompt.columns[0]: question.strip()}
    return prompt.task(texts, texts) if question.strip() else question


class AmbiguousColumn(InputError):
    """It is the table's fault, and not one row's."""


def find_column(names: Collection[str], wanted: str) -> str | None:
    """The exact name, or else the one that differs only in case and spacing."""
    if wanted in names:
        return wanted
    alike = [name for name in names if column_key(str(name)) == column_key(wanted)]
    if len(alike) > 1:
        raise AmbiguousColumn(
            f"{quote(wanted)} could be {quote(alike[0])} or {quote(alike[1])}; spell it as one."
        )
    return alike[0] if alike else None


def cell_text(row: Row, column: str) -> str | None:
    """A list or an object is given as JSON."""
    if (name := find_column(row.cells, column)) is None:
        return None
    if (value := row.cells[name]) is DUPLICATE_COLUMN:
        raise AmbiguousColumn(f"{row.place}: {quote(name)} {DUPLICATE_COLUMN.reason}.")
    if isinstance(value, dict | list | tuple):
        value = encodable(json.dumps(value, ensure_ascii=False, default=str))
    return as_text(value, row, name)
