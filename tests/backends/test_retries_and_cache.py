"""Retries and the store, around a scripted generator."""

from dataclasses import replace

import pytest

from coficot import BackendError, Failure, Retrying, Solver, Usage
from coficot.backends.ledger import Ledger
from coficot.records import Token
from coficot.solver.solver import prepare
from tests.support.scripted import Scripted, answers, complete, solution

QUESTION = "What is 2 + 2?"


def failing(times, retry_after=0.0, **fields):
    turns = iter(range(times))

    def script(request):
        failure = Failure(request, BackendError("It is busy."), retry_after, **fields)
        return solution(4) if next(turns, None) is None else failure

    return script


def test_only_the_failed_request_is_sent_again_and_its_lost_calls_are_listed():
    lost = Usage(calls=1, unconfirmed_calls=1)
    model = Scripted([solution(4), failing(2, paid=lost)])
    trace = Solver(generator=model, strategy="vote", k=2, retries=2).solve(QUESTION)
    assert [len(wave) for wave in model.waves] == [2, 1, 1]
    assert (len(trace.chains), trace.usage.calls, trace.usage.unconfirmed_calls) == (2, 4, 2)


@pytest.mark.parametrize(
    ("failure", "attempts"),
    [({}, 3), ({"retry_after": None}, 1), ({"retry_after": 3600}, 1), ({"adapted": True}, 13)],
    ids=["transient", "permanent", "too long a wait", "adapting for ever"],
)
def test_retries_are_bounded(failure, attempts):
    model = Scripted([failing(99, **failure)])
    with pytest.raises(BackendError, match="busy"):
        Solver(generator=model, strategy="cot", retries=2).solve(QUESTION)
    assert len(model.waves) == attempts


def test_a_listener_hears_of_each_retry_but_not_of_an_adaptation():
    events, model = [], Scripted([failing(2), failing(1, adapted=True)])
    Solver(generator=model, strategy="vote", k=2, retries=2).solve(QUESTION, listener=events.append)
    heard = [(e.reason, e.size, e.number, e.most) for e in events if isinstance(e, Retrying)]
    assert heard == [("It is busy.", 1, 1, 2), ("It is busy.", 1, 2, 2)]


class Store(dict):
    async def get(self, keys):
        return [dict.get(self, key) for key in keys]

    async def put(self, key, value):
        self[key] = value

    async def begin(self, call):
        pass


async def answer(solver, changes, store):
    question = prepare(solver, QUESTION, changes)
    return await question.answer(Ledger(question.settings.budget, store=store))


async def test_strategies_share_stored_samples_and_are_charged_as_if_alone():
    def sample(request):
        text = solution(request.seed % 3)
        return replace(complete(request, text), tokens=(Token(len(text), -0.5, (0.25,)),))

    model, store = Scripted([sample]), Store()
    solver = Solver(generator=model, strategy="vote")
    first, again, more = [await answer(solver, {"k": k}, store) for k in (3, 3, 5)]
    assert [len(wave) for wave in model.waves] == [3, 2]
    assert again.chains == first.chains == more.chains[:3]
    assert (again.usage.total_tokens, again.charged) == (0, first.charged)
    assert (more.usage.calls, more.charged.calls) == (2, 1)
    assert more.charged.completion_tokens == model.ledger.completion_tokens
    assert more.charged.prompt_tokens * 5 == model.ledger.prompt_tokens


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"temperature": 0.5},
        {"top_p": 0.5},
        {"max_tokens": 99},
        {"system_prompt": "Hi"},
    ],
)
async def test_whatever_shapes_a_sample_is_in_its_key(change):
    model, store = Scripted(answers(4)), Store()
    for changes in ({}, change):
        await answer(Solver(generator=model, strategy="cot"), changes, store)
    assert model.ledger.calls == len(store) == 2


async def test_a_resumed_question_gets_no_further_on_its_budget_than_a_fresh_one():
    model, store = Scripted(answers(4)), Store()
    solver = Solver(generator=model, strategy="vote", k=30, budget_calls=4)
    fresh, resumed = [await answer(solver, {}, store) for _ in range(2)]
    assert (resumed.chains, resumed.usage.calls) == (fresh.chains, 0)
