"""The answer's type, where a request's own fields give it: a schema, a choice or a forced tool."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from coficot.answers.declared import requested_schema
from coficot.server.protocols.adapter import Json

OUTPUT_TOOLS = ("final_result", "final_answer", "json_tool_call")
"""Frameworks ask for typed output by a tool of such a name, and not all of them force it."""

_CLOSED_TYPES = ("number", "integer", "boolean")


@dataclass(frozen=True)
class ClientFormat:
    reason: str
    settings: Json
    """The settings that declare the same type."""
    tool: str | None = None
    """The reply is a call of this function."""

    @property
    def has_closed_field(self) -> bool:
        """Whether samples can agree on some part, whatever the prompt. Any text may be a poem."""
        return "labels" in self.settings or _has_closed_field(self.settings["schema"])


def client_format(fields: Mapping[str, Any]) -> ClientFormat | None:
    """Raises an `InputError` for a schema that cannot be used."""
    if (tools := fields.get("tools")) and fields.get("tool_choice") != "none":
        names = [tool.get("function", {}).get("name") for tool in tools]
        choice = fields.get("tool_choice")
        if len(names) == 1 and names[0] in OUTPUT_TOOLS and choice in (None, "auto"):
            fields = {**fields, "tool_choice": "required"}
        if not (schema := requested_schema(fields)):
            return None
        name = choice.get("function", {}).get("name") if isinstance(choice, dict) else names[0]
        return ClientFormat("forced_tool", {"schema": schema.schema}, name)
    if schema := requested_schema(fields):
        return ClientFormat(fields["response_format"]["type"], {"schema": schema.schema})
    match fields:
        case {"guided_choice": list(labels)} | {"structured_outputs": {"choice": list(labels)}}:
            return ClientFormat("guided_output", {"labels": labels})
        case (
            {"guided_json": given}
            | {"json_schema": given}
            | {"structured_outputs": {"json": given}}
        ):
            with suppress(ValueError, RecursionError):
                given = json.loads(given) if isinstance(given, str) else given
            if isinstance(given, dict):
                return ClientFormat("guided_output", {"schema": given})
    return None


def _has_closed_field(schema: Any) -> bool:
    if isinstance(schema, list):
        return any(map(_has_closed_field, schema))
    if not isinstance(schema, dict):
        return False
    types = schema.get("type")
    is_closed = any(
        kind in _CLOSED_TYPES for kind in (types if isinstance(types, list) else [types])
    )
    return (
        is_closed or isinstance(schema.get("enum"), list) or _has_closed_field([*schema.values()])
    )
