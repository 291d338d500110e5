"""Times of day. The key is `2:30 pm` where the half of the day is known, else `2:30`."""

import re

_HALF = r"(?P<half>[ap])\.? ?m\b\.?"
_TIME = re.compile(
    rf"(?P<hour>\d\d?)(?:[:.](?P<minutes>[0-5]\d))? ?(?:o'clock ?)?(?:{_HALF}"
    r"|in the (?P<part>morning|afternoon|evening))?",
    re.IGNORECASE,
)
_NAMED = {"noon": "12:00 pm", "midday": "12:00 pm", "midnight": "12:00 am"}
_KEY = re.compile(r"(\d\d?):(\d\d) ([ap])m")


def key(text: str) -> str | None:
    """Of a time with nothing around it. A whole hour with no half of the day is its number."""
    if named := _NAMED.get(text.lower().removeprefix("12:00 ").removeprefix("12 ")):
        return named
    match = _TIME.fullmatch(text)
    if not match or (not (half := _half(match)) and ":" not in text):
        return None
    hour, minutes = int(match["hour"]), match["minutes"] or "00"
    if hour > 24:
        return None
    if hour > 12 or (not half and match["hour"].startswith("0")):
        half = "p" if 12 < hour < 24 else "a"
    return f"{hour % 12 or 12}:{minutes} {half}m" if half else _bare(hour, minutes)


def with_half_of_day(value: str, sentence: str) -> str:
    """The "2:30 pm" of a sentence in which "2:30" was found."""
    for match in _TIME.finditer(sentence):
        if _half(match) and re.match(rf"{re.escape(value)}(?![\d:])", match[0]):
            return match[0]
    return value


def less_exact(time_key: str) -> list[str]:
    """The keys of the same time, written without its half of the day."""
    match = _KEY.fullmatch(time_key)
    if not match:
        return []
    hour = int(match[1])
    return [_bare(own, match[2]) for own in (hour, hour % 12 + 12 * (match[3] == "p"))]


def _half(match: re.Match[str]) -> str:
    if part := match["part"]:
        return "a" if part.lower() == "morning" else "p"
    return (match["half"] or "").lower()


def _bare(hour: int, minutes: str) -> str:
    return str(hour) if minutes == "00" else f"{hour}:{minutes}"
