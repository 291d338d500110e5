"""Numbers as people write them. The key is the exact value, as an integer or a reduced fraction."""

import re
from fractions import Fraction

from coficot.answers.answer_statements import MAX_ANSWER
from coficot.answers.markup import bold, plain

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}
_SCALES = {
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
_PARTS = {"half": 2, "halves": 2, "third": 3, "thirds": 3, "fourth": 4, "fourths": 4, "fifths": 5}
SCALE = "|".join(_SCALES)
_WORD = rf"(?:{'|'.join(_WORDS)})\b"
_SPELLED = re.compile(
    rf"\b(?:(?P<minus>minus|negative) )?(?P<words>{_WORD}"
    rf"(?:[ -]{_WORD}| (?:{SCALE})\b(?: and(?= {_WORD}))?){{0,20}})"
    rf"(?:[ -](?P<part>{'|'.join(_PARTS)})\b)?",
    re.IGNORECASE,
)

_GROUPED = r"[1-9]\d{0,2}(?:(?:,\d\d){0,3}(?:,\d{3}){1,20}|(?:\ \d{3}){1,20})(?!\d|,\d)"
_DECIMAL = rf"(?:(?:{_GROUPED}|\d++)(?:\.\d++)?|\.\d++)"
_TERM = rf"(?:\{{\ ?-?{_DECIMAL}\ ?\}}|\d)"
_NUMBER = re.compile(
    rf"""(?P<sign>[-+]|minus\ |negative\ )? (?:\ ?[€£¥₹]\ ?(?P<late_sign>-)?|Rs\.?\ ?)? (?:
        (?P<whole>\d++)? \ ? \\frac \ ? (?P<above>{_TERM}) \ ? (?P<below>{_TERM})
      | (?:(?P<units>\d++)\ (?:and\ )?(?=\d++/))? (?P<top>{_DECIMAL}) \ ?/\ ? (?P<bottom>{_DECIMAL})
      | (?P<fixed>\d*+\.\d*+) \\(?:overline|bar)\{{(?P<period>\d++)\}}
      | (?P<decimal>{_DECIMAL})
        (?: (?:[eE]|\ ?(?:\\times|\\cdot|[×x*·])\ ?10\^\{{?) (?P<exponent>[-+]?\d{{1,3}}+) \}}? )?
    ) (?:\ (?P<scale>{SCALE})\b)?""",
    re.VERBOSE | re.ASCII,
)
_CLOCK = r"\d\d?:\d\d(?!\d)"
_IN_PROSE = re.compile(
    rf"(?<![\w.^_{{])(?<!\w-)(?=\S)(?:{_CLOCK}|{_NUMBER.pattern})", re.VERBOSE | re.ASCII
)
_ASIDE = re.compile(r"\((?=[^()]{0,200}[a-z]{2})[^()]*+\)")


def key(text: str) -> str | None:
    """Of a number with nothing around it."""
    if len(text) > MAX_ANSWER:
        return None
    if text.isascii() and text.isdigit():
        return str(int(text))
    if text.startswith("- "):
        text = "-" + text[2:]
    if re.fullmatch(_CLOCK, text):
        hour, minutes = text.split(":")
        return str(int(hour)) + ("" if minutes == "00" else f":{minutes}")
    if match := _NUMBER.fullmatch(text):
        try:
            return str(_value(match))
        except ZeroDivisionError:
            return None
    match = _SPELLED.fullmatch(text)
    return str(_spelled_value(match)) if match else None


def _value(match: re.Match[str]) -> Fraction:
    def part(name: str) -> Fraction:
        return Fraction(re.sub("[{}, ]", "", match[name] or "0"))

    if match["decimal"]:
        value = part("decimal") * Fraction(10) ** int(match["exponent"] or 0)
    elif match["period"]:
        places = len(match["fixed"].partition(".")[2])
        repeating = part("period") / (10 ** len(match["period"]) - 1)
        value = Fraction(f"0{match['fixed']}0") + repeating / 10**places
    elif match["top"]:
        value = part("units") + part("top") / part("bottom")
    else:
        value = part("whole") + part("above") / part("below")
    negative = match["late_sign"] or match["sign"] not in (None, "+")
    return value * _SCALES.get(match["scale"], 1) * (-1 if negative else 1)


def _spelled_value(match: re.Match[str]) -> Fraction:
    total = group = 0
    for word in re.split("[ -]", match["words"].lower()):
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group += _WORDS.get(word, 0)
    value = Fraction(total + group, _PARTS.get((match["part"] or "").lower(), 1))
    return -value if match["minus"] else value


def leading(text: str) -> str | None:
    """The number that a text starts with, in digits or in words."""
    match = _NUMBER.match(text) or _SPELLED.match(text)
    return match[0] if match else None


def mentioned(text: str) -> list[str]:
    """The numbers in a plain text: those in digits, or failing them those in words."""
    found = [match[0] for match in _IN_PROSE.finditer(text)]
    # A lone "one" in prose is mostly a pronoun.
    return found or [match[0] for match in _SPELLED.finditer(text) if match[0].lower() != "one"]


def in_sentence(sentence: str, question: str) -> str | None:
    """The number that a sentence reports.

    That is the one in bold, else the result of its last equation, else the last that the question
    has not given, as in "She earns 1260 in 7 days".
    """
    for stressed in reversed(bold(sentence)):
        if found := mentioned(plain(stressed).rpartition("=")[2]):
            return found[0]
    sentence = _ASIDE.sub("", plain(sentence))
    if not (found := mentioned(sentence)):
        return None
    given = {key(number) for number in mentioned(plain(question))} if len(found) > 1 else set()
    before, _, after = sentence.rpartition("=")
    if before and (results := mentioned(after)):
        found = results[:1] + [number for number in results[1:] if key(number) not in given]
        return found[-1]
    found = [number for number in found if key(number) not in given] or found
    return found[-1]
