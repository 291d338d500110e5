"""Against a real llama-server. Its model is tiny, so these test the plumbing, not the answers."""

import asyncio
import re
from dataclasses import replace

import httpx2
import pytest

from coficot import Solver
from coficot.doctor import examine
from coficot.errors import InputError
from coficot.records import Sampling
from tests.remote.support import ask, connect, paid, repair, texts, wave
from tests.support.llama_server import ALIAS, llama_server

KEY = "sk-made-up-0123456789"


@pytest.fixture(scope="module")
def url():
    with llama_server("--ctx-size", "4096", "--api-key", KEY, "--metrics") as url:
        yield url


def counted(url):
    """The tokens that the server has written, by its own metrics."""
    metrics = httpx2.get(url.replace("/v1", "/metrics"), headers={"Authorization": f"Bearer {KEY}"})
    return int(re.search(r"^llamacpp:tokens_predicted_total (\d+)", metrics.text, re.M)[1])


async def test_a_wave_larger_than_its_slots_is_delivered_and_counted_exactly(url):
    story = ({"role": "user", "content": "Write a long story."},)
    async with connect(url, api_key=KEY) as generator:
        replies = await ask(generator, wave(5, messages=story, max_tokens=4, temperature=1.5))
        assert (await generator.open()).model == ALIAS
    assert len(set(texts(replies))) > 1
    assert all(reply.truncated for reply in replies)
    assert (paid(replies).completion_tokens, paid(replies).estimated_calls) == (20, 0)


async def test_prefill_is_continued_with_logprobs_for_the_new_text_alone(url):
    (request,) = repair("1, 2, 3, 4, 5, 6,")
    request = replace(request, sampling=Sampling(temperature=0, max_tokens=3))
    async with connect(url, api_key=KEY, logprobs=True) as generator:
        (reply,) = await ask(generator, [request])
    assert reply.text == " 7,"
    assert [token.end for token in reply.tokens] == [1, 2, 3]


async def test_overflow(url):
    async with connect(url, api_key=KEY) as generator:
        long = ({"role": "user", "content": "word " * 5000},)
        (failure,) = await ask(generator, wave(messages=long))
    assert isinstance(failure.error, InputError)


async def test_a_wrong_key(url):
    async with connect(url, api_key="sk-wrong") as generator:
        (failure,) = await ask(generator, wave())
    assert failure.error.status == 401


async def test_the_papers_method_samples_triages_and_repairs(url):
    def reject_the_last_step(question, steps):
        return [1.0] * (len(steps) - 1) + [0.0]

    async with Solver(base_url=url, api_key=KEY, prm=reject_the_last_step) as solver:
        before = counted(url)
        trace = await solver.asolve(
            "What is 12 + 30?",
            strategy="paper",
            k=2,
            max_tokens=8,
            verdict_tokens=4,
            label_cuts=(0, 0),  # Hard, whatever the model writes.
            hard_rounds=1,
        )
    assert trace.failed_chains == 0
    assert {"sampling", "triage", "outcome_scoring", "repair"} <= trace.usage.roles.keys()
    repaired = [chain for chain in trace.chains if chain.origin]
    assert repaired
    for chain in repaired:
        kept = trace.chain(chain.origin.parent).steps[: chain.origin.kept]
        assert chain.text.startswith("".join(step.text for step in kept))
    assert trace.usage.completion_tokens == counted(url) - before


async def test_the_doctor(url):
    async with Solver(base_url=url, api_key=KEY) as solver:
        (finding,) = (await examine(solver)).backends
    assert (finding.software, finding.error, finding.warnings) == ("llama-server", None, [])
    assert [name for name, support in finding.supports.items() if not support.works] == ["n"]


async def test_a_cancelled_chain_frees_its_slot_and_is_billed_for_what_it_wrote(url):
    def slots():
        headers = {"Authorization": f"Bearer {KEY}"}
        return httpx2.get(url.replace("/v1", "/slots"), headers=headers).json()

    def written():
        return sum(t["n_decoded"] for s in slots() if s["is_processing"] for t in s["next_token"])

    async def abandon(run):
        run.start(1)
        while await asyncio.to_thread(written) < 8:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    endless = {"max_tokens": 900, "extra_body": {"ignore_eos": True}}
    async with Solver(base_url=url, api_key=KEY, strategy=abandon, **endless) as solver:
        usage = (await solver.asolve("Count.")).usage
    most = 0
    while any(slot["is_processing"] for slot in await asyncio.to_thread(slots)):
        most = max(most, await asyncio.to_thread(written))
    assert 4 <= usage.completion_tokens < 450 and most < 450
    assert (usage.calls, usage.estimated_calls, usage.unconfirmed_calls) == (1, 1, 0)
