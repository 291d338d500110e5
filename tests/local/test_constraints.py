"""Schemas, labels, tools and candidates. The tiny model is random, so only the engine can obey."""

import json
from dataclasses import replace
from functools import reduce

import pytest
import torch

from coficot.backends.base import Identity
from coficot.backends.cache import request_keys
from coficot.backends.local import LocalGenerator, LocalSettings
from coficot.errors import InputError
from coficot.records import TOOL_CALLS, Completion, Constraint
from tests.local.models import SMALL_MODEL, answers, ask, byte_tokenizer, plain_model

BOOKING = {
    "type": "object",
    "properties": {
        "city": {"$ref": "#/$defs/city"},
        "nights": {"type": "integer", "minimum": 1, "maximum": 30},
    },
    "required": ["city", "nights"],
    "additionalProperties": False,
    "$defs": {"city": {"enum": ["Oslo", "Zürich"]}},
}
LABELS = ("card", "card_lost", 'say "hi"\\', "größe")


def is_booking(text):
    value = json.loads(text)
    return value["city"] in ("Oslo", "Zürich") and 1 <= value["nights"] <= 30 and len(value) == 2


def wave(count=8, constraint=None, max_tokens=90, **extra):
    requests = (ask("Where?", seed, max_tokens=max_tokens, extra=extra) for seed in range(count))
    return [replace(request, constraint=constraint) for request in requests]


def tool(name, parameters=None):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def json_schema(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


@pytest.mark.parametrize("asked", [{"constraint": Constraint(BOOKING)}, json_schema(BOOKING)])
async def test_every_reply_follows_the_schema(generator, asked):
    replies = await answers(generator(), wave(**asked))
    assert all(is_booking(reply.text) and not reply.truncated for reply in replies)
    assert len({reply.text for reply in replies}) > 1


async def test_a_pattern_that_cannot_be_enforced_leaves_the_rest_of_the_schema(generator):
    schema = {"type": "string", "pattern": r"\bab\b", "maxLength": 4}
    replies = await answers(generator(), wave(60, Constraint(schema)))
    assert all(len(json.loads(reply.text)) <= 4 for reply in replies)


async def test_every_reply_is_a_label_and_has_the_models_own_logprobs(generator):
    replies = await answers(generator(), wave(60, Constraint(labels=LABELS)))
    assert {reply.text for reply in replies} <= set(LABELS)
    assert len({reply.text for reply in replies}) > 1
    assert not any(reply.truncated for reply in replies)
    assert all(token.logprob < -1 for reply in replies for token in reply.tokens)


async def test_a_reply_that_the_limit_cuts_is_truncated_even_if_it_is_a_label(generator):
    [reply] = await answers(generator(), wave(1, Constraint(labels=LABELS[:2]), max_tokens=4))
    assert (reply.text, reply.truncated) == ("card", True)


async def test_a_constraint_changes_no_other_reply(generator):
    [alone] = await answers(generator(), wave(1))
    *_, beside = await answers(generator(), [*wave(3, Constraint(BOOKING)), *wave(1)])
    assert beside.text == alone.text


async def test_reasoning_that_never_gets_to_its_answer_is_brought_there(generator):
    constraint = Constraint(BOOKING, after="Answer: ")
    free = await answers(generator(), wave(max_tokens=200))
    replies = await answers(generator(), wave(8, constraint, max_tokens=200))
    assert {reply.truncated for reply in free} == {True, False}
    for reply, unconstrained in zip(replies, free, strict=True):
        reasoning, _, value = reply.text.partition("\nAnswer:")
        assert unconstrained.text.startswith(reasoning.rstrip("\N{REPLACEMENT CHARACTER}"))
        assert is_booking(value) and not reply.truncated


@pytest.mark.parametrize(("after", "text"), [("France is", "France is"), ("is Pa", "is Pa")])
async def test_the_grammar_starts_where_the_marker_ends_even_inside_a_token(after, text):
    model = LocalGenerator(SMALL_MODEL, LocalSettings(device="cpu"))
    request = ask("What is the capital of France?", temperature=0, max_tokens=30)
    constraint = Constraint(labels=("dua", "lermo"), after=after)
    [reply] = await answers(model, [replace(request, constraint=constraint)])
    reasoning, found, label = reply.text.partition(text)
    assert reasoning.startswith("The capital of") and "Paris" not in reasoning and found
    assert label.strip() in constraint.labels


@pytest.mark.parametrize(
    ("choice", "names"), [("required", {"book", "stop"}), (tool("book"), {"book"})]
)
async def test_a_forced_tool_is_called(generator, choice, names):
    requests = wave(24, tools=[tool("book", BOOKING), tool("stop")], tool_choice=choice)
    called = set()
    for reply in await answers(generator(), requests):
        [call] = json.loads(reply.text.removeprefix(TOOL_CALLS))["tool_calls"]
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        assert is_booking(arguments) if name == "book" else arguments == "{}"
        called.add(name)
    assert called == names


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"constraint": Constraint()}, "either a schema, or labels"),
        ({"constraint": Constraint(labels=("a", ""))}, "not empty"),
        ({"constraint": Constraint(labels=("a" * 2**20,))}, "shorten them"),
        ({"constraint": Constraint(labels=("caf\udce9",))}, "UTF-8"),
        (json_schema({"type": "array", "uniqueItems": True}), "uniqueItems"),
        ({"constraint": Constraint({"type": "integer", "minimum": 2, "maximum": 1})}, "minimum"),
        ({"constraint": Constraint({"$ref": "#/$defs/absent"})}, "absent"),
        ({"constraint": Constraint({"const": float("nan")})}, "not plain JSON"),
        ({"constraint": Constraint(reduce(lambda s, _: {"items": s}, range(500), {}))}, "simplify"),
        (json_schema(None), "has no schema"),
        ({"response_format": {"type": "xml"}}, "`response_format.type`"),
        ({"tools": [tool("a")]}, "only when a call is forced"),
        ({"tools": [tool("a")], "tool_choice": tool("b")}, "not in `tools`"),
        ({"tools": [{"type": "web"}], "tool_choice": "required"}, "`tools.0.type`"),
        ({"chat_template_kwargs": {"chat_template": "x"}}, "`chat_template_kwargs.chat_template`"),
    ],
)
async def test_what_cannot_be_followed_fails_alone(generator, asked, words):
    bad, good = await answers(generator(), [*wave(1, **asked), ask("Why?")])
    assert isinstance(bad.error, InputError) and words in str(bad.error)
    assert "\n" not in str(bad.error)
    assert isinstance(good, Completion)


def chance(folder, request, start):
    """That the untouched model's reply starts with this text."""
    tokenizer = byte_tokenizer()
    prompt = tokenizer.apply_chat_template(
        list(request.messages), add_generation_prompt=True, return_dict=False
    )
    reply = tokenizer.encode(start)
    logits = plain_model(folder)(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
    return float(logits.log_softmax(-1)[range(len(reply)), reply].sum().exp())


@pytest.mark.parametrize("kind", ["llama", "lfm2"])
async def test_candidates_are_followed_until_they_part(generator, tiny, kind, monkeypatch):
    monkeypatch.setattr("coficot.backends.local.candidates.NEGLIGIBLE", 0)
    starts = {"ab": "ab<|end|>", "abc": "abc", "ax1": "ax", "zebra": "z"}
    request = replace(ask("Which?"), candidates=(*starts, "zebra"))
    [reply] = await answers(generator(kind), [request])
    expected = [chance(tiny(kind), request, start) for start in (*starts.values(), "z")]
    assert reply.probabilities == pytest.approx(expected, rel=1e-3, abs=0)
    assert (reply.text, reply.completion_tokens, reply.paid.calls) == ("", 2, 1)


async def test_candidates_share_their_prompt_and_negligible_ones_are_not_read(generator, passes):
    unlikely = ("a" * 40 + "1", "a" * 40 + "2")
    [reply] = await answers(generator(), [replace(ask("Which?"), candidates=(*unlikely, "b"))])
    assert sum(map(sum, passes)) == reply.prompt_tokens + reply.completion_tokens
    assert 0 < reply.completion_tokens < 4
    assert 0 < reply.probabilities[0] == reply.probabilities[1] < 1e-3 * sum(reply.probabilities)


def test_a_constraint_or_candidates_give_a_reply_another_key():
    reordered = BOOKING | {"properties": dict(reversed(BOOKING["properties"].items()))}
    constraints = [
        None,
        Constraint(BOOKING),
        Constraint(BOOKING, after="A:"),
        Constraint(reordered),
    ]
    requests = [
        replace(ask("Why?"), constraint=c) for c in (*constraints, Constraint(labels=LABELS))
    ]
    requests += [replace(ask("Why?"), candidates=LABELS), ask("Why?", choices=LABELS)]
    assert len(set(request_keys(Identity("any"), requests))) == len(requests)
