"""From a chain's text to its answer."""

import re
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import get_args

from coficot.answers import choice, clock, date, gold, math_keys, number, qualifiers, words
from coficot.answers.answer_statements import (
    MAX_ANSWER,
    Statement,
    last_sentences,
    statements,
)
from coficot.answers.candidates import CandidateFinder, abstains
from coficot.answers.kind_guessing import MAX_QUESTION
from coficot.answers.local_notation import LocalNotation
from coficot.answers.markup import has_text_command, plain, symbols
from coficot.answers.retraction import is_retracted
from coficot.answers.run_on import before_next_question
from coficot.answers.stated_labels import label_in, stated_labels
from coficot.answers.thinking import after_reasoning, is_unfinished_thinking, visible
from coficot.answers.units import Quantity, QuestionUnits
from coficot.errors import InputError
from coficot.records import Answer, Kind

LONGEST_REPLY = 1 << 20
"""Characters. A longer reply casts no vote."""
MAX_TEXT = 100_000
"""Characters searched, from the end of the visible text."""

_MAY_HAVE_UNIT = re.compile(r"[^\W\d]|[%¢]")
_PRICE = re.compile(r"\\?\$(\d[\d,.]*)")

Extractor = Callable[[str], str | Answer | None]


class AnswerReader:
    """Reads the answers to one question.

    `extract` replaces the search for the answer. Of a regular expression the last match counts:
    its group `answer`, else its first group that matched, else all of it. A callable returns the
    answer's text, `None`, or an `Answer` with a key of its own.
    """

    def __init__(
        self, kind: Kind, question: str = "", extract: str | Extractor | None = None
    ) -> None:
        if kind not in get_args(Kind):
            raise InputError(f"{kind!r} is no kind of answer; use {', '.join(get_args(Kind))}.")
        self.kind = kind
        self._ambiguous: str | None = None
        self._question = question = question[-MAX_QUESTION:]
        self._extract = _compiled(extract) if isinstance(extract, str) else extract
        self._options = choice.options(question, numbered=True) if kind == "choice" else {}
        self._notation = LocalNotation(kind, question)
        self._units = QuestionUnits(question)
        self._finder = CandidateFinder(kind, question, self._units)
        self._keys: dict[str, str | None] = {}

    @cached_property
    def allowed(self) -> tuple[str, ...]:
        """The options' letters or the labels that the question lists; empty if it is open."""
        is_choice = self._options and choice.has_real_options(self._question)
        return tuple(self._options) if is_choice else self._labels

    def advice(self, many_unread: bool) -> str | None:
        """What would help with the whole replies in which `read` has found no answer."""
        if self._ambiguous:
            return (
                f"A reply's {self._ambiguous} casts no vote: it could be a decimal or have a "
                "thousands separator. Ask for numbers without separators, as in system_prompt."
            )
        if not many_unread:
            return None
        if self._extract:
            fix = "correct answer_pattern or extract"
        elif self.allowed:
            fix = (
                f"the question seems to allow only {', '.join(self.allowed)[:200]}; if it allows "
                "others, set labels, kind or answer_pattern"
            )
        else:
            fix = "set answer_pattern to a regular expression that finds it, or set kind or labels"
        return f"Half or more of the replies have no answer that can be read: {fix}."

    async def read(self, text: str, *, finished: bool = True) -> Answer | None:
        """In a text that is not `finished`, only a complete and firm statement counts."""
        if len(text) > LONGEST_REPLY:
            return None
        text = visible(text)
        if self._extract:
            found = _extracted(self._extract, text, finished)
            if not isinstance(found, str):
                return found
            rewritten, ambiguous = self._notation.rewrite(found)
            answer = await self._answer(rewritten, ambiguous)
            return answer and Answer(found.strip(), answer.key)
        if not finished and is_unfinished_thinking(text):
            return None
        if (own_part := before_next_question(text, self._question)) is not None:
            text, finished = own_part, True
        text, ambiguous = self._notation.rewrite(after_reasoning(text)[-MAX_TEXT:])
        stated = statements(text, finished)
        if stated and is_retracted(max(stated, key=lambda own: own.end), text):
            return None
        if self._labels:
            label = label_in(text, stated, self._labels, finished)
            return await self._answer(label, []) if label else None
        if self.kind == "choice":
            answer = await self._chosen(text, stated, finished)
            if answer or self.allowed:
                return answer
        for candidate in self._finder.candidates(text, stated, finished):
            if candidate and await self._key(candidate):
                return await self._answer(candidate, ambiguous)
        return None

    async def key(self, answer: str) -> str | None:
        """The canonical key of a bare answer; `None` for one that the question does not allow."""
        answer = self._notation.rewrite(answer, is_reply=False)[0]
        if not self._extract and self._labels:
            answer = label_in(answer, [], self._labels, finished=True) or ""
        return await self._key(answer)

    async def gold_key(self, *accepted: str) -> str | None:
        """What `matches` takes to grade an answer against any of these gold answers."""
        keys = []
        for written in accepted:
            answer = self._notation.rewrite(written, is_reply=False)[0]
            if self.kind == "choice" and (label := await self._label(answer)):
                keys.append(label)
            else:
                keys += await self._accepted_for(answer)
                keys += filter(None, [await self.key(answer)] if self._labels else [])
        return gold.joined(keys)

    @cached_property
    def _labels(self) -> tuple[str, ...]:
        return () if self.kind == "choice" else stated_labels(self._question)

    @cached_property
    def _day_first(self) -> bool:
        return date.asks_day_first(self._question)

    async def _answer(self, text: str, ambiguous: list[str]) -> Answer | None:
        if unclear := next((written for written in ambiguous if written in text), None):
            self._ambiguous = unclear
            return None
        key = await self._key(text)
        return Answer(text.strip(), key) if key else None

    async def _key(self, answer: str) -> str | None:
        if answer not in self._keys:
            label = await self._label(answer) if self.kind == "choice" else None
            is_closed = label or (self.kind == "choice" and self.allowed and not self._extract)
            self._keys[answer] = label if is_closed else await self._value_key(answer)
        return self._keys[answer]

    async def _value_key(self, answer: str) -> str | None:
        if len(answer) > MAX_ANSWER:
            return " ".join(answer.split()) or None
        if self.kind == "text" and re.fullmatch(r"0\d+", answer):
            return answer  # A code, and no number.
        if simple := number.key(answer):
            return simple
        bare = plain(answer).rstrip(".")
        if self.kind != "text" and (meant := qualifiers.meaning(bare, self._question)):
            return meant if re.search("[a-z] | [a-z]", meant) else await self._value_key(meant)
        simple = date.key(bare, self._day_first) or number.key(bare) or clock.key(bare)
        if simple := simple or symbols(answer):
            return simple
        if spelled := number.spelling_key(bare, ranges=self.kind != "math"):
            return spelled
        if quantity := self._quantity(answer):
            return self._units.key(quantity)
        if self.kind == "text" and "\\" not in bare:
            return words.key(bare)
        return await math_keys.key(answer, self.kind == "number", self._question)

    def _quantity(self, answer: str) -> Quantity | None:
        if len(answer) > MAX_ANSWER or not _MAY_HAVE_UNIT.search(answer):
            return None
        letters = self.kind != "math" or has_text_command(answer)
        return self._units.parse(answer, letters, alone=self.kind == "text")

    async def _accepted_for(self, answer: str) -> list[str]:
        if self._notation.asked_scale == 1 and (price := _PRICE.fullmatch(answer)):
            answer = f"{price[1]} dollars"
        answer = qualifiers.meaning(plain(answer), self._question) or answer
        if quantity := self._quantity(answer):
            return gold.accepted_for_quantity(quantity, self._units)
        key = await self._value_key(answer)
        return gold.accepted_for_key(key, self._units, self._notation.asked_scale) if key else []

    async def _chosen(self, text: str, stated: list[Statement], finished: bool) -> Answer | None:
        for statement in stated:
            said = statement.text
            label = choice.label(said, self._options)
            if not label and choice.is_only_labels(said):
                return None
            label = label or choice.in_sentence(said, self._options)
            if not statement.in_english:
                label = label or choice.lone_label(said, self._options)
            passage = text[statement.start : statement.start + MAX_ANSWER]
            label = label or choice.continued(said, passage, self._options)
            if not (label or abstains(said)) and (value := self._finder.in_statement(statement)):
                label = await self._label(value)
            if label:
                return Answer(label, label)
        if not finished:
            return None
        label = choice.approved(text, self._options)
        if not label and not stated:
            label = choice.unstated(text, self._options)
        if not label and not stated and (ending := last_sentences(text)):
            value = None if abstains(ending[0]) else self._finder.in_sentence(ending[0])
            label = await self._label(value) if value else None
        return Answer(label, label) if label else None

    async def _label(self, answer: str) -> str | None:
        """Also of an option that is equal in value: 0.5 names "(B) 1/2"."""
        if label := choice.label(answer, self._options):
            return label
        if not self._options or not (key := await self._value_key(answer)):
            return None
        equal = [name for name, text in self._options.items() if await self._value_key(text) == key]
        for name, text in () if equal else self._options.items():
            if gold.matches(key, gold.joined(await self._accepted_for(text))):
                equal.append(name)
        return equal[0] if len(equal) == 1 else None


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(
            f"The pattern for answers, {pattern!r}, is no regular expression ({error}); "
            r"write one such as 'Result: (\d+)'."
        ) from None


def _extracted(
    extract: re.Pattern[str] | Extractor, text: str, finished: bool
) -> str | Answer | None:
    if isinstance(extract, re.Pattern):
        for match in reversed(deque(extract.finditer(text), 2)):
            matched = (n for n, group in enumerate(match.groups(), 1) if group is not None)
            group = extract.groupindex.get("answer") or next(matched, 0)
            if finished or match.end(group) < len(text):
                return match[group]
        return None
    if not finished:
        return None  # A callable cannot be told that the text may stop in mid-answer.
    found = extract(text)
    if not isinstance(found, str | Answer | None):
        raise InputError(
            f"The answer extractor returned a {type(found).__name__}; make it return text or None."
        )
    return found
