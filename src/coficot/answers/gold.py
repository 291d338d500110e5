"""Whether an answer is right.

Voting needs an equality that is transitive, and grading does not: 5 is right for a gold of `5 km`
and for one of `5 m`. So a gold key lists the keys that it accepts, and `matches` compares.
It needs no settings, so a stored run is graded from its store alone.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from coficot.answers import clock
from coficot.answers.units import PERCENT, Quantity, QuestionUnits
from coficot.answers.words import without_case

MIN_DIGITS = 6
"""A decimal with this many places and significant digits stands for any value that it rounds."""

_SEPARATOR = "\x1f"
_NO_UNIT = " [no unit]"
"""Ends a key that is right only as a bare number, because the gold's own unit is known."""
_EXACTLY, _BETWEEN, _FIELDS = "\x1eexactly ", "\x1ebetween ", "\x1efields "
_VERDICTS = "\x1everdicts "
_RATIONAL = re.compile(r"-?\d{1,1500}(?:/[1-9]\d{0,1500})?")
_IRRATIONAL = re.compile(r"≈(-?\d+\.\d*(?:e[-+]?\d{1,3})?)")


def matches(key: str | None, gold_key: str | None) -> bool:
    """Whether an answer with this key is right, given a key from `AnswerReader.gold_key`."""
    return key is not None and gold_key is not None and (key == gold_key or _accepts(gold_key, key))


def shown_matches(shown: str | None, key: str | None, gold_key: str | None) -> bool:
    """For a result, whose `key` is its winning vote's: a mean rating is no chain's own."""
    if shown is None or gold_key is None:
        return False
    if (verdict := _verdicts(gold_key).get(_digest(shown))) is not None:
        return verdict
    return matches(shown if gold_key.startswith(_BETWEEN) else key, gold_key)


def with_verdicts(gold_key: str, verdicts: Mapping[str, bool]) -> str:
    """It then also holds the grades of these shown answers, which had to be run to be graded."""
    known = {_digest(shown): verdict for shown, verdict in verdicts.items()}
    return f"{gold_key}{_SEPARATOR}{_VERDICTS}{json.dumps(known)}"


def exactly(key: str) -> str:
    """The gold key that accepts this key alone, even if it looks like a time or a quantity."""
    return _EXACTLY + key


def between(low: float, high: float) -> str:
    """The gold key that accepts any number in this range."""
    return f"{_BETWEEN}{low!r} {high!r}"


def with_fields(fields: Iterable[tuple[Sequence[str], str]]) -> str:
    """The gold key that accepts any object with these keys, which are JSON, at these paths."""
    return _FIELDS + json.dumps(list(fields))


def joined(accepted: Iterable[str]) -> str | None:
    return _SEPARATOR.join(dict.fromkeys(accepted)) or None


def accepted_for_quantity(gold: Quantity, units: QuestionUnits) -> list[str]:
    usual = units.usual(gold.unit)
    bare = [gold.to(usual) if usual else gold.value]
    if gold.unit == PERCENT and not usual:
        bare.append(gold.value / 100)
    return [gold.key, *(f"{value}{_NO_UNIT}" for value in bare)]


def accepted_for_key(key: str, units: QuestionUnits, scale: int) -> list[str]:
    """`scale` is the 10⁶ of a question that asks "in millions"."""
    if not _RATIONAL.fullmatch(key):
        return [key, *(f"{bare}{_NO_UNIT}" for bare in clock.less_exact(key))]
    value = Fraction(key)
    accepted = [key, str(value * scale), *(Quantity(value, unit).key for unit in units.implied)]
    if value > 1 and units.asks_probability:  # It can only be a percentage.
        accepted.append(f"{value / 100}{_NO_UNIT}")
    if 0 < value < 1 and units.usual(PERCENT):  # A spreadsheet stores 25% as 0.25.
        accepted.append(f"{value * 100}{_NO_UNIT}")
    return accepted


@lru_cache(maxsize=1 << 12)
def _accepts(gold_key: str, key: str) -> bool:
    return any(_is_same(key, accepted) for accepted in gold_key.split(_SEPARATOR))


def _is_same(key: str, gold: str) -> bool:
    if gold.startswith((_BETWEEN, _FIELDS)):
        with suppress(ValueError, RecursionError):
            return _is_between(key, gold) if gold.startswith(_BETWEEN) else _has_fields(key, gold)
        return False
    if gold.startswith(_EXACTLY):
        return key == gold.removeprefix(_EXACTLY)
    if gold.endswith(_NO_UNIT):
        return _is_same_number(key, gold.removesuffix(_NO_UNIT))
    if quantity := Quantity.from_key(key):
        if wanted := Quantity.from_key(gold):
            comparable = wanted.unit.dimension == quantity.unit.dimension
            return comparable and _is_same_number(str(quantity.to(wanted.unit)), str(wanted.value))
        values = [quantity.value, *[quantity.value / 100] * (quantity.unit == PERCENT)]
        return any(_is_same_number(str(value), gold) for value in values)
    return gold in clock.less_exact(key) or _is_same_number(key, gold)


def _verdicts(gold_key: str) -> dict[str, bool]:
    return dict(json.loads(gold_key.partition(_VERDICTS)[2] or "{}"))


def _digest(shown: str) -> str:
    return hashlib.blake2b(shown.encode(errors="replace"), digest_size=8).hexdigest()


def _is_between(key: str, gold: str) -> bool:
    low, high = map(float, gold.removeprefix(_BETWEEN).split())
    return low <= float(key) <= high


def _has_fields(key: str, gold: str) -> bool:
    """A person's capitals do not count."""
    whole = _exactly_loaded(key)
    for path, expected in json.loads(gold.removeprefix(_FIELDS)):
        value = whole
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        # As text, since True == 1.
        if without_case(repr(value)) != without_case(repr(_exactly_loaded(expected))):
            return False
    return True


def _exactly_loaded(key: str) -> Any:
    return json.loads(key, parse_float=Decimal)


def _is_same_number(first: str, second: str) -> bool:
    if first == second:
        return True
    if "/" not in first and "/" not in second:  # Neither is a decimal.
        return False
    one, other = _value(first), _value(second)
    return one is not None and other is not None and (_rounds(one, other) or _rounds(other, one))


def _value(key: str) -> Fraction | None:
    if irrational := _IRRATIONAL.fullmatch(key):
        return Fraction(irrational[1])
    return Fraction(key) if _RATIONAL.fullmatch(key) else None


def _rounds(decimal: Fraction, exact: Fraction) -> bool:
    """Whether `decimal` is `exact` rounded or cut off, as a spreadsheet or a float holds it."""
    places = next((n for n in range(40) if 10**n % decimal.denominator == 0), 0)
    digits, wanted = abs(decimal) * 10**places, abs(exact) * 10**places
    if digits >= 10**14 and places >= MIN_DIGITS:  # The last digits of a float are noise.
        return abs(decimal - exact) <= abs(exact) / 10**14
    is_long = places >= MIN_DIGITS and digits >= 10 ** (MIN_DIGITS - 1)
    return is_long and decimal * exact > 0 and -Fraction(1, 2) <= wanted - digits < 1
