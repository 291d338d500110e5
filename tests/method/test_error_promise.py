"""The threshold behind a promised error rate."""

import math
from itertools import combinations

import numpy as np
import pytest

from coficot.method.error_promise import (
    Cut,
    cuts_of,
    fewest_labels,
    hypergeometric_cdf,
    p_value,
    select,
    widest,
)


def first(count, rows):
    return np.arange(rows) < count


def test_the_hypergeometric_tail_is_exact():
    draws = [sum(item < 4 for item in draw) for draw in combinations(range(10), 7)]
    for found in range(6):
        share = sum(marked <= found for marked in draws) / len(draws)
        assert hypergeometric_cdf(found, 10, 4, 7) == pytest.approx(share)


def test_in_a_large_table_it_is_the_binomial_test():
    binomial = sum(math.comb(200, k) * 0.05**k * 0.95 ** (200 - k) for k in range(4))
    assert p_value(Cut(0.9, 10**7, 200, 3), 0.05) == pytest.approx(binomial, rel=1e-3)


@pytest.mark.parametrize(("labels", "promised"), [(0, False), (58, False), (59, True)])
def test_fifty_nine_labels_are_the_fewest_for_five_percent(labels, promised):
    rows = 100_000
    found = select(np.ones(rows), first(labels, rows), np.zeros(rows), 0.05)
    assert (found.chosen is not None, fewest_labels(0.05)) == (promised, 59)
    assert promised or 59 <= labels + found.more_labels <= 70


def test_ties_are_never_parted_and_rows_with_no_confidence_never_accepted():
    confidence = np.tile([0.9, 0.9, 0.5, math.nan], 500)
    wrong = np.tile([0, 0, 1, 0], 500)
    found = select(confidence, first(400, 2000), wrong, 0.05)
    assert found.cuts == (Cut(0.9, 1000, 200, 0), Cut(0.5, 1500, 300, 100))
    assert found.chosen == found.cuts[0]
    assert select([math.nan] * 100, [True] * 100, [False] * 100, 0.05).chosen is None


def test_a_fully_graded_table_gets_the_threshold_of_hindsight():
    confidence = np.linspace(1, 0, 1000)
    assert select(confidence, np.ones(1000), confidence < 0.2, 0.05).chosen.rows == 840


def test_errors_among_the_surest_rows_do_not_end_the_search():
    confidence = np.linspace(1, 0, 10_000)
    assert (
        select(confidence, np.arange(10_000) % 10 == 0, first(100, 10_000), 0.05).chosen.rows
        == 10_000
    )


@pytest.mark.parametrize("labels", [100, 400, 1000])
@pytest.mark.parametrize("copies", [1, 5])
def test_a_table_that_is_just_too_wrong_everywhere_is_promised_at_most_one_time_in_twenty(
    labels, copies
):
    """The worst case: every threshold would break the promise, each by as little as it can."""
    rows, splits, chance = 2000, 400, np.random.default_rng(0)
    confidence = np.linspace(1, 0, rows // copies).repeat(copies)
    wrong = (np.arange(rows // copies) % 20 == 0) | (np.arange(rows // copies) == 1)
    promised = sum(
        widest(cuts_of(confidence, graded, wrong.repeat(copies)), labels / rows, 0.05) is not None
        for graded in (chance.permutation(rows) < labels for _ in range(splits))
    )
    assert promised <= 0.05 * splits
