"""Answer types that the caller declares: labels, a scale, a schema or code. See docs/types.md."""

from coficot.answers.declared.base import MARKER, AnswerType, DeclaredReader
from coficot.answers.declared.code import Code, Sql
from coficot.answers.declared.labels import Labels, SeveralLabels
from coficot.answers.declared.scale import Scale
from coficot.answers.declared.schema import Schema, requested_schema

__all__ = [
    "MARKER",
    "AnswerType",
    "Code",
    "DeclaredReader",
    "Labels",
    "Scale",
    "Schema",
    "SeveralLabels",
    "Sql",
    "requested_schema",
]
