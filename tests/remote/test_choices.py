"""Exactly the chains asked for, each with its own seed, whatever a server makes of `n`."""

import asyncio
from dataclasses import replace

import pytest

from coficot.backends.remote import quirks
from coficot.records import Failure
from tests.remote.support import ask, ask_once, connect, own_texts, paid, say_seed, texts, wave
from tests.support.mock_server import DIALECTS, Dialect, Http, MockServer, error

SERVERS = {
    **DIALECTS,
    "refuses past 3": Dialect(most_n=3),
    "caps at 3 in silence": Dialect(most_n=3, over_n="cap"),
    "ignores n": Dialect(ignores=("n",)),
}


def sizes(server):
    return [body.get("n", 1) for body in server.bodies]


@pytest.mark.parametrize("name", SERVERS)
async def test_each_request_gets_the_sample_of_its_own_seed_and_is_paid_for_once(name):
    requests = wave(10)
    with MockServer(say_seed, SERVERS[name]) as server:
        replies = await ask_once(server, requests, retries=0)
    assert texts(replies) == own_texts(requests)
    assert sorted(seed for call in server.calls for seed in call.seeds) == [*range(100, 110)]
    assert paid(replies) == server.ledger


@pytest.mark.parametrize("name", ["vllm", "sglang", "openai"])
async def test_a_wave_is_one_call_whose_prompt_is_billed_once(name):
    with MockServer(say_seed, name) as server:
        replies = await ask_once(server, wave(40))
    assert sizes(server) == [40]
    assert paid(replies).prompt_tokens == 5
    assert {reply.prompt_tokens for reply in replies} == {5}


async def test_a_wave_past_128_is_split_without_a_refusal():
    with MockServer(say_seed, "sglang") as server:
        await ask_once(server, wave(130))
    assert sorted(sizes(server)) == [2, 128]


@pytest.mark.parametrize("name", ["ollama", "llama-server"])
async def test_n_is_never_sent_where_it_is_ignored_or_miscounted(name):
    with MockServer(say_seed, name) as server:
        await ask_once(server, wave(3))
    assert ["n" in body for body in server.bodies] == [False] * 3


async def test_greedy_samples_go_one_by_one_as_vllm_demands():
    with MockServer(say_seed, "vllm") as server:
        await ask_once(server, wave(3, temperature=0))
    assert [call.status for call in server.calls] == [200] * 3


async def test_only_like_requests_with_consecutive_seeds_share_a_call():
    requests = wave(2, seed=1) + wave(2, seed=9) + wave(1, seed=11, temperature=0.3)
    with MockServer(say_seed, "vllm") as server:
        assert texts(await ask_once(server, requests)) == own_texts(requests)
    assert sorted(call.seeds for call in server.calls) == [(1, 2), (9, 10), (11,)]


@pytest.mark.parametrize(
    ("refusal", "then"),
    [
        (error(400, "Invalid 'n': expected a value <= 3, but got 8 instead.", param="n"), 3),
        (error(400, "n_cmpl cannot be greater than the number of slots, please increase -np"), 4),
        (error(500, "Only one completion choice is allowed"), 1),
        (error(400, "Unknown parameter: 'n'.", param="n"), 1),
        (error(400, "'n' : number must be at most 1"), 1),
    ],
)
async def test_the_limit_is_read_from_the_refusal(refusal, then):
    requests = wave(8)
    with MockServer(say_seed, faults=[refusal]) as server:
        assert texts(await ask_once(server, requests, retries=0)) == own_texts(requests)
    assert max(sizes(server)[1:]) == then


async def waves_of(size, count, server):
    async with connect(server.url) as generator:
        for index in range(count):
            requests = wave(size, seed=size * index)
            assert texts(await ask(generator, requests)) == own_texts(requests)


async def test_one_short_reply_does_not_switch_n_off():
    short = Http(200, {"choices": [{"message": {"content": "Seed 0."}}]})
    with MockServer(say_seed, "vllm", faults=[short]) as server:
        await waves_of(8, 3, server)
    assert sizes(server) == [8, 7, 8, 8]


@pytest.mark.parametrize(("name", "most"), [("ignores n", 1), ("caps at 3 in silence", 3)])
async def test_a_server_that_always_gives_fewer_is_found_out_in_its_first_wave(name, most):
    with MockServer(say_seed, SERVERS[name]) as server:
        await waves_of(8, 5, server)
    assert [size for size in sizes(server) if size > most] == [8, 8 - most]


async def test_a_limit_on_n_is_rechecked_ever_more_rarely(monkeypatch):
    monkeypatch.setattr(quirks, "FIRST_RECHECK_CALLS", 4)
    with MockServer(say_seed, SERVERS["ignores n"]) as server:
        await waves_of(2, 18, server)
    rechecks = [body["seed"] // 2 for body in server.bodies if "n" in body]
    assert rechecks == [0, 1, 4, 9]


async def test_n_comes_back_after_a_refusal_that_was_a_one_off(monkeypatch):
    monkeypatch.setattr(quirks, "FIRST_RECHECK_CALLS", 4)
    refusal = error(400, "'n' is not supported with this response_format.", param="n")
    with MockServer(say_seed, "vllm", faults=[refusal]) as server:
        await waves_of(4, 3, server)
    assert sizes(server) == [4, 1, 1, 1, 1, 4, 4]


async def test_a_crowd_of_questions_meets_each_refusal_once(monkeypatch):
    monkeypatch.setattr("coficot.backends.remote.quirks.CANARY_SECONDS", 60)
    with MockServer(say_seed, "openai-reasoning") as server:
        async with connect(server.url) as generator:
            waves = [wave(3, seed=10 * index, top_p=0.9) for index in range(8)]
            results = await asyncio.gather(*(ask(generator, requests) for requests in waves))
    assert [*map(texts, results)] == [*map(own_texts, waves)]
    # One each for max_tokens, n, temperature and top_p.
    assert sum(call.status == 400 for call in server.calls) == 4
    assert server.lookups == ["/v1/models"]


async def test_llama_server_behind_a_gateway_is_found_out_by_its_counts():
    hidden = replace(DIALECTS["llama-server"], owner="gateway")
    with MockServer(say_seed, hidden) as server:
        async with connect(server.url) as generator:
            first, second = await ask(generator, wave(3)), await ask(generator, wave(3))
    assert (paid(first).completion_tokens, paid(first).estimated_calls) == (2 + 3 + 3, 1)
    assert (paid(second).completion_tokens, paid(second).estimated_calls) == (6, 0)
    assert sizes(server) == [3, 1, 1, 1]


async def test_unwrapped_it_makes_one_call_for_a_request_and_no_more():
    with MockServer(say_seed, Dialect(ignores=("n",))) as server:
        async with connect(server.url) as generator:
            replies = [reply async for reply in generator.generate(wave(3))]
    assert len(server.calls) == 1
    assert [isinstance(reply, Failure) and reply.adapted for reply in replies] == [
        False,
        True,
        True,
    ]


def test_one_generator_serves_successive_event_loops():
    async def use(generator):
        try:
            return texts(await ask(generator, wave()))
        finally:
            await generator.aclose()

    async def make(url):
        async with connect(url) as generator:
            return generator

    with MockServer(say_seed) as server:
        generator = asyncio.run(make(server.url))
        assert [asyncio.run(use(generator)) for _ in range(2)] == [["Seed 100."]] * 2
