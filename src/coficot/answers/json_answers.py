"""Replies in JSON. The key ignores spacing, the order of fields and how a number is spelled."""

import json
import re
from decimal import Decimal, InvalidOperation
from typing import NoReturn

from coficot.answers.thinking import visible
from coficot.records import Answer

MAX_NESTING = 64

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def json_key(text: str, field: str | None = None) -> Answer | None:
    """A JSON reply as an answer: all of it, or one dotted `field` such as `items.0.label`.

    `None` if the reply is no JSON, lacks the field, or nests deeper than `MAX_NESTING`.
    """
    # A thinking tag inside a JSON string is data, so the whole text is tried first.
    for reply in dict.fromkeys((text.strip(), visible(text).strip())):
        if fenced := _FENCE.fullmatch(reply):
            reply = fenced[1].strip()
        try:
            value = json.loads(
                reply, parse_int=Decimal, parse_float=Decimal, parse_constant=_refuse
            )
            for name in field.split(".") if field else ():
                value = value[int(name) if isinstance(value, list) and name.isdigit() else name]
            key = _canonical(value, MAX_NESTING)
        except (ValueError, LookupError, TypeError, RecursionError, InvalidOperation):
            continue
        return Answer(reply if not field else value if isinstance(value, str) else key, key)
    return None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _canonical(value: object, depth: int) -> str:
    if isinstance(value, dict | list) and depth == 0:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        fields = (
            f"{json.dumps(name)}:{_canonical(value[name], depth - 1)}" for name in sorted(value)
        )
        return f"{{{','.join(fields)}}}"
    if isinstance(value, list):
        return f"[{','.join(_canonical(item, depth - 1) for item in value)}]"
    return number_key(value) if isinstance(value, Decimal) else json.dumps(value)


def number_key(value: Decimal) -> str:
    """Exact, where a float or `Decimal.normalize` would round long identifiers together."""
    if not value:
        return "0"
    sign, digits, exponent = value.as_tuple()
    kept = len(bytes(digits).rstrip(b"\0"))
    value = Decimal((sign, digits[:kept], int(exponent) + len(digits) - kept))
    return format(value, "f" if abs(value.adjusted()) < 30 else "e")
