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
_SCALE_WORDS = {
    "hundred": 100,
    "thousand": 10**3,
    "lakh": 10**5,
    "lakhs": 10**5,
    "million": 10**6,
    "crore": 10**7,
    "crores": 10**7,
    "billion": 10**9,
    "trillion": 10**12,
}
_ORDINALS = "third fourth fifth sixth seventh eighth ninth tenth"
_PARTS = {"half": 2, "halve": 2} | {word: n for n, word in enumerate(_ORDINALS.split(), 3)}
SCALE = "|".join(_SCALE_WORDS)
_EAST_ASIAN_SCALES = {
    sign: 10**exponent
    for exponent, signs in {1: "十", 2: "百", 3: "千천", 4: "万萬만", 8: "亿億억", 12: "兆"}.items()
    for sign in signs
}
SCALES = _SCALE_WORDS | _EAST_ASIAN_SCALES
_HAN_DIGITS = dict(
    zip("零〇一二两三四五六七八九", (0, 0, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9), strict=True)
)
# 千米 and 千克 are the kilometre and the kilogram.
_SCALE_SIGN = rf"[{''.join(_EAST_ASIAN_SCALES)}](?![克瓦卡焦分]|(?<=千)米)"
_EAST_ASIAN = re.compile(
    rf"(?<![\d.,])(?:\d[\d,]{{0,12}}(?:\.\d{{1,8}})? ?(?:{_SCALE_SIGN}){{1,2}}"
    r"(?: (?=\d+[千천万만]))?){1,6}\d{0,4}"
)
_HAN_NUMERAL = re.compile(
    rf"(?=[{''.join(_HAN_DIGITS)}十])(?:[{''.join(_HAN_DIGITS)}]|{_SCALE_SIGN}|十){{1,24}}+(?![点分])"
)
_HAN_TERM = rf"([0-9]{{1,9}}(?:\.[0-9]+)?|[{''.join(_HAN_DIGITS)}十百千万]{{1,12}}+(?!点))"
_HAN_FRACTION = rf"(?<![\d.]){_HAN_TERM}分[之の] ?{_HAN_TERM}"
_HAN_MINUS = rf"(?:[负負]|零下|マイナス|영하) ?{_HAN_TERM}"
_WORD = rf"(?:{'|'.join(_WORDS)})\b"
SPELLED = re.compile(
    rf"\b(?:(?P<minus>minus|negative) )?(?P<words>(?:{_WORD}|a(?= (?:{SCALE})\b))"
    rf"(?:[ -]{_WORD}| (?:{SCALE})\b(?: and(?= {_WORD}))?){{0,20}})"
    r"(?!(?<=ty)-(?:first|second|third|\w+th)\b)"  # "Twenty-third" is no fraction.
    rf"(?:[ -](?P<part>{'|'.join(_PARTS)})s?\b| point(?P<places>(?: {_WORD}){{1,20}})"
    rf"| (?P<half>and a half)(?: (?P<scale>{SCALE})\b)?)?",
    re.IGNORECASE,
)

_GROUPED = r"[1-9]\d{0,2}(?:(?:,\d\d){0,3}(?:,\d{3}){1,20}|(?:\ \d{3}){1,20})(?!\d|,\d)"
_DECIMAL = rf"(?:(?:{_GROUPED}|\d++)(?:\.\d++)?|\.\d++)"
_TERM = rf"(?:\{{\ ?-?{_DECIMAL}\ ?\}}|\d)"
_NUMBER = re.compile(
    rf"""(?P<sign>[-+]|minus\ |negative\ )? (?:\ ?[€£¥₹₽₩]\ ?(?P<late_sign>-)?|Rs\.?\ ?)? (?:
        (?P<whole>\d++)? \ ? \\frac \ ? (?P<above>{_TERM}) \ ? (?P<below>{_TERM})
      | (?:(?P<units>\d++)\ (?:and\ )?(?=\d++/))? (?P<top>{_DECIMAL}) \ ?/\ ? (?P<bottom>{_DECIMAL})
      | (?P<fixed>\d*+\.\d*+) \\(?:overline|bar)\{{(?P<period>\d++)\}}
      | (?P<decimal>{_DECIMAL})
        (?: (?:[eE]|\ ?(?:\\times|\\cdot|[×x*·])\ ?10\^\{{?) (?P<exponent>[-+]?\d{{1,3}}+) \}}? )?
    ) (?:\ (?P<scale>(?i:{SCALE}))\b)?""",
    re.VERBOSE | re.ASCII,
)
_PLAIN_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
_CLOCK = r"\d\d?:\d\d(?!\d)"
_VERSION = r"\d++(?:\.\d++){2,}"
_IN_PROSE = re.compile(
    rf"(?<![\w.^_{{])(?<!\w-)(?=\S)(?:{_CLOCK}|{_VERSION}|{_NUMBER.pattern})", re.VERBOSE | re.ASCII
)
_RANGE = re.compile(
    rf"(?:[Bb]etween (?=\S+ and ))?(?P<low>{_DECIMAL})(?:-| to | and )(?P<high>{_DECIMAL})"
    r"(?![-/:]| ?[+*/=×^]| (?:dec|sig|d\.?p|s\.?f))"
)
_PREFIXED_BASE = re.compile(r"0x[0-9a-f]{2,}|0b[01]+|0o[0-7]+", re.IGNORECASE)
_WHOLE = re.compile(r"(?<=\d) (?:out )?of the \d[\d,]*(?= [a-z])")
"""The 120 of "113 of the 120 eggs"."""
_COMPARED = re.compile(rf"\b(?:than|not|instead of) {_DECIMAL}(?![/:\d])")
_CLAUSE_END = re.compile(
    r"[,;] |[(=]| (?:and|und|et|y|e|и|or|out of|because|since|as|for|with|at|in|of|per) "
)
_CIRCUMSTANCE = (
    r"\b(?:for|after|in|over|during|within|across|with|from|at|on) (?:the |all |those )?"
)
_COUNTED = re.compile(r" [^\W\d]+ [^\W\d]+ |[^\W\d\x00-\u2fff]{2}")
_ASIDE = re.compile(r"\((?=[^()]{0,200}[a-z]{2})[^()]*+\)")


def key(text: str) -> str | None:
    """Of a number with nothing around it."""
    if len(text) > MAX_ANSWER:
        return None
    if text.isascii() and text.isdigit():
        return str(int(text))
    if _PLAIN_DECIMAL.fullmatch(text):
        return str(Fraction(text))
    if text.startswith("- "):
        text = "-" + text[2:]
    if _HAN_NUMERAL.fullmatch(text):
        return str(_east_asian_value(text))
    if match := _NUMBER.fullmatch(text):
        try:
            return str(_value(match))
        except ZeroDivisionError:
            return None
    match = SPELLED.fullmatch(text)
    return str(_spelled_value(match)) if match else None


def spelling_key(text: str, ranges: bool) -> str | None:
    """Of what only looks like a formula: `0xFF` is no product, and `5-7` no difference."""
    if _PREFIXED_BASE.fullmatch(text):
        return text.lower()
    span = _range(text) if ranges else None
    return f"{span['low']}-{span['high']}".replace(",", "") if span and span[0] == text else None


def leading_range(text: str) -> str | None:
    span = _range(text)
    return span[0] if span else None


def _range(text: str) -> re.Match[str] | None:
    span = _RANGE.match(text)
    return span if span and (" and " in span[0]) == span[0][0].isalpha() else None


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
    return value * SCALES.get((match["scale"] or "").lower(), 1) * (-1 if negative else 1)


def _spelled_value(match: re.Match[str]) -> Fraction:
    total = group = 0
    for word in re.split("[ -]", match["words"].lower()):
        if word == "hundred":
            group *= 100
        elif word in SCALES:
            total, group = total + group * SCALES[word], 0
        else:
            group += _WORDS.get(word, word == "a")
    value = Fraction(total + group, _PARTS.get((match["part"] or "").lower(), 1))
    if match["places"]:
        places = (str(_WORDS.get(word, 0)) for word in match["places"].lower().split())
        value += Fraction("0." + "".join(places))
    if match["half"]:
        value = (value + Fraction(1, 2)) * SCALES.get((match["scale"] or "").lower(), 1)
    return -value if match["minus"] else value


def with_east_asian_scales(text: str) -> str:
    """`3万5千` becomes 35000, `百分之25` 25%, `三分之二` 2/3 and `负5` -5."""
    if "分" in text:
        text = re.sub(_HAN_FRACTION, _fraction, text)
    text = re.sub(_HAN_MINUS, lambda match: f"-{_in_digits(match[1])}", text)
    return _EAST_ASIAN.sub(lambda match: str(_east_asian_value(match[0])), text)


def _in_digits(numeral: str) -> str:
    return numeral if numeral.isascii() else str(_east_asian_value(numeral))


def _fraction(match: re.Match[str]) -> str:
    below, above = map(_in_digits, match.groups())
    return f"{above}%" if match[1] == "百" else f"{above}/{below}"


def _east_asian_value(numeral: str) -> Fraction:
    """A scale multiplies all that came since the last larger one."""
    terms: list[tuple[int, Fraction]] = []
    digits = Fraction(0)
    for part in re.findall(r"[\d.]+|\S", numeral.replace(",", "")):
        if part in _HAN_DIGITS:
            digits = digits * 10 + _HAN_DIGITS[part]
        elif part in SCALES:
            while terms and terms[-1][0] < SCALES[part]:
                digits += terms.pop()[1]
            terms.append((SCALES[part], (digits or Fraction(1)) * SCALES[part]))
            digits = Fraction(0)
        else:
            digits = Fraction(part)
    if terms and digits < 10 and numeral[-2:-1] in SCALES:  # 3万5 is short for 3万5千.
        digits *= terms[-1][0] // 10
    return sum((value for _, value in terms), digits)


def leading(text: str) -> str | None:
    """The number that a text starts with, in digits or in words."""
    match = re.match(_VERSION, text) or _NUMBER.match(text) or SPELLED.match(text)
    # Many words start with 一, so only a counter or a short noun may follow.
    if (
        not match
        and (han := _HAN_NUMERAL.match(text))
        and re.fullmatch(r"\D{,3}", text[han.end() :])
    ):
        return han[0]
    return match[0] if match else None


def mentioned(text: str) -> list[str]:
    """The numbers in a plain text: those in digits, or failing them those in words."""
    found = [match[0] for match in _IN_PROSE.finditer(text)]
    # A lone "one" in prose is mostly a pronoun.
    return found or [match[0] for match in SPELLED.finditer(text) if match[0].lower() != "one"]


def in_sentence(sentence: str, question: str) -> str | None:
    """The number that a sentence reports.

    That is the one in bold, else the result of its last equation, else the last that the question
    has not given, as in "She earns 1260 in 7 days". One after "than" or "not" is only compared.
    """
    for stressed in reversed(bold(sentence)):
        if found := mentioned(plain(stressed).rpartition("=")[2]):
            return found[0]
    sentence = _WHOLE.sub("", _ASIDE.sub("", plain(sentence)))
    if not (found := mentioned(sentence)):
        return None
    given = _given(question) if len(found) > 1 else set()
    if len(found) > 1 and mentioned(uncompared := _COMPARED.sub("", sentence)):
        sentence, found = uncompared, mentioned(uncompared)
    before, _, after = sentence.rpartition("=")
    if before and (results := mentioned(after)):
        found = results[:1] + [number for number in results[1:] if key(number) not in given]
        return found[-1]
    found = [number for number in found if key(number) not in given] or found
    # In "She earns 84 for the 7 hours", nothing tells the result from its circumstance.
    is_circumstance = re.search(rf"{_CIRCUMSTANCE}{re.escape(found[-1])} [a-z]", sentence)
    return None if is_circumstance and len({*map(key, found)}) > 1 else found[-1]


def has_two_results(sentence: str, question: str) -> bool:
    """As "It costs $60, a saving of $20" has: two clauses, each with a number of its own."""
    result = _COMPARED.sub("", _ASIDE.sub("", plain(sentence))).rpartition("=")[2]
    if bold(sentence) or len(clauses := re.split("[,;] ", result)) < 2:
        return False
    given = _given(question)
    return len({frozenset(map(key, mentioned(own))) - given for own in clauses} - {frozenset()}) > 1


def after_subject(sentence: str, question: str) -> str | None:
    """The 42 of "6 boxes hold 42 pens", a clause that opens with a number of the question."""
    clause = _CLAUSE_END.split(plain(sentence), maxsplit=1)[0]
    if len(found := mentioned(clause)) < 2 or not _COUNTED.match(clause, len(found[0])):
        return None
    given = _given(question)
    new = [number for number in found if key(number) not in given]
    return new[0] if len(new) == 1 and key(found[0]) in given else None


def _given(question: str) -> set[str | None]:
    text = plain(question)
    return {*map(key, mentioned(text)), *(key(own[0]) for own in SPELLED.finditer(text))}
