"""Words that change the number beside them: "a loss of $20" is not 20, nor "3 remainder 2" 3."""

import re
from typing import NamedTuple

from coficot.answers.markup import plain

_N = r"(?<![\d.,])\d[\d,]{0,30}(?:\.\d{1,30})?(?<!,)"
_AMOUNT = rf"[€£¥₹]?({_N}(?: ?%| thousand| million| billion)?)"
_FALL = "(?:loss|decrease|deficit|decline|drop|debt)"
_ASKS_FALL = r"\b(?:los[et]|loss|decreas|deficit|declin|drop|debt|owe|f[ae]ll|reduc|less|below)"
_ASKS_SIGN = r"\b(?:profit|gain|change|net|increase|balance|return)"
_ASKS_BOUND = r"\b(?:least|most|m(?:in|ax)im|fewest|(?:small|larg|great)est|than|need|must|can\b)"


class _Phrase(NamedTuple):
    pattern: str
    means: str
    asked: str = ""
    """What the question must match, if the words change the number only then."""


_SIGNED = rf"{_ASKS_SIGN}|\A(?!.*{_ASKS_FALL})"
_REMAINDER = (
    rf"({_N}),? ?\(?(?:(?:with |and )?(?:a )?remainder(?: of|:)?|rest|rem\.?|r\.?) ?({_N})\)?"
)
_PHRASES = (
    _Phrase(
        _REMAINDER, r"\2", r"\b(?:the|what) remainder\b(?<!and remainder)(?<!and the remainder)"
    ),
    _Phrase(_REMAINDER, r"\1 remainder \2"),
    _Phrase(
        rf"({_N}),? with ({_N}) (?:left over|left|remaining)",
        r"\1 remainder \2",
        r"\A(?!.*how many)",
    ),
    _Phrase(rf"(?:a )?(?:net )?{_FALL} of {_AMOUNT}", r"-\1", _SIGNED),
    _Phrase(
        rf"(?:an? )?{_AMOUNT}(?: dollars?)? \(?(?:a |in )?(?:net )?{_FALL}\b\)?", r"-\1", _SIGNED
    ),
    _Phrase(rf"(?:lost|loses|(?:decrease[ds]|fell|dropped|down) by) {_AMOUNT}", r"-\1", _ASKS_SIGN),
    _Phrase(rf"{_AMOUNT} (?:lower|down|in the red)", r"-\1", _ASKS_SIGN),
    _Phrase(rf"({_N})(?: ?°[CF]?| degrees)? below zero", r"-\1", r"\A(?!.*below)"),
    _Phrase(rf"({_N}) and a half", r"\1 1/2"),
    _Phrase(rf"({_N}) (?:out of|in) ({_N})", r"\1/\2", r"probabilit|chance|fraction"),
    _Phrase(r"^(\d\d?) in (\d{1,3})$", r"\1/\2"),
    _Phrase(rf"({_N}) squared", r"\1^2"),
    _Phrase(rf"({_N}) cubed", r"\1^3"),
    _Phrase(rf"({_N}) factorial", r"\1!"),
    _Phrase(rf"({_N}) to the power(?: of)? ({_N})", r"\1^{\2}"),
    _Phrase(rf"(?:the )?square root of ({_N})", r"\\sqrt{\1}"),
    _Phrase(rf"half of ({_N})", r"\1/2"),
    _Phrase(rf"twice ({_N})", r"2*\1"),
    _Phrase(
        rf"(?:(?:more|less|fewer|greater) than|at least|at most|up to|not) {_AMOUNT}"
        rf"|{_AMOUNT} or (?:more|less|fewer)",
        r"\g<0>",
        rf"\A(?!.*{_ASKS_BOUND})",
    ),
)
_HINT = re.compile(  # Only for speed.
    r"r\.? ?\d|re[mds]|left|los|dec|def|drop|debt|fell|down|low|half|out of| in \d|squar|cubed"
    r"|factorial|power|twice|than|least|most|up to|not | or ",
    re.IGNORECASE,
)


def phrase_in(sentence: str, question: str) -> str | None:
    """The words and their number, if they are all that a sentence's result has in figures."""
    result = plain(sentence).rpartition("=")[2]
    if (found := _find(result, question)) is None:
        return None
    match, _ = found
    return None if re.search(r"\d", result[: match.start()] + result[match.end() :]) else match[0]


def meaning(text: str, question: str) -> str | None:
    """Of such a phrase with nothing around it: a value, or words that are their own key."""
    match, means = _find(text, question) or (None, "")
    return match.expand(means).lower() if match and match[0] == text else None


def _find(text: str, question: str) -> tuple[re.Match[str], str] | None:
    if not _HINT.search(text):
        return None
    asking = re.split(r"[.!] ", question.strip()[-500:])[-1]
    for pattern, means, asked in _PHRASES:
        match = re.search(rf"(?i)(?<![\w/^-])(?:{pattern})(?![\d/^])", text)
        if match and re.search(asked, asking, re.IGNORECASE | re.DOTALL):
            return match, means
    return None
