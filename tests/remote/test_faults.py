"""Retries, the concurrency limit, and a bill that matches the server's."""

import asyncio
import random
import socket
import time
from contextlib import aclosing
from dataclasses import replace
from email.utils import formatdate

import pytest

from coficot.backends.remote.errors import HttpError
from coficot.backends.remote.settings import CHAT_PATH
from coficot.errors import BackendError
from coficot.records import Completion, Failure
from tests.remote.support import ask, ask_once, connect, own_texts, paid, say_seed, texts, wave
from tests.support.mock_server import Http, MockServer, Say, error, in_turn

LIMITED = error(429, "Slow down.", {"retry-after-ms": "1"}, code="rate_limit_exceeded")
BODY = {"messages": [{"role": "user", "content": "Hi."}]}


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


@pytest.mark.parametrize("dialect", ["vllm", "ollama", "openai-reasoning"])
async def test_usage_equals_the_ledger_in_a_storm(dialect):
    storm = [LIMITED, error(500), "drop", "cut", None, None] * 5
    random.Random(0).shuffle(storm)
    waves = [wave(4, seed=10 * index) for index in range(12)]
    with MockServer(say_seed, dialect, faults=storm) as server:
        async with connect(server.url, retries=30, concurrency=4) as generator:
            results = await asyncio.gather(*(ask(generator, requests) for requests in waves))
    assert [*map(texts, results)] == [*map(own_texts, waves)]
    lost = sum(call.status is None for call in server.calls)
    assert lost >= 8
    assert paid(reply for replies in results for reply in replies) == replace(
        server.ledger, calls=server.ledger.calls + lost, unconfirmed_calls=lost
    )


async def test_a_call_that_times_out_is_unconfirmed_and_is_tried_again():
    with MockServer(say_seed, "vllm", faults=["hang"]) as server:
        replies = await ask_once(server, wave(3), model="mock", timeout=2)
    assert texts(replies) == own_texts(wave(3))
    assert paid(replies) == replace(server.ledger, calls=2, unconfirmed_calls=1)


async def test_only_the_aborted_choice_is_bought_again():
    with MockServer(in_turn("a", Say("cut off", finish="abort"), "c", "b"), "vllm") as server:
        replies = await ask_once(server, wave(3))
    assert texts(replies) == ["a", "b", "c"]
    assert [call.seeds for call in server.calls] == [(100, 101, 102), (101,)]
    assert paid(replies) == server.ledger


@pytest.mark.parametrize(
    "fault",
    [
        *map(error, (408, 409, 500, 503)),
        error(429, code="slow_down"),
        Http(502, "<html>Bad Gateway</html>"),
        Http(200, "<html>Sign in</html>"),
        Http(200, {"error": {"message": "Upstream failed."}}),
        "drop",
        "cut",
    ],
    ids=repr,
)
async def test_transient_faults_are_retried_a_bounded_number_of_times(fault):
    with MockServer(dialect="vllm", faults=lambda body: fault) as server:
        failures = await ask_once(server, wave(2), retries=2)
    assert len(server.calls) == 3
    for failure in failures:
        assert isinstance(failure.error, BackendError)
        assert str(failure.error).startswith(f"The server at {server.url} ")


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (error(401), "OPENAI_API_KEY"),
        (error(403), "OPENAI_API_KEY"),
        (error(404, "The model `x` does not exist."), "Check --model"),
        (error(400), "Change the setting"),
        (error(402), "quota is spent"),
        (error(429, type="insufficient_quota"), "quota is spent"),
        (error(429, code="credit_balance_exhausted"), "quota is spent"),
        (error(429, code="organization_spend_limit_exceeded"), "quota is spent"),
        (error(429, code="project_spend_limit_exceeded"), "quota is spent"),
        (error(429, code="organization_usage_limit_exceeded"), "quota is spent"),
        (error(429, headers={"retry-after": "3600"}), "try again later"),
    ],
)
async def test_what_a_retry_cannot_cure_fails_at_once_with_its_fix(fault, advice):
    with MockServer(faults=[fault]) as server:
        (failure,) = await ask_once(server, wave())
    assert (len(server.calls), failure.error.status) == (1, fault.status)
    assert advice in str(failure.error)


async def test_retry_after_holds_back_every_caller():
    with MockServer(dialect="vllm", faults=[error(429, headers={"retry-after": "0.3"})]) as server:
        async with connect(server.url, concurrency=1) as generator:
            await asyncio.gather(ask(generator, wave()), ask(generator, wave(seed=5)))
    first, *later = (call.at for call in server.calls)
    assert len(later) == 2
    assert min(later) - first >= 0.3


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": formatdate(1060, usegmt=True)}, 60),
        *(({"retry-after": junk}, 0) for junk in ("soon", "-3", "nan", "")),
    ],
)
def test_retry_after_in_each_of_its_forms(headers, seconds, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000)
    assert HttpError.from_reply(429, "", headers).retry_after == seconds


async def test_some_requests_fail_for_good_and_the_rest_are_delivered():
    with MockServer(dialect="ollama", faults=lambda body: body["seed"] == 101 and "drop") as server:
        replies = await ask_once(server, wave(3), retries=1)
    assert [*map(type, replies)] == [Completion, Failure, Completion]
    assert paid(replies) == replace(server.ledger, calls=4, unconfirmed_calls=2)


async def test_a_server_that_is_down_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        async with connect(url, "mock") as generator:
            (failure,) = await ask(generator, wave())
    assert str(failure.error).startswith(f"The server at {url} cannot be reached")
    assert failure.paid.calls == 0


async def test_a_servers_words_reach_the_terminal_short_and_without_escapes():
    with MockServer(faults=[error(400, "Bad\n\x1b[2Jnews " + "x" * 5000)]) as server:
        (failure,) = await ask_once(server, wave())
    assert "(Bad [2Jnews xxx" in str(failure.error)
    assert len(str(failure.error)) < 600


async def test_samples_and_forwarded_calls_share_one_limit_and_closing_frees_it():
    async def forward(generator):
        async with generator.connection.stream(CHAT_PATH, BODY) as response:
            return response.status

    with MockServer(dialect="ollama", faults=["hang"] * 3) as server:
        async with connect(server.url, concurrency=3) as generator:
            sampling = asyncio.create_task(ask(generator, wave(9)))
            await until(lambda: server.in_flight == 3)
            forwarding = asyncio.create_task(forward(generator))
            await asyncio.sleep(0.1)
            assert len(server.calls) == 3
            sampling.cancel()
            assert await forwarding == 200
            await until(lambda: server.in_flight == 0)
    assert len(server.calls) == 4


async def test_samples_arrive_as_they_finish_and_closing_cancels_the_rest():
    with MockServer(say_seed, "ollama", faults=lambda b: b["seed"] != 102 and "hang") as server:
        async with connect(server.url) as generator:
            async with aclosing(generator.generate(wave(3))) as replies:
                assert (await anext(replies)).text == "Seed 102."
                await until(lambda: server.in_flight == 2)
            await until(lambda: server.in_flight == 0)


async def test_a_stream_sends_the_body_as_it_is_once_and_ends_at_the_timeout():
    body = {**BODY, "stream": True, "tools": [], "n": 1}

    async def read(pause=0):
        async with generator.connection.stream(CHAT_PATH, body) as response:
            await asyncio.sleep(pause)
            return await response.read()

    with MockServer(faults=[None, LIMITED, "cut"]) as server:
        async with connect(server.url, timeout=1) as generator:
            assert (await read()).endswith(b"data: [DONE]\n\n")
            for pause, field in [(0, "wait"), (0, "lost"), (60, "timed_out")]:
                with pytest.raises(HttpError) as failed:
                    await read(pause)
                assert getattr(failed.value, field)
    assert server.bodies == [body] * 4
