"""Requests that pass through."""

import json

import openai
import pytest

from tests.server.support import POEM, SUM, user
from tests.server.test_votes import WEATHER
from tests.support.mock_server import Http, Say, by_seed, error, in_turn


def test_a_poem_is_sent_once_and_as_it_came(proxy):
    server = proxy(by_seed("Grey water,\ngrey sky."))
    fields = {"temperature": 1.2, "top_p": 0.9, "seed": 5, "stop": "X", "max_tokens": 50}
    reply = server.ask(POEM, model="another-model", **fields)
    assert server.upstream.bodies == [{"model": "mock", "messages": user(POEM), **fields}]
    assert reply.choices[0].message.content == "Grey water,\ngrey sky."
    assert (reply.coficot["route"], reply.coficot["reason"]) == ("pass", "open_ended")
    assert reply.usage.total_tokens == server.upstream.ledger.total_tokens


def test_a_tool_call_makes_its_round_trip(proxy):
    server = proxy(in_turn(Say(None, tools=(("weather", {"city": "Oslo"}),)), "It is 4 degrees."))
    with server.client.chat.completions.stream(model="m", messages=user(SUM), tools=WEATHER) as s:
        [call] = s.get_final_completion().choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"city": "Oslo"}
    function = {"name": call.function.name, "arguments": call.function.arguments}
    called = {"id": call.id, "type": "function", "function": function}
    messages = [
        *user(SUM),
        {"role": "assistant", "content": None, "tool_calls": [called]},
        {"role": "tool", "tool_call_id": call.id, "content": "4"},
    ]
    reply = server.ask(messages, tools=WEATHER)
    assert (reply.choices[0].message.content, reply.coficot["reason"]) == (
        "It is 4 degrees.",
        "tools",
    )
    assert server.upstream.bodies[1:] == [{"model": "mock", "messages": messages, "tools": WEATHER}]


def test_what_no_vote_can_honour_passes_or_is_refused_by_name(proxy):
    server = proxy()
    assert len(server.ask(n=3).choices) == 3
    streamed = [c for chunk in server.ask(n=3, stream=True) for c in chunk.choices]
    assert [choice.index for choice in streamed if choice.finish_reason] == [0, 1, 2]
    assert server.ask(logprobs=True).choices[0].logprobs.content
    assert server.ask(coficot={"route": "pass"}).coficot["reason"] == "forced"
    assert server.ask(POEM, coficot={"route": "vote"}).coficot["route"] == "vote"
    assert server.upstream.bodies[-1]["messages"] == user(POEM)
    for name, value in {"n": 2, "logprobs": True}.items():
        assert server.post(model="@route=vote", **{name: value}).json()["error"]["param"] == name


def test_an_upstream_that_ignores_a_field_does_not_drop_it(proxy):
    server = proxy(dialect="ollama")
    assert server.post(POEM, n=2).json()["error"]["param"] == "n"
    assert server.ask(POEM, max_completion_tokens=2).usage.completion_tokens == 2


def test_n_is_refused_unpaid_only_once_two_replies_in_a_row_were_short(proxy):
    short = Http(200, {"choices": [{"index": 0, "message": {"content": "Sea."}}]})
    server = proxy(faults=[short, None, short, short])
    assert [server.post(POEM, n=3).status_code for _ in range(5)] == [400, 200, 400, 400, 400]
    assert len(server.upstream.calls) == 4


def test_the_operators_limit_finds_its_name_and_the_callers_is_left_alone(proxy):
    server = proxy(dialect="openai-reasoning", settings={"max_tokens": 3})
    assert server.ask(POEM).usage.completion_tokens == 3
    assert server.post(POEM, max_tokens=5).json()["error"]["param"] == "max_tokens"
    assert [call.status for call in server.upstream.calls] == [400, 200, 400]


def test_budgets_hold_here_too(proxy):
    server = proxy(settings={"budget_tokens": 400})
    server.ask(POEM)
    assert server.post(POEM, max_tokens=400).json()["error"]["code"] == "budget_spent"
    assert server.post(max_tokens=400).json()["error"]["code"] == "budget_spent"
    [body] = server.upstream.bodies
    assert 200 < body["max_tokens"] < 400 - len(POEM)


def test_tokens_that_the_upstream_left_uncounted_are_estimated_and_marked(proxy):
    reply = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "x" * 40}}]}
    answered = proxy(faults=[Http(200, reply)]).ask(POEM)
    assert answered.usage.completion_tokens == 10
    assert answered.coficot["usage_by_role"]["sampling"]["estimated_calls"] == 1


def test_a_stream_that_breaks_off_is_an_error(proxy):
    with pytest.raises(openai.APIError, match="upstream"):
        list(proxy(faults=["cut"]).ask(POEM, stream=True))


@pytest.mark.parametrize("question", [SUM, POEM])
def test_a_budget_leaves_room_for_a_model_that_thinks_long(proxy, question):
    too_high = error(400, "max_tokens is too large. This model supports at most 16384.")
    server = proxy(
        by_seed(Say("The answer is 4.", thinking="hm " * 6000)),
        faults=lambda body: body["max_tokens"] > 16_384 and too_high,
        settings={"budget_tokens": 50_000},
    )
    reply = server.ask(question)
    assert reply.choices[0].message.content == "The answer is 4."
    assert reply.usage.total_tokens == server.upstream.ledger.total_tokens <= 50_000


@pytest.mark.parametrize("question", [SUM, POEM])
def test_a_reply_that_is_all_thinking_has_a_note(proxy, question):
    server = proxy(by_seed(Say(None, thinking="The answer is 4.")))
    assert any("reasoning_content" in note for note in server.ask(question).coficot["notes"])
    assert len(server.upstream.calls) == 1
