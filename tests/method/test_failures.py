"""Chains that were paid for give an answer, whatever fails after them."""

import pytest

from coficot import BackendError, Failure, Solver
from tests.support.mock_server import MockServer, error
from tests.support.scripted import Scripted, answers, solution

QUESTION = "How many of the 20 are left?"


def down(request):
    return Failure(request, BackendError("The model is down."))


def raises(*_):
    raise BackendError("The scorer is down.", 500)


def test_the_chains_decide_when_their_scoring_gets_a_500():
    def faults(body):
        return error(500) if "Verdict" in body["messages"][-1]["content"] else None

    with MockServer(faults=faults) as server:
        trace = Solver(base_url=server.url, strategy="paper", retries=0).solve(QUESTION)
    assert (trace.answer, len(trace.chains), trace.stop) == ("4", 40, "backend_failed")
    assert any("Scoring failed" in note and "500" in note for note in trace.notes)
    assert len(server.calls) == 2


@pytest.mark.parametrize(
    "scorers",
    [
        {"orm": raises, "prm": raises},
        {"orm": lambda question, text: 0.5, "prm": raises},
        {"prm": raises, "outcome_from": "steps"},
    ],
    ids=["outcomes", "steps", "outcomes from steps"],
)
def test_no_repair_is_paid_for_after_a_scorer_has_failed(scorers):
    model = Scripted(answers(4, 4, 5, 6, 7, None), triage="9")
    trace = Solver(generator=model, strategy="paper", k=6, **scorers).solve(QUESTION)
    assert (trace.answer, trace.stop, model.asked("repair")) == ("4", "backend_failed", [])


def test_adaptive_samples_on_without_a_scorer_that_failed_and_asks_it_only_once():
    asked = []
    samples = answers(4, 5, *[4] * 38)
    trace = Solver(generator=Scripted(samples), orm=lambda *a: raises(asked.append(a))).solve(
        QUESTION
    )
    assert (trace.answer, trace.stop, len(asked)) == ("4", "settled", 1)


@pytest.mark.parametrize("failed", [1, 2])
@pytest.mark.parametrize(("strategy", "window"), [("beta", 4), ("adaptive", 3), ("doubling", 2)])
def test_sampling_goes_on_after_a_whole_wave_fails(strategy, window, failed):
    first = answers(5, *[4] * (window - 1))
    healthy = Scripted([*first, *answers(4) * 40])
    Solver(generator=healthy, strategy=strategy).solve(QUESTION)
    lost = len(healthy.waves[1]) * failed

    model = Scripted([*first, *[down] * lost, *answers(4) * 40])
    trace = Solver(generator=model, strategy=strategy).solve(QUESTION)
    assert (trace.answer, trace.stop, trace.failed_chains) == ("4", "settled", lost)


def test_a_backend_that_stays_down_gets_three_waves():
    model = Scripted([*answers(4, 4, 5), *[down] * 37])
    trace = Solver(generator=model).solve(QUESTION)
    assert (trace.answer, trace.stop, len(model.waves)) == ("4", "backend_failed", 4)


def test_a_backend_that_never_worked_is_an_error_at_once():
    model = Scripted([down])
    with pytest.raises(BackendError, match="model is down"):
        Solver(generator=model).solve(QUESTION)
    assert len(model.waves) == 1


def test_one_failed_first_call_does_not_end_a_strategy_that_draws_singly():
    async def one(run):
        (_,) = await run.sample(1)

    trace = Solver(generator=Scripted([down, solution(4)]), strategy=one).solve(QUESTION)
    assert (trace.answer, trace.failed_chains) == ("4", 1)


def test_a_generator_that_raises_midway_loses_no_chain():
    model = Scripted([*answers(4, 4), raises, solution(5)])
    trace = Solver(generator=model, strategy="vote", k=4).solve(QUESTION)
    assert (trace.answer, len(trace.chains), trace.usage.unconfirmed_calls) == ("4", 2, 2)
