"""The settings that declare the answer's type, as people write them in Python, flags and files."""

import csv
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum, EnumType
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args, get_origin

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from coficot.answers.declared import AnswerType, Labels, Scale, Schema, SeveralLabels
from coficot.config import SettingsGroup

TYPES = ("labels", "scale", "schema")
LONGEST_DESCRIPTION = 10_000
_KEYWORDS = {
    *("type", "properties", "required", "items", "prefixItems", "enum", "const", "$ref"),
    *("anyOf", "oneOf", "allOf", "not", "if", "patternProperties", "additionalProperties"),
}


def _split(text: Any) -> Any:
    """As a line of CSV, in which a name with a comma is quoted, or as a JSON list."""
    if not isinstance(text, str):
        return text
    with suppress(ValueError, RecursionError):
        if isinstance(listed := json.loads(text), list):
            return listed
    try:
        lines = list(csv.reader(text.splitlines(), skipinitialspace=True, strict=True))
    except csv.Error:
        raise ValueError('write a name with a comma or a quote as "a, b" or "a ""b"""') from None
    return [part.strip() for parts in lines for part in parts if part.strip()]


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]

with warnings.catch_warnings():
    # Pydantic's models have an obsolete method of this name.
    warnings.filterwarnings("ignore", 'Field name "schema"')

    class AnswerSettings(SettingsGroup):
        labels: Annotated[Any, WithJsonSchema({"type": "list"})] = None
        """The answer is one of these: `a,b,"c, d"`, a list, a mapping from each to its description,
        or in Python an `Enum` or a `Literal`."""
        multi_label: bool = False
        """The answer is a list of all the `labels` that apply."""
        scale: tuple[float, float] | None = None
        """The answer is a rating between these two, as `1:5` or a pair. The result is the mean."""
        schema: Annotated[Any, WithJsonSchema({"type": "object"})] = None
        """The answer is JSON that fits this: a JSON Schema or its file, or a Pydantic model, which
        can be named as `file.py:name` or `module:name`."""
        vote_on: Names = ()
        """The fields that must settle, as dotted paths. Unset: all but the reasoning."""
        evidence: bool = False
        """Find the words of the text that support each field, and accept no value without them."""
        passages: bool | None = None
        """Read an object's text in passages, the nearest to each field first, with `evidence`.
        Unset: if it outgrows the model's context, or with `evidence` has over 6,000 characters."""
        most_read: float | None = Field(default=None, gt=0, le=1)
        """The share of a text that is read in passages before missing fields are left in doubt.
        Unset: 0.15 with `evidence`, and otherwise 1."""
        direct: bool = False
        """Ask for the bare value, with no reasoning."""
        direct_first: bool = False
        """Ask for the bare value, and then for reasoning only if that is in doubt."""
        swap: Names = ()
        """For `coficot run`: the two columns whose replies are judged, in both orders."""

        @field_validator("labels")
        @classmethod
        def _by_text(cls, labels: Any) -> dict[str, Any] | None:
            if labels is None:
                return None
            if isinstance(labels, str) and labels.lstrip().startswith('{"'):
                labels = json.loads(labels)
            listed = get_args(labels) if get_origin(labels) is Literal else _split(labels)
            if not isinstance(listed, Iterable) or isinstance(listed, bytes):
                raise ValueError("it should be a list, an Enum, or text such as a,b,c")
            # A set's order would change the prompt from one process to the next.
            listed = sorted(listed, key=str) if isinstance(listed, set | frozenset) else listed
            if isinstance(listed, Mapping) and not isinstance(listed, EnumType):
                return {_label_text(label): _described(label, listed[label]) for label in listed}
            return {_label_text(label): label for label in listed}

        @field_validator("scale", mode="before")
        @classmethod
        def _ends(cls, scale: Any) -> Any:
            if isinstance(scale, range):
                return scale.start, scale.stop - 1
            return (
                re.split(r":|\.\.|,| to |(?<=\d)-", scale, maxsplit=1)
                if isinstance(scale, str)
                else scale
            )

        @field_validator("schema")
        @classmethod
        def _parsed(cls, schema: Any) -> Any:
            """A file or code has been loaded before this, where the caller may name one."""
            if not isinstance(schema, str):
                return schema
            try:
                return json.loads(schema)
            except (ValueError, RecursionError):
                raise ValueError("it should be a JSON Schema") from None

        @model_validator(mode="after")
        def _fit_together(self) -> Self:
            if len(given := [name for name in TYPES if getattr(self, name) is not None]) > 1:
                raise ValueError(f"an answer has one type, so give `{given[0]}` or `{given[1]}`")
            if self.multi_label and self.labels is None:
                raise ValueError("`multi_label` needs `labels`")
            if self.scale and not 1e-6 <= self.scale[1] - self.scale[0] <= 1e12:
                raise ValueError("a `scale` goes from its lower end to its higher, as in 1:5")
            if len(self.swap) not in (0, 2) or len(set(self.swap)) < len(self.swap):
                raise ValueError("`swap` names two different columns")
            if isinstance(self.declared, Schema):
                _check_schema(self.declared.schema, self.vote_on)
            return self

        @cached_property
        def declared(self) -> AnswerType | None:
            if self.labels is not None:
                values = {
                    text: own.value if isinstance(own, _Described) else own
                    for text, own in self.labels.items()
                }
                return (SeveralLabels if self.multi_label else Labels)(values, self.meanings)
            if self.scale:
                return Scale(*self.scale)
            return self.schema if isinstance(self.schema, Schema | None) else Schema(self.schema)

        @cached_property
        def meanings(self) -> dict[str, str]:
            """The descriptions of the labels that have one."""
            labels = (self.labels or {}).items()
            return {n: own.meaning for n, own in labels if isinstance(own, _Described)}

        @cached_property
        def shown(self) -> dict[str, Any]:
            """What is set, as JSON values."""
            shown = self.model_dump(
                mode="json", exclude={"labels", "schema"}, exclude_defaults=True
            )
            if self.labels is not None:
                described = {label: self.meanings.get(label, "") for label in self.labels}
                shown["labels"] = described if self.meanings else list(self.labels)
            if isinstance(self.declared, Schema):
                shown["schema"] = self.declared.schema
            return shown


def _check_schema(schema: Mapping[str, Any], vote_on: Iterable[str]) -> None:
    if schema and not schema.keys() & _KEYWORDS:
        raise ValueError(
            'the `schema` would accept anything; write it as {"type": "object", "properties": ...}'
        )
    known = schema.get("properties")
    for path in vote_on:
        if known and path not in known and path.partition(".")[0] not in known:
            raise ValueError(f"`vote_on` names {path!r:.60}, which is no field of the schema")


class _Described(NamedTuple):
    value: Any
    meaning: str


def _described(label: Any, meaning: Any) -> Any:
    if not isinstance(meaning, str | None) or len(meaning or "") > LONGEST_DESCRIPTION:
        raise ValueError(
            f"the description of {label!r:.60} should be text of at most "
            f"{LONGEST_DESCRIPTION:,} characters"
        )
    return _Described(label, text) if (text := " ".join((meaning or "").split())) else label


def _label_text(label: Any) -> str:
    if isinstance(label, Enum):
        label = label.value if isinstance(label.value, str) else label.name
    if not isinstance(label, str | int | float) or not (text := " ".join(str(label).split())):
        raise ValueError("each label should be some text or a number")
    return text.lower() if isinstance(label, bool) else text
