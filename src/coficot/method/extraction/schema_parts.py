"""Asking for some fields of an object, and for the words that show a choice."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from coficot.answers.declared.json_values import Shape, loads
from coficot.answers.declared.schema import Schema
from coficot.answers.thinking import visible
from coficot.records import Chain, Constraint

Path = tuple[str, ...]
"""A field's name after its parents', of which the first, the root's, is empty."""

QUOTES = "_quotes"
DEEPEST_QUOTE = 4


class QuotingSchema(Schema):
    """A name, number or date can be looked for in the text. For `true` or a label, the model must
    say where to look. The quotes are no part of the value, and a reply may lack them."""

    closing = ""
    """For some fields alone, the description comes after the text. A small model then has it in
    mind, and askings about one text share a prefix."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        assert self.constraint and self.constraint.schema is not None
        if '"format": "date' in json.dumps(self.schema):
            self.description += "\nWrite a date as YYYY-MM-DD, with the year first."
        paths, enforced = [*_choices("", self.shape)], self.constraint.schema
        if not paths or "properties" not in enforced:
            return
        shown = ", ".join(f"{json.dumps(path)}: string | null" for path in paths)
        self.description += (
            f'\nEnd the object with "{QUOTES}": {{{shown}}}, and copy into it the few words of the '
            "text that show each of these fields."
        )
        quotes = {
            "type": "object",
            "properties": {path: {"type": ["string", "null"]} for path in paths},
            "required": paths,
            "additionalProperties": False,
        }
        properties = {**enforced["properties"], QUOTES: quotes}
        required = [*enforced.get("required", ()), QUOTES]
        self.constraint = Constraint({**enforced, "properties": properties, "required": required})

    def quote(self, chain: Chain, path: Path, value: Any) -> str | None:
        """What a chain quotes for a field, if it gives the field this value."""
        if QUOTES not in chain.text or value_at(path, chain) != value:
            return None
        with suppress(LookupError, TypeError):
            quote = self._stated_value(visible(chain.text))[0][QUOTES][".".join(path[1:])]
            return quote if isinstance(quote, str) else None
        return None

    def _fitted(self, value: Any) -> Any:
        if isinstance(value, dict):
            value = {name: own for name, own in value.items() if name != QUOTES}
        return super()._fitted(value)


def value_at(path: Path, chain: Chain) -> Any:
    value = chain.answer and loads(chain.answer.text)
    for name in path[1:]:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def field_names(schema: Schema) -> list[str]:
    """Those that can be asked for apart; else the empty name, which stands for the whole value."""
    refers_inward = re.search(r'"\$ref": "#(?!/\$defs/|/definitions/)', json.dumps(schema.schema))
    is_divisible = schema.schema.get("properties") and not refers_inward
    return [*schema.schema["properties"]] if is_divisible else [""]


def part_of(schema: Schema, names: Sequence[str] | None) -> QuotingSchema:
    """Any of the named fields may be null or empty, since the text that is shown may lack it."""
    if names is None or names == [""]:
        return QuotingSchema(schema.source)
    fields = {name: schema.schema["properties"][name] for name in names}
    for name, own in fields.items():
        if (types := schema.shape.fields[name].types) == {"array"}:
            # Offered null for a list, a small model mostly takes it.
            fields[name] = {key: rule for key, rule in own.items() if key != "minItems"}
        elif not types & {"null", "any"}:
            fields[name] = {"anyOf": [own, {"type": "null"}]}
    shared = {name: own for name, own in schema.schema.items() if name in ("$defs", "definitions")}
    shared = shared if '"$ref"' in json.dumps(fields) else {}
    required = [name for name in names if name in schema.schema.get("required", ())]
    part = QuotingSchema({"type": "object", "properties": fields, "required": required, **shared})
    part.closing, part.description = f"\n\n{part.description}", ""
    return part


def _choices(path: str, shape: Shape, depth: int = 0) -> Iterator[str]:
    if path and any(own.choices or "boolean" in own.types for own in (shape, shape.inner)):
        yield path
    for name, own in shape.fields.items() if depth < DEEPEST_QUOTE else ():
        yield from _choices(f"{path}.{name}" if path else name, own, depth + 1)
