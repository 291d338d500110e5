"""A workbook's cell as the spreadsheet shows it, and as it is to be written back."""

import datetime
import re
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from typing import Any

from coficot.tables.rows import SheetCell, UnreadableCell, number_text, quote

# Quoted text, escaped characters, padding, colours and currency tags.
_DECORATION = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_FORMAT_PART = re.compile(f"{_DECORATION.pattern}|general|e[+-]|.", re.I | re.S)
# What XML cannot hold. openpyxl has already undone the escape of any other `_x0041_`.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_", re.I)
_LINK_FORMULA = re.compile(r'=HYPERLINK\("([^"#][^"]*)"\s*[,)]', re.I)


def saved(cell: Any, source: Any, as_shown: object, link: str | None) -> object:
    """`source` is the same cell with its formula."""
    value = _unescaped(cell.value) if isinstance(cell.value, str) else cell.value
    if source.data_type == "f" and isinstance(source.value, str):
        if value is None and isinstance(as_shown, UnreadableCell):
            return SheetCell(source.value, source.number_format, source.value, source.coordinate)
        if linked := _LINK_FORMULA.match(source.value):
            link = linked[1]
    if value is None or (cell.number_format == "General" and not link):
        return value
    padded = isinstance(as_shown, str) and as_shown.isdigit() and as_shown.startswith("0")
    plain = as_shown if padded or type(as_shown) is datetime.date else value
    return SheetCell(value, cell.number_format, plain, link=link)


def shown(cell: Any, source: Any) -> object:
    match cell.value:
        case None if source.data_type == "f" and cell.data_type != "str":
            return UnreadableCell(
                "is a formula without a result; open the file in a spreadsheet and save it"
            )
        case _ if cell.data_type == "e":
            return UnreadableCell(f"is the spreadsheet error {quote(cell.value)}; correct the cell")
        case str(text):
            return _unescaped(text)
        case bool(truth):
            return str(truth).upper()
        case int() | float():
            return _amount(cell.value, cell.number_format)
        case datetime.date():
            return _date(cell.value, _pattern(cell.number_format))
        case datetime.time() | datetime.timedelta():
            return _clock(cell.value, cell.number_format.lower())
    return cell.value


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)


def _pattern(number_format: str) -> str:
    """The part of a format that decides which digits are shown."""
    return _DECORATION.sub("", number_format).split(";")[0].strip().lower()


def _amount(value: float, number_format: str) -> Decimal | str:
    """With the currency or unit that the format puts around it."""
    if number_format == "General" or re.search(r"\[[<>=]", number_format):
        return _number(value, "")  # A format with conditions may scale each number its own way.
    sections: list[list[str]] = [[]]
    for part in _FORMAT_PART.findall(number_format):
        if part == ";":
            sections.append([])
        else:
            sections[-1].append(part)
    parts = sections[0]
    digits = [n for n, part in enumerate(parts) if re.fullmatch("[0-9#?@]|general", part, re.I)]
    if not digits:  # Such as "Yes";;"No", whose sections are for above, below and at zero.
        own = sections[2 if value == 0 else int(value < 0) :] or sections
        return _literal(own[0]).strip() or _number(value, "")
    number = _number(value, _pattern(number_format))
    if value < 0 and sections[1:] and _marks(sections[1]) != _marks(parts):
        # The section has its own words for the sign, such as DR for CR.
        return _amount(-value, "".join(sections[1])) if _marks(sections[1]) else number
    between = _literal([own for own in parts[digits[0] : digits[-1]] if own not in "0#"])
    if "-" in between and value >= 0 and re.fullmatch(r"[-0# ()]+", _pattern(number_format)):
        return _masked(round(value), parts)
    before, after = (
        _literal(parts[: digits[0]]).lstrip(),
        _literal(parts[digits[-1] + 1 :]).rstrip(),
    )
    if not (before.strip(" (+") or after.strip(" )")):
        return number
    text = number if isinstance(number, str) else number_text(number)
    return f"{'-' * text.startswith('-')}{before}{text.lstrip('-')}{after}"


def _marks(parts: list[str]) -> str:
    return re.sub(r"[-+()\s0#?]", "", _literal(parts))


def _masked(number: int, parts: list[str]) -> str:
    """A code, such as 012-34-5678."""
    digits, shown = list(str(number)), []
    for part in reversed(parts):
        is_digit = part in "0#"
        shown.append(
            (digits.pop() if digits else part.strip("#")) if is_digit else _literal([part])
        )
    return "".join([*digits, *reversed(shown)]).strip()


def _literal(parts: list[str]) -> str:
    def text(part: str) -> str:
        if currency := re.match(r"\[\$([^-\]]*)", part):
            return currency[1]
        return "" if part[0] in "[_*.,%" else part.strip('"').removeprefix("\\")

    return "".join(map(text, parts))


def _number(value: float, pattern: str) -> Decimal | str:
    # Spreadsheets show 15 significant digits, which hides the error of 0.1 + 0.2.
    number = Decimal(value) if isinstance(value, int) else Decimal(f"{value:.15g}")
    if thousands := re.search(r"[0#?](,+)(?![0#?,])", pattern):
        number = number.scaleb(-3 * len(thousands[1]))
    if not number.is_finite() or abs(number) >= 10**15:
        return number
    if fraction := re.search(r"/(?:([1-9]\d{0,8})|([?#0]{1,9}))", pattern):
        if fraction[1]:
            return str(Fraction(round(number * int(fraction[1])), int(fraction[1])))
        return str(Fraction(number).limit_denominator(10 ** len(fraction[2]) - 1))
    if re.fullmatch("00+", pattern) and number == int(number):
        return str(int(number)).zfill(len(pattern))
    if "%" in pattern:
        number *= 100
    if re.search("[0#]", pattern) and not re.search("e[+-]", pattern):
        decimals = re.search(r"\.([0#?]*)", pattern)
        step = Decimal(1).scaleb(-len(decimals[1]) if decimals else 0)
        number = (number / step).to_integral_value(ROUND_HALF_UP) * step
    return f"{number_text(number)}%" if "%" in pattern else number


def _date(value: datetime.date, pattern: str) -> object:
    """What the format hides may be made up, as is the day of `Mar-24`."""
    day, year = "d" in pattern, "y" in pattern
    has_time = isinstance(value, datetime.datetime) and bool({"h", "s"} & set(pattern))
    if day and year:
        return value if has_time else datetime.date(value.year, value.month, value.day)
    if year:
        return f"{value:%Y-%m}" if "m" in pattern else f"{value:%Y}"
    time = (
        _clock(value.time(), pattern) if isinstance(value, datetime.datetime) and has_time else ""
    )
    if day and "m" in pattern.partition("h")[0]:
        return f"{value.day}-{value:%b} {time}".strip()
    if day:
        return f"{f'{value:%A}' if 'ddd' in pattern else value.day} {time}".strip()
    return time or f"{value:%B}"


def _clock(value: datetime.time | datetime.timedelta, pattern: str) -> str:
    if isinstance(value, datetime.time):
        value = datetime.timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    minutes, seconds = divmod(round(value.total_seconds()), 60)
    if "h" not in pattern:
        return f"{minutes}:{seconds:02}"
    hours, minutes = divmod(minutes, 60)
    rest = f":{minutes:02}:{seconds:02}" if "ss" in pattern else f":{minutes:02}"
    if "am/pm" in pattern:
        return f"{hours % 12 or 12}{rest} {'AM' if hours < 12 else 'PM'}"
    return f"{hours}{rest}"
