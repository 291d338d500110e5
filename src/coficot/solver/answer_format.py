"""One question's answer type: the caller's declaration, or as a last resort a guess."""

from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

from coficot.answers import AnswerReader, infer_kind
from coficot.answers.declared import AnswerType, Code, DeclaredReader, Labels, Sql, requested_schema
from coficot.answers.reader import Extractor
from coficot.errors import InputError
from coficot.records import Answer, Kind, Task
from coficot.solver.settings import Settings

_PAIR_LABELS = Labels({"A": "A", "B": "B"})


@dataclass(frozen=True)
class AnswerFormat:
    task: Task
    """With `fixed_format` set if its own fields already decide the reply's format."""
    kind: Kind
    """How an answer with no declared type is read."""
    guessed: bool
    declared: AnswerType | None
    extract: str | Extractor | None

    @classmethod
    def of(cls, task: Task, settings: Settings, extract: Extractor | None = None) -> Self:
        own = settings.code.get("extract")
        kind = settings.checks.kind or task.kind or settings.method.kind
        finder = extract or (own.value if own else settings.method.answer_pattern)
        declared = settings.answer.declared or (_PAIR_LABELS if task.swapped else None)
        if not declared and kind in ("code", "sql"):
            database = settings.checks.database_for(task.row)
            declared = Code() if kind == "code" else Sql(database.tables() if database else "")
        if task.swapped and not (isinstance(declared, Labels) and len(declared.labels) <= 3):
            raise InputError(
                "To judge two replies, `labels` names the first, the second and perhaps a tie, "
                "as in --labels A,B."
            )
        if task.shortlist and isinstance(declared, Labels):
            declared = declared.shortlisted(task.shortlist)
        if not (finder or (kind and not declared)):
            fields = {**settings.server.extra_body, **task.sampling.extra}
            if requested := requested_schema(fields):
                task, declared = replace(task, fixed_format=True), declared or requested
        if declared:
            return cls(task, "text", False, declared, finder)
        return cls(task, kind or infer_kind(task.question), kind is None, None, finder)

    @cached_property
    def reader(self) -> AnswerReader | DeclaredReader:
        question = self.task.question
        if self.declared and not self.extract:
            return DeclaredReader(self.declared, question)
        reader = AnswerReader(self.kind, question, self.extract)
        return DeclaredReader(self.declared, question, reader) if self.declared else reader

    def value(self, answer: Answer) -> Any:
        """In the declared type. Without one it is the text, or a number if that was asked for."""
        if self.declared:
            return self.declared.value(answer.text)
        key = answer.key.partition(" [")[0]  # Without its unit.
        if self.kind == "number" and len(key) < 100 and "e" not in key:
            with suppress(ValueError, ZeroDivisionError):
                number = Fraction(key)
                return int(number) if number.denominator == 1 else float(number)
        return answer.text
