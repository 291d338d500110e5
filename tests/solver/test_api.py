"""The Python API, with a user's own parts."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from coficot import (
    BackendError,
    ChainWritten,
    Completion,
    InputError,
    Paid,
    RoundFinished,
    Solver,
    Task,
    Usage,
    Verdict,
)
from tests.support.mock_server import MockServer
from tests.support.scripted import Scripted, answers

QUESTION = "What is 2 + 2?"


def voter(**settings):
    return Solver(generator=Scripted(answers(5, 4, 4)), **{"strategy": "vote", "k": 3, **settings})


async def test_the_sync_call_works_inside_a_running_loop_and_agrees_with_the_async_one():
    with MockServer() as server, Solver(base_url=server.url, strategy="vote", k=2) as solver:
        trace = solver.solve(QUESTION)
        assert trace.answer == "4"
        assert await solver.asolve(QUESTION) == trace


def test_threads_share_a_solver():
    solver = voter()
    with ThreadPoolExecutor(4) as threads:
        traces = list(threads.map(lambda k: solver.solve(QUESTION, k=k), range(1, 9)))
    assert [trace.usage.calls for trace in traces] == list(range(1, 9))


def test_threads_that_start_together_share_one_loop_and_one_limit():
    script = (
        "import asyncio, sys, threading, coficot\n"
        "from concurrent.futures import ThreadPoolExecutor\n"
        "sys.setswitchinterval(1e-6)\n"
        "solver = coficot.Solver(base_url=sys.argv[1], strategy='cot', concurrency=2)\n"
        "together, loops = threading.Barrier(16), set()\n"
        "def ask(number):\n"
        "    together.wait()\n"
        "    solver.solve('2 + 2?', listener=lambda _: loops.add(asyncio.get_running_loop()))\n"
        "list(ThreadPoolExecutor(16).map(ask, range(16)))\n"
        "print(len(loops))"
    )
    with MockServer(latency=0.03) as server:
        loops = subprocess.check_output([sys.executable, "-c", script, server.url], text=True)
    assert (int(loops), server.most_in_flight) == (1, 2)


def test_the_sync_call_refuses_to_wait_for_itself():
    with pytest.raises(InputError, match="await `asolve`"):
        voter().solve(QUESTION, listener=lambda event: voter().solve(QUESTION))


async def test_cancelling_a_question_closes_its_generator():
    started, closed = asyncio.Event(), asyncio.Event()

    class Stalls:
        async def generate(self, requests):
            try:
                started.set()
                await asyncio.Event().wait()
                yield
            finally:
                closed.set()

    work = asyncio.create_task(Solver(generator=Stalls()).asolve(QUESTION))
    await started.wait()
    work.cancel()
    with pytest.raises(asyncio.CancelledError):
        await work
    assert closed.is_set()


def test_a_listener_hears_every_chain_round_and_payment():
    events = []
    trace = voter().solve(QUESTION, listener=events.append)
    assert tuple(e.chain for e in events if isinstance(e, ChainWritten)) == trace.chains
    assert tuple(e.round for e in events if isinstance(e, RoundFinished)) == trace.rounds
    paid = sum(e.usage.total_tokens for e in events if isinstance(e, Paid))
    assert paid == trace.usage.total_tokens > 0


def test_a_generator_that_counts_nothing_has_its_tokens_estimated():
    class Terse:
        async def generate(self, requests):
            for request in requests:
                yield Completion(request, "The answer is 4.")

    usage = Solver(generator=Terse(), strategy="vote", k=2).solve(QUESTION).usage
    assert (usage.completion_tokens, usage.estimated_calls) == (2 * 16 / 4, 2)


async def silent(requests):
    yield Completion(requests[0], "4")


async def twice(requests):
    for _ in requests:
        yield Completion(requests[0], "4")


async def returns(requests):
    return [Completion(request, "4") for request in requests]


@pytest.mark.parametrize(
    ("generate", "complaint"),
    [
        (silent, "left 1 of 2"),
        (twice, "no open request"),
        (returns, "must yield"),
        (list, "must yield"),
    ],
)
def test_a_generator_that_breaks_the_protocol_is_named(generate, complaint):
    generator = type("Mine", (), {"generate": staticmethod(generate)})()
    with pytest.raises(BackendError, match=f"generator Mine .*{complaint}"):
        Solver(generator=generator, strategy="vote", k=2).solve(QUESTION)


def likes_five(question, text):
    return 0.9 if "5" in text else 0.1


async def awaits_five(question, text):
    return likes_five(question, text)


class LikesFive:
    async def score_chains(self, task, chains):
        return [Verdict(likes_five(task.question, c.text), usage=Usage(7)) for c in chains]


@pytest.mark.parametrize(
    ("scorer", "name", "tokens"),
    [
        (likes_five, "likes_five", 0),
        (awaits_five, "awaits_five", 0),
        (LikesFive(), "LikesFive", 21),
    ],
)
def test_a_users_scorer_decides_the_vote(scorer, name, tokens):
    trace = voter(orm=scorer, strategy="weighted-vote").solve(QUESTION)
    assert (trace.answer, trace.settings["orm"]) == ("5", name)
    assert trace.usage.roles.get("outcome_scoring", Usage()).prompt_tokens == tokens


def test_an_abstention_weighs_the_pools_mean():
    solver = voter(
        orm=lambda question, text: 0.4 if "5" in text else None, strategy="weighted-vote"
    )
    assert [(v.answer, v.weight) for v in solver.solve(QUESTION).votes] == [("4", 0.8), ("5", 0.4)]


@pytest.mark.parametrize("score", [float("nan"), float("inf"), -0.5, 1.01, "0.5", [0.5]])
@pytest.mark.parametrize("slot", ["orm", "prm"])
def test_a_score_outside_0_to_1_is_an_error_that_names_the_scorer(slot, score):
    def raw_reward(question, judged):
        return score if slot == "orm" else [score] * len(judged)

    scorers = {"orm": likes_five, slot: raw_reward}
    with pytest.raises(BackendError, match=r"scorer raw_reward gave the score .* from 0 to 1"):
        voter(strategy="paper", triage=False, **scorers).solve(QUESTION)


@pytest.mark.parametrize("verdicts", [None, [], [Verdict(1.0)] * 3, [[Verdict(1.0)]] * 3])
def test_a_step_scorer_must_score_each_step(verdicts):
    class Sloppy:
        async def score_steps(self, task, chains):
            return verdicts

    with pytest.raises(BackendError, match="Sloppy must give one verdict for each step"):
        voter(strategy="paper", triage=False, orm=likes_five, prm=Sloppy()).solve(QUESTION)


def test_a_user_can_say_how_to_find_the_answer():
    assert voter(answer_pattern=r"Step (\d)(?=: Work)").solve(QUESTION).answer == "2"
    assert voter(extract=lambda text: str(len(text.splitlines()))).solve(QUESTION).answer == "3"


@pytest.mark.parametrize(
    ("question", "complaint"),
    [
        (None, "string or a Task"),
        (Task(()), "empty"),
        (Task(("Hello",)), "is a dict"),
        (Task.ask("Why?", "essay"), "no kind 'essay'"),
        ("x" * 4_000_001, "limit is 4,000,000"),
        ("caf\udce9", "UTF-8"),
    ],
    ids=range(6),
)
def test_a_bad_question_is_refused(question, complaint):
    with pytest.raises(InputError, match=complaint):
        voter().solve(question)


def test_solving_through_a_server_imports_no_torch():
    script = (
        "import sys, coficot.cli.app\n"
        "assert not {'pydantic', 'aiohttp'} & set(sys.modules), '--help would be slow'\n"
        "from coficot import *\n"
        "print(Solver(base_url=sys.argv[1], strategy='paper', k=2).solve('2 + 2?').answer)\n"
        "print(sorted({'torch', 'transformers', 'uvicorn', 'ray', 'datasets'} & set(sys.modules)))"
    )
    with MockServer() as server:
        printed = subprocess.check_output([sys.executable, "-c", script, server.url], text=True)
    assert printed == "4\n[]\n"
