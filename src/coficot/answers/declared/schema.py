"""An object, or any other JSON value, that a JSON Schema or a Pydantic model accepts."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from coficot.answers.declared.base import MARKER, AnswerType
from coficot.answers.declared.field_votes import whole_key
from coficot.answers.json_answers import MAX_NESTING
from coficot.answers.thinking import visible
from coficot.errors import InputError
from coficot.records import TOOL_CALLS, Answer, Constraint

LARGEST_SCHEMA = 1 << 20
LONGEST_REPLY = 1 << 20
MOST_STARTS = 200
"""Brackets that are tried as the start of the value, in a reply that has other text too."""

_OPENING = re.compile(r"[{\[]")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a JSON number")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, strict=False)


class Schema(AnswerType):
    kind = "object"
    form = "JSON that fits the schema"

    def __init__(self, source: Any) -> None:
        """`source` is a JSON Schema, or a type that Pydantic can validate."""
        self._source, self._model = source, None
        try:
            if not isinstance(source, Mapping):
                self._model = TypeAdapter(source)
            self.schema = self._model.json_schema() if self._model else source
            text = json.dumps(self.schema, ensure_ascii=False, allow_nan=False, default=dict)
        except (PydanticUserError, TypeError, ValueError, RecursionError) as error:
            cause = str(error).partition("\n")[0][:200].rstrip(".")
            raise InputError(
                f"`schema` must be a JSON Schema or a Pydantic model ({cause})."
            ) from None
        if len(text) > LARGEST_SCHEMA:
            raise InputError(
                "The schema is over 1 MiB; leave out the definitions that it does not use."
            )
        self._validator = None if self._model else _validator(text)
        self.description = f"The JSON Schema is: {text}"
        self.constraint = Constraint(json.loads(text))

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self._source,)

    def parse(self, bare: str) -> Answer | None:
        try:
            return self.of(_DECODER.decode(bare))
        except (ValueError, RecursionError):
            return None

    def find(self, reply: str, finished: bool) -> Answer | None:
        """Only the last value counts: an earlier one is a draft that the model went on to drop."""
        if len(reply) > LONGEST_REPLY:
            return None
        if reply.startswith(TOOL_CALLS):
            return self.parse(_arguments(reply))
        # A thinking tag inside a JSON string is data, so the whole text is tried first.
        if whole := self.parse(reply):
            return whole
        if not finished:
            return None
        text = visible(reply)
        values = _json_values(text)
        bare = text.rpartition(MARKER)[2].strip().strip("`").removeprefix("json")
        # A citation such as [1] after an object is no second value.
        objects = [value for value in values if isinstance(value, dict)]
        last = (objects if self.schema.get("type") == "object" else values)[-1:]
        return self.parse(bare) or next(map(self.of, last), None)

    def value(self, text: str) -> Any:
        return self._model.validate_json(text) if self._model else json.loads(text)

    def of(self, value: Any) -> Answer | None:
        """`None` unless it is valid."""
        try:
            text = json.dumps(value, ensure_ascii=False)
            text.encode()
            if _depth(value) > MAX_NESTING:
                return None
            if self._model:
                text = self._normalised(self._model, text)
            elif self._validator and not self._validator.is_valid(value):
                return None
        except (ValueError, RecursionError):
            return None
        return Answer(text, whole_key(json.loads(text)))

    @staticmethod
    def _normalised(model: TypeAdapter[Any], text: str) -> str:
        """As the model would write it, so that "42" and 42 agree, and a default is filled in."""
        validated = model.validate_json(text)
        with suppress(ValueError):
            written = model.dump_json(validated, by_alias=True, round_trip=True, warnings=False)
            # A validator that changes its value would change it a second time.
            if model.validate_json(written) == validated:
                return json.dumps(json.loads(written), ensure_ascii=False)
        return text


def requested_schema(fields: Mapping[str, Any]) -> Schema | None:
    """The type that a request's `response_format` or forced tool declares."""
    tools = [tool.get("function") for tool in _tables(fields.get("tools"))]
    choice = fields.get("tool_choice")
    if isinstance(choice, Mapping):
        forced = (choice.get("function") or {}).get("name")
        tools = [tool for tool in _tables(tools) if tool.get("name") == forced]
    if tools and choice != "none":
        is_forced = len(tools) == 1 and tools[0] and choice not in (None, "auto")
        return Schema(tools[0].get("parameters") or {"type": "object"}) if is_forced else None
    for wanted in _tables([fields.get("response_format")]):
        if wanted.get("type") in ("json_schema", "json_object"):
            (inner, *_) = _tables([wanted.get("json_schema"), wanted])
            schema = inner.get("schema")
            return Schema(schema if isinstance(schema, Mapping) else {"type": "object"})
    return None


def _tables(values: object) -> list[Any]:
    return [v for v in values if isinstance(v, Mapping)] if isinstance(values, list | tuple) else []


@lru_cache(maxsize=64)
def _validator(schema: str) -> Any:
    """It fetches nothing, and a `pattern` cannot run for ever: a schema may be a stranger's."""
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(json.loads(schema), validate_formats=True, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        raise InputError(
            f"The JSON Schema cannot be used: {cause}. It must be valid, and stand alone."
        ) from None


def _json_values(text: str) -> list[Any]:
    """The outermost objects and lists after the last broken one, whose parts are none."""
    position, values = 0, list[Any]()
    for _ in range(MOST_STARTS):
        if not (opening := _OPENING.search(text, position)):
            return values
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError) as error:
            position = max(getattr(error, "pos", len(text)), opening.end())
            if '"' in text[opening.start() : position]:
                position, values = _end_of_brackets(text, opening.start()), []
        else:
            values.append(value)
    return []


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for bracket in re.compile(r"[{\[\]}]").finditer(text, start):
        if (depth := depth + (1 if bracket[0] in "{[" else -1)) == 0:
            return bracket.end()
    return len(text)


def _arguments(reply: str) -> str:
    """Of a reply's one tool call."""
    match json.loads(reply.removeprefix(TOOL_CALLS))["tool_calls"]:
        case [{"function": {"arguments": arguments}}]:
            return arguments or "{}" if isinstance(arguments, str) else json.dumps(arguments)
    return ""


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
