"""A request's `constraint` and `candidates` on a server: as a schema, and as log-probabilities."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from coficot.answers.declared.json_values import dumps, loads
from coficot.backends.remote.chat_response import Logprob
from coficot.records import Constraint, Message, Request

NEGLIGIBLE = 0.005
"""A probability that moves a mean rating too little to matter, whichever rating gets it."""
SCHEMA_NAME = "coficot_answer"
MOST_ALTERNATIVES = 20
"""The largest `top_logprobs` that OpenAI and vLLM allow."""
MOST_STRICT_ENUM_VALUES = 1000

_NEVER_STRICT = {
    *("allOf", "oneOf", "not", "if", "dependentRequired", "dependentSchemas", "patternProperties"),
    *("propertyNames", "prefixItems", "contains", "uniqueItems"),
}
_DECORATION = " \n\t\"'`*"


def response_format(constraint: Constraint, strict: bool = True) -> dict[str, Any] | None:
    """Servers constrain only whole objects, so reasoning and a bare value each get a field."""
    schema = dict(constraint.schema or {"type": "string", "enum": constraint.labels})
    if _is_wrapped(constraint):
        if '"$ref": "#"' in json.dumps(schema):
            return None
        definitions: dict[str, Any] = {
            name: schema.pop(name) for name in ("$defs", "definitions") if name in schema
        }
        fields = {"reasoning": {"type": "string"}} if constraint.after else {}
        fields["answer"] = schema
        schema = {"type": "object", "properties": fields, "required": [*fields], **definitions}
        schema["additionalProperties"] = False
    # Anthropic refuses `strict: false`. A server that is not strict does its best.
    mode = {"strict": True} if strict and may_be_strict(schema) else {}
    return {"type": "json_schema", "json_schema": {"name": SCHEMA_NAME, "schema": schema, **mode}}


def may_be_strict(schema: Mapping[str, Any]) -> bool:
    """OpenAI's rule: at any depth, each value has a type, and each object is closed and whole."""
    waiting: list[Any] = [schema]
    enum_values = 0
    for own in waiting:
        if not isinstance(own, Mapping) or own.keys() & _NEVER_STRICT:
            return False
        types = given if isinstance(given := own.get("type"), list | tuple) else [given]
        try:
            if "object" in types or "properties" in own:
                is_whole = set(own.get("required", ())) == set(own.get("properties", ()))
                if not is_whole or own.get("additionalProperties") is not False:
                    return False
            elif not own.keys() & {"type", "anyOf", "$ref"}:
                return False
            enum_values += len(own.get("enum", ()))
            waiting += [own.get("items")] * ("array" in types) + [*own.get("anyOf", ())]
            for name in ("properties", "$defs", "definitions"):
                waiting += own.get(name, {}).values()
        except (TypeError, AttributeError):  # A caller of the endpoint may send anything.
            return False
    return enum_values <= MOST_STRICT_ENUM_VALUES


def reworded(messages: Sequence[Message], request: Request) -> Sequence[Message]:
    """So that the prompt does not ask for a line that `response_format` forbids."""
    if not (rewording := request.constraint and request.constraint.rewording):
        return messages
    return [
        {**own, "content": rewording[1].join(own["content"].rsplit(rewording[0], 1))}
        if isinstance(own.get("content"), str)
        else own
        for own in messages
    ]


def is_ours(body: Mapping[str, Any]) -> bool:
    """Whether the body's `response_format` stands for a constraint, and is not the caller's."""
    match body.get("response_format"):
        case {"json_schema": {"name": name}}:
            return bool(name == SCHEMA_NAME)
    return False


def unwrapped(text: str, constraint: Constraint) -> str:
    """The reply as the prompt asked for it. A server may have ignored the schema."""
    try:
        reply = loads(text) if _is_wrapped(constraint) else None
    except (ValueError, RecursionError):
        return text
    fields = {"reasoning", "answer"} if constraint.after else {"answer"}
    if not (isinstance(reply, dict) and reply.keys() == fields):
        return text
    value = reply["answer"] if constraint.labels else dumps(reply["answer"])
    lead = f"{reply['reasoning']}\n{constraint.after} " if constraint.after else ""
    return f"{lead}{value}".encode(errors="replace").decode()


def _is_wrapped(constraint: Constraint) -> bool:
    return bool(constraint.after) or (constraint.schema or {}).get("type") != "object"


def candidate_probabilities(
    candidates: Sequence[str], written: Sequence[Logprob]
) -> tuple[float, ...]:
    """From the tokens of one reply, each with the likeliest tokens that could have stood there.

    An alternative that begins several candidates is not followed, so they share it equally. If
    that leaves the winner open, or the mean of some ratings, there are no probabilities.
    """
    folded = [_folded(candidate) for candidate in candidates]
    # Its first token may fit a label although the reply is "Sorry" or "billing or shipping".
    reply = "".join(entry.token for entry in written if not _ends_reply(entry.token))
    line = _folded(reply).partition("\n")[0]
    if not {line.rstrip(_DECORATION), line.rstrip(f"{_DECORATION}.")} & set(folded):
        return ()
    known, shared = [0.0] * len(folded), [0.0] * len(folded)
    at_most = [0.0] * len(folded)
    forks: list[tuple[Sequence[int], float]] = []
    # Some tokenizers split a number into digits. Where one writes 10 whole, 1 does not begin it.
    seen = (a.token for entry in written for a in (entry, *(entry.top_logprobs or ())))
    whole_numbers = any(re.fullmatch(r" ?[0-9]{2,}", token) for token in seen)

    def fitting(start: str, token: str) -> list[int]:
        text = _folded(start + token)
        going_on = [i for i, own in enumerate(folded) if own.startswith(text)]
        if whole_numbers and re.fullmatch(r"-?[0-9]{1,2}", text):
            going_on = [i for i in going_on if not folded[i][len(text) :][:1].isdigit()]
        if going_on and token:
            return going_on
        # A candidate is complete where a token ends the reply or its word.
        return [
            i
            for i, own in enumerate(folded)
            if text.startswith(own) and not text[len(own) : len(own) + 1].isalnum()
            if len(own) >= len(_folded(start))
        ][:1]

    def credit(matches: Sequence[int], mass: float) -> None:
        if len(matches) == 1:
            known[matches[0]] += mass
        elif matches:
            forks.append((matches, mass))
        for index in matches:
            at_most[index] += mass

    start, mass = "", 1.0
    for entry in written:
        token, alternatives = entry.token, [*(entry.top_logprobs or ()), entry]
        chances = {
            a.token: math.exp(min(a.logprob, 0))
            for a in alternatives
            if a.logprob is not None and a.logprob < math.inf
        }
        if token not in chances:
            return ()
        for other, chance in chances.items():
            if other != token and _folded(start + other):
                credit(fitting(start, "" if _ends_reply(other) else other), mass * chance)
        matches = fitting(start, "" if _ends_reply(token) else token)
        start, mass = start + token, mass * chances[token]
        if len(matches) < 2:
            credit(matches, mass)
            break
    else:
        credit(fitting(start, ""), mass)
    best = max(range(len(known)), key=known.__getitem__)
    if any(most > known[best] for index, most in enumerate(at_most) if index != best):
        return ()
    is_scale = all(re.fullmatch(r"-?[0-9]+", own) for own in folded)
    for begun, mass in forks:
        if not (meant := _by_neighbours(begun, known) if is_scale and mass > NEGLIGIBLE else begun):
            return ()
        for index in meant:
            shared[index] += mass / len(meant)
    return tuple(map(sum, zip(known, shared, strict=True))) if known[best] else ()


def _by_neighbours(ratings: Sequence[int], known: Sequence[float]) -> list[int]:
    """Which of two ratings is meant: beside a likely 2 it is 1, and beside a likely 9 it is 10."""
    near = {i: sum(known[max(i - 1, 0) : i + 2]) for i in ratings}
    likeliest = max(near, key=near.__getitem__)
    is_clear = len(near) == 2 and near[likeliest] > 20 * min(near.values())
    return [likeliest] * is_clear


def _ends_reply(token: str) -> bool:
    """Servers show the end token as nothing, or by its name."""
    return not token or (token.startswith("<") and token.endswith(">") and len(token) > 3)


def _folded(text: str) -> str:
    return text.lstrip(_DECORATION).casefold().replace("_", " ")
