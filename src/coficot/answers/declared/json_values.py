"""JSON as models write it: found among other text, read in spite of slips, and with every digit."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

from coficot.answers.words import CASED

MOST_SEARCHED = 3 << 20
"""Characters, over all the brackets that are tried as the start of a value."""

_STRING = r'"(?:[^"\\]|\\.)*+"?'
_OPENING = re.compile(r"[{\[]")
_BRACKET = re.compile(rf"{_STRING}|[{{\[\]}}]", re.DOTALL)
_SLIP = re.compile(
    rf"""{_STRING} | '(?P<quoted>(?:[^'\\]|\\.)*+)'?
      | (?P<extra>//[^\n]*+|,(?=\s*+(?://[^\n]*+\s*+)?[}}\]]))
      | \b(?P<name>[^\W\d]\w*+)(?=\s*:) | \b(?P<constant>True|False|None)\b""",
    re.VERBOSE | re.DOTALL,
)
_LEFT_OUT = re.compile(r"(?i)//.*(?:\.\.\.|…|\b(?:more|remaining|rest of|omitted|etc|so on)\b)")
_GROUPED_ITEMS = re.compile(r"\[(?=[-\d.,\s]*?\d,\s)[-\d.,\s]*?\d,\d{3}(?!\d)")
_PATH = r'"[A-Za-z]:(?:\\n[\w .-]+)*\\[bfrt]\w'
_LATEX = (
    r"(?<!\\)\\(?:frac\b|forall\b|b(?:eta|ar|inom|oxed|egin|f)\b|t(?:imes|heta|ext\w*\{)|right\W)"
)
_RAW = re.compile(f"{_PATH}|{_LATEX}")
"""With one backslash these are valid JSON, and would lose letters to control characters."""
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?")


class Number(float):
    """A float that remembers how it was written."""

    digits: str

    def __new__(cls, digits: str) -> Self:
        number = super().__new__(cls, digits)
        if not math.isfinite(number):
            raise ValueError(f"{digits} is not a JSON number")
        number.digits = digits
        return number


class Digits(str):
    """A `Decimal`, which Pydantic writes as text. It is compared as a number."""


class Unordered(list[Any]):
    """A list whose type is a set."""


def _object(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(fields)
    if len(value) < len(fields) and any(value[name] != own for name, own in fields):
        raise ValueError("a field has two values")
    return value


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=Number, parse_constant=Number, strict=False
)


def loads(text: str) -> Any:
    """It forgives a trailing comma, a comment, and Python's or JavaScript's way of writing."""
    if _GROUPED_ITEMS.search(text) and _GROUPED_ITEMS.search(re.sub(_STRING, "", text)):
        raise ValueError("a comma may separate thousands or items")
    if _RAW.search(text):
        text = re.sub(_STRING, _with_literal_backslashes, text)
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError:
        return _DECODER.decode(_SLIP.sub(_corrected, text))


def dumps(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{dumps(name)}: {dumps(own)}' for name, own in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(dumps, value))}]"
    return value.digits if isinstance(value, Number) else _encode(value)


_encode = json.JSONEncoder(ensure_ascii=False).encode


def values_in(text: str) -> list[tuple[Any, int, int]]:
    """The outermost objects and lists, each with its start and end. A broken one voids those
    before it, which it may have been meant to correct."""
    position, searched, values = 0, 0, list[tuple[Any, int, int]]()
    while searched < MOST_SEARCHED:
        if not (opening := _OPENING.search(text, position)):
            return values
        start, end = opening.start(), _end_of_brackets(text, opening.start())
        searched += end - start + 100
        try:
            values.append((loads(text[start:end]), start, end))
        except (ValueError, RecursionError):
            if re.match(r"""[{\[\s]*+(?:["']|\w+:)""", text[start:end]):
                values = []
            else:
                end = opening.end()  # A bracket of the prose.
        position = end
    return []


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for mark in _BRACKET.finditer(text, start):
        depth += (mark[0] in "{[") - (mark[0] in "]}")
        if depth == 0:
            return mark.end()
    return len(text)


def _with_literal_backslashes(string: re.Match[str]) -> str:
    if not _RAW.search(text := string[0]):
        return text
    line_break = "" if re.match(_PATH, text) else r"|n(?!eq|abla|ot\b)"
    return re.sub(rf"\\\\|\\(?=[A-Za-z]\w)(?!u[0-9A-Fa-f]{{4}}{line_break})", r"\\\\", text)


def _corrected(slip: re.Match[str]) -> str:
    match slip.lastgroup:
        case "quoted":
            escaped = {"\\'": "'", '"': '\\"'}
            return '"' + re.sub(r'\\.|"', lambda m: escaped.get(m[0], m[0]), slip["quoted"]) + '"'
        case "name":
            return f'"{slip[0]}"'
        case "extra" if _LEFT_OUT.match(slip[0]):
            raise ValueError("a comment stands for what was left out")
        case "constant":
            return "null" if slip[0] == "None" else slip[0].lower()
    return "" if slip.lastgroup == "extra" else slip[0]


class Misnamed(ValueError):
    """Where every field is optional, an object about something else would be valid."""


@dataclass(frozen=True)
class Shape:
    """The schemas that may apply at one place in a value, through references and unions."""

    root: Mapping[str, Any]
    options: tuple[Mapping[str, Any], ...]
    description: str
    defaults: tuple[Any, ...]

    @classmethod
    def of(cls, root: Mapping[str, Any], *schemas: Any) -> Self:
        options, waiting, followed = [], list(schemas), set()
        seen = []
        while waiting:
            if not isinstance(own := waiting.pop(0), Mapping):
                continue
            inner = [part for name in ("anyOf", "oneOf", "allOf") for part in own.get(name, ())]
            if (reference := own.get("$ref")) and reference not in followed:
                followed.add(reference)
                inner.append(_referred(root, reference))
            options += [own] * (not inner or "properties" in own)
            waiting += inner
            seen.append(own)
        description = " ".join(str(own["description"]) for own in seen if "description" in own)
        defaults = tuple(own["default"] for own in seen if "default" in own)
        return cls(root, tuple(options), description, defaults)

    @cached_property
    def fields(self) -> dict[str, "Shape"]:
        named = [own.get("properties", {}) for own in self.options]
        return {
            name: self.of(self.root, *(own.get(name) for own in named))
            for name in dict.fromkeys(name for own in named for name in own)
        }

    @cached_property
    def inner(self) -> "Shape":
        """Of a list's items, or of a mapping's values."""
        parts = (own.get("items", own.get("additionalProperties")) for own in self.options)
        return self.of(self.root, *parts)

    @cached_property
    def choices(self) -> list[Any]:
        listed = (own.get("enum", [own["const"]] if "const" in own else ()) for own in self.options)
        return [choice for own in listed for choice in own]

    @cached_property
    def types(self) -> set[str]:
        """Of the options that are no closed choice."""
        named = (
            own.get("type", "any") for own in self.options if not own.keys() & {"enum", "const"}
        )
        return {name for own in named for name in (own if isinstance(own, list) else [own])}

    @cached_property
    def is_set(self) -> bool:
        """A list that must hold every choice once is a ranking."""
        unique = [own for own in self.options if own.get("uniqueItems")]
        return bool(unique) and unique[0].get("minItems") != (len(self.inner.choices) or -1)

    def fitted(self, value: Any) -> Any:
        """With near misses corrected, and sets and decimals marked as such."""
        if not self.options:
            return value
        if isinstance(value, dict):
            self._check_names(value)
            return {name: self.fields.get(name, self.inner).fitted(v) for name, v in value.items()}
        if isinstance(value, list):
            items = list(map(self.inner.fitted, value))
            return Unordered(items) if self.is_set else items
        if "decimal" in self.types and not isinstance(value, bool | None):
            with suppress(ArithmeticError):
                if Decimal(digits := value if isinstance(value, str) else dumps(value)).is_finite():
                    return Digits(digits)
        if not isinstance(value, str) or self.types & {"string", "any"} or value in self.choices:
            return value
        alike = [c for c in self.choices if isinstance(c, str) and _name(c) == _name(value)]
        if len(alike) == 1 and CASED.findall(value) == CASED.findall(alike[0]):
            return alike[0]
        is_literal = _NUMBER.fullmatch(value) or value in ("true", "false")
        return loads(value) if is_literal else value

    def _check_names(self, value: dict[str, Any]) -> None:
        if not self.fields or any(own.get("additionalProperties") for own in self.options):
            return
        unknown = [name for name in value if name not in self.fields]
        absent = {_letters(name) for name in self.fields if name not in value}
        for name in unknown:
            if len(unknown) == len(value) or _letters(name) in absent:
                raise Misnamed(f"the schema has no field {name!r:.60}")


def _referred(root: Any, reference: str) -> Any:
    for name in reference.split("/")[1:]:
        root = root.get(name) if isinstance(root, Mapping) else None
    return root


def _name(choice: str) -> str:
    return re.sub(r"[\s_]+|(?<=[^\W\d])-(?=\w)", " ", choice).strip().casefold()


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()
