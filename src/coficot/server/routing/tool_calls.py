"""Samples that call tools, and when two of them agree."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from coficot.answers import json_key
from coficot.records import TOOL_CALLS, Answer, Chain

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


def commonest_of_several_calls(chains: Sequence[Chain]) -> Chain | None:
    """If most chains call tools more than once, one that made the commonest calls."""
    keys = {}
    for chain in chains:
        message = tool_message(chain.text)
        if message and len(message["tool_calls"]) > 1 and (calls := extract_tool_calls(chain.text)):
            keys[chain] = calls.key
    counts = Counter(keys.values())
    return max(keys, key=lambda c: counts[keys[c]]) if 2 * len(keys) > len(chains) else None


def tool_message(text: str) -> dict[str, Any] | None:
    if not text.startswith(TOOL_CALLS):
        return None
    return {"role": "assistant", **json.loads(text.removeprefix(TOOL_CALLS))}
