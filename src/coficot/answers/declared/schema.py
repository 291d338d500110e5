"""An object, or any other JSON value, that a JSON Schema or a Pydantic model accepts."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from coficot.answers import gold
from coficot.answers.declared.base import MARKER, AnswerType
from coficot.answers.declared.field_votes import graded_fields, whole_key
from coficot.answers.declared.schema_outline import closed, outline
from coficot.answers.json_answers import MAX_NESTING
from coficot.answers.thinking import visible
from coficot.errors import InputError
from coficot.records import TOOL_CALLS, Answer, CheckResult, Constraint

LARGEST_SCHEMA = 1 << 20
LONGEST_REPLY = 1 << 20
MOST_ERRORS = 10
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
    form = "the JSON"

    def __init__(self, source: Any) -> None:
        """`source` is a JSON Schema, or a type that Pydantic can validate."""
        self._source, self._model = source, None
        try:
            if not isinstance(source, Mapping):
                self._model = TypeAdapter(source)
            self.schema = self._model.json_schema() if self._model else source
            text = json.dumps(self.schema, ensure_ascii=False, allow_nan=False, default=dict)
        except (PydanticUserError, TypeError, ValueError, RecursionError):
            raise InputError(
                "`schema` must be a JSON Schema or a Pydantic model, with only fields that JSON "
                "can hold."
            ) from None
        if len(text) > LARGEST_SCHEMA:
            raise InputError(
                "The schema is over 1 MiB; leave out the definitions that it does not use."
            )
        self._validator: Any = None if self._model else _validator(text)
        self.schema = json.loads(text)
        self.description = f"The answer is JSON of this shape:\n{outline(self.schema)}"
        self.constraint = Constraint(closed(self.schema))

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self._source,)

    def parse(self, bare: str) -> Answer | None:
        try:
            return self.of(_DECODER.decode(bare))
        except (ValueError, RecursionError):
            return None

    def find(self, reply: str, finished: bool) -> Answer | None:
        if len(reply) > LONGEST_REPLY:
            return None
        if reply.startswith(TOOL_CALLS):
            return self.parse(_arguments(reply))
        # A thinking tag inside a JSON string is data, so the whole text is tried first.
        if whole := self.parse(reply):
            return whole
        if not finished:
            return None
        return next(map(self.of, self._stated_value(visible(reply))), None)

    def objection(self, reply: str) -> CheckResult | None:
        """The validators' own messages, each after the place that it is about."""
        if len(reply) > LONGEST_REPLY or reply.startswith(TOOL_CALLS):
            return None
        for value in self._stated_value(visible(reply)):
            with suppress(ValueError, RecursionError):
                (text := json.dumps(value, ensure_ascii=False)).encode()
                errors = self._errors(value, text)
                said = [
                    f"{'.'.join(map(str, at)) or 'The value'}: {why[:200]}" for at, why in errors
                ]
                in_fields = isinstance(value, dict) and all(at for at, _ in errors)
                fields = tuple(dict.fromkeys(str(at[0]) for at, _ in errors)) if in_fields else ()
                return CheckResult("rejected", "\n".join(said[:MOST_ERRORS]), text, fields=fields)
        return None

    def value(self, text: str) -> Any:
        return self._model.validate_json(text) if self._model else json.loads(text)

    def read_gold(self, bare: str, vote_on: Collection[str] = ()) -> Answer | None:
        """An object may leave fields out, and those are not graded. Nor is free text."""
        try:
            given = _DECODER.decode(bare)
            if _depth(given) > MAX_NESTING or self._misnamed(given):
                return None
        except (ValueError, RecursionError):
            return None
        valid = self.of(given)
        if not (valid or (isinstance(given, dict) and given)):
            return None
        value = json.loads(valid.text) if valid else given
        stated = value
        if isinstance(given, dict) and isinstance(value, dict):  # A default is nobody's answer.
            stated = {name: own for name, own in value.items() if name in given}
        fields = [*graded_fields(stated, vote_on)] or [((), whole_key(value))]
        return Answer(json.dumps(value, ensure_ascii=False), gold.with_fields(fields))

    def grade(self, shown: str, gold_key: str) -> bool:
        return gold.matches(whole_key(json.loads(shown)), gold_key)

    def of(self, value: Any) -> Answer | None:
        """`None` unless it is valid."""
        try:
            text = json.dumps(value, ensure_ascii=False)
            text.encode()
            if _depth(value) > MAX_NESTING or self._misnamed(value):
                return None
            if self._model:
                text = self._normalised(self._model, text)
            elif self._validator and not self._validator.is_valid(value):
                return None
        except (ValueError, RecursionError):
            return None
        return Answer(text, whole_key(json.loads(text)))

    def _stated_value(self, text: str) -> list[Any]:
        """A list of one, or of none."""
        with suppress(ValueError, RecursionError):
            bare = text.rpartition(MARKER)[2].strip().strip("`").removeprefix("json")
            return [_DECODER.decode(bare)]
        _, marker, after = text.rpartition(MARKER)
        values = _json_values(after)
        if self.schema.get("type") == "object":  # So a citation such as [1] is no second value.
            values = [value for value in values if isinstance(value, dict)]
        # With no marker, nothing tells the answer from a draft or an example.
        return values[:1] if marker or all(value == values[0] for value in values) else []

    def _misnamed(self, value: Any) -> list[str]:
        """Where every field is optional, an object about something else would be valid."""
        known = self.schema.get("properties")
        if not (isinstance(value, dict) and known) or self.schema.get("additionalProperties"):
            return []
        unknown = [name for name in value if name not in known]
        absent = {_letters(name) for name in known if name not in value}
        return (
            unknown if len(unknown) == len(value) else [n for n in unknown if _letters(n) in absent]
        )

    def _errors(self, value: Any, text: str) -> list[tuple[Sequence[str | int], str]]:
        if misnamed := self._misnamed(value):
            return [((), f"the schema has no field {misnamed[0]!r}")]
        if self._model is None:
            found = islice(self._validator.iter_errors(value), 10 * MOST_ERRORS)
            return [(error.instance_path, error.message) for error in found]
        try:
            self._model.validate_json(text)
        except ValidationError as error:
            return [(own["loc"], own["msg"]) for own in error.errors()]
        return []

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


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
