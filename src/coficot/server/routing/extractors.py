"""Answer extractors for JSON and tool calls, which decide when two such replies agree."""

import json
from dataclasses import dataclass
from typing import Any

from coficot.answers import json_key
from coficot.records import TOOL_CALLS, Answer

PROSE_FIELDS = {
    "reasoning",
    "explanation",
    "rationale",
    "justification",
    "steps",
    "thoughts",
    "thought",
}
"""Top-level fields of free prose. No two samples share them, so nothing would ever agree."""
MOST_WORDS = 12
"""A longer text is prose too, whatever its field is called."""
NO_CALL = Answer("no tool call", "none")


@dataclass(frozen=True)
class JsonExtractor:
    field: str | None = None

    def __call__(self, text: str) -> Answer | None:
        answer = json_key(text, self.field)
        if answer is None or self.field or not answer.key.startswith("{"):
            return answer
        # Keep numbers as the canonical key wrote them, since floats would lose digits.
        fields = json.loads(answer.key, parse_int=_as_written, parse_float=_as_written)
        kept = {name: value for name, value in fields.items() if not _is_prose(name, value)}
        return Answer(answer.text, json.dumps(kept or fields))


def extract_tool_calls(text: str) -> Answer | None:
    """The calls' names and arguments, in any order. All replies in prose vote for no call."""
    message = tool_message(text)
    if message is None:
        return NO_CALL
    calls = []
    for call in message["tool_calls"]:
        function = call.get("function")
        arguments = isinstance(function, dict) and json_key(str(function.get("arguments") or "{}"))
        if not arguments:
            return None
        calls.append(f"{function.get('name')}({arguments.key})")
    return Answer(", ".join(calls), ", ".join(sorted(calls)))


def tool_message(text: str) -> dict[str, Any] | None:
    if not text.startswith(TOOL_CALLS):
        return None
    return {"role": "assistant", **json.loads(text.removeprefix(TOOL_CALLS))}


def _is_prose(name: str, value: object) -> bool:
    is_long = isinstance(value, str) and len(value.split(maxsplit=MOST_WORDS)) > MOST_WORDS
    return is_long or name.lower() in PROSE_FIELDS


def _as_written(number: str) -> dict[str, str]:
    return {"": number}
