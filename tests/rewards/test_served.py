import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import pytest
from pydantic import ValidationError
from pytest import approx

from coficot.backends.rewards import RewardSettings
from coficot.errors import BackendError, InputError
from coficot.records import FREE, Usage
from tests.rewards.reward_server import RewardServer
from tests.rewards.scoring import (
    INTERNLM2,
    QUESTION,
    QWEN,
    SHEPHERD,
    SKYWORK,
    SOLUTIONS,
    judge,
    published_scores,
    reward_model,
    scores,
    verdicts,
)

KEY = "rk-0123456789abcdef"
ONE = SOLUTIONS[:1]


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr("coficot.backends.retry.FIRST_PAUSE", 0.001)


def bill(judged):
    return sum((verdict.usage for row in judged for verdict in row), FREE)


def refusal(status, message, **headers):
    return status, {"error": {"message": message}}, headers


@pytest.mark.parametrize(
    ("name", "kind", "path"),
    [
        (SKYWORK, "vllm", "/classify"),
        ("two-labels-and-no-padding-token", "vllm", "/classify"),
        (INTERNLM2, "vllm", "/pooling"),
        (QWEN, "vllm", "/pooling"),
        ("trained-with-trl", "vllm", "/pooling"),
        (SHEPHERD, "vllm", "/v1/completions"),
        ("Llama3.1-8B-PRM-Deepseek-Data", "vllm", "/v1/completions"),
        (SKYWORK, "sglang", "/classify"),
        (INTERNLM2, "sglang", "/classify"),
    ],
)
async def test_served_scores_are_the_published_ones(standin, name, kind, path):
    with RewardServer(standin(name), kind) as server:
        judged = await judge(standin(name).folder, url=f"{server.url}/v1/")

    assert scores(judged) == approx(published_scores(standin(name)), abs=1e-5)
    assert [posted for posted, _ in server.posts] == [path] * len(SOLUTIONS)
    assert (bill(judged).prompt_tokens, bill(judged).calls) == (server.tokens_read, len(SOLUTIONS))


async def test_a_separator_in_a_step_gets_no_row_of_its_own(standin):
    with RewardServer(standin(QWEN)) as server:
        judged = await judge(standin(QWEN).folder, [["a <extra_0> b", "c"]], url=server.url)
    assert scores(judged) == approx(published_scores(standin(QWEN), [["a < extra_0> b", "c"]]))


async def test_many_steps_take_several_completion_requests(standin):
    steps = [f"Step {number}: 7" for number in range(1, 35)]
    with RewardServer(standin(SHEPHERD)) as server:
        judged = await judge(standin(SHEPHERD).folder, [steps], url=server.url)

    assert scores(judged) == approx(published_scores(standin(SHEPHERD), [steps]), abs=1e-5)
    assert judged[0][0].usage == Usage(server.tokens_read, 32, completion_tokens=34, calls=2)


async def test_a_server_that_ignores_the_asked_tokens_is_an_error(standin):
    with RewardServer(standin(SHEPHERD)) as server:
        server.honours_token_ids = False
        with pytest.raises(BackendError, match="ignored `logprob_token_ids`"):
            await judge(standin(SHEPHERD).folder, url=server.url)


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ({"data": [{"data": [[0.5, 0.5]] * 2}]}, "2 rows came for 1"),
        ({"data": [{"data": [[0.1] * 24]}]}, "not one or two numbers"),
        ({"data": [{"data": [[-2.0, 3.0]]}]}, "not probabilities"),
        ({"data": []}, "a field is missing"),
        (b"<html>", "did not answer /pooling in JSON"),
    ],
)
async def test_a_reply_of_another_shape_is_never_a_score(standin, reply, complaint):
    server = RewardServer(standin(QWEN), faults=[(200, reply, {})])
    with server, pytest.raises(BackendError, match=f"{server.url} .*{complaint}"):
        await judge(standin(QWEN).folder, ONE, url=server.url)


async def test_certainty_and_null_survive_the_wire(standin):
    certain = (200, {"data": [{"data": [[0.0, 1.0], [1.0, 0.0], [None, None]]}]}, {})
    with RewardServer(standin(QWEN), faults=[certain]) as server:
        judged = await judge(standin(QWEN).folder, SOLUTIONS[1:2], url=server.url)
    assert scores(judged) == [1, approx(0), None]


async def test_a_chain_past_the_servers_context_is_not_sent(standin):
    context = len(standin(SKYWORK).published(QUESTION, SOLUTIONS[0])[0])
    with RewardServer(standin(SKYWORK), card={"max_model_len": context}) as server:
        (short,), (long,) = await judge(standin(SKYWORK).folder, SOLUTIONS[:2], url=server.url)
    assert short.score is not None
    assert (long.score, len(server.posts)) == (None, 1)
    assert f"whose context is {context}" in long.critique


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 64 tokens.",
        "The input (70 tokens) is longer than the model's context length (64 tokens).",
        "Input length (62 tokens) exceeds the maximum allowed length (58 tokens).",
    ],
)
async def test_a_chain_that_the_server_finds_too_long_abstains(standin, message):
    with RewardServer(standin(SKYWORK), faults=[refusal(400, message)]) as server:
        judged = await judge(standin(SKYWORK).folder, url=server.url)
    assert scores(judged).count(None) == 1


async def test_passing_faults_are_retried_and_lost_replies_are_listed(standin):
    faults = [refusal(429, "busy", **{"Retry-After": "0.01"}), refusal(500, "oops"), "drop"]
    with RewardServer(standin(SKYWORK), faults=faults) as server:
        judged = await judge(standin(SKYWORK).folder, ONE, url=server.url)
    assert scores(judged) == approx(published_scores(standin(SKYWORK), ONE))
    assert bill(judged) == Usage(server.tokens_read, calls=1, unconfirmed_calls=1)


@pytest.mark.parametrize(
    ("fault", "attempts", "complaint"),
    [
        (refusal(503, "loading"), 3, r"with 503 \(loading\)"),
        (refusal(400, "no such task"), 1, "Start it as"),
        (refusal(429, "later", **{"Retry-After": "3600"}), 1, "try again later"),
        ("drop", 3, "did not reply"),
    ],
)
async def test_retries_are_bounded(standin, fault, attempts, complaint):
    server = RewardServer(standin(SKYWORK), faults=[fault] * 9)
    with server, pytest.raises(BackendError, match=f"{server.url} .*{complaint}"):
        await judge(standin(SKYWORK).folder, ONE, url=server.url, server={"retries": 2})
    assert len(server.posts) == attempts


async def test_a_silent_server_times_out(standin):
    server = RewardServer(standin(SKYWORK), faults=["stall"])
    limits = {"retries": 0, "timeout": 0.5}
    with server, pytest.raises(BackendError, match=r"timed out after 0\.5 s"):
        await judge(standin(SKYWORK).folder, ONE, url=server.url, server=limits)


async def test_one_failure_cancels_the_chains_still_waiting(standin):
    server = RewardServer(standin(SKYWORK), faults=[refusal(400, "no")], latency=0.02)
    with server, pytest.raises(BackendError):
        await judge(standin(SKYWORK).folder, ONE * 20, url=server.url, server={"concurrency": 1})
    assert len(server.posts) <= 2


async def test_questions_share_one_limit_and_one_listing(standin):
    with RewardServer(standin(SKYWORK), latency=0.02) as server:
        model = reward_model(standin(SKYWORK).folder, url=server.url, server={"concurrency": 2})
        async with aclosing(model):
            await asyncio.gather(*(verdicts(model) for _ in range(3)))
            identity = await model.open()
    assert server.most_in_flight <= 2
    assert len(server.headers) == len(server.posts) + 1 == 10
    assert identity.server == server.url


def test_threads_with_their_own_loops_share_them_too(standin):
    async def score():
        async with aclosing(model):
            return await verdicts(model)

    with RewardServer(standin(SKYWORK), latency=0.02) as server, ThreadPoolExecutor(6) as pool:
        model = reward_model(standin(SKYWORK).folder, url=server.url, server={"concurrency": 2})
        list(pool.map(asyncio.run, [score() for _ in range(6)]))
    assert server.most_in_flight <= 2
    assert len(server.headers) == len(server.posts) + 1 == 19


async def test_only_its_own_key_is_sent_and_no_error_shows_it(standin, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "generator-secret")
    generator = {"headers": {"X-Team": "generator-secret"}}
    folder = standin(SKYWORK).folder
    with RewardServer(standin(SKYWORK), key=KEY) as server:
        await judge(folder, ONE, url=server.url, server=generator, reward_api_key=KEY)
        for key in (None, f"{KEY}-wrong"):
            with pytest.raises(BackendError, match="`reward_api_key`") as raised:
                await judge(folder, ONE, url=server.url, server=generator, reward_api_key=key)
            assert KEY not in str(raised.value)
    assert not any("generator-secret" in str(headers) for headers in server.headers)


@pytest.mark.parametrize(
    "settings",
    [
        {"orm_url": f"http://user:{KEY}@localhost"},
        {"prm_url": f"http://localhost?key={KEY}"},
        {"prm_url": "ftp://localhost"},
        {"reward_api_key": f"{KEY}\nmore"},
        {"orm_format": "math-shepherd"},
    ],
)
def test_bad_settings_are_refused_without_being_quoted(settings):
    with pytest.raises(ValidationError) as raised:
        RewardSettings(**settings)
    assert KEY not in str(raised.value)


async def test_a_server_with_another_model_is_refused(standin):
    folder = standin(SHEPHERD).folder
    server = RewardServer(standin(SHEPHERD), card={"id": "meta-llama/Meta-Llama-3-8B-Instruct"})
    with server, pytest.raises(InputError, match=r"runs meta-llama/.*check `prm_url`"):
        await judge(folder, url=server.url)
    with RewardServer(standin(SHEPHERD), card={"id": "prm", "root": f"/w/{SHEPHERD}"}) as server:
        assert None not in scores(await judge(folder, ONE, url=server.url))


async def test_a_server_that_hides_its_kind_must_have_it_stated(standin):
    folder = standin(SKYWORK).folder
    with RewardServer(standin(SKYWORK), "sglang", card={"owned_by": "gateway"}) as server:
        with pytest.raises(InputError, match="set `orm_server`"):
            await judge(folder, url=server.url)
        judged = await judge(folder, url=server.url, orm_server="sglang")
    assert scores(judged) == approx(published_scores(standin(SKYWORK)))


@pytest.mark.parametrize(
    ("name", "kind", "complaint"),
    [
        (QWEN, "sglang", "SGLang gives no score for each step"),
        ("Skywork-o1-Open-PRM-Qwen-2.5-1.5B", "vllm", "runs only in process"),
        ("cross-encoder", "vllm", "runs only in process"),
    ],
)
async def test_what_no_server_can_score_is_refused_on_opening(standin, name, kind, complaint):
    with RewardServer(standin(name), kind) as server, pytest.raises(InputError, match=complaint):
        await judge(standin(name).folder, url=server.url)
    assert not server.posts


def test_a_served_model_needs_a_tokenizer_but_no_torch(standin):
    script = """
import asyncio, sys
sys.modules.update(torch=None, transformers=None)
from coficot.backends.local import LocalSettings
from coficot.backends.remote import ServerSettings
from coficot.backends.rewards import RewardSettings, step_model
from coficot.errors import InputError
from coficot.records import Chain, Step, Task

folder, url, question, step = sys.argv[1:]
async def score(url):
    model = step_model(folder, RewardSettings(prm_url=url), LocalSettings(), ServerSettings())
    try:
        ((verdict,),) = await model.score_steps(Task.ask(question), [Chain("0", (Step(step),))])
        print(verdict.score)
    except InputError as error:
        print(error)

asyncio.run(score(None))
asyncio.run(score(url))
del sys.modules["transformers"]
asyncio.run(score(url))
"""
    with RewardServer(standin(QWEN)) as server:
        arguments = [str(standin(QWEN).folder), server.url, QUESTION, *SOLUTIONS[0]]
        output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    in_process, served, score = output.splitlines()
    assert "the `local` extra" in in_process
    assert "the `rewards` extra" in served
    assert [float(score)] == approx(published_scores(standin(QWEN), ONE))
