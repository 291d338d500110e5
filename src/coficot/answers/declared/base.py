"""What every declared type can do, and where in a reply its value is looked for."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from coficot.answers import gold
from coficot.answers.reader import MAX_TEXT, AnswerReader
from coficot.answers.run_on import before_next_question
from coficot.answers.thinking import visible
from coficot.records import Answer, CheckResult, Constraint, DeclaredKind

MARKER = "Answer:"
"""The prompts ask for this between the reasoning and the value."""

_NAMES = r"labels?|categor(?:y|ies)|class(?:ification)?|intent|sentiment|verdict|rating|score"
# The value may be on the next line, as it is under a heading.
_SAYS = r"(?: \([^()\n]{1,20}\))?[*_]{0,3}(?: ?[:=]| (?:is|are|would be|of)\b:?|(?=\n))[\s*_]*"
_ANSWER = re.compile(rf"\banswer{_SAYS}", re.IGNORECASE)
_HEADING = re.compile(rf"^[ #*_>-]*(?:final |overall )?(?:{_NAMES}){_SAYS}", re.IGNORECASE | re.M)
_MENTION = re.compile(rf"\b(?:{_NAMES}){_SAYS}", re.IGNORECASE)
_RETRACTION = re.compile(
    r"[.!\n—]\s*(?:but |oh,? |hmm+,? )?(?:wait|actually|correction|on second thought|no[,:])",
    re.IGNORECASE,
)
_FIELD = re.compile(rf"(?:final_)?answer|{_NAMES}|value|result", re.IGNORECASE)
_FENCE = re.compile(r"\A```\w*\n|\n?```\Z")


class AnswerType(ABC):
    """How to ask for a value, and how to read one. A value that is not valid is no answer."""

    kind: ClassVar[DeclaredKind]
    form: str
    """What the prompt asks for, such as "one of the labels"."""
    description: str = ""
    """Goes before the question, so that all the rows of a table share it as a prefix."""
    constraint: Constraint | None
    candidates: tuple[str, ...] = ()
    """Every possible reply, where they are few enough to compare by their probabilities."""

    @abstractmethod
    def parse(self, bare: str) -> Answer | None:
        """A value with nothing around it, such as a gold one."""

    @abstractmethod
    def find(self, reply: str, finished: bool) -> Answer | None:
        """The value that a model's reply gives."""

    @abstractmethod
    def value(self, text: str) -> Any:
        """An answer's text as the caller's own type."""

    def read_gold(self, bare: str, vote_on: Collection[str] = ()) -> Answer | None:
        """A true value. Its key is a gold key, which may accept more answers than itself."""
        answer = self.parse(bare)
        return answer and Answer(answer.text, gold.exactly(answer.key))

    def grade(self, shown: str, gold_key: str) -> bool:
        """Whether an answer, as the user sees it, is right."""
        answer = self.parse(shown)
        return answer is not None and gold.matches(answer.key, gold_key)

    def objection(self, reply: str) -> CheckResult | None:
        """Why a reply's value is not valid, where a model could act on that."""
        return None

    def __repr__(self) -> str:
        return f"{self.kind}: {self.description or self.form}"


@dataclass(frozen=True)
class DeclaredReader:
    declared: AnswerType
    question: str = ""
    extractor: AnswerReader | None = None
    """The user's own pattern or function. What it finds must still be valid."""

    async def read(self, text: str, *, finished: bool = True) -> Answer | None:
        if self.extractor:
            found = await self.extractor.read(text, finished=finished)
            return found and self.declared.parse(found.text)
        # In a program or an object, what looks like a next question may be part of the value.
        kind = self.declared.kind
        if kind not in ("code", "sql") and (
            own := before_next_question(visible(text), self.question)
        ):
            answer = self.declared.find(own, finished=True)
            if answer or kind != "object":
                return answer
        return self.declared.find(text, finished)

    async def key(self, answer: str) -> str | None:
        """Of a bare answer, such as a gold one."""
        parsed = self.declared.parse(answer)
        return parsed.key if parsed else None

    async def gold_key(self, *accepted: str) -> str | None:
        return gold.joined(own.key for own in map(self.declared.read_gold, accepted) if own)


def stated_values(reply: str, finished: bool) -> Iterator[tuple[str, bool]]:
    """Where a short value may stand, best place first, and whether the reply calls it its answer.

    Nothing follows a place that it does call so: if that value is not valid, one that it merely
    mentions elsewhere must not take its place.
    """
    text = _FENCE.sub("", visible(reply)[-MAX_TEXT:].lstrip().removesuffix("```\n"))
    with suppress(ValueError, RecursionError):
        if isinstance(whole := json.loads(text), dict):
            named = [value for name, value in whole.items() if _FIELD.fullmatch(name)]
            if len(whole) == 1 or named:
                value = (named or [*whole.values()])[-1]
                yield value if isinstance(value, str) else json.dumps(value), True
            return
    for statement in (_ANSWER, _HEADING, _MENTION):
        if starts := [match.end() for match in statement.finditer(text)]:
            rest = text[starts[-1] :]
            # A later "Answer:" corrects an earlier one, but two scores may be of two things.
            said = {text[start : start + 100].partition("\n")[0].strip(" .*") for start in starts}
            is_clear = (statement is _ANSWER or len(said) == 1) and not _RETRACTION.search(rest)
            if is_clear and (finished or "\n" in rest):
                yield rest, True
            return
    if finished and (lines := [line for line in text.splitlines() if line.strip()]):
        yield from ((line, False) for line in dict.fromkeys((lines[-1], lines[0])))
