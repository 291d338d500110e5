"""What is computed, when, and for whom."""

import asyncio
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import aclosing

import pytest

from coficot import Solver
from coficot.backends.local.model_runners import PagedRunner
from coficot.errors import BackendError
from coficot.records import Completion, Failure, Prefill
from tests.local.models import answers, ask

QUESTION = "A train leaves at nine and covers 60 miles each hour. How far is it by noon?"
PAGE_GB = 2 * 2 * 16 * 32 * 8 / 2**30


def read(passes):
    return sum(map(sum, passes))


@pytest.mark.parametrize("precision", ["exact", "auto"])
async def test_draws_do_not_depend_on_batch_mates(generator, precision):
    wave = [ask(QUESTION, seed, max_tokens=40, top_p=0.9) for seed in range(4)]
    others = [ask("Why? " * n, n, max_tokens=5 * n) for n in range(1, 9)]
    crowded = await answers(generator(precision=precision), [*others, *reversed(wave)])
    lonely = generator(precision=precision)
    alone = [(await answers(lonely, [request]))[0].text for request in wave]
    assert alone == [reply.text for reply in reversed(crowded[len(others) :])]
    assert len(set(alone)) == 4


async def test_a_wave_reads_and_bills_its_prompt_once(generator, passes):
    replies = await answers(generator(), [ask(QUESTION, seed) for seed in range(10)])
    prompt, written = replies[0].prompt_tokens, sum(reply.completion_tokens for reply in replies)
    assert read(passes) == prompt - 1 + written
    assert max(map(len, passes)) == 10
    assert sum(reply.paid.prompt_tokens for reply in replies) == prompt
    assert sum(reply.paid.completion_tokens for reply in replies) == written
    assert sum(reply.paid.calls for reply in replies) == 1


async def test_later_waves_and_repairs_reuse_the_cache(generator, passes):
    model = generator()

    async def cost(request):
        passes.clear()
        await answers(model, [request])
        return read(passes)

    def repair(text):
        return ask("unused", prefill=Prefill(ask(QUESTION).messages, text), max_tokens=1)

    assert await cost(ask(QUESTION, max_tokens=1)) > len(QUESTION)
    assert await cost(ask(QUESTION, seed=1, max_tokens=1)) == 1
    assert await cost(repair("Three hours pass.")) == len("Three hours pass.")
    assert await cost(repair("Three hours pass. So 180.")) == len(" So 180.")


async def test_a_verifiers_questions_read_what_they_share_once(generator, passes):
    endings = ["1. Right?", "2. Right?", "3. Right?"]
    replies = await answers(generator(), [ask(QUESTION + e, choices=("Y", "N")) for e in endings])
    shared = len("user\n" + QUESTION) + 1
    assert read(passes) == shared + sum(reply.prompt_tokens - shared for reply in replies)


async def test_a_small_cache_runs_a_large_k_in_turns(generator, passes):
    wave = [ask(QUESTION, seed, max_tokens=45) for seed in range(12)]
    roomy = await answers(generator(), wave)
    passes.clear()
    cramped = await answers(generator(cache_gb=10 * PAGE_GB), wave)
    assert 1 < max(map(len, passes)) < 12
    assert [reply.text for reply in cramped] == [reply.text for reply in roomy]


async def test_a_finished_place_is_filled_at_once(generator, passes):
    model = generator()
    (await model._engine()).runner.max_rows = 4
    await answers(model, [ask("Go.", seed, max_tokens=3 if seed else 30) for seed in range(16)])
    assert len(passes) == 30


async def test_callers_on_other_loops_share_passes(generator, monkeypatch):
    model = generator()
    scheduler = (await model._engine()).scheduler
    submit, both = scheduler.submit, threading.Barrier(2, timeout=60)
    submitted, widths = threading.Event(), []
    forward = PagedRunner.forward

    def submit_and_wait(jobs):
        submit(jobs)
        both.wait()
        submitted.set()

    def held(self, reads):
        submitted.wait(60)
        widths.append(len(reads))
        return forward(self, reads)

    monkeypatch.setattr(scheduler, "submit", submit_and_wait)
    monkeypatch.setattr(PagedRunner, "forward", held)
    calls = (asyncio.to_thread(asyncio.run, answers(model, [ask(text)])) for text in "AB")
    assert all(isinstance(reply, Completion) for [reply] in await asyncio.gather(*calls))
    assert max(widths) == 2


@pytest.fixture
def third_pass_waits(monkeypatch, passes):
    """Holds the engine still, so that a test can act at a known point."""
    resume = threading.Event()
    forward = PagedRunner.forward

    def held(self, reads):
        if len(passes) == 2:
            resume.wait(60)
        return forward(self, reads)

    monkeypatch.setattr(PagedRunner, "forward", held)
    return resume


async def test_cancelling_stops_the_cost(generator, passes, third_pass_waits):
    model = generator()
    wave = [ask(QUESTION, seed, max_tokens=500 if seed else 1) for seed in range(100)]
    async with aclosing(model.generate(wave)) as replies:
        await anext(replies)
    third_pass_waits.set()
    await answers(model, [ask("Next.", max_tokens=5)])
    assert all(len(rows) == 1 for rows in passes[3:])
    assert len(passes) <= 3 + 5


async def test_closing_fails_what_is_under_way_and_can_be_undone(generator, third_pass_waits):
    model = generator()
    replies = model.generate([ask("A", max_tokens=1), ask("B", max_tokens=500)])
    await anext(replies)
    await model.aclose()
    third_pass_waits.set()
    [closed] = [reply async for reply in replies]
    assert "closed" in str(closed.error)
    assert isinstance((await answers(model, [ask("C")]))[0], Completion)


async def test_a_failed_pass_fails_its_jobs_and_spoils_nothing(generator, monkeypatch):
    model = generator()
    [expected] = await answers(generator(), [ask(QUESTION)])

    def out_of_memory(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr("coficot.backends.local.attention._sums", out_of_memory)
        [failed] = await answers(model, [ask(QUESTION)])
    assert isinstance(failed, Failure) and isinstance(failed.error, BackendError)
    assert (await answers(model, [ask(QUESTION)]))[0].text == expected.text


ENDLESS = """
import asyncio, sys
from coficot.backends.local import LocalGenerator, LocalSettings
from coficot.records import Request, Sampling, Task

async def main():
    messages = Task.ask("Go.").messages
    wave = [Request("sampling", messages, Sampling(max_tokens=i), i) for i in range(1, 2000)]
    async for _ in LocalGenerator(sys.argv[1], LocalSettings()).generate(wave):
        print(flush=True)

try:
    asyncio.run(main())
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_ctrl_c_in_mid_pass_exits_cleanly(tiny, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS, tiny()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, errors) == (130, b"")


async def test_two_embedded_models_race_as_a_panel(tiny, tmp_path):
    models = [tiny(), str(shutil.copytree(tiny(), tmp_path / "another"))]
    settings = {"device": "cpu", "precision": "exact", "cache_gb": 0.01, "max_tokens": 60}
    async with Solver(panel=models, spare=1, k=6, labels=["yes", "no"], **settings) as solver:
        trace = await solver.asolve(QUESTION)
    assert trace.answer in ("yes", "no") and "orm" not in trace.settings
    assert [(member.model, member.left_out) for member in trace.members] == [
        (m, False) for m in models
    ]
