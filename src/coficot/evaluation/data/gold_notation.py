"""Gold answers in local notation. What a file's own rows do not settle is refused."""

import datetime
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from coficot.answers import infer_kind, language_of
from coficot.evaluation.data.problem import RawProblem
from coficot.tables.rows import number_text, quote

Readings = dict[str, str]
"""What an answer means under each convention that it is valid in."""

_POINT, _COMMA = "a decimal point", "a decimal comma"
_MONTH_FIRST, _DAY_FIRST = "the month first", "the day first"

_LONGEST = 80
_ASCII = str.maketrans("０１２３４５６７８９．，－−\u202f\u2009", "0123456789.,--  ")
_AMOUNT = re.compile(
    r"(?P<before>[-+]?[$€£]? ?-?)(?P<digits>[0-9](?:[0-9.,' ]*[0-9])?)"
    r"(?P<exponent>[eE][-+]?[0-9]{1,2})?(?P<after> ?[%$€£]| [^\W\d]+|)"
)
_DIGITS = {
    _POINT: re.compile(r"(\d+|[1-9]\d{0,2}(?:[,' ]\d{3})+)(?:\.(\d+))?"),
    _COMMA: re.compile(r"(\d+|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
}
_DATE = re.compile(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4})")
_YEAR_FIRST = re.compile(r"([0-9]{4})([-/.])([0-9]{1,2})\2([0-9]{1,2})(?:[ T]00:00:00)?")
_STATES_ORDER = re.compile(r"\b(mm\Wdd|dd\Wmm)\Wyyyy\b", re.I)
_MONTH_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DAY_COUNT = re.compile("[1-5][0-9]{4}")
_ABOUT_DATES = re.compile(r"\bdate\b|\d[-/.]\d\d?[-/.]\d", re.I)

_SUSPECT = {
    r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|##+)": "is a spreadsheet error; correct it",
    r"nan|n/a": "looks like a missing value; leave it empty",
    r"\(\d+(\.\d+)?\)|\d+(\.\d+)?-": "may be a negative number; write -N if so, else N",
    r"\d\d?/\d\d?/\d\d": "has no century; write dates as YYYY-MM-DD",
    r"\d\d?-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)": (
        "is what a spreadsheet makes of 1/2 or 3-4; type it again in a cell formatted as text"
    ),
}
_SUSPECT_PATTERNS = [(re.compile(pattern, re.I), problem) for pattern, problem in _SUSPECT.items()]
_KEEP = "or give the row the `kind` text or math to keep it as it is."


def in_plain_notation(problems: list[RawProblem]) -> list[RawProblem]:
    """Write numbers with a decimal point and no grouping, and dates as YYYY-MM-DD."""
    has_latex = any("\\" in (raw.gold or "") for raw in problems)
    for raw in filter(_local, problems):
        _refuse_suspect(raw, lists_expected=has_latex)
    _refuse_day_counts(problems)
    semicolons = any(raw.semicolons for raw in problems)
    problems = _read_consistently(
        problems, _number, None if semicolons else _POINT, "write it like 1250 or 1.2500"
    )
    return _read_consistently(problems, _date, None, "write dates as YYYY-MM-DD")


def _local(raw: RawProblem) -> str:
    """The gold answer if it may be in local notation, else nothing."""
    if raw.literal or raw.options or raw.kind not in (None, "number", "date"):
        return ""
    return raw.gold.translate(_ASCII) if raw.gold and len(raw.gold) <= _LONGEST else ""


def _refuse_suspect(raw: RawProblem, lists_expected: bool) -> None:
    gold = _local(raw)
    for pattern, problem in _SUSPECT_PATTERNS:
        if pattern.fullmatch(gold):
            raise raw.error(f"{problem}, {_KEEP}")
    amount = _AMOUNT.fullmatch(gold)
    digits = amount["digits"] if amount else ""
    if "," in digits and _DIGITS[_COMMA].fullmatch(digits) and not (lists_expected or _number(raw)):
        raise raw.error(
            "could be a decimal or a list; write it like 12.5 or like 12, 5, "
            "or give the row the `kind` number or math."
        )


def _refuse_day_counts(problems: list[RawProblem]) -> None:
    """A date that has lost its cell's format is saved as a number, such as 44317."""
    answered = [raw for raw in problems if raw.gold]
    counts = [
        d for d in answered if d.kind in (None, "date") and _DAY_COUNT.fullmatch(d.gold or "")
    ]
    for raw in counts:
        all_are_dates = len(counts) == len(answered) and _ABOUT_DATES.search(raw.question)
        if raw.kind or all_are_dates or infer_kind(raw.question) == "date":
            raise raw.error(
                "looks like a spreadsheet's day count; write dates as YYYY-MM-DD, "
                "or give the row the `kind` number."
            )


def _read_consistently(
    problems: list[RawProblem],
    read: Callable[[RawProblem], Readings],
    default: str | None,
    fix: str,
) -> list[RawProblem]:
    """Read every answer by the convention that the unambiguous ones follow."""
    all_readings = [(raw, read(raw)) for raw in problems]
    convention, example = default, None
    for raw, readings in all_readings:
        if len(readings) != 1:
            continue
        (only,) = readings
        if example is None:
            convention, example = only, raw
        elif only != convention:
            raise raw.error(
                f"has {only}, but {quote(example.gold)} ({example.place}) has {convention}; "
                "write them all one way."
            )

    def settled(raw: RawProblem, readings: Readings) -> RawProblem:
        meanings = [readings[convention]] if convention else sorted(set(readings.values()))
        if len(meanings) > 1:
            raise raw.error(
                f"could be {' or '.join(meanings)}, and no other row shows which; {fix}."
            )
        return replace(raw, gold=meanings[0])

    return [settled(raw, readings) if readings else raw for raw, readings in all_readings]


def _number(raw: RawProblem) -> Readings:
    amount = _AMOUNT.fullmatch(_local(raw))
    if amount is None or raw.kind == "date":
        return {}
    readings = {}
    for convention, pattern in _DIGITS.items():
        if parts := pattern.fullmatch(amount["digits"]):
            whole, decimals = re.sub(r"\D", "", parts[1]), parts[2] or ""
            number = f"{whole}.{decimals}" if decimals.strip("0") else whole
            if amount["exponent"]:
                number = number_text(Decimal(number + amount["exponent"]))
            readings[convention] = amount["before"] + number + amount["after"]
    # Elsewhere `1,2` may be two roots, and `1.000.000` an address or a version.
    is_local = re.search("[.,]", amount["digits"]) and language_of(raw.question).decimal_mark != "."
    if is_local and len(readings) == 2 and amount["digits"].endswith("000"):
        del readings[_POINT if "." in amount["digits"] else _COMMA]  # 45.000 is not 45.
    comma_possible = raw.semicolons or raw.kind == "number" or is_local
    return readings if comma_possible or _POINT in readings else {}


def _date(raw: RawProblem) -> Readings:
    gold = _local(raw)
    parts = _YEAR_FIRST.fullmatch(gold)
    if day := _iso(parts[1], parts[3], parts[4]) if parts else _with_month_name(gold):
        return dict.fromkeys((_MONTH_FIRST, _DAY_FIRST), day)
    parts = _DATE.fullmatch(gold)
    if parts is None or _STATES_ORDER.search(raw.question):
        return {}
    first, separator, second, year = parts.groups()
    days = {_DAY_FIRST: _iso(year, second, first), _MONTH_FIRST: _iso(year, first, second)}
    if separator == "." and days[_DAY_FIRST]:  # Nobody who writes dots puts the month first.
        del days[_MONTH_FIRST]
    return {order: day for order, day in days.items() if day}


def _with_month_name(gold: str) -> str | None:
    words = re.split("[ ,-]+", gold)
    for form in _MONTH_NAMED if len(words) == 3 else ():
        with suppress(ValueError):
            return datetime.datetime.strptime(" ".join(words), form).date().isoformat()
    return None


def _iso(year: str, month: str, day: str) -> str | None:
    try:
        return datetime.date(int(year), int(month), int(day)).isoformat()
    except ValueError:
        return None
