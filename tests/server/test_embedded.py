"""From the real SDK through to SmolLM2-135M in the server's own process."""

from typing import Literal

import openai
import pytest
from pydantic import BaseModel

from tests.local.models import SMALL_MODEL
from tests.server.support import serving, user
from tests.server.test_votes import WEATHER


@pytest.fixture(scope="module")
def server():
    with serving(model=SMALL_MODEL, device="cpu") as running:
        yield running


def test_it_votes(server):
    question = "What is the capital of France? Answer with one word."
    options = {"strategy": "vote", "k": 3}
    reply = server.ask(question, temperature=0.2, seed=1, max_tokens=12, coficot=options)
    assert (reply.model, reply.coficot["route"], reply.coficot["samples"]) == (
        SMALL_MODEL,
        "vote",
        3,
    )
    assert "Paris" in reply.choices[0].message.content and "Paris" in reply.coficot["answer"]
    assert 3 < reply.usage.completion_tokens <= 36


def test_it_passes_with_the_callers_fields(server):
    fields = {"temperature": 0, "stop": ".", "n": 2, "user": "u", "presence_penalty": 0}
    chunks = list(server.ask("What is the capital of France?", stream=True, **fields))
    said = [
        (c.index, c.delta.content) for chunk in chunks for c in chunk.choices if c.delta.content
    ]
    assert said == [(index, "The capital of France is Paris") for index in (0, 1)]
    assert chunks[-1].coficot["route"] == "pass"


@pytest.mark.parametrize("route", ["vote", "pass"])
def test_it_refuses_by_name_what_it_cannot_do(server, route):
    image = user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])
    for name, fields in {
        "image_url": {"question": image},
        "tools": {"tools": WEATHER},
        "presence_penalty": {"presence_penalty": 1},
    }.items():
        with pytest.raises(openai.BadRequestError, match=name):
            server.ask(coficot={"route": route}, **fields)


class Capital(BaseModel):
    city: Literal["Paris", "Rome"]


@pytest.mark.parametrize("route", ["vote", "pass"])
@pytest.mark.parametrize("way", ["schema", "tool"])
def test_it_follows_a_schema_or_calls_a_forced_tool(server, route, way):
    schema = Capital.model_json_schema() | {"additionalProperties": False}
    tool = {"type": "function", "function": {"name": "capital", "parameters": schema}}
    fields = {
        "schema": {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}},
        "tool": {"tools": [tool], "tool_choice": tool},
    }[way]
    options = {"route": route, "strategy": "vote", "k": 2}
    reply = server.ask("What is the capital of France?", seed=1, coficot=options, **fields)
    [choice] = reply.choices
    assert choice.finish_reason == ("tool_calls" if way == "tool" else "stop")
    text = choice.message.content or choice.message.tool_calls[0].function.arguments
    assert Capital.model_validate_json(text).city == "Paris"


def test_it_returns_log_probabilities(server):
    reply = server.ask("What is the capital of France?", temperature=0, stop=".", logprobs=True)
    tokens = reply.choices[0].logprobs.content
    assert [token.token for token in tokens] == [
        "The",
        " capital",
        " of",
        " France",
        " is",
        " Paris",
    ]
    assert all(-2 < token.logprob < 0 for token in tokens)


def test_a_prompt_that_is_too_long_has_openais_code(server):
    with pytest.raises(openai.BadRequestError) as refused:
        server.ask("word " * 10_000)
    assert refused.value.code == "context_length_exceeded"
