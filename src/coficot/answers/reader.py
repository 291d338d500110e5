"""From a chain's text to its answer."""

import re
from collections import deque
from collections.abc import Callable
from typing import get_args

from coficot.answers import choice, date, math_keys, number, words
from coficot.answers.answer_statements import MAX_ANSWER, Statement, last_sentences, statements
from coficot.answers.candidates import CandidateFinder, abstains
from coficot.answers.kind_guessing import MAX_QUESTION
from coficot.answers.markup import plain
from coficot.answers.thinking import visible
from coficot.errors import InputError
from coficot.records import Answer, Kind

MAX_TEXT = 100_000
"""Characters searched, from the end of the visible text."""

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
        question = question[-MAX_QUESTION:]
        self._extract = _compiled(extract) if isinstance(extract, str) else extract
        self._options = choice.options(question, numbered=True) if kind == "choice" else {}
        self._finder = CandidateFinder(kind, question)
        self._day_first = date.asks_day_first(question)
        self._base = math_keys.asked_base(question)

    async def read(self, text: str, *, finished: bool = True) -> Answer | None:
        """In a text that is not `finished`, only a complete statement of the answer counts."""
        text = visible(text)
        if self._extract:
            found = _extracted(self._extract, text, finished)
            return await self._answer(found) if isinstance(found, str) else found
        text = text[-MAX_TEXT:]
        stated = statements(text, finished)
        if self.kind == "choice" and (answer := await self._chosen(text, stated, finished)):
            return answer
        for candidate in self._finder.candidates(text, stated, finished):
            if candidate and (answer := await self._answer(candidate)):
                return answer
        return None

    async def key(self, answer: str) -> str | None:
        """The canonical key of a bare answer, such as a gold one."""
        if len(answer) > MAX_ANSWER:
            return " ".join(answer.split()) or None
        if self.kind == "choice" and (label := await self._label(answer)):
            return label
        return await self._value_key(answer)

    async def _answer(self, text: str) -> Answer | None:
        key = await self.key(text)
        return Answer(text.strip(), key) if key else None

    async def _value_key(self, answer: str) -> str | None:
        if simple := number.key(answer):
            return simple
        bare = plain(answer).rstrip(".")
        if simple := date.key(bare, self._day_first) or number.key(bare):
            return simple
        if self.kind == "text" and "\\" not in bare:
            return words.key(bare)
        return await math_keys.key(answer, self.kind == "number", self._base)

    async def _chosen(self, text: str, stated: list[Statement], finished: bool) -> Answer | None:
        for statement in stated:
            said = statement.text
            label = choice.label(said, self._options) or choice.in_sentence(said, self._options)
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
