"""Dates. The key is YYYY-MM-DD."""

import re

from coficot.answers.languages import ENGLISH, language_of
from coficot.answers.markup import bold, plain

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_ORDINAL = r"(?:\^?\{?\ ?(?:st|nd|rd|th)(?:\ ?\})?)?"
_DATE = re.compile(
    rf"""(?<![\w/.]) (?:(?:mon|tues|wednes|thurs|fri|satur|sun)day,?\ )? (?:
        (?P<y1>\d{{4}}) [-/.年] (?P<m1>\d\d?) [-/.月] (?P<d1>\d\d?) 日?
      | (?P<m2>\d\d?) (?P<mark>[-/.]) (?P<d2>\d\d?) (?P=mark) (?P<y2>\d{{4}}|(?<=/)\d\d)
      | (?P<m3>{_MONTH}) \.?[\ /-] (?:the\ )? (?P<d3>\d\d?) {_ORDINAL}
        (?:,\ ?|\ of\ |[\ /-]) (?P<y3>\d{{4}})
      | (?:the\ )? (?P<d4>\d\d?) {_ORDINAL} (?:\ of\ |[\ /-])
        (?P<m4>{_MONTH}) \.?,?[\ /-] (?P<y4>\d{{4}})
    ) (?![\d/]|[XY?]{{2}})""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_UNFILLED = re.compile(r"(?<![\w/])(?=[\d/]{0,9}[MDYX?]{2})(?:[\dMDYX?]{1,4}/){2}[\dYX?]{2,4}")
_DAY_FIRST = re.compile(r"\bDD[-/.]MM[-/.]YY", re.IGNORECASE)
_ASIDE = re.compile(r"\([^()]*+\)")


def asks_day_first(question: str) -> bool:
    """As its format says, or else as its language writes dates."""
    if "MM/DD" in question.upper():
        return False
    language = language_of(question)
    is_local = language is not ENGLISH and language.locale.date_formats["short"].pattern[0] == "d"
    return is_local or bool(_DAY_FIRST.search(question))


def key(text: str, day_first: bool = False) -> str | None:
    """Of a date with nothing around it. A model's 30 February is an answer too, if a wrong one."""
    match = _DATE.fullmatch(text)
    if not match:
        return None
    form = next(form for form in "1234" if match[f"y{form}"])
    year, day, name = int(match[f"y{form}"]), int(match[f"d{form}"]), match[f"m{form}"]
    month = int(name) if name.isdigit() else _MONTHS.index(name[:3].lower()) + 1
    if form == "2" and (month > 12 or day_first) and day <= 12:
        month, day = day, month
    if len(match[f"y{form}"]) == 2:
        year += 1900 if year >= 69 else 2000  # As strptime does.
    return f"{year:04}-{month:02}-{day:02}" if 1 <= month <= 12 and 1 <= day <= 31 else None


def leading(text: str) -> str | None:
    match = _DATE.match(text)
    return match[0] if match and key(match[0]) else None


def mentioned(text: str) -> list[str]:
    return [match[0] for match in _DATE.finditer(text) if key(match[0])]


def is_unfilled(text: str) -> bool:
    """Its only date has a part left open, as "08/07/YYYY" has. A bare format is no date."""
    return any(re.search(r"\d", own) for own in _UNFILLED.findall(text)) and not mentioned(text)


def in_sentence(sentence: str, question: str = "") -> str | None:
    """The date in bold, else the last that is neither given nor the X of "a day after X"."""
    whole, given = plain(sentence), {*map(key, mentioned(plain(question)))}
    for part in (plain(" ".join(bold(sentence))), _ASIDE.sub("", whole), whole):
        if found := mentioned(part):
            found = [own for own in found if key(own) not in given] or found
            origin = r"\b(?:after|before|from|since|than)(?: \w+,?)? "
            return (
                [own for own in found if not re.search(origin + re.escape(own), part)] or found
            )[-1]
    return None
