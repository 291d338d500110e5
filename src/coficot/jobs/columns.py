"""The columns that a job adds to a table."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from coficot.answers.declared import Scale, Schema
from coficot.errors import InputError
from coficot.jobs.predictions import DIGITS, Prediction
from coficot.solver import Settings
from coficot.tables import quote

MOST_FIELDS = 500
"""A schema may leave its keys open, and then each row can bring new ones."""
LONGEST_PATH = 200


class OutputColumns:
    def __init__(self, prefix: str, settings: Settings) -> None:
        self._prefix, self._declared = prefix, settings.answer.declared
        self._has_evidence = settings.answer.evidence
        if self._has_evidence and not isinstance(self._declared, Schema):
            raise InputError("`evidence` supports the fields of an object; give a `schema`.")
        is_priced = any(own.price_input is not None for own in settings.all_prices.values())
        self._fixed: dict[str, type] = {
            "answer": float if isinstance(self._declared, Scale) else str,
            **({"result": str} if settings.checks.database else {}),
            "confidence": float,
            "review": bool,
            "runner_up": str,
            "status": str,
            "tokens": int,
            **({"cost": float} if is_priced else {}),
            "error": str,
        }

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            stem = name.removeprefix(self._prefix).partition(".")[0]
            if name.startswith(self._prefix) and stem in [
                *self._fixed,
                *["evidence"] * self._has_evidence,
            ]:
                raise InputError(
                    f"The table already has the column {quote(name)}; give the original table, "
                    "or another --prefix for the new columns."
                )

    def types(self, predictions: Iterable[Prediction]) -> dict[str, type | None]:
        """By name, in order. A field's is `None`, as its values decide it."""
        paths: dict[str, None] = {}
        for prediction in predictions if isinstance(self._declared, Schema) else ():
            for path, _, _ in self._fields(prediction):
                if len(paths) < MOST_FIELDS and len(path) <= LONGEST_PATH:
                    paths[path] = None
        types: dict[str, type | None] = {**self._fixed}
        if self._has_evidence and not paths:  # The answer is a list.
            types["evidence"] = str
        for path in paths:
            types |= {f"answer.{path}": None, f"confidence.{path}": float}
            types |= {f"evidence.{path}": str} if self._has_evidence else {}
        return {self._prefix + name: own for name, own in types.items()}

    def cells(self, own: Prediction) -> dict[str, object]:
        is_rating = own.answer is not None and isinstance(self._declared, Scale)
        values: dict[str, object] = {
            "answer": float(own.answer or 0) if is_rating else own.answer,
            "result": own.result,
            "confidence": own.confidence,
            "review": own.review,
            "runner_up": own.runner_up,
            "status": own.status,
            "tokens": own.tokens,
            "cost": None if own.cost is None else round(own.cost, 12),
            "error": own.error,
        }
        values = {name: values[name] for name in self._fixed}
        for path, value, confidence in self._fields(own):
            values[f"answer.{path}"] = value
            values[f"confidence.{path}"] = None if confidence is None else round(confidence, DIGITS)
        for voted in own.fields if self._has_evidence and own.answer else ():
            words = dict.fromkeys(found.text for found in voted.evidence)
            values[f"evidence.{voted.path}".removesuffix(".")] = "\n".join(words) or None
        return {self._prefix + name: value for name, value in values.items()}

    def _fields(self, own: Prediction) -> Iterator[tuple[str, Any, float | None]]:
        if own.answer and isinstance(self._declared, Schema):
            confidences = {voted.path: voted.confidence for voted in own.fields}
            for path, value in _leaves(json.loads(own.answer), ""):
                yield path, value, confidences.get(path)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping) and value:
        for name, own in value.items():
            yield from _leaves(own, f"{path}.{name}" if path else name)
    elif path:
        yield path, value
