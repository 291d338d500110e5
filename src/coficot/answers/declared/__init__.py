"""Answer types that the caller declares: labels, a scale or a schema. See docs/types.md."""

from coficot.answers.declared.base import MARKER, AnswerType, DeclaredReader
from coficot.answers.declared.labels import Labels, SeveralLabels
from coficot.answers.declared.scale import Scale
from coficot.answers.declared.schema import Schema, requested_schema

__all__ = [
    "MARKER",
    "AnswerType",
    "DeclaredReader",
    "Labels",
    "Scale",
    "Schema",
    "SeveralLabels",
    "requested_schema",
]
