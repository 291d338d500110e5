"""Finding the words that support a value, which the model may have written in a standard form."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from functools import cached_property
from typing import Any

from coficot.answers import number
from coficot.answers.declared.json_values import Digits, dumps
from coficot.answers.languages import ENGLISH, language_of
from coficot.answers.words import CASED

Span = tuple[int, int]

LEAST_DIGITS_OF_A_CODE = 7
"""So long a run of digits, such as a telephone number, may be written in groups."""

_NO_SPACES = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(
    rf"(?P<spelled>{number.SPELLED.pattern})|(?P<digits>\d+(?:[.,]\d+)*)|[{_NO_SPACES}%&]"
    rf"|(?:[^\W\d_{_NO_SPACES}]|[\u0300-\u036f])+(?:\+\+|#)?",
    re.IGNORECASE,
)
_UNITS = ("second", "minute", "hour", "day", "week", "month", "year")
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
_SAME_WORDS = {"&": "and", "incorporated": "inc", "limited": "ltd", "corporation": "corp"}
_SAME_WORDS |= {"company": "co"} | {f"{unit}s": unit for unit in _UNITS}
_NUMBER = re.compile(
    r"(?<![\d.,])(?P<minus>(?<![\w)])[-−(][$€£]?)?"
    r"(?P<digits>\d{1,3}(?:[ '\u00a0\u202f]\d{3})+(?:[.,]\d+)?(?!\d)|\d+(?:[.,]\d+)*|\.\d+)"
    rf"(?P<scale> ?(?:%|(?:percent|k|m|bn|{number.SCALE})\b))?",
    re.IGNORECASE,
)
_SCALES: dict[str, int | Fraction] = {"k": 10**3, "m": 10**6, "bn": 10**9, **number.SCALES}
_SCALES |= {"%": Fraction(1, 100), "percent": Fraction(1, 100)}
_MONTH, _DAY = r"(?P<month>[^\W\d_]{3,12})\.?", r"(?P<day>\d\d?)(?:\s?(?:st|nd|rd|th|er)|\.)?"
_GAP = r"(?:[\s,/_-]|\b(?:day|of|the|de|del)\b){1,12}"
_DATES = (
    rf"\b{_MONTH}{_GAP}{_DAY}{_GAP}(?P<year>\d{{4}})",
    rf"(?<!\d){_DAY}{_GAP}{_MONTH}{_GAP}(?P<year>\d{{4}}|(?<=-)\d\d)",
    r"(?<!\d)(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    r"(?<![\d/.-])(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.](?P<year>\d{4}|\d\d)",
    r"(?<![\d/.-])(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4}|\d\d)",
)
_HOUR = r"\d\d?(?!\d)|(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)\b"
_OFFSETS = {"half past": 30, "quarter past": 15, "quarter to": -15}
_TIME = re.compile(
    rf"(?<![\w:.])(?:(?P<offset>{'|'.join(_OFFSETS)}) |(?P<at>(?<=\bat )))?(?P<hour>{_HOUR})"
    r"(?:[:.h](?P<minute>\d\d)(?!\d))?(?:\s?(?P<half>[ap])\.?m\b|(?P<clock>\s?o'?clock))?"
    r"|\b(?P<word>noon|midnight)\b",
    re.IGNORECASE,
)
_ISO_TIME = re.compile(r"(\d\d?):(\d\d)(?::00)?")


class SourceText:
    """Parts of a text. Every span that it gives is a place in the whole text."""

    def __init__(self, text: str, parts: Sequence[Span]) -> None:
        self.text, self._parts = text, parts

    def places(self, value: Any) -> list[Span]:
        """Where a text or a number is written, as it is or in another form."""
        if isinstance(value, bool):
            return []
        if isinstance(value, Digits) or not isinstance(value, str):
            digits = value if isinstance(value, str) else dumps(value)
            is_short = len(digits) < 100 and not re.search(r"[eE][-+]?\d{3}", digits)
            return self._numbers.get(Fraction(digits), []) if is_short else []
        return self.words(value) or self._in_another_form(value.strip())

    def words(self, wanted: str) -> list[Span]:
        """Whatever the case, spacing and punctuation, and with numbers in figures or in words."""
        own = [word for word, _ in _tokens(wanted, (0, len(wanted)))]
        if not (joined := "".join(own)):
            return [m.span() for m in self._matches(re.escape(wanted))] if wanted.strip() else []
        stream, starts, spans = self._stream
        found, at = [], -1
        while (at := stream.find(joined, at + 1)) >= 0:
            first, last = bisect_left(starts, at), bisect_left(starts, at + len(joined))
            if starts[first] != at or starts[last] != at + len(joined):
                continue
            start, end = spans[first][0], spans[last - 1][1]
            written = self.text[start:end]
            is_regrouped = last - first != len(own) and not re.search(r"[^\W\d]", joined)
            is_symbol = CASED.search(wanted) or re.fullmatch("[A-Z]{2}", wanted)
            if not (
                (is_regrouped and len(joined) < LEAST_DIGITS_OF_A_CODE)
                or (is_symbol and len(own) <= 2 and _letters(written) != _letters(wanted))
                or (joined[0].isdigit() and self._is_negative(start) != (wanted[0] in "-−"))
            ):
                found.append((start, end))
        return found

    def _is_negative(self, start: int) -> bool:
        return bool(re.search(r"(?<![\w)-])[-−][$€£]?\Z", self.text[max(start - 3, 0) : start]))

    def _in_another_form(self, value: str) -> list[Span]:
        if time := _ISO_TIME.fullmatch(value):
            return self._times.get((int(time[1]), int(time[2])), [])
        if re.fullmatch("[A-Z]{2,3}", value):
            return self._names_of_code(value)
        with suppress(ValueError):
            moment = datetime.fromisoformat(value)
            has_time = (time_of_day := (moment.hour, moment.minute)) != (0, 0)
            if not has_time or time_of_day in self._times:
                return self.dates.get(moment.date().isoformat(), [])
        if re.fullmatch(r"-?\d{1,50}(?:\.\d{1,50})?", value) and not re.match(r"0\d", value):
            return self._numbers.get(Fraction(value), [])
        return []

    def _names_of_code(self, code: str) -> list[Span]:
        """A country's or a currency's."""
        locale = ENGLISH.locale
        names = (locale.territories, locale.currencies, locale.currency_symbols)
        known = [own[code] for own in names if code in own]
        known += [locale.currencies[code].split()[-1] + "s"] if code in locale.currencies else []
        return [span for name in known for span in self.words(name)]

    @cached_property
    def _stream(self) -> tuple[str, list[int], list[Span]]:
        """The words run together, where each starts in that, and its place in the text."""
        tokens = [own for part in self._parts for own in (*_tokens(self.text, part), ("\0", part))]
        starts = [0]
        for word, _ in tokens:
            starts.append(starts[-1] + len(word))
        return "".join(word for word, _ in tokens), starts, [span for _, span in tokens]

    @cached_property
    def _numbers(self) -> dict[Fraction, list[Span]]:
        found = defaultdict(list)
        dates = {at for own in self.dates.values() for span in own for at in range(*span)}
        for match in self._matches(_NUMBER):
            scale = (match["scale"] or "").strip().lower()
            for value in _readings(match["digits"]):
                values = {value * _SCALES.get(scale, 1)}
                values |= {value} if scale not in number.SCALES else set()
                if match["minus"]:  # Brackets mark a negative amount in accounts, and only there.
                    values = {-own for own in values} | (values if "(" in match["minus"] else set())
                start = match.start("digits" if "(" in (match["minus"] or "") else 0)
                for own in values if start not in dates or len(match["digits"]) == 4 else ():
                    found[own].append((start, match.end()))
        for match in self._matches(number.SPELLED):
            found[Fraction(number.key(match[0]) or 0)].append(match.span())
        return {value: sorted(spans) for value, spans in found.items()}

    @cached_property
    def dates(self) -> dict[str, list[Span]]:
        """By ISO date. One such as 3/4/2021 has both of its readings."""
        months = {
            name.casefold().rstrip("."): month
            for language in (language_of(self.text[-20_000:]), ENGLISH)
            for context in language.locale.months.values()
            for width in ("abbreviated", "wide")
            for month, name in context[width].items()
        } | {"sept": 9}
        found = defaultdict(list)
        for pattern in _DATES:
            for match in self._matches(re.compile(rf"{pattern}(?!\d)", re.IGNORECASE)):
                name, year = match["month"].casefold(), int(match["year"])
                year += (1900 if year >= 69 else 2000) * (year < 100)
                if month := int(name) if name.isdecimal() else months.get(name):
                    found[f"{year:04}-{month:02}-{int(match['day']):02}"].append(match.span())
        return found

    @cached_property
    def _times(self) -> dict[tuple[int, int], list[Span]]:
        """One with no "am" or "pm" has both of its readings."""
        found = defaultdict(list)
        for match in self._matches(_TIME):
            if match.lastgroup == "hour" and match["offset"] is None and match["at"] is None:
                continue  # A mere number.
            hour = int(number.key(match["hour"] or "") or 12 * (match[0].lower() == "noon"))
            if half := match["half"]:
                hours = {hour % 12 + 12 * (half in "pP")}
            else:
                hours = {hour, hour + 12} if 0 < hour < 12 and match[0][0] != "0" else {hour}
            minutes = int(match["minute"] or _OFFSETS.get((match["offset"] or "").lower(), 0))
            for own in hours:
                found[divmod(60 * own + minutes, 60)].append(match.span())
        return found

    def _matches(self, pattern: str | re.Pattern[str]) -> Iterator[re.Match[str]]:
        for part in self._parts:
            yield from re.compile(pattern).finditer(self.text, *part)


def _tokens(text: str, part: Span) -> list[tuple[str, Span]]:
    tokens: list[tuple[str, Span]] = []
    for match in _TOKEN.finditer(text, *part):
        word, (start, end) = unicodedata.normalize("NFKC", match[0]), match.span()
        if match["spelled"]:
            word = number.key(match[0]) or word
        elif match["digits"]:
            word = (
                word.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d+)?", word) else word
            )
            if tokens and tokens[-1][0] == word and text[start - 1] == "(":  # "three (3)"
                start = tokens.pop()[1][0]
        elif word.lower() == "anniversary" and tokens and tokens[-1][0] in _ORDINALS:
            ordinal, (start, _) = tokens.pop()
            word = f"{_ORDINALS.index(ordinal) + 1}year"
        else:
            word = _SAME_WORDS.get(word.casefold(), word.casefold())
        tokens.append((word, (start, end)))
    return tokens


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))


def _readings(digits: str) -> Iterator[Fraction]:
    """With a decimal point, and with a decimal comma."""
    digits = re.sub(r"[^\d.,]", "", digits)
    for group, point in (",.", ".,") if len(digits) < 100 else ():
        grouped = rf"\d{{1,3}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}"
        if re.fullmatch(rf"(?:{grouped}|\d*)(?:[{point}]\d+)?", digits):
            yield Fraction(digits.replace(group, "").replace(point, "."))
