"""Whether what follows a stated answer takes it back. Such a reply casts no vote."""

import re
from collections.abc import Callable, Iterator

from coficot.answers.answer_statements import Statement, last_sentences
from coficot.records import Answer

MOST_SENTENCES = 40
MOST_WORDS = 6
"""Of a value that ends a sentence."""

RETRACTION = re.compile(
    r"[.!}\]\n—][ \t*_(]*+(?:(?:but|oh|ah|no|hmm+),? )?"
    r"(?:(?:wait|actually|correction|oops|sorry|hmm+|hold on|hang on|scratch that|just kidding"
    r"|on (?:second thought|reflection|closer|re\w+ing)|my (?:mistake|bad|apologies)|apologies"
    r"|(?:then|looking|thinking)(?: \w+){0,2} again|(?:ignore|disregard) (?:that|the above|my)"
    r"|I (?:meant?|apologi[sz]e|mis(?:read|counted|calculated)|was wrong)"
    r"|I made an? (?:mistake|error)|let me (?:correct|fix|redo|revise)"
    r"|(?:that|this)(?:'s| is| was)(?: wrong| incorrect|(?: not|n't) (?:right|correct))(?=[.,:;!])"
    r"|(?:so|therefore),? (?:the|my) (?:label|rating|verdict) is)\b"
    r"|(?:no|edit|update|final|(?:revised|updated|corrected) \w+):|final \w+ -)"
    r"|\b(?:no,(?: it(?:'s| is))?|but it(?:'s| is)(?: actually| really)?|so it must be) \W?\d"
    r"|\bshould (?:be|have been) \S+, not\b|\bchange (?:it|that|my answer) to\b"
    r"|\bthe opposite is\b",
    re.IGNORECASE,
)
_SECOND_THOUGHT = re.compile(r"(?i)\b(?:however|re(?:consider|think|check)\w*)\b")
_ONLY_CHECKS = re.compile(r",? let(?: me|'s) (?:see|check|double|verify|confirm)", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!?;](?=[\s*]|$)|\n")
_REASON = re.compile(
    r"(?:,| —| -)? (?:because|since|given|due to|overall|instead|here|as well|too$|fits|applies"
    r"|is (?:the |a )?(?:better|best))\b.*"
)
_NAMED = re.compile(r"\bthe ((?:\S+ ){1,3}?)(?:label|category) ")
_CLAUSE = re.compile(r".*(?:, |\b(?:but|so) )")
_NO_VERDICT = re.compile(
    r"\b(?:no|not|nothing|never|n?either|nor|without|than|unlike|if|would|only)\b|n't|\bas \w+ as\b"
    r"|\b(?:confidence|certainty)\b|\b(?:the|for|of|and|or|each|their|his|her|\w+'s \w+:)$"
)


def is_retracted(statement: Statement, text: str) -> bool:
    """A check that ends with the same value takes nothing back."""
    found = [*RETRACTION.finditer(text, statement.end - len(statement.text))]
    if not found or not all(_ONLY_CHECKS.match(text, own.end()) for own in found):
        return bool(found)
    same = rf"(?<![\w.]){re.escape(statement.text)}(?!\w|\.\d)"
    return not re.search(same, last_sentences(text)[0])


def takes_back(text: str) -> bool:
    """Whether a value at its start may no longer stand at its end."""
    return bool(RETRACTION.search(text) or _SECOND_THOUGHT.search(text))


def later_verdicts(text: str, parse: Callable[[str], Answer | None]) -> Iterator[Answer]:
    """The values that end its sentences, as in "I will go with billing", the last first."""
    for sentence in _SENTENCE_END.split(text.lower())[: -MOST_SENTENCES - 1 : -1]:
        said = _REASON.sub("", _NAMED.sub(r"\1", sentence[:500]))
        words = _CLAUSE.sub("", said, count=1).split()
        for start in range(max(len(words) - MOST_WORDS, 0), len(words)):
            if answer := parse(" ".join(words[start:])):
                if not _NO_VERDICT.search(" ".join(words[:start])):
                    yield answer
                break
