"""Trying to break each promise: exactly where that can be worked out, and else by simulation."""

from dataclasses import replace

import numpy as np
import pytest

from coficot.audit import error_rate
from coficot.audit.acceptance import Acceptance, risk_of
from coficot.audit.error_rate import RISK, boundary
from coficot.audit.recall import RecallGoal, evidence, positives_needed
from coficot.audit.sample import REMOVED, Sample

SPENDINGS = error_rate.AS_PLANNED, error_rate.SMALL_PLAN, error_rate.UNPLANNED


def drawn(weights, size, rng, planned=None):
    rows = np.argsort(rng.exponential(size=len(weights)) / weights)
    return Sample(weights, rows[:size], rows[:planned] if planned else None)


def chance_of_ever_passing(most, chance_of_error):
    """`chance_of_error` is of the next label, given the labels and errors so far."""
    alive, passed, errors = np.r_[1.0, np.zeros(len(most))], 0.0, np.arange(len(most) + 1)
    for labels, allowed in enumerate(most):
        moved = alive * np.clip(chance_of_error(labels, errors), 0, 1)
        alive = alive - moved + np.r_[0, moved[:-1]]
        passed += alive[: allowed + 1].sum()
        alive[: allowed + 1] = 0
    return passed


@pytest.mark.parametrize("spending", SPENDINGS)
@pytest.mark.parametrize("limit", [0.02, 0.05, 0.3, 0.7])
def test_a_user_who_looks_after_every_label_stays_within_the_risk(limit, spending):
    most = boundary(limit, RISK, 200, spending, 800)
    endless = chance_of_ever_passing(most, lambda labels, errors: limit)
    assert 0.7 * RISK < endless <= RISK
    for rows in (90, 250, 800, 5000):
        wrong = int(limit * rows) + 1
        finite = chance_of_ever_passing(most[:rows], lambda n, k: (wrong - k) / (rows - n))  # noqa: B023
        assert finite <= endless


def test_at_the_planned_size_it_is_nearly_the_test_that_is_taken_once():
    # That one passes 4 errors in 181 labels, and 6 in 234.
    for labels, errors in ((195, 4), (250, 6)):
        assert boundary(0.05, RISK, labels, error_rate.AS_PLANNED, labels)[-1] == errors


def test_the_risks_of_all_versions_add_up_to_no_more_than_one_promises():
    assert RISK - 1e-5 < sum(map(risk_of, range(1, 1000))) <= RISK


@pytest.mark.parametrize("shape", ["flat", "worst first", "a good start", "in waves"])
@pytest.mark.parametrize("order", ["planned", "unplanned", "unknown"])
def test_no_table_breaks_the_limit_on_errors(shape, order):
    """Each is just over the limit in as many sets as it can be."""
    rng, rows, place = np.random.default_rng(0), 2000, np.arange(2000)
    rates = {
        "flat": np.full(rows, 0.102),
        "worst first": np.where(place < 40, 0.3, 0.1),
        "a good start": np.where(place < 960, 0.07, np.where(place < 1000, 0.85, 0.1)),
        "in waves": 0.101 + 0.1 * np.sin(place / 100),
    }[shape]
    is_wrong = np.diff(np.ceil(np.r_[0, rates.cumsum()])) > 0
    broken = made = 0
    for _ in range(120):
        whole = drawn(np.ones(rows), 500, rng, 250 if order == "planned" else None)
        looks = (replace(whole, rows=whole.rows[:n]) for n in (125, 250, 375, 500))
        if order == "unknown":
            looks = (Sample.unordered(own.weights, np.sort(own.rows)) for own in looks)
        accepted = [Acceptance(own, -1.0 * place, is_wrong, 0.1).is_accepted for own in looks]
        made += any(own.any() for own in accepted)
        broken += any(is_wrong[own].sum() > 0.1 * own.sum() for own in accepted)
    assert broken <= 9  # 5% of them, and what chance adds.
    assert made or shape != "a good start"


def test_a_good_ranking_gets_most_of_what_hindsight_would():
    rng, place = np.random.default_rng(1), np.arange(5000)
    is_wrong = rng.random(5000) < np.where(place < 3500, 0.005, 0.4)
    samples = (drawn(np.ones(5000), 400, rng, 400) for _ in range(20))
    shares = [Acceptance(own, -1.0 * place, is_wrong, 0.05).is_accepted.mean() for own in samples]
    assert 0.68 < np.mean(shares) < 0.8


def test_the_advised_number_of_labels_is_enough():
    rng, is_wrong = np.random.default_rng(2), np.zeros(3000, bool)
    whole = drawn(np.ones(3000), 3000, rng)
    few = Acceptance(replace(whole, rows=whole.rows[:30]), np.ones(3000), is_wrong, 0.05)
    total = few.error_test.labels_needed()
    passes = [
        replace(few, sample=replace(whole, rows=whole.rows[:n])).step >= 0
        for n in (30, total - 1, total)
    ]
    assert passes == [False, False, True]


def test_drawn_rows_that_were_removed_count_as_errors():
    sample = drawn(np.ones(1000), 200, np.random.default_rng(3), 200)
    test = Acceptance(sample, np.ones(1000), np.zeros(1000, bool), 0.05)
    rows = np.where(np.arange(200) % 20 == 0, REMOVED, sample.rows)
    assert test.step >= 0
    assert replace(test, sample=Sample(sample.weights, rows, rows, removed=10)).step < 0


def test_ties_stay_together_and_no_confidence_is_never_accepted():
    confidence = np.r_[np.full(900, 0.9), np.full(100, np.nan)]
    sample = drawn(np.ones(1000), 300, np.random.default_rng(4), 300)
    test = Acceptance(sample, confidence, np.zeros(1000, bool), 0.05)
    assert test.is_accepted.tolist() == [True] * 900 + [False] * 100
    assert [cut.rows for cut in test.cuts()] == [900]


@pytest.mark.parametrize("case", ["even", "weighted", "misses are light", "known", "unordered"])
def test_no_table_breaks_a_promise_of_recall(case):
    """Of 101 rows with the label, 21 are missed, so a recall of 80% is just not reached."""
    rng, place = np.random.default_rng(5), np.arange(1500)
    known = 30 * (case == "known")
    has_label, is_given = (place < 80 - known) | (place >= 1479), place < 100
    weights = np.where(is_given, 8.0, 4.0) if case in ("weighted", "misses are light") else None
    weights = np.ones(1500) if weights is None else weights
    if case == "misses are light":
        weights[1400:] = 2
    goal = RecallGoal(0.8, is_given, np.zeros(1500), has_label, known)
    broken = 0
    for _ in range(1500):
        sample = drawn(weights, 900, rng)
        looks = [sample]
        if case == "unordered":
            looks = [Sample.unordered(weights, np.sort(sample.rows[:n])) for n in (250, 350, 900)]
        broken += any(evidence(goal, own, place >= 0) >= 1 / RISK for own in looks)
    assert 0 < broken <= 1500 * RISK


def test_a_recall_of_nine_tenths_takes_about_thirty_rows_with_the_label():
    needed, place = positives_needed(0.9, RISK), np.arange(1_000_000)
    goal = RecallGoal(0.9, place < 100, np.zeros(len(place)), place < 100)
    found = [evidence(goal, Sample(place * 0 + 1.0, place[:n]), place >= 0) for n in (28, needed)]
    assert needed in (29, 30, 31) and found[0] < 1 / RISK <= found[1]


def test_both_promises_hold_for_the_one_set_that_is_accepted():
    rng, place = np.random.default_rng(6), np.arange(4000)
    has_label = place % 10 == 0
    is_missed = has_label & (place < 1200)  # The model is sure of them, but they seem likely.
    chances = np.where(has_label, 0.4, 0.3 * rng.random(4000))
    goal = RecallGoal(0.8, has_label & ~is_missed, chances, has_label)
    alone = Acceptance(drawn(np.ones(4000), 600, rng, 600), -1.0 * place, is_missed, 0.15)
    both = replace(alone, goals=[goal]).is_accepted
    assert is_missed[alone.is_accepted].sum() > 0.2 * has_label.sum() >= is_missed[both].sum()
    assert both.mean() > 0.8
