"""Finding a formula in a sentence, and separating it from its unit."""

import re

from coficot.answers import number
from coficot.answers.markup import bold, outside_brackets, plain, tidy

FUNCTIONS = "sqrt|pi|sin|cos|tan|cot|sec|csc|arcsin|arccos|arctan|log|ln|exp"
_SHORT_WORDS = (
    "is|as|in|if|of|to|or|at|on|so|we|it|no|be|an|by|he"
    "|am|pm|cm|mm|km|kg|mg|ml|ft|lb|oz|hr|mi|yd|sq"
)
_WORD = (
    rf"(?<![\\A-Za-z])(?!(?:{FUNCTIONS})\b(?! *$)|pi\b)"
    rf"(?:[A-Za-z]{{3,}}+|(?i:{_SHORT_WORDS})\b|[aI](?= [a-z]{{3}})|[ap]\.m\b)"
)
# A word with a letter outside ASCII. A lone Greek letter is a variable.
_FOREIGN_WORD = (
    r"(?<![A-Za-z])[A-Za-z]*+[À-ÖØ-öø-ɏ\u0400-\u1fff]|[^\x00-\u2fff]|[Ά-ώ]{3}|[Ά-Ώά-ίό-ώ]"
)
_PROSE = re.compile(rf"(?<![\w^]){_WORD}(?![_^])| \((?=[^()]{{0,80}}?{_WORD})|{_FOREIGN_WORD}")
_JOINING = re.compile(r"(?:and|or) (?:[-\d\\(]|[a-z] ?[=<>\\])")
_RESTATED = re.compile(r",? or [\d.]++(?:%| percent)| \([^()]*+\)$")
_HEDGE = re.compile(
    r"^(?:(?:approximately|approx\.|about|around|roughly|exactly|just|simply|therefore|thus|then"
    r"|indeed|that|either|equal to),? |(?:≈|\\approx|=) ?)+",
    re.IGNORECASE,
)
_COPULA = re.compile(r" (?:is|are|was|be|equals):? ")
_DELIMITED = re.compile(r"\$\$([^$]++)\$\$|(?<!\\)\$([^$]++)\$(?!\d)|\\\((.{1,300}?)\\\)")

_SPACED_UNIT = re.compile(rf"(?<=[\d}})%°]) ?(?<![\^_]\{{)(?<= ){_WORD}|(?<=\\pi) {_WORD}")
_ATTACHED_UNIT = re.compile(
    r"(?<=\d)(?:[ckm]m|[km]g|m[lL]|ft|lbs?|oz|mph|hrs?|mins?|[ap]m|st|nd|rd|th|[a-z]{5,}|[^\x00-\u2fff]+)"
    r"(?:\^\{?[23]\}?|/[a-z]+)?$|(?<=\d)\^\{? ?(?:st|nd|rd|th) ?\}?$"
)
_LETTER_UNIT = re.compile(
    r"(?<=\d) ?(?:[mgshlLNJWVKCF](?:\^\{?[23]\}?)?(?:/[\w^{}]+)?|/ ?[a-z]{2,})$"
)
_TEXT_UNIT = re.compile(
    r"(?:(?<=[\d})])|(?<=\\pi)|(?<=\\circ)) ?\\(?:text(?:rm|normal)?|mathrm|mbox) ?"
    rf"\{{(?! ?(?:and|or|to|[eid]|(?:{number.SCALE})\b[^{{}}]*) ?\}})"
    rf"(?=[^{{}}]*[A-Za-z])[^{{}}\d]*+\}}"
    r"(?:\^\{?-?\d\}?)?(?:/\\text\{[^{}]*+\}(?:\^\d)?)?"
)
_SIGN = re.compile(r" ?(?:%|¢|€|£|¥|₹|₽|₩|(?:°|\^ ?\\circ|\^\{ ?\\circ ?\}|\\degree) ?[CF]?)$")


def has_words(text: str) -> bool:
    return bool(_PROSE.search(text))


def leading(sentence: str) -> str | None:
    """The formula that a sentence starts with, such as `x = 3` in "x = 3 apples a day"."""
    sentence = _HEDGE.sub("", tidy(sentence)).lstrip("*_\"' ")
    for word in outside_brackets(_PROSE, sentence):
        if not _JOINING.match(sentence, word.start()):
            scale = re.match(rf"(?i:{number.SCALE})\b", word[0])
            sentence = sentence[: word.end() if scale else word.start()]
            break
    formula = sentence.rstrip(" ,;:.-—*_\"'")
    if (aside := _RESTATED.search(formula)) and number.key(formula[: aside.start()].rstrip("%")):
        formula = formula[: aside.start()]
    return formula if re.search(r"[\d\\π∞√∅]|[a-z] ?[-+/^] ?[a-z]", formula) else None


def predicate(sentence: str) -> str | None:
    """The 7 of "the gap between 25 and 32 is 7"."""
    *subject, rest = _COPULA.split(sentence)
    value = leading(rest) if subject and not bold(sentence) else None
    return value if value and ("=" in value or "=" not in rest) else None


def in_sentence(sentence: str) -> str | None:
    """The last formula that a sentence sets apart, in bold or between LaTeX's delimiters."""
    marked = [match[match.lastindex or 0] for match in _DELIMITED.finditer(sentence)]
    for candidate in reversed(marked + bold(sentence)):
        if formula := leading(candidate):
            return formula
    return None


def without_text_units(text: str) -> str:
    return plain(_TEXT_UNIT.sub("", tidy(text)))


def without_unit(text: str, letters: bool) -> str:
    """`letters` makes the m of `5 m` metres, where in algebra it is a variable."""
    if unit := next(outside_brackets(_SPACED_UNIT, text), None):
        scale = re.match(rf" (?i:{number.SCALE})\b", unit[0])
        text = text[: unit.end() if scale else unit.start()]
    text = _ATTACHED_UNIT.sub("", text)
    if letters:
        text = _LETTER_UNIT.sub("", text)
    # The degrees of sin 30° belong to its argument.
    return text if re.search("sin|cos|tan|cot|sec|csc", text) else _SIGN.sub("", text).strip()
