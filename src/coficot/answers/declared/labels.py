"""One label of a set, or several."""

import copy
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from coficot.answers.declared.base import BULLET, DOUBT, AnswerType, stated_value
from coficot.answers.declared.json_values import Unordered, loads
from coficot.answers.retraction import later_verdicts
from coficot.errors import InputError
from coficot.records import NONE_OF_THESE, Answer, Constraint

MOST_LABELS = 10_000
LONGEST_LABEL = 1000
LONGEST_STATEMENT = 10_000

_DECORATION = re.compile(r"\\(?:boxed|text|textbf|mathrm)\b|[*`\"“”„«»{}\[\]$✅]|(?<!\w)'|'(?!\w)")
_JOINER = re.compile(r"[\s_]+|(?<=[^\W\d])-(?=\w)")
_LEAD_IN = re.compile(r"(?:(?:the|an?|label|option|category|output|response|reply) |- |[(#>] ?)*")
# What may follow a label without changing it: "billing, since", but not "billing dispute".
_ENDS = re.compile(r" ?(?:$|[,;:()。，—–]|[.!](?!\w)|[-] |(?:because|since|as|label|category)\b)")
_REASON = re.compile(r",? ?(?:because|since|as (?!well))")
_SEPARATOR = re.compile(r"[,;，、|]|(?:^| )(?:and|&)(?: |$)")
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
        return stated_value(reply, finished, self.parse, self._leading, self._is_overruled)

    def value(self, text: str) -> Any:
        return self._values.get(text, text)

    def _is_overruled(self, answer: Answer, text: str) -> bool:
        return next(later_verdicts(text, self.parse), answer) != answer

    def _leading(self, text: str) -> Answer | None:
        """A label and then perhaps a reason, but not a second label: "billing, refund" is none."""
        line, _, below = text[:LONGEST_STATEMENT].partition("\n")
        answer = self.parse(line) or self.before_reason(line)
        following = self.parse(BULLET.sub("", below.partition("\n")[0]))
        return answer if following in (answer, None) else None

    def before_reason(self, line: str) -> Answer | None:
        lead_in = _LEAD_IN.match(said := folded(line))
        assert lead_in
        is_label = said.partition(" ")[0] in self._by_folded  # As the article of "A > B" is.
        if not (
            found := self._label_at(said, 0) or self._label_at(said, lead_in.end() * (not is_label))
        ):
            return None
        label, end = found
        if not _REASON.match(said, end):
            remark = re.split(r"[.!](?: |$)", said[end:])[0][:200]
            if DOUBT.match(remark) or self._mentioned(remark) - {label}:
                return None
        return Answer(label, label)

    def _mentioned(self, said: str) -> set[str]:
        return {
            label
            for word in re.finditer(r"(?<!\w)(?!a \w|no \w)\S", said)
            for end in (word.start() + length for length in self._lengths)
            if (label := self._by_folded.get(said[word.start() : end]))
            and not said[end : end + 1].isalnum()
        }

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
        return stated_value(reply, finished, self._whole_list, self._leading, self._is_overruled)

    def value(self, text: str) -> list[Any]:
        return list(map(self._one.value, json.loads(text)))

    def of(self, labels: list[str]) -> Answer:
        chosen = set(labels)
        text = json.dumps([own for own in self._one.labels if own in chosen], ensure_ascii=False)
        return Answer(text, text)

    def loaded(self, text: str) -> Unordered:
        return Unordered(json.loads(text))

    def _is_overruled(self, answer: Answer, text: str) -> bool:
        chosen = self.loaded(answer.text)
        return any(own.text not in chosen for own in later_verdicts(text, self._one.parse))

    def _whole_list(self, text: str) -> Answer | None:
        """Not one line of several, which may be one item of the list."""
        return self.parse(text) if text.lstrip().startswith("[") else None

    def _leading(self, text: str) -> Answer | None:
        """The list ends at its bracket, or with the last of the lines that hold only labels."""
        lines = [line for line in text[:LONGEST_STATEMENT].splitlines() if line.strip(" `")]
        if text.startswith(("[", "```")) and (closed := re.search(r"(?s)\[.*?\](?!\S*\")", text)):
            goes_on = re.match(r"[\s,;]*(?:[\[\"]|(?:and|or|also)\b)", text[closed.end() :])
            return None if goes_on else self.parse(closed[0])
        listed = list(takewhile(self.parse, lines))
        if not (answer := self.parse("\n".join(listed))) or len(listed) == len(lines):
            return answer
        # The next line may be an item too: a label that is not known, or one with a remark.
        line = lines[len(listed)]
        opening = self._one.before_reason(line)
        is_item = (
            BULLET.match(line)
            or len(line.split()) < 3
            or listed[-1].rstrip().endswith((",", ";"))
            or re.match(r"(?i)\W*(?:and|or|also|plus)\b", line)
            or (opening and opening.text not in self.loaded(answer.text))
        )
        return None if is_item else answer


def _key(label: str) -> str:
    """A label of nothing but decoration, such as `***`, is compared as it is."""
    return folded(label) or label.strip()


def _items(text: str) -> list[str]:
    try:
        listed = loads(text.strip().strip("`").removeprefix("json"))
    except (ValueError, RecursionError):
        listed = None
    if isinstance(listed, list):
        return list(map(str, listed))
    lines = [BULLET.sub("", line) for line in text.splitlines()]
    items = [item for line in lines for item in _SEPARATOR.split(line)]
    return [item for item in items if item.strip()] or [text]
