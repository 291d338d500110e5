"""Find a chain's final answer, and give equal answers one key. See docs/answers.md."""

from coficot.answers.gold import matches
from coficot.answers.json_answers import json_key
from coficot.answers.kind_guessing import infer_kind
from coficot.answers.languages import ENGLISH, language_of
from coficot.answers.reader import AnswerReader
from coficot.answers.sympy_process import keep_spare_worker, stop_worker, timeout_excluding_loading
from coficot.answers.thinking import thoughts, visible

__all__ = [
    "ENGLISH",
    "AnswerReader",
    "infer_kind",
    "json_key",
    "keep_spare_worker",
    "language_of",
    "matches",
    "stop_worker",
    "thoughts",
    "timeout_excluding_loading",
    "visible",
]
