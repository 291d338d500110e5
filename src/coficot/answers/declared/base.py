"""What every declared type can do, and where in a reply its value is looked for."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from coficot.answers import gold
from coficot.answers.answer_statements import MAX_STATEMENTS
from coficot.answers.declared.json_values import dumps, loads
from coficot.answers.reader import LONGEST_REPLY, MAX_TEXT, AnswerReader
from coficot.answers.retraction import RETRACTION, takes_back
from coficot.answers.run_on import before_next_question
from coficot.answers.thinking import masked, visible
from coficot.records import Answer, CheckResult, Constraint, DeclaredKind

MARKER = "Answer:"
"""The prompts ask for this between the reasoning and the value."""

_NAMES = r"labels?|categor(?:y|ies)|class(?:ification)?|intent|sentiment|verdict|rating|score"
# It opens a line or a sentence, or is the prompt's own marker, so "The student's answer: 6" is
# none. Under a heading, the value is on the next line.
_STATEMENT = re.compile(
    r"(?:^[ \t#*_\"-]{0,12}|(?<=[.!?。])[ \"”')*]{1,6}|(?-i:(?:[,;:]|(?<![\w'’])"
    r"(?!correct|right|wrong|expected|true|reference|student)[a-z]++) \**(?=Answer:)))"
    r"(?:(?:my|the|final|overall) ){0,2}"
    rf"(?:(?P<answer>answer)|{_NAMES})(?: \([^()\n]{{1,20}}\))?[*_]{{0,3}}"
    r"(?: ?[:=：]|(?=\r?\n))[\s*_]*+",
    re.IGNORECASE | re.MULTILINE,
)
_CLOSING_SENTENCE = re.compile(
    r"(?:^|[.!?] )\**(?:(?:so|thus|therefore|hence|overall),? )?"
    rf"(?:(?:the|my) (?:final |overall )?(?:answer|(?:{_NAMES})(?: of th\w+ \w+)?) is:?"
    r"|I(?: would|'d)? (?:rate|give|score|classify|label) (?:it|this(?: [a-z]{3,})?)"
    r"(?: as| an?)?)\s+(?P<value>[^\n]{1,1000}?)"
    r"(?:(?:,? because|,? since|, as) (?:(?![.!?] ).)*+)?\s*\Z",
    re.IGNORECASE | re.MULTILINE,
)
_OPENING_SENTENCE = re.compile(r"[^\d.,:\n]{1,60}(?=\. )|\W*(?i:yes|no|true|false)\W*(?=, )")
_NOT_ITS_OWN = re.compile(
    r"(?i)(?:\b(?:(?:correct|expected) (?:answer|result)|wrote|worse|weaker|least)\b.*"
    r"|n[o']t(?: \w+){0,2}):\W*$|\bnot\s*$"
    r"|^(?!.*\b(?:is|be|as|choose|pick|say|with|output|result|conclusion|decision)\W*$)"
    r"(?:\W*\w+(?: \w+){0,2}\W*:\W*|(?:#+ |\*\*)\w+(?: \w+){0,2}\**\s*)$"
)
"""Above a bare value: it is someone else's, ruled out, or under a heading such as "Confidence"."""
DOUBT = re.compile(
    r"[ ,;:(—–-]*(?:or|and|no(?! (?!for\b)\w)|note|let|wrong|worse|false|unlikely)\b"
    r"|[^.!]*?\b(?:but|although|though"
    r"|except|maybe|perhaps|possibly|partly|partially|unless|if|otherwise|wait"
    r"|not sure|not really|(?:apart|aside) from|other than|pending|provided that|subject to)\b"
)
"""After a value, in lower case: the rest of its sentence takes it back."""
_FIELD = re.compile(
    rf"(?:(?:final|corrected|revised)_)?(?:answer|{_NAMES})|value|result", re.IGNORECASE
)
_FENCE = re.compile(r"\A```\w*\n|\n?```\s*\Z")
_TAGGED = re.compile(rf"<(answer|{_NAMES})>\s*(?P<own>[^<]{{1,1000}})</\1>|\[RESULT\] ?")
BULLET = re.compile(r"\A\s*(?:[-*•]|\d+[.)])\s+")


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

    def is_shown_by(self, answers: Sequence[str]) -> bool:
        """Whether these examples say all that `description` does."""
        return False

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
        if len(text) > LONGEST_REPLY:
            return None
        if self.extractor:
            found = await self.extractor.read(text, finished=finished)
            return found and self.declared.parse(found.text)
        # In a program or an object, what looks like a next question may be part of the value.
        kind, shown = self.declared.kind, visible(text)
        if kind not in ("code", "sql") and (
            own := before_next_question(masked(shown), self.question)
        ):
            answer = self.declared.find(shown[: len(own)], finished=True)
            if answer or kind != "object":
                return answer
        return self.declared.find(text, finished)

    async def key(self, answer: str) -> str | None:
        """Of a bare answer, such as a gold one."""
        parsed = self.declared.parse(answer)
        return parsed.key if parsed else None

    async def gold_key(self, *accepted: str) -> str | None:
        return gold.joined(own.key for own in map(self.declared.read_gold, accepted) if own)


def stated_value(
    reply: str,
    finished: bool,
    parse: Callable[[str], Answer | None],
    leading: Callable[[str], Answer | None],
    is_overruled: Callable[[Answer, str], bool],
) -> Answer | None:
    """The short value that a reply gives as its answer. One that its prose mentions is none.

    `parse` reads a bare value, and `leading` the value that a text starts with.
    `is_overruled` says whether the text after a value gives another.
    """
    text = _FENCE.sub("", visible(reply)[-MAX_TEXT:].lstrip())
    with suppress(ValueError, RecursionError):
        if isinstance(whole := loads(text), dict):
            fields = [own for name, own in whole.items() if _FIELD.fullmatch(name)]
            if not fields and len(whole) == 1 and not re.match(r"(?i)not?[\W_]", min(whole)):
                fields = [*whole.values()]
            return _the_only(parse(own if isinstance(own, str) else dumps(own)) for own in fields)

    text = _TAGGED.sub(rf"\n{MARKER} \g<own>\n", text)
    if statements := [*_STATEMENT.finditer(text)][-MAX_STATEMENTS:]:
        # The prompt asks for a closing "Answer:", which so overrules what came before it.
        last = max((i for i, own in enumerate(statements) if own["answer"]), default=0)
        stops = [*(own.start() for own in statements[1:]), len(text)]
        rests = [text[own.end() : stop] for own, stop in zip(statements, stops, strict=True)]
        if RETRACTION.search(text, statements[last].end()) or not (finished or "\n" in rests[-1]):
            return None
        if statements[last]["answer"] and not leading(rests[last]):
            return None
        said = [*map(leading, rests[last:])]
        # An earlier answer that nothing takes back makes this one a part's, or another question's.
        if any(said) and "final" not in statements[last][0].lower():
            earlier = [(parse(text.partition("\n")[0]), 0)]
            earlier += [
                (leading(rest), own.end())
                for own, rest in zip(statements[:last], rests, strict=False)
                if own["answer"]
            ]
            said += [
                own for own, at in earlier if not takes_back(text[at : statements[last].start()])
            ]
        answer = _the_only(said)
        return None if answer and is_overruled(answer, text[statements[last].end() :]) else answer

    if not (finished and (lines := [line for line in text.splitlines() if line.strip()])):
        return None
    closing = _CLOSING_SENTENCE.search(text[-3000:])
    ends = [closing["value"] if closing else lines[-1]]
    ends = [] if lines[1:] and not closing and _NOT_ITS_OWN.search(lines[-2][-200:]) else ends
    is_heading = lines[0].endswith("!") or (lines[1:] and re.match(r"\W*No[.,]", lines[1]))
    if not (is_heading or takes_back(text)):
        opening = _OPENING_SENTENCE.match(lines[0])
        is_plain = opening and not DOUBT.match(lines[0][opening.end() + 1 :].lower())
        ends += [lines[0], *([opening[0]] if opening and is_plain else [])]
    if not any(map(parse, ends)):
        return None
    # Among lines that list several values, the last is no more the answer than any.
    answer = _the_only(map(parse, [*ends, *(BULLET.sub("", line) for line in lines)]))
    return None if answer and not parse(lines[-1]) and is_overruled(answer, text) else answer


def _the_only(answers: Iterable[Answer | None]) -> Answer | None:
    valid = set(filter(None, answers))
    return valid.pop() if len(valid) == 1 else None
