"""Each row's final answer, where it came from, and the columns that say so."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from coficot.answers.declared import Scale, Schema
from coficot.errors import InputError
from coficot.labelling.input_table import InputRow, InputTable
from coficot.labelling.row_operation import RowAnswer, RowJob
from coficot.solver import Settings
from coficot.solver.table_promise import DIGITS
from coficot.tables import quote
from coficot.tables.rows import Column
from coficot.tables.writing import Untrusted

Status = Literal["answered", "escalated", "reviewed", "unanswered", "failed", "not_tried", "empty"]

MOST_FIELDS = 500
"""A schema may leave its keys open, and then each row can bring new ones."""
LONGEST_PATH = 200


@dataclass(frozen=True, slots=True)
class Outcome:
    row: InputRow
    status: Status
    review: bool = True
    result: RowAnswer | None = None
    """Its cost includes that of any escalation."""
    job: RowJob | None = None
    """Whose trace has the reasons."""
    correction: str | None = None
    error: str | None = None

    @property
    def answer(self) -> str | None:
        own = self.result and self.result.answer
        return self.correction or (own.text if own else None)

    @property
    def confidence(self) -> float | None:
        own = self.result.confidence if self.result and not self.correction else None
        return None if own is None else round(own, DIGITS)


@dataclass
class OutputColumns:
    prefix: str
    settings: Settings
    _paths: dict[str, None] = field(default_factory=dict)

    def check(self, table: InputTable) -> None:
        for column in table.columns:
            stem = column.name.removeprefix(self.prefix).partition(".")[0]
            if column.name.startswith(self.prefix) and stem in self._types:
                raise InputError(
                    f"The table already has the column {quote(column.name)}; give the original "
                    "table, or another --prefix for the new columns."
                )

    @property
    def columns(self) -> list[Column]:
        """With those of the fields that `cells` has met."""
        fields = [f"{name}.{path}" for path in self._paths for name in ("answer", "confidence")]
        return [Column(self.prefix + name) for name in (*self._types, *fields)]

    @property
    def types(self) -> dict[Column, type]:
        fields = {f"confidence.{path}": float for path in self._paths}
        return {Column(self.prefix + name): own for name, own in (self._types | fields).items()}

    def cells(self, outcome: Outcome) -> dict[Column, object]:
        result, answer = outcome.result, outcome.answer
        is_rating = answer is not None and isinstance(self.settings.answer.declared, Scale)
        values: dict[str, object] = {
            "answer": Untrusted(float(answer or 0) if is_rating else answer),
            "confidence": outcome.confidence,
            "review": outcome.review,
            "runner_up": Untrusted(result.runner_up if result and not outcome.correction else None),
            "status": outcome.status,
            "tokens": result.tokens if result else None,
            "cost": None if result is None or result.cost is None else round(result.cost, 12),
            "error": Untrusted(outcome.error),
        }
        values = {name: values[name] for name in self._types}
        for path, value, confidence in self._fields(outcome):
            if len(self._paths) < MOST_FIELDS and len(path) <= LONGEST_PATH:
                self._paths[path] = None
            values[f"answer.{path}"] = Untrusted(value)
            values[f"confidence.{path}"] = None if confidence is None else round(confidence, DIGITS)
        return {Column(self.prefix + name): value for name, value in values.items()}

    @property
    def _types(self) -> dict[str, type]:
        is_priced = any(own.price_input is not None for own in self.settings.all_prices.values())
        return {
            "answer": float if isinstance(self.settings.answer.declared, Scale) else str,
            "confidence": float,
            "review": bool,
            "runner_up": str,
            "status": str,
            "tokens": int,
            **({"cost": float} if is_priced else {}),
            "error": str,
        }

    def _fields(self, outcome: Outcome) -> Iterator[tuple[str, Any, float | None]]:
        if not (outcome.answer and isinstance(self.settings.answer.declared, Schema)):
            return
        voted = outcome.result.fields if outcome.result and not outcome.correction else ()
        confidences = {own.path: own.confidence for own in voted}
        for path, value in _leaves(json.loads(outcome.answer), ""):
            yield path, value, confidences.get(path)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping) and value:
        for name, own in value.items():
            yield from _leaves(own, f"{path}.{name}" if path else name)
    elif path:
        yield path, value
