"""When sampling stops, and what is paid for on the way."""

import math
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot import Solver
from coficot.method.confidence import chance_of_winning, recalibrated, sample_value
from coficot.method.stopping import ExpectedGain, Progress, decide
from coficot.records import Answer, Chain
from tests.support.scripted import Scripted, answers, solution

QUESTION = "How many of the 20 are left?"


def solve(samples, question=QUESTION, **settings):
    model = Scripted(samples)
    trace = Solver(generator=model, **settings).solve(question)
    return trace, [len(wave) for wave in model.waves]


def pool_of(*values):
    return [
        Chain(id=f"0.{i}", steps=(), answer=Answer(str(value), str(value)), tokens=10)
        for i, value in enumerate(values)
    ]


def unused(*_):
    raise AssertionError("this scorer must not be called")


def test_an_easy_question_costs_one_wave_of_three_and_no_score():
    trace, waves = solve(answers(4), orm=unused, prm=unused)
    assert (trace.answer, trace.stop, trace.label, waves) == ("4", "settled", "easy", [3])
    assert not trace.unsettled


def test_a_wrong_first_sample_is_outvoted():
    trace, waves = solve(answers(5, *[4] * 39))
    assert (trace.answer, trace.stop) == ("4", "settled")
    assert 3 < sum(waves) < 8


def test_sampling_gives_up_on_answers_that_never_repeat():
    trace, waves = solve(answers(*range(200)), k=200)
    assert (trace.stop, trace.unsettled) == ("hopeless", True)
    assert sum(waves) < 150


def test_sampling_stops_when_the_rest_could_hardly_turn_the_vote():
    close = pool_of(*[4] * 18, *[5] * 16)
    assert decide(ExpectedGain(), Progress(close, left=1)) == "hopeless"
    assert decide(ExpectedGain(), Progress(close, left=100)) > 0


def test_sampling_gives_up_on_chains_that_never_answer():
    trace, waves = solve(answers(None))
    assert (trace.answer, trace.confidence, trace.stop) == (None, None, "hopeless")
    assert sum(waves) < 12


def test_more_effort_draws_more():
    drawn = [sum(solve(answers(4, 4, 5), effort=e)[1]) for e in ("low", "medium", "high")]
    assert drawn == sorted(drawn) and drawn[0] < drawn[-1]


def test_a_long_prompt_makes_waves_fewer_and_larger():
    _, short = solve(answers(4, 5))
    _, long = solve(answers(4, 5), question="Some background. " * 500 + QUESTION)
    assert len(long) < len(short) and max(long) > max(short)


@pytest.mark.parametrize(("waves_left", "decision"), [(0, "budget"), (1, 36), (2, 18)])
def test_a_deadline_spreads_the_rest_over_the_waves_that_fit(waves_left, decision):
    progress = Progress(pool_of(4, 5, 4, 5), left=36, waves_left=waves_left)
    assert decide(ExpectedGain(), progress) == decision


def test_doubted_agreement_is_not_enough_where_it_is_scored():
    def orm(question, text):
        return 0.05 if "is 5" in text else 0.95

    samples = answers(5, 5, 5, *[4] * 37)
    assert solve(samples, orm=orm)[0].answer == "5"
    assert solve(samples, orm=orm, score_agreement=True)[0].answer == "4"


def test_a_scorer_whose_scores_are_all_tiny_still_lets_a_question_settle():
    trace, waves = solve(answers(5, *[4] * 39), orm=lambda question, text: 1e-6)
    assert (trace.answer, trace.stop) == ("4", "settled")
    assert sum(waves) < 12


@given(st.lists(st.sampled_from([1, 2, 3, None]), min_size=1, max_size=12), st.integers(0, 99))
def test_the_order_of_arrival_changes_nothing(values, shuffle):
    def run(**order):
        trace = Solver(generator=Scripted(answers(*values), **order), k=12).solve(QUESTION)
        return trace.answer, trace.stop, trace.confidence, trace.chains

    assert run(shuffle=shuffle) == run()


@pytest.mark.parametrize(
    ("strategy", "values", "drawn"),
    [
        # P(p > 1/2) is 15/16 after three that agree, 31/32 after four, and 247/256 at six to one.
        ("beta", [4], 4),
        ("beta", [5, *[4] * 39], 7),
        ("esc", [4], 5),
        ("esc", [5, *[4] * 39], 10),
        ("doubling", [4], 2),
        ("doubling", [5, *[4] * 39], 4),
        ("doubling", [4, 5], 40),
    ],
)
def test_the_published_rules_stop_where_their_papers_say(strategy, values, drawn):
    assert sum(solve([*map(solution, values)], strategy=strategy)[1]) == drawn


@pytest.mark.parametrize(
    ("settings", "values", "drawn"),
    [
        ({"strategy": "esc", "esc_window": 2}, [5, 4, 4, 4], 4),
        ({"strategy": "esc", "esc_window": 7}, [4], 7),
        # n that agree give 1 - 2 ** -(n + 1).
        ({"strategy": "beta", "beta_confidence": 0.8}, [4], 2),
        ({"strategy": "beta", "beta_confidence": 0.99}, [4], 6),
        ({"strategy": "doubling", "doubling_agreement": 0.5}, [5, *[4] * 39], 2),
        ({"strategy": "doubling", "doubling_agreement": 0.9}, [5, *[4] * 39], 16),
    ],
)
def test_each_published_rule_takes_its_own_setting(settings, values, drawn):
    trace, waves = solve(answers(*values), **settings)
    assert (sum(waves), trace.stop) == (drawn, "settled")


def test_the_window_that_agrees_gives_the_answer_alone():
    trace, _ = solve(answers(5, 5, 6, 5, 5, 6, 4, 4, 4), strategy="esc", esc_window=3)
    assert (trace.answer, trace.rounds[-1].pool) == ("4", ("0.6", "0.7", "0.8"))


@pytest.mark.parametrize("strategy", ["beta", "esc", "doubling", "vote"])
@pytest.mark.parametrize("values", [(4,), (4, 5)])
def test_a_strategy_with_no_triage_has_no_label(strategy, values):
    assert solve(answers(*values), strategy=strategy)[0].label is None


@pytest.mark.parametrize("k", [40, 39, 9])
def test_answers_that_alternate_are_not_easy(k):
    trace, _ = solve(answers(4, 5), k=k)
    assert (trace.label, trace.unsettled) == ("medium", True)


@pytest.mark.parametrize("scorers", [{"orm": lambda q, t: 0.0}, {"prm": lambda q, s: [0] * len(s)}])
def test_agreement_among_rejected_chains_settles_nothing(scorers):
    trace, waves = solve(answers(4), score_agreement=True, refine="none", **scorers)
    assert (trace.answer, trace.unsettled, trace.confidence) == ("4", True, 0.5)
    assert (sum(waves), trace.stop, trace.label) == (40, "all_sampled", "medium")


def test_sampling_goes_on_past_rejected_chains_until_some_pass():
    samples = answers(*[5] * 7, *[4] * 33)
    trace, waves = solve(samples, orm=lambda q, text: float("is 4" in text), score_agreement=True)
    assert (trace.answer, trace.stop) == ("4", "settled")
    assert sum(waves) < 20


def test_samples_are_worth_less_as_the_lead_grows():
    values = [sample_value(5 + lead, 5, 10 + lead, 20) for lead in range(8)]
    assert all(wider < closer for closer, wider in pairwise(values))


@pytest.mark.parametrize("counts", [(3,), (4, 1), (10, 7), (6, 3, 3), (12, 11, 2)])
def test_the_chance_of_winning_is_near_the_posteriors_own(counts):
    draw = random.Random(0).gammavariate
    shares = ([draw(count + 1, 1) for count in (*counts, 0)] for _ in range(5000))
    simulated = sum(own[0] == max(own) for own in shares) / 5000
    votes = {str(index): count for index, count in enumerate(counts)}
    assert chance_of_winning("0", votes) == pytest.approx(simulated, abs=0.06)


def test_platt_scaling_works_on_the_log_odds():
    assert recalibrated(0.8, (2, math.log(0.25))) == pytest.approx(4 / 5)
    assert recalibrated(0.5, (1, math.log(3))) == pytest.approx(3 / 4)
