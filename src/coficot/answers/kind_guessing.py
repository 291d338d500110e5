"""What kind of answer a question asks for."""

import re

from coficot.answers import choice
from coficot.answers.languages import ENGLISH, language_of
from coficot.records import Kind

MAX_QUESTION = 20_000
"""Characters read, from the end, where a long prompt has its question and options."""

_DATE = re.compile(
    r"\b(?:MM[-/.]DD[-/.]YY|DD[-/.]MM[-/.]YY|YYYY[-/.]MM[-/.]DD"
    r"|(?:what|which) (?:calendar )?date\b"
    r"|(?:what(?:'s| is| was| will be| would be)|find|give) "
    r"(?:the|\w{1,12}'s) (?:\w{1,12} )?date\b)",
    re.IGNORECASE,
)
_MATH = re.compile(
    r"\\[a-zA-Z]{2}|\\[(\[]|[\w)]\^[\w{(-]|[√π∫²³]|\$[a-zA-Z(][^$\n]{0,80}\$"
    r"|(?<![\\\d])\$-?\d[\d a-z+*/=<>(),.-]{0,20}(?<=[\w)])\$(?!\d)"
    r"|\b\d*[a-z] ?[-+=] ?\d*[a-z]\b(?! ?[a-z-])"
    r"|\b\d+[a-z] ?[-+=] ?\d|(?i:\b(?:simplify|factori[sz]e|polynomial|derivative|integral"
    r"|in terms of [a-z]\b|common fraction|solve for [a-z]\b))"
)
_QUANTITY = re.compile(
    r"\bhow (?:many|much|long|far|old|fast|tall|high)\b|\b(?:calculate|compute)\b"
    r"|\bwhat (?:percent|fraction|number)",
    re.IGNORECASE,
)
_WORDS = re.compile(
    r"\b(?:yes or no|true or false|classify|sentiment|translate)\b"
    r"|(?:^|[.?!] |\n)(?:who|whose|where|(?:is|are|does|did|was|can) )[^.?\n]{0,200}\?\s{0,9}\Z",
    re.IGNORECASE,
)
_SUBQUESTION = re.compile(r"\?$|^(?:find|compute|calculate|show|prove|what is|how many)\b", re.I)


def infer_kind(question: str) -> Kind:
    """A guess. It is part of the prompt, so a different guess would not find stored samples."""
    question = question[-MAX_QUESTION:]
    options = choice.options(question).values()
    if len(options) > 3 or not all(_SUBQUESTION.search(option) for option in options):
        return "choice"
    if _DATE.search(question):
        return "date"
    if _MATH.search(question):
        return "math"
    if asks_quantity(question):
        return "number"
    wants_words = language_of(question) is ENGLISH and _WORDS.search(question)
    return "number" if re.search(r"\d", question) and not wants_words else "text"


def asks_quantity(question: str) -> bool:
    """Whether it says so in words, which is more than holding a digit."""
    return bool(_QUANTITY.search(question) or language_of(question).has("how_many", question))
