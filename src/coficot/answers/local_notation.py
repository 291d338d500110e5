"""Rewriting local digits, separators, scale words, dates and times as the reader knows them."""

import re
import unicodedata
from decimal import Decimal
from functools import cache, cached_property

from coficot.answers import number
from coficot.answers.languages import ENGLISH, SPACED_LETTERS, Language, language_of
from coficot.records import Kind

_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_MARKS = str.maketrans({"٫": ".", "٬": ",", "٪": "%", "％": "%", "．": ".", "：": ":", "，": ", "})
_WIDE_COMMA = re.compile("(?<=[０-９])，(?=[０-９]{3})")
_SEPARATED = re.compile(r"(?<!\d)(?<!\d[.,])\d{1,40}+(?:[.,'’]\d{1,40}+){1,20}+")
_READINGS = {
    ".": re.compile(r"(\d+|[1-9]\d{0,2}(?:,\d\d)*(?:[,'’]\d{3})+)(?:\.(\d+))?"),
    ",": re.compile(r"(\d+|[1-9]\d{0,2}(?:[.'’]\d{3})+)(?:,(\d+))?"),
}
_DECIMAL_COMMA = re.compile(r",(?:(?<=\d,)|(?<=\d\{,)\})(?:\d\d?(?!\d)|\d{4})")
_FOREIGN_GROUPS = re.compile(r"\.(?<=\d\.)\d{3}(?:,\d|\.000)")
_SWISS_GROUPS = re.compile(r"'(?<=\d')\d{3}")
_CLEARLY_COMMA = re.compile(r"\d\.\d{3},\d|\d,\d\d ?€")
_LETTER_SCALES = {"k": 3, "m": 6, "mm": 6, "mn": 6, "b": 9, "bn": 9, "t": 12, "tn": 12}
_AMOUNT = r"(?<![\w.,])\d[\d,]{0,20}(?:\.\d{1,20})?"
_HAS_LETTER_SCALE = re.compile(r"[0-9](?:[kKmMbBtT][nM]?| [mbt]n| [KMB])\b")
_MONEY_SCALE = re.compile(
    rf"(?<=[$€£¥₹])({_AMOUNT})([kmbt]| ?[mbt]n|mm|(?-i: [KMB]))\b(?! ?[-+=^*/$])", re.I
)
_BARE_SCALE = re.compile(rf"({_AMOUNT})([kKMB]| ?[mb]n)\b(?! ?[-+=^*/$])")
_LETTERED_CURRENCY = re.compile(r"(?<![\w$\\])(?:[A-Z]{1,2}\$|Rp\.?) ?(?=\d)")
_AFTER_CAPITAL = re.compile(r"\$(?<=[A-Z]\$)")  # Far quicker to rule out.
_SCIENCE = re.compile(r"\bmol|kelvin|temperature|byte|concentration|\d K\b", re.IGNORECASE)
_ASKED_SCALE = re.compile(rf"(?:\bin|[Hh]ow many) ({number.SCALE})s?\b|多少([万亿])")
_HOURS_MINUTES = re.compile(
    r"(?<![\d.])(\d\d?)(?: ?h ?|[点點時시] ?|\.(?=\d\d Uhr))([0-5]\d)(?!\d| ?min)(?:分|분| Uhr)?"
)

_HALF_OF_SCALE = rf"half a (?=(?:{number.SCALE}|dozen)\b)"
_DOZENS = r"(?<![\d.,/])(\d{1,9}(?:\.\d{1,9})?) dozen\b"

Rewrite = tuple[str, str]
"""A regular expression and its replacement. Few questions need any, so none is compiled ahead."""

_LOCAL_SIGNS: list[Rewrite] = [
    (r",(?<=\d,)[-–]{1,2}(?![\w\\(]| ?\d)", ""),  # 45,- €
    (r"€(?<=\d€)(\d\d)(?!\d)", r".\1 €"),  # 12€50
    (r"%(?<![\d)]%)(?<![\d)] %)(\d+(?:\.\d+)?)", r"\1%"),  # %25
    (r"个半(?<=\d个半)", ".5个"),
]
# "3 out of 8" is 3/8 only where the question has one of these words.
_IF_ASKED: dict[tuple[str, ...], Rewrite] = {
    ("probability", "chance", "fraction", "proportion"): (
        r"(?m) (?<=\d )(?:out of|in) (?=\d++(?:$|[.,*)]| chance))",
        "/",
    ),
    ("many cents", "in cents"): (r"\\?\$(\d*\.\d\d)(?![\d$]| ?[-+*/=\\×])", r"\1 dollars"),
    ("tall", "height", "inches", "feet"): (
        r"['′’](?<=\d.) ?(\d\d?)(?:[\"″”]|'')",
        r" feet \1 inches",
    ),
}


class LocalNotation:
    """For the replies to one question, whose language and numbers show how to read theirs."""

    def __init__(self, kind: Kind, question: str) -> None:
        self._kind, self._question = kind, question

    @cached_property
    def language(self) -> Language:
        return language_of(self._question)

    def rewrite(self, text: str, is_reply: bool = True) -> tuple[str, list[str]]:
        """The rewritten text, and its numbers that could be read in two ways.

        A gold answer is no reply: it has a decimal point wherever it can be read so.
        """
        is_ascii, ambiguous = text.isascii(), list[str]()
        if is_ascii and text.isalnum() and text[-1].isdigit():
            return text, ambiguous
        if not is_ascii:
            text = _WIDE_COMMA.sub(",", text).translate(_MARKS)
            text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0])), text)
        if self.language is not ENGLISH:
            text = _with_iso_dates(_with_plain_times(text, self.language), self.language)
        if self._may_use_comma or self._has_foreign_number(text):
            text = self._with_decimal_points(text.replace("{,}", ","), is_reply, ambiguous)
        if not is_ascii:
            text = number.with_east_asian_scales(text)
        if self.language is not ENGLISH:
            text = _with_scale_words(text, self.language)
        if self._kind == "number":
            text = self._with_idioms_as_numbers(text)
        if self._kind == "number" and ("Rp" in text or _AFTER_CAPITAL.search(text)):
            text = _LETTERED_CURRENCY.sub("$", text)
        if self._kind not in ("math", "date") and _HAS_LETTER_SCALE.search(text):
            text = _MONEY_SCALE.sub(_scaled_by_letter, text)
            if self._kind == "number" and not _SCIENCE.search(self._question):
                text = _BARE_SCALE.sub(_scaled_by_letter, text)
        return text, ambiguous

    @property
    def asked_scale(self) -> int:
        asked = _ASKED_SCALE.search(self._question)
        return number.SCALES[asked[1] or asked[2]] if asked else 1

    def _with_idioms_as_numbers(self, text: str) -> str:
        for pattern, replacement in self._rewrites:
            text = re.sub(pattern, replacement, text)
        if "half a " in text:
            text = re.sub(_HALF_OF_SCALE, "0.5 ", text)
        # Where the question counts dozens or coins, so may the answer.
        if " dozen" in text and "dozen" not in self._question:
            text = re.sub(_DOZENS, lambda match: f"{(Decimal(match[1]) * 12).normalize():f}", text)
        if "quarter" in text and not re.search("[Qq]uarter|coin", self._question):
            text = re.sub(r"\b(one|three)[ -]quarter", r"\1 fourth", text)
        return text

    @cached_property
    def _rewrites(self) -> list[Rewrite]:
        if self.language is not ENGLISH:
            return [*_LOCAL_SIGNS, *_minus_words(self.language)]
        return [_IF_ASKED[cue] for cue in _IF_ASKED if any(word in self._question for word in cue)]

    @cached_property
    def _may_use_comma(self) -> bool:
        return self.language.decimal_mark != "." or bool(_CLEARLY_COMMA.search(self._question))

    def _has_foreign_number(self, text: str) -> bool:
        """A quick test, since few English replies do."""
        has_comma = self._kind == "number" and _DECIMAL_COMMA.search(text)
        return bool(has_comma or _FOREIGN_GROUPS.search(text) or _SWISS_GROUPS.search(text))

    def _with_decimal_points(self, text: str, is_reply: bool, ambiguous: list[str]) -> str:
        @cache
        def decimal_mark() -> str | None:
            shown = _shown_mark(text) or _shown_mark(self._question)
            # A reply in English may follow either convention.
            return shown or (None if language_of(text) is ENGLISH else self.language.decimal_mark)

        whole_numbers = set(re.findall(r"(?<![\d.,])\d{4,6}(?!\d)", text))

        def rewritten(match: re.Match[str]) -> str:
            readings = _readings(match, self._may_use_comma)
            if len(readings) == 2:
                if not (self._may_use_comma and is_reply):
                    return match[0]
                if (digits := re.sub("[.,]", "", match[0])) in whole_numbers:
                    return digits
                if (mark := decimal_mark()) is None:
                    ambiguous.append(match[0])
                return readings.get(mark or "", match[0])
            if "," in readings and not self._may_use_comma:
                # In English, `1,2` is a list unless one number was asked for.
                is_decimal = "." in match[0] or self._kind == "number"
                is_address = "," not in match[0] and not match[0].endswith("000")
                return readings[","] if is_decimal and not is_address else match[0]
            needs_change = "," in readings or not {"'", "’"}.isdisjoint(match[0])
            return next(iter(readings.values())) if readings and needs_change else match[0]

        return _SEPARATED.sub(rewritten, text)


def _readings(match: re.Match[str], local: bool) -> dict[str, str]:
    """The number under each decimal mark that it can have."""
    written, text, (start, end) = match[0], match.string, match.span()
    is_pair = text[start - 1 : start] in ("(", "[") or text.endswith("\\{", 0, start)
    if is_pair and text.startswith((")", "]", "\\}"), end):
        return {}
    readings = {}
    for mark, pattern in _READINGS.items():
        if parts := pattern.fullmatch(written):
            readings[mark] = re.sub(r"\D", "", parts[1]) + (f".{parts[2]}" if parts[2] else "")
    if len(readings) == 2 and local:
        if re.search(r"\d\s$", text[max(start - 2, 0) : start]) and written[3:4] in (".", ","):
            del readings["," if "." in written else "."]  # Spaces already group its thousands.
        elif written.endswith("000"):  # Nobody gives a whole number three decimal places.
            del readings["." if "." in written else ","]
    return readings


def _shown_mark(text: str) -> str | None:
    """The decimal mark of the numbers that can be read in only one way, if they agree."""
    readings = (_readings(match, local=True) for match in _SEPARATED.finditer(text))
    marks = {mark for own in readings if len(own) == 1 for mark in own}
    return marks.pop() if len(marks) == 1 else None


def _scaled(amount: str, exponent: int) -> str:
    return format(Decimal(f"{amount.replace(',', '')}e{exponent}"), "f")


def _scaled_by_letter(match: re.Match[str]) -> str:
    return _scaled(match[1], _LETTER_SCALES[match[2].strip().lower()])


def _with_scale_words(text: str, language: Language) -> str:
    pattern, exponents = _scale_words(language)
    return pattern.sub(lambda match: _scaled(match[1], exponents[match[2]]), text)


@cache
def _scale_words(language: Language) -> tuple[re.Pattern[str], dict[str, int]]:
    from babel.numbers import format_compact_decimal

    exponents = {}
    # In other scripts, an abbreviation is also a unit or a syllable.
    for length in ("short", "long") if language.script in ("LATIN", "CYRILLIC") else ("long",):
        for exponent in range(3, 13):
            for count in (1, 2, 5):  # These bring out each plural form.
                written = format_compact_decimal(
                    count * 10**exponent, format_type=length, locale=language.locale
                )
                if found := re.fullmatch(rf"{count}\s?(\D+)", written):
                    exponents[" ".join(found[1].split())] = exponent
    # A French "billion" is 10¹², but the answer's line may be in English. "mi" may be miles.
    exponents = {
        spelling: exponent
        for word, exponent in exponents.items()
        if word not in number.SCALES and len(word) > (2 if word.isascii() else 1)
        for spelling in (word, word.rstrip("."))
    }
    words = "|".join(map(re.escape, sorted(exponents, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"({_AMOUNT})\s?({words})(?![{SPACED_LETTERS}])"), exponents


def _minus_words(language: Language) -> list[Rewrite]:
    """Only where a value starts, since "au moins 5" is "at least 5"."""
    pattern = rf"((?:\b(?:{language.copula or 'is'}|is)|:)[ *]{{1,5}})(?:{language.minus}) (?=\d)"
    return [(pattern, r"\1-")] if language.minus else []


def _with_plain_times(text: str, language: Language) -> str:
    text = _HOURS_MINUTES.sub(r"\1:\2", text)
    for half in ("am", "pm"):
        word = language.locale.day_periods["format"]["abbreviated"][half]
        if not word.isascii() and word in text:
            before = rf"{re.escape(word)} ?(\d\d?(?::\d\d)?)[点點時시]?"
            text = re.sub(before, rf"\1 {half} ", text)
    return text


def _with_iso_dates(text: str, language: Language) -> str:
    pattern, months = _named_dates(language)
    text = re.sub(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3", text)
    return pattern.sub(lambda m: f"{m[3]}-{months.get(m[2].lower(), 0):02}-{m[1]:0>2}", text)


@cache
def _named_dates(language: Language) -> tuple[re.Pattern[str], dict[str, int]]:
    months = {
        name.lower(): month
        for context in ("format", "stand-alone")
        for month, name in language.locale.months[context]["wide"].items()
    }
    names = "|".join(map(re.escape, months))
    pattern = rf"(?<!\d)(\d\d?)(?:\.|er|º)? (?:de )?({names}),? (?:del? )?(\d{{4}})"
    return re.compile(pattern, re.IGNORECASE), months
