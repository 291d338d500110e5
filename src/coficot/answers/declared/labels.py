"""One label of a set, or several."""

import copy
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from coficot.answers.declared.base import AnswerType, stated_values
from coficot.answers.thinking import visible
from coficot.errors import InputError
from coficot.records import NONE_OF_THESE, Answer, Constraint

MOST_LABELS = 10_000
LONGEST_LABEL = 1000
LONGEST_STATEMENT = 10_000

_DECORATION = re.compile(r"\\(?:boxed|text|textbf|mathrm)\b|[*`\"“”„«»{}\[\]$]|(?<!\w)'|'(?!\w)")
_JOINER = re.compile(r"[\s_]+|(?<=[^\W\d])-(?=\w)")
_LEAD_IN = re.compile(r"(?:(?:the|an?|label|option|category|output|response|reply) |- |[(#>] ?)*")
# What may follow a label without changing it: "billing, since", but not "billing dispute".
_ENDS = re.compile(r" ?(?:$|[,;:()。，—–]|[.!](?!\w)|[-] |(?:because|since|as|label|category)\b)")
_HEDGE = re.compile(r"\b(?:not|no|never|neither|nor|or|either|if|unless|cannot)\b|n['’]t\b|\?")
_VERDICT = re.compile(r"\b(?:is|as|be|under|about) (?:(?:the|an?|clearly|mostly) )*")
_SEPARATOR = re.compile(r"[,;，、|]| (?:and|&) ")
_BULLET = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+")
_NONE = ("none", "no labels", "n/a", "")


def folded(text: str) -> str:
    """Without what a model changes freely: case, quotes, emphasis, and `_` or `-` for a space."""
    text = _DECORATION.sub("", unicodedata.normalize("NFKC", text)).casefold()
    return _JOINER.sub(" ", text).strip()


class Labels(AnswerType):
    kind = "label"
    form = "one of the labels"

    def __init__(self, values: Mapping[str, Any], meanings: Mapping[str, str] = {}) -> None:
        """`values` maps each label's text to what the caller gets for it, and `meanings` to its
        description, if it has one."""
        self._values, self.meanings = values, meanings
        self._by_folded: dict[str, str] = {}
        for label in values:
            if (twin := self._by_folded.setdefault(_key(label), label)) != label:
                raise InputError(
                    f"The labels {twin!r:.60} and {label!r:.60} differ only in case or "
                    "punctuation, which a model does not keep apart; rename one."
                )
        if not 2 <= len(values) <= MOST_LABELS or max(map(len, values)) > LONGEST_LABEL:
            raise InputError(
                f"`labels` needs from 2 to {MOST_LABELS:,} different labels of at most "
                f"{LONGEST_LABEL:,} characters, as in --labels billing,shipping,other."
            )
        self._lengths = sorted(set(map(len, self._by_folded)), reverse=True)
        self.labels = tuple(values)
        self._offer(self.labels)

    def shortlisted(self, labels: Sequence[str]) -> "Labels":
        """It offers these and a way out, and still reads any label."""
        own = copy.copy(self)
        own._by_folded = {NONE_OF_THESE: NONE_OF_THESE, **self._by_folded}
        own._lengths = sorted({*self._lengths, len(NONE_OF_THESE)}, reverse=True)
        own._offer(tuple(dict.fromkeys((*labels, own._by_folded[NONE_OF_THESE]))))
        return own

    def _offer(self, labels: tuple[str, ...]) -> None:
        listed = [f"{n}: {self.meanings[n]}" if n in self.meanings else n for n in labels]
        separator = "\n" if self.meanings or any("," in label for label in labels) else ", "
        self.description = f"The labels are:{separator[-1]}{separator.join(listed)}"
        self.candidates, self.constraint = labels, Constraint(labels=labels)

    def parse(self, bare: str) -> Answer | None:
        key = _key(bare)
        label = self._by_folded.get(key) or self._by_folded.get(
            key.strip(".!。() ").lstrip("# ").removeprefix("- ")
        )
        return Answer(label, label) if label else None

    def find(self, reply: str, finished: bool) -> Answer | None:
        if finished and len(reply) <= 2 * LONGEST_LABEL and (whole := self.parse(reply)):
            return whole
        for place, is_stated in stated_values(reply, finished):
            line = place.partition("\n")[0][-LONGEST_STATEMENT:]
            find = self._at_start if is_stated else self._in_last_sentence
            if answer := self.parse(line) or find(folded(line)):
                # Among lines that list several labels, the last is no more the answer than any.
                lines = () if is_stated else visible(reply)[-LONGEST_STATEMENT:].splitlines()
                listed = {self.parse(_BULLET.sub("", own, 1)) for own in lines}
                return answer if listed <= {answer, None} else None
        return None

    def value(self, text: str) -> Any:
        return self._values.get(text, text)

    def _at_start(self, said: str) -> Answer | None:
        """A label and then perhaps a reason, but not a second label: "billing, refund" is none."""
        lead_in = _LEAD_IN.match(said)
        assert lead_in
        for start in (0, lead_in.end()):
            if found := self._label_at(said, start):
                label, end = found
                after = len(said) - len(said[end:].lstrip(" ,;()/"))
                rival = self._label_at(said, after + 3 * said.startswith("or ", after))
                hedged = said.startswith(("or ", "and "), after)
                return None if hedged or (rival and rival[0] != label) else Answer(label, label)
        return None

    def _in_last_sentence(self, said: str) -> Answer | None:
        """ "This ticket is about billing." Anything less plain is no answer."""
        sentence = re.split(r"[.!] ", said.rstrip(".! "))[-1]
        if answer := self.parse(sentence):
            return answer
        for verdict in _VERDICT.finditer(sentence):
            if not _HEDGE.search(sentence[: verdict.end()]) and (
                answer := self.parse(sentence[verdict.end() :])
            ):
                return answer
        return None

    def _label_at(self, said: str, start: int) -> tuple[str, int] | None:
        """The longest that fits, since one label may begin another."""
        for end in (start + length for length in self._lengths):
            if (label := self._by_folded.get(said[start:end])) and _ENDS.match(said, end):
                return label, end
        return None


class SeveralLabels(AnswerType):
    """The answer's text is a JSON list, in the order in which the labels were declared."""

    kind = "labels"
    form = "a JSON list of all the labels that apply"

    def __init__(self, values: Mapping[str, Any], meanings: Mapping[str, str] = {}) -> None:
        self._one = Labels(values, meanings)
        self.description = self._one.description
        items = {"type": "string", "enum": list(values)}
        self.constraint = Constraint({"type": "array", "items": items, "maxItems": len(values)})

    def parse(self, bare: str) -> Answer | None:
        if (single := self._one.parse(bare)) is None and folded(bare).rstrip(".") in _NONE:
            return self.of([]) if bare.strip() else None
        found = [single] if single else list(map(self._one.parse, _items(bare)))
        labels = [answer.text for answer in found if answer]
        return self.of(labels) if len(labels) == len(found) else None

    def find(self, reply: str, finished: bool) -> Answer | None:
        if not finished:
            return None  # The list may have been cut short.
        if len(reply) <= LONGEST_STATEMENT and (whole := self.parse(reply)):
            return whole
        for place, is_stated in stated_values(reply, finished):
            if not is_stated and not place.startswith("["):
                continue  # One line of several may be one item of the list.
            place = place[:LONGEST_STATEMENT]
            is_list = place.startswith("[") or _BULLET.match(place)
            if answer := self.parse(place.partition("\n\n" if is_list else "\n")[0]):
                return answer
        return None

    def value(self, text: str) -> list[Any]:
        return list(map(self._one.value, json.loads(text)))

    def of(self, labels: list[str]) -> Answer:
        chosen = set(labels)
        text = json.dumps([own for own in self._one.labels if own in chosen], ensure_ascii=False)
        return Answer(text, text)


def _key(label: str) -> str:
    """A label of nothing but decoration, such as `***`, is compared as it is."""
    return folded(label) or label.strip()


def _items(text: str) -> list[str]:
    try:
        listed = json.loads(text.strip().strip("`").removeprefix("json"))
    except (ValueError, RecursionError):
        listed = None
    if isinstance(listed, list):
        return list(map(str, listed))
    lines = [_BULLET.sub("", line, 1) for line in text.splitlines()]
    items = [item for line in lines for item in _SEPARATOR.split(line)]
    return [item for item in items if item.strip()] or [text]
