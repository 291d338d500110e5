"""Requests that are voted on, through the real SDK."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from coficot.records import Trace, text_of
from tests.server.support import POEM, SUM, user
from tests.support.mock_server import Say, by_seed, in_turn

VOTE_OF_5 = {"strategy": "vote", "k": 5}
WEATHER = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


def test_an_easy_question_costs_a_few_calls_even_where_n_is_ignored(proxy):
    server = proxy(dialect="ollama")
    reply = server.ask()
    ChatCompletion.model_validate(reply.to_dict(), strict=True)
    assert reply.choices[0].message.content == "2 + 2 = 4.\nThe answer is 4."
    assert (reply.model, reply.choices[0].finish_reason) == ("mock", "stop")
    facts = reply.coficot
    assert (facts["route"], facts["answer"], facts["label"]) == ("vote", "4", "easy")
    assert 2 <= len(server.upstream.calls) == facts["usage_by_role"]["sampling"]["calls"] <= 4
    assert "trace" not in facts


def test_the_reply_is_the_winning_chain_and_equal_numbers_vote_together(proxy):
    answers = ["900", "900", "1,000", "1000", "1000.0"]
    server = proxy(in_turn(*(f"The answer is {answer}." for answer in answers)))
    reply = server.ask(coficot={**VOTE_OF_5, "trace": True})
    assert reply.choices[0].message.content == "The answer is 1,000."
    trace = Trace.from_json(json.dumps(reply.coficot["trace"]))
    assert [len(vote.chains) for vote in trace.votes] == [3, 2]


def test_with_no_answer_at_all_a_chain_still_comes_back(proxy):
    reply = proxy().ask(max_tokens=2, coficot=VOTE_OF_5)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("2 +", "length")
    assert reply.coficot["answer"] is None


def test_the_conversation_and_its_sampling_fields_reach_the_model(proxy):
    server = proxy()
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "system", "content": "Speak like a pirate."},
        *user("Hello."),
        {"role": "assistant", "content": "Ahoy."},
        *user([image, {"type": "text", "text": SUM}]),
    ]
    fields = {"temperature": 0.3, "top_p": 0.5, "stop": ["END"], "presence_penalty": 1}
    reply = server.ask(messages, max_completion_tokens=300, extra={"top_k": 7}, **fields)
    assert reply.coficot["route"] == "vote"
    expected = {**fields, "messages": messages, "max_tokens": 300, "top_k": 7}
    assert expected.items() <= server.upstream.bodies[0].items()


def test_a_seed_repeats_the_samples_and_no_seed_does_not(proxy):
    server = proxy()
    for seed in (7, 7, 8, None, None):
        server.ask(seed=seed)
    seeds = [body["seed"] for body in server.upstream.bodies]
    assert seeds[0] == seeds[1] and len(set(seeds)) == 4


def test_temperature_zero_pays_for_one_sample_unless_an_option_replaces_it(proxy):
    server = proxy()
    assert server.ask(temperature=0).coficot["reason"] == "temperature_zero"
    assert server.ask(temperature=0, model="mock@route=vote").coficot["samples"] == 1
    assert server.ask(temperature=0, model="mock@temperature=0.7").coficot["samples"] > 1
    assert [body["temperature"] for body in server.upstream.bodies] == [0, 0, 0.7]


def test_a_field_that_the_upstream_refuses_is_refused_by_name(proxy):
    server = proxy(dialect="openai-reasoning")
    for _ in range(2):
        with pytest.raises(openai.BadRequestError) as refused:
            server.ask(top_p=0.5)
        assert refused.value.param == "top_p"
    assert server.ask().coficot["answer"] == "4"


def test_only_a_bare_question_is_asked_for_steps(proxy):
    server = proxy(in_turn(*["negative", "Positive", "positive"], "positive."))
    question = "Reply with only the label, positive or negative: I gave it 5 stars in 2020."
    reply = server.ask(question, coficot=VOTE_OF_5)
    assert reply.choices[0].message.content == "Positive"
    server.ask(coficot=VOTE_OF_5)
    fixed, free = (text_of(body["messages"][-1]) for body in server.upstream.bodies)
    assert fixed == question
    assert free.startswith(SUM) and "Step 1" in free


def test_a_forced_vote_picks_the_commonest_tool_call(proxy):
    def call(**arguments):
        return Say(None, tools=(("weather", arguments),))

    replies = [
        call(city="Rome"),
        "Which city?",
        call(city="Oslo", days=1),
        call(days=1.0, city="Oslo"),
    ]
    server = proxy(by_seed(*replies))
    fields = {"model": "mock@route=vote@strategy=vote@k=4", "tools": WEATHER}
    with server.client.chat.completions.stream(messages=user("Weather?"), **fields) as stream:
        streamed = stream.get_final_completion()
    for reply in (server.ask("Weather?", **fields), streamed):
        [choice] = reply.choices
        [called] = choice.message.tool_calls
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
        assert json.loads(called.function.arguments) == {"city": "Oslo", "days": 1}


@pytest.mark.parametrize("question", [SUM, POEM])
@pytest.mark.parametrize("include_usage", [True, False])
def test_a_stream_ends_with_the_totals(proxy, question, include_usage):
    server = proxy()
    chunks = list(
        server.ask(question, stream=True, stream_options={"include_usage": include_usage})
    )
    for chunk in chunks:
        ChatCompletionChunk.model_validate(chunk.to_dict(), strict=True)
    choices = [choice for chunk in chunks for choice in chunk.choices]
    assert "".join(c.delta.content or "" for c in choices) == "2 + 2 = 4.\nThe answer is 4."
    assert [c.finish_reason for c in choices if c.finish_reason] == ["stop"]
    assert len(choices) == len(chunks) - include_usage
    assert [chunk.usage.total_tokens for chunk in chunks if chunk.usage] == [
        server.upstream.ledger.total_tokens
    ]
    assert chunks[-1].coficot["route"] == ("vote" if question == SUM else "pass")


def test_a_crowd_gets_its_own_replies_and_usage_equals_the_ledger(proxy):
    def reply(body, seed):
        number = text_of(body["messages"][0]).split()[2]
        return f"Step 1: Add.\nThe answer is {number if seed % 4 else 0}.\nRequest {number}."

    server = proxy(reply, latency=0.01)
    kinds = [
        ("What is {} + 0?", "adaptive"),
        ("What is {} + 0?", "paper"),
        ("Write about {}", "cot"),
    ]

    def ask(number):
        question, strategy = kinds[number % 3]
        return server.ask(question.format(number), coficot={"strategy": strategy, "k": 5})

    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(ask, range(1, 25)))
    for number, answered in enumerate(replies, 1):
        assert answered.choices[0].message.content.endswith(f"Request {number}.")
    ledger = server.upstream.ledger
    assert sum(r.usage.prompt_tokens for r in replies) == ledger.prompt_tokens
    assert sum(r.usage.completion_tokens for r in replies) == ledger.completion_tokens
    assert server.metric("coficot_tokens_total") == ledger.total_tokens
    assert server.metric("coficot_upstream_calls_total") == ledger.calls
    assert server.metric("coficot_tokens_total", role="outcome_scoring") > 0
