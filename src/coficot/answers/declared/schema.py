"""An object, or any other JSON value, that a JSON Schema or a Pydantic model accepts."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from coficot.answers import gold
from coficot.answers.declared.base import MARKER, AnswerType
from coficot.answers.declared.field_votes import graded_fields, whole_key
from coficot.answers.declared.json_values import Misnamed, Shape, dumps, loads, values_in
from coficot.answers.declared.schema_outline import closed, outline
from coficot.answers.json_answers import MAX_NESTING
from coficot.answers.reader import LONGEST_REPLY
from coficot.answers.retraction import RETRACTION, takes_back
from coficot.answers.thinking import masked, visible
from coficot.errors import InputError
from coficot.records import TOOL_CALLS, Answer, CheckResult, Constraint

LARGEST_SCHEMA = 1 << 20
MOST_ERRORS = 10

_OPENS_WITH_OBJECT = re.compile(r"[\s*`]*(?:json\s*)?\{")
_NO_RESULT = re.compile(
    r"(?i)\A[^{\[]*?(?:\b(?:can(?:no|')t|could ?n[o']t|unable to)\b[^{\[]*\b(?:would|will|expected)"
    r"|\b(?:example|template|placeholder|(?:would|will|might|should) look)\b[^.{\[]*+[{\[])"
)
"""Before a value that only shows what a reply would have been."""


class _WithDecimals(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "decimal"}


class Schema(AnswerType):
    kind = "object"
    form = "the JSON"

    def __init__(self, source: Any) -> None:
        """`source` is a JSON Schema, or a type that Pydantic can validate."""
        self.source, self._model = source, None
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
        marked = self._model and self._model.json_schema(schema_generator=_WithDecimals)
        self.shape = Shape.of(marked or self.schema, marked or self.schema)
        self.description = f"The answer is JSON of this shape:\n{outline(self.schema)}"
        self.constraint = Constraint(closed(self.schema))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    def parse(self, bare: str) -> Answer | None:
        try:
            return self.of(loads(bare))
        except (ValueError, RecursionError):
            return None

    def find(self, reply: str, finished: bool) -> Answer | None:
        if reply.startswith(TOOL_CALLS):
            return self.parse(_arguments(reply))
        if whole := self.parse(reply):
            return whole
        if not finished:
            return None
        return next(map(self.of, self._stated_value(visible(reply))), None)

    def is_shown_by(self, answers: Sequence[str]) -> bool:
        """They do for an object of plain texts, if each has all its fields."""
        fields = self.shape.fields
        # The outline has every description and rule in brackets.
        is_plain = "(" not in self.description and all(
            own.types <= {"string", "null"} and not own.choices for own in fields.values()
        )
        given = [*map(loads, answers)] if is_plain else []
        return len(given) > 1 and all(isinstance(o, dict) and {*o} == {*fields} for o in given)

    def objection(self, reply: str) -> CheckResult | None:
        """The validators' own messages, each after the place that it is about."""
        if len(reply) > LONGEST_REPLY or reply.startswith(TOOL_CALLS):
            return None
        for value in self._stated_value(visible(reply)):
            with suppress(ValueError, RecursionError):
                (text := dumps(value)).encode()
                errors = self._errors(value)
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
        """An object may leave fields out, and those are not graded. Nor is reasoning."""
        try:
            if _depth(given := self._fitted(loads(bare))) > MAX_NESTING:
                return None
        except (ValueError, RecursionError):
            return None
        valid = self.of(given)
        if not (valid or (isinstance(given, dict) and given)):
            return None
        value = self.loaded(valid.text) if valid else given
        stated = value
        if isinstance(given, dict) and isinstance(value, dict):  # A default is nobody's answer.
            stated = {name: own for name, own in value.items() if name in given}
        fields = [*graded_fields(stated, vote_on)] or [((), whole_key(value))]
        return Answer(dumps(value), gold.with_fields(fields))

    def grade(self, shown: str, gold_key: str) -> bool:
        return gold.matches(whole_key(self.loaded(shown)), gold_key)

    def loaded(self, text: str) -> Any:
        """An answer's text as JSON values, with its sets and decimals marked."""
        with suppress(Misnamed):  # A Pydantic model may write other names than it reads.
            return self.shape.fitted(loads(text))
        return loads(text)

    def of(self, value: Any) -> Answer | None:
        """`None` unless it is valid."""
        try:
            if _depth(value) > MAX_NESTING:
                return None
            (text := dumps(value := self._fitted(value))).encode()
            if self._model:
                value = self.loaded(text := self._normalised(self._model, text))
            elif not self._validator.is_valid(json.loads(text)):
                return None
        except (ValueError, RecursionError):
            return None
        return Answer(text, whole_key(value))

    def _fitted(self, value: Any) -> Any:
        if value == {} and self.shape.fields:
            raise Misnamed("it has no field of the schema; write null for one that has no value")
        return self.shape.fitted(value)

    def _stated_value(self, text: str) -> list[Any]:
        """A list of one, or of none."""
        before, marker, _ = masked(text.replace("```", "   ")).rpartition(MARKER)
        after = text[len(before + marker) :]
        # An earlier answer that nothing takes back makes this one another question's.
        earlier = text[len(before) - len(before.rpartition(MARKER)[2]) : len(before)]
        if _OPENS_WITH_OBJECT.match(earlier) and not takes_back(masked(earlier)):
            both = [values_in(own)[:1] for own in (earlier, after)]
            if all(both) and both[0][0][0] != both[1][0][0] and not before.endswith("Final "):
                return []
        with suppress(ValueError, RecursionError):
            return [loads(after.strip().strip("`").removeprefix("json"))]
        found = values_in(after)
        if self.shape.types == {"object"}:  # So a citation such as [1] is no second value.
            found = [own for own in found if isinstance(own[0], dict)]
        if not found or RETRACTION.search(masked(after), found[0][2] - 1):
            return []
        (value, _, end), others = found[0], [own for own in found if own[0] != found[0][0]]
        # With no marker, nothing tells the answer from a draft or an example.
        has_rival = others and not (
            marker and after[end : others[0][1]].strip(", \r\n") not in ("", "or", "and")
        )
        return [] if has_rival or (not marker and _NO_RESULT.match(after)) else [value]

    def _errors(self, value: Any) -> list[tuple[Sequence[str | int], str]]:
        try:
            text = dumps(self._fitted(value))
            if self._model is None:
                found = islice(self._validator.iter_errors(json.loads(text)), 10 * MOST_ERRORS)
                return [(error.instance_path, error.message) for error in found]
            self._model.validate_json(text)
        except Misnamed as error:
            return [((), str(error))]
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
