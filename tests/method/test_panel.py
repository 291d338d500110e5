"""Who said what: a panel's vote, its confidence, and whose turn it is."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot.method.confidence import chance_of_winning, support
from coficot.method.panel import Member, Panel
from coficot.method.stopping import ExpectedGain, Progress, decide
from coficot.method.voting import majority_vote, weighted_vote
from coficot.records import Answer, Chain


def said(text, **weights):
    """`a4 b5`: member a said 4, and b said 5."""
    return [
        Chain(f"0.{i}", (), Answer(key, key), 10, source=name, weight=weights.get(name, 1.0))
        for i, (name, key) in enumerate(text.split())
    ]


def turns(panel, count, **lengths):
    names = []
    for index in range(count):
        names.append(name := panel.next_turn(index).member.name)
        panel.record(Chain(f"0.{index}", (), tokens=lengths.get(name, 10), source=name))
    return "".join(names)


def test_two_members_that_agree_count_for_more_than_one_member_twice():
    two, twice = said("a4 b4"), said("a4 a4")
    assert chance_of_winning("4", support(two)) > chance_of_winning("4", support(twice))
    assert decide(ExpectedGain(), Progress(two, 38, members=2)) == "settled"
    assert decide(ExpectedGain(), Progress(twice, 38, members=2)) == 1


def test_members_that_agree_break_a_tie_but_a_plain_vote_only_counts():
    pool = said("a5 a5 b4 c4")
    assert [(vote.key, vote.weight) for vote in weighted_vote(pool)] == [("4", 2.5), ("5", 2)]
    assert [(vote.key, vote.weight) for vote in majority_vote(pool)] == [("5", 2), ("4", 2)]


def test_light_members_cannot_settle_what_heavy_ones_would():
    pool = said("a4 b4", a=0.2, b=0.2)
    assert support(pool) == {"4": pytest.approx(0.5)}
    assert decide(ExpectedGain(), Progress(pool, 38, members=3)) > 0


def test_weights_are_relative_so_large_ones_make_no_single_chain_sure():
    panel = Panel([Member("a", 50), Member("b", 25)])
    assert [member.weight for member in panel.members] == [1, 0.5]


def test_equals_take_turns_in_the_given_order():
    assert turns(Panel([*map(Member, "bac")]), 7) == "bacbacb"


def test_the_cheapest_is_asked_first_and_most():
    asked = turns(Panel([Member("a", price=2), Member("b", price=1)]), 30)
    assert asked[:2] == "ba" and Counter(asked) == {"b": 20, "a": 10}


def test_a_member_that_is_brief_on_this_question_is_asked_more():
    assert Counter(turns(Panel([*map(Member, "ab")]), 30, a=200, b=100)) == {"b": 20, "a": 10}


@pytest.mark.parametrize("price", [0, 0.001])
def test_a_nearly_free_member_does_not_take_over(price):
    asked = turns(Panel([Member("a", price=1), Member("b", price=price)]), 40)
    assert Counter(asked) == {"b": 30, "a": 10}


def test_the_last_member_is_never_left_out():
    panel = Panel([*map(Member, "ab")])
    assert (panel.leave_out("a"), panel.leave_out("a"), panel.leave_out("b")) == (True, True, False)
    assert turns(panel, 3) == "bbb"


@given(st.lists(st.integers(1, 9), min_size=2, max_size=5), st.sampled_from([1, 2]))
def test_each_member_gives_its_own_first_chains_once_each(limits, orders):
    panel = Panel([Member(str(i), limit=limit) for i, limit in enumerate(limits)], orders)
    taken = [panel.next_turn(index) for index in range(sum(limits) * orders)]
    assert all(turn.number % orders == index % orders for index, turn in enumerate(taken))
    assert sorted((turn.member.name, turn.number) for turn in taken) == [
        (str(i), number) for i, limit in enumerate(limits) for number in range(limit * orders)
    ]
    assert panel.next_turn(len(taken)) is None
