"""The one grader: it reads a true answer, and says whether a shown answer is right."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from coficot.answers import gold as gold_keys
from coficot.answers import matches
from coficot.answers.declared import Labels, Schema
from coficot.checks.sql import DatabaseCheck
from coficot.errors import InputError
from coficot.method.checking import Checker
from coficot.records import Answer, Task
from coficot.solver.answer_format import AnswerFormat
from coficot.solver.settings import Settings
from coficot.tables import quote

TIE = "tie"
"""The verdict on two replies that flips with their order, unless a third label names it."""
_NO_RESULT = ("rejected", "unchecked")


@dataclass(frozen=True, slots=True)
class Gold:
    text: str
    """As an answer would be shown: a label in its declared spelling, or an object as JSON."""
    key: str
    """What it accepts, for `coficot.answers.matches`: 5 is right for `5 km`."""


@dataclass(frozen=True)
class Grader:
    """For one question, since its units, options or database decide what is right."""

    task: Task
    settings: Settings

    @property
    def by_result(self) -> bool:
        """Answers are then run, by `database` or `compare`, and their results are compared."""
        return bool(self.settings.checks.database or self.settings.checks.compare)

    async def read(self, text: str, place: str, aliases: Sequence[str] = ()) -> Gold:
        """`place` says where the text stands, for the error if it can be no answer."""
        if (gold := await self._read(text, aliases)) is None:
            declared = self._format.declared
            expected = declared.form if declared else "an answer that anything could match"
            raise InputError(f"{place}: {quote(text)} is not {expected}; correct it or empty it.")
        if not self.by_result:
            return gold
        result, key = await self._checker.result(await self._answer(gold.text))
        # A gold query need only run: it may well find nothing.
        database = self._database
        if result.status in _NO_RESULT and not (database and await database.runs(gold.text)):
            raise InputError(
                f"{place}: the gold answer {quote(text)} gives no result to compare with "
                f"({result.feedback.rstrip('.')}); correct it or empty it."
            )
        return Gold(gold.text, gold_keys.exactly(key))

    async def is_right(self, shown: str | None, gold: Gold, key: str | None = None) -> bool:
        """No answer is a wrong one. With no type, its vote's `key` saves reading it again."""
        if shown is None:
            return False
        if self.by_result:
            return await self._have_one_result(shown, gold.text)
        if (declared := self._format.declared) is None:
            return matches(key or await self._format.reader.key(shown), gold.key)
        return shown == gold.text or declared.grade(shown, gold.key)

    async def agree(self, one: str | None, other: str | None) -> bool:
        """Two models' answers, of which neither is the truth. Only `vote_on` counts, if set."""
        if one is None or other is None:
            return False
        if one == other:
            return True
        if self.by_result:
            return await self._have_one_result(one, other)
        for shown, expected in ((one, other), (other, one)):
            gold = await self._read(self._voted_part(expected))
            if gold is None or not await self.is_right(shown, gold):
                return False
        return True

    def shown(self, gold: Gold, answer: str | None) -> str | None:
        """A gold row's final answer. An object takes the fields that it leaves out from `answer`,
        and is none if it is not valid even then."""
        if not isinstance(declared := self._format.declared, Schema):
            return gold.text
        filled = _filled(json.loads(gold.text), json.loads(answer or "null"))
        valid = declared.parse(json.dumps(filled)) or declared.parse(gold.text)
        return valid.text if valid else None

    async def _read(self, text: str, aliases: Sequence[str] = ()) -> Gold | None:
        if (declared := self._format.declared) is None:
            key = await self._format.reader.gold_key(text, *aliases)
            return Gold(text, key) if key else None
        vote_on = self.settings.answer.vote_on
        if found := [gold for t in (text, *aliases) if (gold := declared.read_gold(t, vote_on))]:
            return Gold(found[0].text, gold_keys.joined(gold.key for gold in found) or "")
        if label := _same_number(text, self.settings.answer.labels or ()):
            return await self._read(label)
        if self.task.swapped and isinstance(declared, Labels) and text.strip().lower() == TIE:
            tie = (*declared.labels, TIE)[2]
            return Gold(tie, gold_keys.exactly(tie))
        return None

    async def _have_one_result(self, shown: str, gold: str) -> bool:
        if database := self._database:
            return await database.matches(shown, gold)
        found = [await self._checker.result(await self._answer(text)) for text in (gold, shown)]
        ran = not any(result.status in _NO_RESULT for result, _ in found)
        return ran and found[0][1] == found[1][1]

    async def _answer(self, text: str) -> Answer:
        return Answer(text, await self._format.reader.key(text) or text)

    def _voted_part(self, text: str) -> str:
        paths = self.settings.answer.vote_on
        if not (paths and isinstance(self._format.declared, Schema)):
            return text
        return json.dumps(_pruned(json.loads(text), [path.split(".") for path in paths]))

    @cached_property
    def _format(self) -> AnswerFormat:
        """A true or a shown answer is bare, so nothing is extracted from it."""
        return replace(AnswerFormat.of(self.task, self.settings), extract=None)

    @cached_property
    def _database(self) -> DatabaseCheck | None:
        checks = self.settings.checks
        return None if checks.compare else checks.database_for(self.task.row)

    @cached_property
    def _checker(self) -> Checker:
        checks = self.settings.checks.checks_for(self.task.row, self.settings.code)
        return Checker([check for check in checks if not check.can_pass], self._format.value)


def _same_number(text: str, labels: Iterable[str]) -> str | None:
    """pandas saves the label `1` as `1.0` in a column with gaps, and Excel saves `01` as `1`."""

    def number(own: str) -> Decimal | None:
        return Decimal(own) if re.fullmatch(r"[-+]?[0-9]+(\.[0-9]+)?", own.strip()) else None

    same = [own for own in labels if number(text) is not None and number(own) == number(text)]
    return same[0] if len(same) == 1 and same[0] != text else None


def _filled(value: Any, under: Any) -> Any:
    if not (isinstance(value, dict) and isinstance(under, dict) and value):
        return value
    return under | {name: _filled(own, under.get(name)) for name, own in value.items()}


def _pruned(value: Any, paths: Sequence[Sequence[str]]) -> Any:
    if not isinstance(value, dict) or not all(paths):
        return value
    names = dict.fromkeys(path[0] for path in paths)
    return {n: _pruned(value.get(n), [p[1:] for p in paths if p[0] == n]) for n in names}
