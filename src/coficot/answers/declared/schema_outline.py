"""A JSON Schema as a model should meet it. Shown the schema itself, a small model copies its
keywords into the answer."""

import json
from collections.abc import Mapping
from typing import Any

_DEFINITIONS = ("$defs", "definitions")
_UNIONS = ("anyOf", "oneOf")
_UNSAID = {"title", "type", "required", "$schema", "$id", "$comment", *_DEFINITIONS}


def outline(schema: Mapping[str, Any]) -> str:
    """Like `{"name": string, "age"?: integer (minimum: 0)}`, then a line for each definition."""
    named = {name: own for part in _DEFINITIONS for name, own in schema.get(part, {}).items()}
    return "\n".join([_shape(schema), *(f"{name} = {_shape(own)}" for name, own in named.items())])


def closed(schema: Any) -> Any:
    """The schema for constrained output: it allows no field that it does not name."""
    if not isinstance(schema, dict) or "allOf" in schema:
        return schema
    own, fields = dict(schema), schema.get("properties")
    for part in ("properties", *_DEFINITIONS):
        if isinstance(schema.get(part), dict):
            own[part] = {name: closed(inner) for name, inner in schema[part].items()}
    if "items" in schema:
        own["items"] = closed(schema["items"])
    if not fields:
        return own | {union: [*map(closed, own[union])] for union in _UNIONS if union in own}
    may_have_more = schema.keys() & {"patternProperties", "$ref", "if", *_UNIONS}
    if not may_have_more and fields.keys() >= set(schema.get("required", ())):
        own.setdefault("additionalProperties", False)
    return own


def _shape(schema: Any) -> str:
    if not isinstance(schema, Mapping):
        return "any" if schema is True else _json(schema)
    rest = {name: value for name, value in schema.items() if name not in _UNSAID}
    types = schema.get("type", "any")
    types = types if isinstance(types, list) else [types]
    union = next((name for name in _UNIONS if name in rest), None)
    if "enum" in rest or "const" in rest:
        choices = [*map(_json, rest.pop("enum") if "enum" in rest else [rest.pop("const")])]
    elif "$ref" in rest:
        choices = [rest.pop("$ref").rpartition("/")[2]]
    elif "properties" in rest:
        needed = schema.get("required", ())
        fields = (
            f"{_json(name)}{'?' * (name not in needed)}: {_shape(own)}"
            for name, own in rest.pop("properties").items()
        )
        choices = [f"{{{', '.join(fields)}}}", *(["null"] * ("null" in types))]
    elif "items" in rest and "prefixItems" not in rest:
        choices = [f"[{_shape(rest.pop('items'))}, ...]", *(["null"] * ("null" in types))]
    else:
        choices = [*map(_shape, rest.pop(union))] if union else types
        rest |= {"required": schema["required"]} if "required" in schema else {}
    if rest.get("additionalProperties") is False:
        del rest["additionalProperties"]
    remarks = [str(rest.pop("description"))] if "description" in rest else []
    remarks += [f"{name}: {_json(value)}" for name, value in rest.items() if value is not None]
    return " | ".join(choices) + (f" ({'; '.join(remarks)})" if remarks else "")


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
