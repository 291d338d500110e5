"""Samples that call tools, and when two of them agree."""

import json
from typing import Any

from coficot.answers import json_key
from coficot.records import TOOL_CALLS, Answer

NO_CALL = Answer("no tool call", "none")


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
