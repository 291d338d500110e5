"""The further fields of a Chat Completions request that the embedded model takes."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, StrictBool, TypeAdapter, ValidationError

from coficot.backends.local.grammar import call_start, constraint_grammar, schema_text, tool_grammar
from coficot.backends.local.settings import REQUEST_FIELDS
from coficot.errors import InputError
from coficot.records import TOOL_CALLS, Constraint, Request

T = TypeVar("T")

_USE_A_SERVER = "or use a server through `base_url`."


class _TemplateOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")
    enable_thinking: StrictBool | None = None


class _ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: dict[str, Any] = {}


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(BaseModel):
    type: Literal["function"]
    function: _Function


@dataclass(frozen=True, slots=True)
class ReplyForm:
    """What a request asks of its reply, beyond how to sample it."""

    thinking: bool | None = None
    grammar: str | None = None
    after: str = ""
    """The grammar holds only after this text."""
    instruction: str = ""
    """For the prompt: a grammar hides from the model what its fields mean."""
    tools: tuple[str, ...] = ()
    """The reply is a call of one of these."""


def reply_form(request: Request, thinking: bool | None = None) -> ReplyForm:
    """`thinking` is the setting, which the request may override."""
    extra = request.sampling.extra
    if unknown := [f"`{name}`" for name in extra if name not in REQUEST_FIELDS]:
        raise InputError(
            f"The embedded model does not support {', '.join(unknown)}; leave that out "
            f"{_USE_A_SERVER}"
        )
    asked = _read(extra, "chat_template_kwargs", _TemplateOptions, {}).enable_thinking
    thinking = thinking if asked is None else asked
    if constraint := request.constraint:
        # The method validates each reply, so a keyword such as `uniqueItems` can be left to it.
        grammar = constraint_grammar(constraint, thinking, lenient=True)
        return ReplyForm(thinking, grammar, constraint.after.strip())
    if functions := _forced_functions(extra):
        shown = "\n".join(schema_text(f.model_dump(exclude_none=True)) for f in functions)
        nothing = {"type": "object", "additionalProperties": False}
        parameters = {f.name: {"type": "object", **(f.parameters or nothing)} for f in functions}
        instruction = f"Reply with a call of one of these functions, as JSON:\n{shown}"
        grammar = tool_grammar(parameters, thinking)
        return ReplyForm(thinking, grammar, "", instruction, tuple(parameters))
    wanted = _read(extra, "response_format", _ResponseFormat, {})
    if wanted.type == "text":
        return ReplyForm(thinking)
    schema = (
        wanted.json_schema.get("schema") if wanted.type == "json_schema" else {"type": "object"}
    )
    if not isinstance(schema, dict):
        raise InputError("`response_format` has no schema; put one in `json_schema.schema`.")
    instruction = f"Reply with JSON that follows this schema:\n{schema_text(schema)}"
    return ReplyForm(thinking, constraint_grammar(Constraint(schema), thinking), "", instruction)


def _forced_functions(extra: Mapping[str, Any]) -> list[_Function]:
    functions = [tool.function for tool in _read(extra, "tools", list[_Tool], [])]
    choice = extra.get("tool_choice") or "auto"
    if choice == "none" or (choice == "auto" and not functions):
        return []
    if choice == "auto":
        raise InputError(
            "The embedded model takes `tools` only when a call is forced; set `tool_choice` to "
            f"`required` or to a function, {_USE_A_SERVER}"
        )
    if choice != "required":
        name = _read(extra, "tool_choice", _Tool, {}).function.name
        functions = [function for function in functions if function.name == name]
    if not functions:
        raise InputError("`tool_choice` asks for a function that is not in `tools`; add it there.")
    return functions


def _read(extra: Mapping[str, Any], name: str, kind: type[T], default: object) -> T:
    try:
        return TypeAdapter(kind).validate_python(extra.get(name) or default)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, (name, *first["loc"])))
        raise InputError(
            f"The embedded model cannot use `{place}` ({first['msg']}); change it {_USE_A_SERVER}"
        ) from error


def as_tool_call(text: str, form: ReplyForm, request: Request, whole: bool) -> str:
    """In the form that a server's tool call has here. One cut off before its arguments is empty."""
    name = next((name for name in form.tools if text.startswith(call_start(name))), None)
    if name is None:
        return ""
    arguments = text[len(call_start(name)) : -1 if whole else None]
    digest = hashlib.sha256(ascii((request.messages, request.seed)).encode()).hexdigest()
    function = {"name": name, "arguments": arguments}
    call = {"id": f"call_{digest[:24]}", "type": "function", "function": function}
    return TOOL_CALLS + json.dumps({"content": None, "tool_calls": [call]})
