"""Whether an answer is right: by a gold value that a person wrote, or by another model's answer."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from coficot.answers import matches
from coficot.answers.declared import Scale, Schema
from coficot.answers.declared.field_votes import is_under, whole_key
from coficot.errors import InputError
from coficot.method.consensus.ratings import TOLERANCE
from coficot.records import Task, Trace
from coficot.solver.answer_format import AnswerFormat
from coficot.solver.settings import Settings
from coficot.tables import quote

TIE = "tie"
"""The verdict on two replies that flips with their order, unless a third label names it."""


@dataclass(frozen=True, slots=True)
class ComparableAnswer:
    text: str
    key: str
    free_text: tuple[str, ...] = ()
    """The paths of an object's fields that were not voted on."""
    gold_key: str | None = None
    """For a gold value, which accepts more than its own key: 5 is right for `5 km`."""

    @classmethod
    def of(cls, trace: Trace) -> "ComparableAnswer | None":
        if trace.answer is None:
            return None
        free_text = tuple(field.path for field in trace.fields if not field.voted)
        return cls(trace.answer, trace.votes[0].key, free_text)


async def read_gold(text: str, task: Task, settings: Settings, place: str) -> ComparableAnswer:
    """An object may leave fields out, so it need not fit the schema."""
    asked = AnswerFormat.of(task, settings)
    if isinstance(asked.declared, Schema) and (key := _json_key(text)):
        return ComparableAnswer(text, key)
    if key := await asked.reader.key(text):
        shown = key if isinstance(asked.declared, Scale) else text
        return ComparableAnswer(shown, key, gold_key=await asked.reader.gold_key(text))
    if task.swapped and text.lower() == TIE:
        return ComparableAnswer(TIE, TIE)
    expected = asked.declared.form if asked.declared else "an answer that anything could match"
    raise InputError(f"{place}: {quote(text)} is not {expected}; correct it or empty it.")


def agrees(
    answer: ComparableAnswer | None,
    expected: ComparableAnswer | None,
    settings: Settings,
    by_model: bool = False,
) -> bool:
    """A missing answer on either side agrees with nothing."""
    if answer is None or expected is None:
        return False
    declared = settings.answer.declared
    if isinstance(declared, Scale):
        reach = TOLERANCE * (declared.high - declared.low)
        return abs(float(answer.text) - float(expected.text)) <= reach + 1e-9
    if not isinstance(declared, Schema):
        return answer.key == expected.key or matches(answer.key, expected.gold_key)
    free_text = {*answer.free_text, *expected.free_text}
    checks = _field_checks(json.loads(answer.text), json.loads(expected.text), "", by_model)
    wanted: Collection[str] = settings.answer.vote_on if by_model else ()
    counted = [
        same
        for path, same in checks
        if not is_under(path, free_text) and (not wanted or _overlaps(path, wanted))
    ]
    return all(counted) if counted else answer.key == expected.key


def _field_checks(value: Any, expected: Any, path: str, whole: bool) -> list[tuple[str, bool]]:
    """Each field of `expected`, and if that is `whole` each of `value`, and whether they match."""
    if not (isinstance(value, dict) and isinstance(expected, dict) and expected):
        return [(path, whole_key(value) == whole_key(expected))]
    return [
        check
        for name in ({**value, **expected} if whole else expected)
        for check in _field_checks(
            value.get(name), expected.get(name), f"{path}.{name}" if path else name, whole
        )
    ]


def _overlaps(path: str, roots: Collection[str]) -> bool:
    return not path or is_under(path, roots) or any(is_under(root, [path]) for root in roots)


def _json_key(text: str) -> str | None:
    try:
        value = json.loads(text)
        return whole_key(value) if isinstance(value, dict) else None
    except (ValueError, RecursionError):
        return None
