"""An answer's confidence, and the stronger model that takes the doubtful ones."""

import pytest

from coficot import Sampling, Solver, Task
from tests.support.mock_server import MockServer, by_seed, error
from tests.support.scripted import Scripted, answers, solution

QUESTION = "How many of the 20 are left?"


def solve(samples, **settings):
    return Solver(generator=Scripted(samples), **settings).solve(QUESTION)


def test_confidence_falls_with_the_lead():
    pools = [(4, 4, 4, 4), (4, 4, 4, 5), (4, 4, 5, 5)]
    sure, likely, tied = (solve(answers(*pool), strategy="vote", k=4) for pool in pools)
    assert sure.confidence > likely.confidence > tied.confidence
    assert (sure.unsettled, tied.unsettled, tied.confidence < 0.5) == (False, True, True)


def test_a_calibrated_confidence_says_what_it_is_of():
    raw, fitted = solve(answers(4)), solve(answers(4), confidence_map=(0, 0))
    assert raw.confidence_of == "matching_full_vote"
    assert (fitted.confidence_of, fitted.confidence) == ("being_right", 0.5)


def test_the_repairs_of_one_sample_are_not_many_votes():
    def prm(question, steps):
        return [0.9 if "Read" in step else 0.1 for step in steps]

    def orm(question, text):
        return 0.9 if "is 4" in text else 0.01

    model = Scripted(answers(4, 5, 6, 7), triage="9", repair=lambda request: " The answer is 4.")
    repaired = Solver(generator=model, strategy="paper", k=4, orm=orm, prm=prm).solve(QUESTION)
    assert len(repaired.chains) > 4 and len(repaired.votes) == 1
    assert repaired.confidence <= solve(answers(4), strategy="vote", k=4).confidence


@pytest.mark.parametrize(("values", "answer", "calls"), [((4,), "4", 0), ((4, 5), "7", 1)])
def test_only_an_unsettled_question_goes_to_the_stronger_model(values, answer, calls):
    with MockServer(by_seed(solution(7))) as strong:
        trace = solve(answers(*values), k=6, escalate={"base_url": strong.url})
    assert (trace.answer, trace.escalated) == (answer, bool(calls))
    assert strong.ledger.calls == calls
    assert (trace.confidence is None) == trace.escalated


def test_the_first_answer_stands_when_the_stronger_model_fails():
    with MockServer(faults=lambda body: error(400, "No.")) as strong:
        trace = solve(answers(4, 5), k=6, escalate={"base_url": strong.url, "model": "big"})
    assert (trace.answer, trace.escalated, trace.unsettled) == ("4", False, True)
    assert any("stronger model gave no answer" in note for note in trace.notes)


@pytest.mark.parametrize(("bar", "unsettled"), [(0.5, False), (0.99, True)])
def test_settled_confidence_is_the_bar_for_the_flag_and_for_escalation(bar, unsettled):
    with MockServer(by_seed(solution(7))) as strong:
        settings = {"settled_confidence": bar, "strategy": "vote", "k": 4}
        alone = solve(answers(4, 4, 4, 5), **settings)
        helped = solve(answers(4, 4, 4, 5), escalate={"base_url": strong.url}, **settings)
    assert (alone.unsettled, helped.escalated) == (unsettled, unsettled)


def test_escalate_k_chains_of_the_stronger_model_vote_alone():
    with MockServer(by_seed(solution(7), solution(7), solution(8))) as strong:
        trace = solve(answers(4, 5), k=6, escalate={"base_url": strong.url}, escalate_k=3)
    assert [(vote.answer, len(vote.chains)) for vote in trace.votes] == [("7", 2), ("8", 1)]


def asked_with(**sampling):
    return Task(Task.ask(QUESTION).messages, Sampling(**sampling))


@pytest.mark.parametrize("strategy", ["adaptive", "vote", "beta", "cot"])
@pytest.mark.parametrize(
    ("question", "settings"),
    [
        (QUESTION, {"temperature": 0}),
        (QUESTION, {"extra_body": {"top_k": 1}}),
        (asked_with(temperature=0), {}),
        (asked_with(top_p=0), {}),
        (asked_with(extra={"top_k": 1}), {}),
    ],
)
def test_greedy_sampling_draws_one_chain_and_claims_no_confidence(strategy, question, settings):
    model = Scripted(answers(4))
    trace = Solver(generator=model, strategy=strategy, **settings).solve(question)
    assert (trace.answer, trace.confidence, trace.unsettled) == ("4", None, True)
    assert model.ledger.calls == 1


def test_a_tasks_own_temperature_wins_over_a_greedy_setting():
    trace = Solver(generator=Scripted(answers(4)), temperature=0).solve(asked_with(temperature=1))
    assert (len(trace.chains), trace.unsettled) == (3, False)


def test_greedy_sampling_pays_for_no_copies_in_resampling_or_escalation():
    scorers = {"orm": lambda question, text: 0.5, "prm": lambda q, steps: [0.1] * len(steps)}
    with MockServer(by_seed(solution(7))) as strong:
        stronger = {"escalate": {"base_url": strong.url}, "escalate_k": 5}
        trace = solve(
            answers(4), strategy="resample", triage=False, temperature=0, **scorers, **stronger
        )
    assert [chain.answer.text for chain in trace.chains] == ["4", "7"]
