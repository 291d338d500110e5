"""What is read: text, thinking, finish reasons, usage, log-probabilities and overflow."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot.backends.remote.chat_response import Sample, split_usage
from coficot.errors import InputError
from coficot.records import FREE, Failure, Token, Usage
from tests.remote.support import ask, ask_once, connect, paid, texts, wave
from tests.support.mock_server import DIALECTS, Dialect, Http, MockServer, Say, by_seed, error

COUNTS = {"prompt_tokens": 9, "completion_tokens": 3}


async def read(choice, usage=COUNTS, **settings):
    """What comes of a reply with this one choice."""
    with MockServer(faults=[Http(200, {"choices": [choice], "usage": usage})]) as server:
        (reply,) = await ask_once(server, wave(), retries=0, **settings)
    return reply


def said(content, **fields):
    return {"message": {"content": content}, "finish_reason": "stop", **fields}


def logprobs(*entries):
    return {"content": [dict(zip(("token", "logprob", "bytes"), e, strict=False)) for e in entries]}


@pytest.mark.parametrize("name", ["vllm", "sglang", "llama-server", "ollama", "openai"])
async def test_thinking_is_counted_and_kept_out_of_the_text(name):
    with MockServer(by_seed(Say("It is so.", thinking="So it is?")), name) as server:
        (reply,) = await ask_once(server, wave())
    assert (reply.text, reply.completion_tokens, reply.thinking_tokens) == ("It is so.", 6, 3)


async def test_thinking_left_in_the_content():
    reply = await read(said("<think>It may be 5.</think>\nIt is 4."))
    assert (reply.text, reply.thinking_tokens) == ("It is 4.", 2)


async def test_thinking_that_used_up_the_limit_leaves_an_empty_truncated_sample():
    with MockServer(by_seed(Say("Four.", "a b c d")), "openai-reasoning") as server:
        (reply,) = await ask_once(server, wave(max_tokens=3))
    assert (reply.text, reply.truncated, reply.thinking_tokens) == ("", True, 3)


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (None, ""),
        (r"\udot{x}\ud800", r"\udot{x}\ud800"),
        ([{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Four."}], "Four."),
        ("Half \ud83d of an emoji, and a whole 😀", "Half \ufffd of an emoji, and a whole 😀"),
    ],
)
async def test_content_that_is_not_plain_text(content, text):
    assert (await read(said(content))).text == text


@pytest.mark.parametrize(
    ("finish", "truncated"),
    [("stop", False), ("tool_calls", False), (None, False), ("length", True), ("repetition", True)],
)
async def test_truncation(finish, truncated):
    assert (await read(said("Four", finish_reason=finish))).truncated is truncated


@pytest.mark.parametrize(("finish", "retry_after"), [("content_filter", None), ("abort", 0)])
async def test_a_filtered_or_aborted_reply_is_paid_for_but_is_no_sample(finish, retry_after):
    failure = await read(said("The answer is 5", finish_reason=finish))
    assert isinstance(failure, Failure)
    assert (failure.retry_after, failure.paid) == (retry_after, Usage(9, 0, 3, calls=1))


async def test_choices_are_matched_by_index():
    reply = Http(200, {"choices": [said("b", index=1), said("a", index=0)], "usage": COUNTS})
    with MockServer(faults=[reply]) as server:
        assert texts(await ask_once(server, wave(2))) == ["a", "b"]


@pytest.mark.parametrize(
    ("extra", "usage"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 8}}, Usage(9, 8, 3, calls=1)),
        ({"completion_tokens_details": {"reasoning_tokens": 2}}, Usage(9, 0, 3, 2, calls=1)),
        ({"prompt_tokens_details": None, "total_tokens": "?"}, Usage(9, 0, 3, calls=1)),
        ({"total_tokens": 20}, Usage(9, 0, 11, calls=1)),
    ],
)
async def test_usage_details(extra, usage):
    assert (await read(said("Four."), {**COUNTS, **extra})).paid == usage


async def test_missing_usage_is_estimated_and_said_to_be():
    with MockServer(by_seed("It is four."), Dialect(usage="none")) as server:
        async with connect(server.url) as generator:
            replies = await ask(generator, wave(2))
    assert paid(replies) == Usage(4, 0, 6, calls=1, estimated_calls=1)
    assert "estimated from length" in replies[0].notes[0] and not generator.notes


@given(
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 500)), min_size=1, max_size=9),
    st.integers(0, 999),
    st.integers(0, 999),
)
def test_the_shares_of_a_call_add_up_to_its_bill(lengths, seen, hidden):
    usage = Usage(50, 10, seen + hidden, hidden, calls=1)
    parts = split_usage(
        usage,
        [Sample(visible_chars=written, thinking_chars=thought) for written, thought in lengths],
    )
    assert sum(parts, FREE) == usage
    assert all(0 <= part.thinking_tokens <= part.completion_tokens for part in parts)


async def test_logprobs_skip_the_thinking_and_line_up_with_the_text():
    with MockServer(by_seed(Say("It is 4.", thinking="Hm, so")), "vllm") as server:
        (reply,) = await ask_once(server, wave(), logprobs=True)
    assert reply.tokens == (Token(2, -0.25), Token(5, -0.25), Token(8, -0.25))


async def test_logprobs_of_split_characters_placeholders_and_an_end_token():
    entries = logprobs(("2", -9999.0), ("", -1.0, [0xC3]), ("", -2.0, [0x97]), ("<eos>", -3.0))
    reply = await read(said("2×", logprobs=entries), logprobs=True)
    assert reply.tokens == (Token(2, -1.0), Token(2, -2.0))


async def test_logprobs_that_never_come_are_noted():
    with MockServer(dialect=Dialect(ignores=("logprobs",))) as server:
        async with connect(server.url, logprobs=True) as generator:
            reply, *_ = await ask(generator, wave())
    assert reply.notes == ("The server gave no log-probabilities, though asked for them.",)


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "This model's maximum context length is 8 tokens. Lower max_tokens."),
        Http(400, {"message": "The input (9 tokens) is longer than the model's context length"}),
        Http(400, {"message": "Requested token count exceeds the model's maximum context length"}),
        Http(400, {"message": "Input length (9 tokens) exceeds the maximum allowed length"}),
        error(400, "Too long.", type="exceed_context_size_error"),
        error(500, "Too long.", type="exceed_context_size_error"),
        error(400, "Too long.", code="context_length_exceeded"),
    ],
    ids=lambda refusal: json.dumps(refusal.body)[-45:],
)
async def test_overflow_is_the_inputs_fault_and_is_not_retried(refusal):
    with MockServer(faults=[refusal]) as server:
        (failure,) = await ask_once(server, wave())
    assert isinstance(failure.error, InputError)
    assert "longer context" in str(failure.error)
    assert len(server.calls) == 1


@pytest.mark.parametrize("turns", [["word " * 150], ["word " * 150, "Hm.", "Go on."]])
async def test_ollamas_silent_truncation_is_caught(turns):
    messages = tuple({"role": "user", "content": turn} for turn in turns)
    with MockServer(dialect=replace(DIALECTS["ollama"], context=100)) as server:
        (failure,) = await ask_once(server, wave(messages=messages))
    assert isinstance(failure.error, InputError)
    assert "OLLAMA_CONTEXT_LENGTH" in str(failure.error)
    assert failure.paid == server.ledger


async def test_a_prompt_that_just_fits_ollama_is_answered_with_a_note():
    messages = ({"role": "user", "content": "word " * 95},)
    with MockServer(dialect=replace(DIALECTS["ollama"], context=100)) as server:
        async with connect(server.url) as generator:
            (reply,) = await ask(generator, wave(messages=messages))
    assert reply.text.endswith("The answer is 4.")
    assert "outgrew Ollama's context of 100" in reply.notes[0]


async def test_ollama_restarted_with_a_larger_context_is_believed():
    messages = ({"role": "user", "content": "word " * 100},)
    with MockServer(dialect=replace(DIALECTS["ollama"], context=100)) as server:
        async with connect(server.url) as generator:
            (before,) = await ask(generator, wave(messages=messages))
            server.dialect = replace(server.dialect, context=1000)
            (after,) = await ask(generator, wave(messages=messages))
    assert isinstance(before, Failure) and after.text.endswith("The answer is 4.")


async def test_ollama_is_also_known_by_its_fingerprint():
    usage = {"prompt_tokens": 4096, "completion_tokens": 1}
    cut = Http(200, {"choices": [said("5")], "usage": usage, "system_fingerprint": "fp_ollama"})
    with MockServer(faults=[cut]) as server:
        (failure,) = await ask_once(server, wave())
    assert "OLLAMA_CONTEXT_LENGTH" in str(failure.error)
