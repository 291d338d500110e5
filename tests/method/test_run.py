"""What a user's strategy can rely on."""

import asyncio

import pytest

from coficot import Completion, InputError, Solver, strategies
from tests.support.scripted import Scripted, answers, solution

QUESTION = "How many of the 20 are left?"


def solve(strategy, samples=None, **settings):
    model = Scripted(samples or answers(5, 4, 4), triage="9", repair=" The answer is 7.")
    return Solver(generator=model, strategy=strategy, **settings).solve(QUESTION), model


async def for_ever(run):
    while True:
        await run.sample(2)


async def swallowing_errors(run):
    while True:
        try:
            await run.sample(min(2, run.remaining))
        except Exception:
            continue


async def in_a_task_group(run):
    async with asyncio.TaskGroup() as group:
        for _ in range(3):
            group.create_task(for_ever(run))


async def gathered(run):
    await asyncio.gather(for_ever(run), for_ever(run))


async def one_at_a_time(run):
    while True:
        run.start(1)
        await run.next()


ENDLESS = [for_ever, swallowing_errors, in_a_task_group, gathered, one_at_a_time]


@pytest.mark.parametrize("strategy", ENDLESS)
@pytest.mark.parametrize(
    ("limit", "stop"), [({"k": 5}, "all_sampled"), ({"budget_calls": 5}, "budget")]
)
def test_k_or_a_budget_ends_any_strategy_with_a_vote(strategy, limit, stop):
    trace, model = solve(strategy, **limit)
    assert (trace.answer, trace.stop, trace.strategy) == ("4", stop, strategy.__name__)
    assert model.ledger.calls == len(trace.rounds[-1].pool) == 5


def test_a_strategy_gets_the_samples_that_the_built_in_ones_do():
    drawn = []

    async def mine(run):
        drawn.extend([await run.sample(1), await run.sample(0), await run.sample(2)])

    trace, model = solve(mine)
    assert [[chain.answer.key for chain in wave] for wave in drawn] == [["5"], [], ["4", "4"]]
    assert (trace.stop, trace.label) == ("returned", None)
    assert model.asked("sampling") == solve("vote", k=3)[1].asked("sampling")
    assert list(trace.usage.roles) == ["sampling"]


def test_a_strategy_chooses_its_scores_its_pool_and_its_aggregator():
    async def mine(run):
        await run.sample(6)
        run.pool = [chain for chain in await run.score() if chain.score < 0.9]
        run.aggregate = strategies.best_chain
        run.note("Too good to be true.")

    scores = {"4": 0.3, "5": 0.5, "6": 0.99}
    trace, _ = solve(mine, answers(4, 4, 5, 4, 6, 4), orm=lambda q, text: scores[text[-2]])
    assert (trace.answer, len(trace.chains), trace.notes) == ("5", 6, ("Too good to be true.",))


def test_the_built_in_parts_give_the_named_strategy():
    async def mine(run):
        return await strategies.paper(run, refine=strategies.Repair(one_call=True), hard_rounds=1)

    scorers = {"orm": lambda q, text: len(text) / 99, "prm": lambda q, steps: [0.9, 0.1], "k": 6}
    own, _ = solve(mine, answers(*range(6)), **scorers)
    named, _ = solve("paper", answers(*range(6)), one_call_repair=True, hard_rounds=1, **scorers)
    assert len(own.rounds) == 2
    assert (own.rounds, own.chains, own.stop) == (named.rounds, named.chains, named.stop)


def test_a_function_with_a_built_in_name_gets_none_of_its_settings():
    async def cot(run):
        await run.sample(3)

    assert len(solve(cot)[0].chains) == 3


async def test_returning_cancels_the_running_chains_and_keeps_those_that_had_ended():
    closed = asyncio.Event()

    class TwoOfFive:
        async def generate(self, requests):
            try:
                for request in requests[:2]:
                    yield Completion(request, solution(4), 1, 1)
                await asyncio.Event().wait()
            finally:
                closed.set()

    async def first(run):
        run.start(5)
        await run.next()

    trace = await Solver(generator=TwoOfFive(), strategy=first).asolve(QUESTION)
    assert closed.is_set()
    assert (trace.rounds[-1].pool, trace.usage.unconfirmed_calls) == (("0.0", "0.1"), 3)


def test_a_returned_answer_is_not_silently_dropped():
    async def mine(run):
        return (await run.sample(3))[0].answer.text

    trace, _ = solve(mine)
    assert trace.answer == "4" and "returned is ignored" in trace.notes[0]


async def asks_for_text(run):
    await run.sample("3")


async def votes_on_text(run):
    run.pool = ["4"]


async def takes_nothing():
    pass


@pytest.mark.parametrize(
    ("strategy", "complaint"),
    [
        (asks_for_text, "ask for a whole number"),
        (votes_on_text, "not one of this run's chains"),
        (takes_nothing, "async def` that takes one `run`"),
        (lambda run: None, "async def` that takes one `run`"),
    ],
)
def test_a_mistake_in_a_strategy_is_named(strategy, complaint):
    with pytest.raises(InputError, match=complaint):
        solve(strategy)


def test_an_exception_in_a_strategy_given_in_python_passes_through():
    async def mine(run):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        solve(mine)


@pytest.mark.parametrize("wait", [lambda run: run.next(), lambda run: run.sample(0)])
def test_a_strategy_that_waits_for_nothing_for_ever_is_ended(wait):
    async def spins(run):
        await run.sample(2)
        while True:
            await wait(run)

    trace = Solver(generator=Scripted(answers(4)), strategy=spins).solve("What is 2 + 2?")
    assert trace.answer == "4" and "kept waiting" in trace.notes[0]
