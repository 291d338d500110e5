"""Streamed calls, and the races that cancel them."""

import json
from dataclasses import replace

import pytest

from coficot import Paid, Solver
from coficot.records import Failure
from tests.remote.support import ask_once, wave
from tests.support.mock_server import Http, MockServer, Say, error, in_turn

QUESTION = "What is 2 + 2?"
SHORT, LONG = "Add " * 20 + "up. The answer is 4.", "Hmm " * 5000 + "The answer is 5."


def streamed(count=1):
    return [replace(request, streamed=True) for request in wave(count)]


def events(*chunks):
    lines = tuple(f"data: {c if isinstance(c, str) else json.dumps(c)}\n\n" for c in chunks)
    return Http(200, lines, {"content-type": "text/event-stream"})


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


@pytest.mark.parametrize("dialect", ["plain", "vllm", "llama-server", "ollama", "openai"])
@pytest.mark.parametrize(
    "say",
    [
        Say("Two\u2028and two. The answer is 4."),
        Say("The answer is 4.", thinking="Let me add."),
        Say("word " * 100),
        Say(None, tools=(("add", {"a": 2}), ("add", {"a": 3}))),
    ],
)
async def test_a_streamed_reply_is_the_unstreamed_one(dialect, say):
    with MockServer(lambda body, seed: say, dialect) as server:
        (whole,), (pieces,) = await ask_once(server, wave()), await ask_once(server, streamed())
    assert [body.get("stream") for body in server.bodies] == [None, True]
    assert replace(pieces, request=whole.request) == whole


async def test_a_tool_call_and_log_probabilities_are_put_together_from_their_parts():
    first = {"index": 0, "id": "c1", "function": {"name": "add", "arguments": '{"a"'}}
    rest = {"index": 0, "function": {"arguments": ": 2}"}}
    call = events(delta(tool_calls=[first]), delta("tool_calls", tool_calls=[rest]))
    words = [delta(content="It"), delta("stop", content=" is")]
    for chunk in words:
        (choice,) = chunk["choices"]
        choice["logprobs"] = {"content": [{"token": choice["delta"]["content"], "logprob": -1}]}
    with MockServer(faults=[call, events(*words)]) as server:
        (called,), (said,) = await ask_once(server, streamed()), await ask_once(server, streamed())
    assert json.loads(called.text.partition(" ")[2])["tool_calls"] == [
        {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a": 2}'}}
    ]
    assert [token.end for token in said.tokens] == [2, 5]


@pytest.mark.parametrize(
    "fault",
    [
        "cut",
        events(delta(content="The answer is 5")),
        events(delta(content="The answer is 5"), {"error": {"message": "Overloaded."}}, "[DONE]"),
        events(delta(content="The answer is 5"), "<html>"),
        events(delta(content=5), "[DONE]"),
    ],
)
async def test_a_stream_that_breaks_off_casts_no_vote(fault):
    with MockServer(faults=[fault]) as server:
        (reply,) = await ask_once(server, streamed(), retries=0)
    assert isinstance(reply, Failure) and reply.paid.unconfirmed_calls == 1


@pytest.mark.parametrize("refused", ["stream", "stream_options"])
async def test_a_server_that_refuses_a_field_of_streaming_is_asked_without_it(refused):
    def refuse(body):
        return refused in body and error(400, f"Unsupported parameter: {refused}.", param=refused)

    with MockServer(faults=refuse) as server:
        replies = await ask_once(server, streamed(3))
    assert all(reply.text.endswith("4.") for reply in replies)
    assert server.bodies[-1].get("stream") == (refused != "stream" or None)


@pytest.mark.parametrize(("dialect", "unconfirmed"), [("vllm", 0), ("openai", 2)])
def test_a_race_ends_with_its_first_agreeing_chains_and_bills_what_the_rest_wrote(
    dialect, unconfirmed
):
    heard = []
    replies = in_turn(LONG, SHORT, LONG, SHORT, SHORT)
    with MockServer(replies, dialect, between_chunks=0.005) as server:
        solver = Solver(base_url=server.url, spare=2, max_tokens=6000)
        trace = solver.solve(QUESTION, listener=heard.append)
    usage, ended = trace.usage, sum(chain.tokens for chain in trace.chains)
    assert (trace.answer, trace.stop, len(trace.chains)) == ("4", "settled", 3)
    assert all(body["stream"] and "n" not in body for body in server.bodies)
    assert (usage.calls, usage.estimated_calls, usage.unconfirmed_calls) == (5, 2, unconfirmed)
    assert ended < usage.completion_tokens < ended + 5000
    assert trace.charged.completion_tokens == usage.completion_tokens
    assert len([event for event in heard if isinstance(event, Paid)]) == 5
    if unconfirmed:  # A host may write them to their end.
        assert usage.total_tokens + usage.unconfirmed_tokens >= server.ledger.total_tokens


@pytest.mark.parametrize(
    ("settings", "replies"),
    [
        ({"schema": {"type": "object"}}, (LONG, LONG, '{"sum": 4}')),
        ({"check": lambda value, row: value == 4}, (LONG, "The answer is 3.", SHORT)),
    ],
)
def test_a_race_with_a_schema_or_a_check_does_not_wait_for_its_long_chains(settings, replies):
    with MockServer(in_turn(*replies), "vllm", between_chunks=0.005) as server:
        trace = Solver(base_url=server.url, spare=2, **settings).solve(QUESTION)
    assert "4" in trace.answer and all(chain.tokens < 100 for chain in trace.chains)


def test_a_race_keeps_to_its_budget():
    with MockServer(lambda body, seed: f"The answer is {seed}.") as server:
        trace = Solver(base_url=server.url, spare=2, budget_calls=7).solve(QUESTION)
    assert (trace.stop, len(server.calls), len(trace.chains)) == ("budget", 7, 7)


def test_a_race_goes_on_past_calls_that_fail():
    with MockServer(faults=[None, error(500), error(500), error(500)]) as server:
        trace = Solver(base_url=server.url, spare=1, retries=0).solve(QUESTION)
    assert (trace.answer, trace.stop) == ("4", "settled")


@pytest.mark.parametrize("strategy", ["vote", "esc", "doubling"])
def test_strategies_that_are_defined_by_their_waves_do_not_race(strategy):
    with MockServer() as server:
        Solver(base_url=server.url, spare=2, k=6, strategy=strategy).solve(QUESTION)
    assert not any("stream" in body for body in server.bodies)


@pytest.mark.parametrize("spare", [0, 2])
@pytest.mark.parametrize(
    "say",
    [
        Say("The answer is 4.", thinking="The answer is 5? No."),
        Say("<think>\nThe answer is 5? No.\n</think>\n\nThe answer is 4."),
    ],
)
def test_thinking_is_kept_beside_the_chain_and_gives_no_answer(say, spare):
    with MockServer(lambda body, seed: say) as server:
        best = Solver(base_url=server.url, spare=spare).solve(QUESTION).best
    assert (best.thinking, best.text) == ("The answer is 5? No.", "The answer is 4.")
