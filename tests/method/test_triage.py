"""Eq. 1-9. Every expected figure is worked out here by hand or from a closed form."""

from itertools import permutations, product
from math import exp, log, sqrt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot.records import Answer, Chain
from coficot.strategies import DifficultyClassifier as Classifier
from coficot.strategies import keep_top_k, weighted_vote

PAPER = Classifier()
DEPARTING = Classifier(trust_consensus=True, exit_on_agreement=True)
STEPS = {"E": 3, "M": 4, "H": 5}
NAMES = {"E": "easy", "M": "medium", "H": "hard"}


def pool(*groups, round_number=0):
    """From (how many, answer, score) triples."""
    members = [(answer, score) for count, answer, score in groups for _ in range(count)]
    return [
        Chain(f"{round_number}.{i}", (), answer and Answer(answer, answer), score=score)
        for i, (answer, score) in enumerate(members)
    ]


def equal(*sizes):
    return pool(*((size, f"answer {i}", 0.5) for i, size in enumerate(sizes)))


@pytest.mark.parametrize(
    ("sizes", "nats", "bits"),
    [
        ((40,), (0.88, "easy"), (0.88, "easy")),
        ((30, 10), (0.71, "easy"), (0.59, "medium")),
        ((20, 20), (0.65, "easy"), (0.50, "medium")),
        ((33, *[1] * 7), (0.597, "medium"), (0.42, "medium")),
        ((5,) * 3, (0.45, "medium"), (0.24, "hard")),
        ((5,) * 4, (0.32, "medium"), (0.12, "hard")),
        ((5,) * 5, (0.23, "hard"), (0.07, "hard")),
    ],
)
def test_confidence_in_nats_and_in_bits(sizes, nats, bits):
    for unit, (confidence, label) in {"nats": nats, "bits": bits}.items():
        triage = Classifier(entropy_unit=unit).classify(equal(*sizes), None)
        assert triage.confidence == pytest.approx(confidence, abs=0.005)
        assert triage.confidence_label == label


def test_clusters_weigh_their_scores_not_their_sizes():
    triage = Classifier(alpha=1.5).classify(pool((3, "a", 0.1), (1, "b", 0.9)), None)
    entropy = -(0.25 * log(0.25) + 0.75 * log(0.75))
    assert triage.entropy == pytest.approx(entropy)
    assert triage.confidence == pytest.approx(1 / (1 + exp(1.5 * (entropy - 1))))
    assert (triage.majority_share, triage.reliability_label) == (0.75, "hard")


@pytest.mark.parametrize(
    ("d3", "paper", "departing"),
    [("E", "easy", "easy"), ("M", "medium", "easy"), ("H", "medium", "medium")],
)
def test_a_unanimous_pool_under_each_complexity(d3, paper, departing):
    unanimous = pool((20, "a", 0.9), (20, "a", 0.3))
    as_written, ours = (
        classifier.classify(unanimous, STEPS[d3]) for classifier in (PAPER, DEPARTING)
    )
    assert (as_written.entropy, as_written.z_score) == (0, 0)
    assert (as_written.reliability_label, as_written.label) == ("medium", paper)
    assert (ours.reliability_label, ours.label) == ("easy", departing)
    assert PAPER.has_converged(as_written) == (d3 == "E")
    assert DEPARTING.has_converged(ours)


@pytest.mark.parametrize(("agreeing", "as_written"), [(32, "easy"), (33, "medium"), (39, "medium")])
def test_even_a_perfect_scorer_cannot_reach_delta_past_four_fifths(agreeing, as_written):
    chains = pool((agreeing, "a", 0.9), (40 - agreeing, "b", 0.2))
    triage = PAPER.classify(chains, None)
    assert triage.z_score == pytest.approx(sqrt((40 - agreeing) / agreeing))
    assert triage.reliability_label == as_written
    assert DEPARTING.classify(chains, None).reliability_label == "easy"


def test_at_four_fifths_delta_is_within_reach_and_so_still_applies():
    # 32 of 40 agree, with a mean of 0.5 like the other 8.
    chains = pool((16, "a", 0.6), (16, "a", 0.4), (8, "b", 0.5))
    assert DEPARTING.classify(chains, None).reliability_label == "medium"


@pytest.mark.parametrize("classifier", [PAPER, DEPARTING])
def test_one_dissenter_who_outscores_39_makes_reliability_hard(classifier):
    triage = classifier.classify(pool((39, "a", 0.6), (1, "b", 0.95)), None)
    assert triage.z_score == pytest.approx(-sqrt(1 / 39))
    assert triage.reliability_label == "hard"


@pytest.mark.parametrize("score", [0.1, 0.7, 0.0])
def test_equal_scores_give_a_z_of_exactly_zero_and_weigh_as_counts(score):
    chains = pool((30, "a", score), (10, "b", score))
    triage = PAPER.classify(chains, None)
    assert (triage.z_score, triage.reliability_label) == (0, "medium")
    assert triage.entropy == pytest.approx(0.5623, abs=1e-4)
    assert weighted_vote(chains)[0].answer == "a"


def test_forty_different_answers_have_no_majority_to_trust():
    chains = pool(*((1, f"answer {i}", i / 39) for i in range(40)))
    as_written, ours = (
        classifier.classify(chains, STEPS["M"]) for classifier in (PAPER, DEPARTING)
    )
    # The top of n evenly spread scores is sqrt(3 (n - 1) / (n + 1)) deviations above their mean.
    assert as_written.z_score == pytest.approx(sqrt(3 * 39 / 41))
    assert (as_written.reliability_label, as_written.label) == ("easy", "medium")
    assert (ours.reliability_label, ours.label) == ("hard", "hard")


def test_39_unanswered_chains_neither_vote_nor_hide():
    chains = pool((39, None, 0.01), (1, "a", 0.81))
    triage = PAPER.classify(chains, STEPS["E"])
    # The mean score is 0.03, so the masses are 0.81 and 39 times 0.03, of 1.98 in all.
    entropy = -(0.81 * log(0.81 / 1.98) + 39 * 0.03 * log(0.03 / 1.98)) / 1.98
    assert triage.entropy == pytest.approx(entropy)
    assert (triage.majority_share, triage.confidence_label) == (1 / 40, "hard")
    assert [(v.answer, v.chains) for v in weighted_vote(chains)] == [("a", ("0.39",))]


def test_a_pool_with_no_answer_is_hard():
    assert PAPER.classify(pool((1, None, 0.9)), STEPS["E"]).label == "hard"


@pytest.mark.parametrize(("classifier", "reliability"), [(PAPER, "medium"), (DEPARTING, "easy")])
def test_one_chain(classifier, reliability):
    triage = classifier.classify(pool((1, "a", 0.4)), STEPS["E"])
    assert (triage.entropy, triage.reliability_label, triage.label) == (0, reliability, "easy")


@pytest.mark.parametrize(
    ("cuts", "labels"), [((3, 4), "EEEMHH"), ((2, 5), "EEMMMH"), ((3, 3), "EEEHHH")]
)
def test_complexity_cuts(cuts, labels):
    found = [Classifier(step_cuts=cuts).classify(equal(2), n).complexity_label for n in range(1, 7)]
    assert found == [NAMES[label] for label in labels]


SYNTHESES = ("balanced", "pessimistic", "optimistic", "democratic")
# The ten unordered triples, which permute into all 27, and each synthesis's label for them.
TABLE = {
    "EEE": "EEEE",
    "EEM": "EMEE",
    "EEH": "MHEE",
    "EMM": "MMEM",
    "EMH": "MHEM",
    "EHH": "MHEH",
    "MMM": "MMMM",
    "MMH": "MHMM",
    "MHH": "HHMH",
    "HHH": "HHHH",
}


@pytest.mark.parametrize("weights", [(1, 1, 1), (1 / 3, 1 / 3, 1 / 3), (0.1, 0.1, 0.1)])
def test_all_27_triples_under_each_synthesis(weights):
    expected = {order: row for triple, row in TABLE.items() for order in permutations(triple)}
    for triple in product("EMH", repeat=3):
        labels = [NAMES[letter] for letter in triple]
        found = [
            Classifier(synthesis=s, metric_weights=weights).synthesise(labels) for s in SYNTHESES
        ]
        assert found == [NAMES[letter] for letter in expected[triple]], triple


def test_a_score_exactly_on_a_cut_takes_the_harder_label_in_any_order():
    thirds = Classifier(metric_weights=(1 / 3,) * 3, label_cuts=(5 / 3, 7 / 3))
    assert {thirds.synthesise(d) for d in permutations(["hard", "hard", "easy"])} == {"hard"}
    assert {thirds.synthesise(d) for d in permutations(["hard", "easy", "easy"])} == {"medium"}


def test_an_abstention_leaves_its_weight_to_the_others():
    assert PAPER.synthesise(["hard", "medium", None]) == "hard"
    assert PAPER.synthesise(["easy", "medium", None]) == "medium"
    assert Classifier(metric_weights=(2, 1, 9)).synthesise(["easy", "medium", None]) == "easy"


members = st.tuples(
    st.just(1), st.sampled_from(["a", "b", "c", None]), st.none() | st.floats(0, 1, width=32)
)


@given(st.lists(members, min_size=1, max_size=40), st.randoms(), st.booleans())
def test_the_pools_order_never_changes_the_triage(groups, random, departs):
    chains, classifier = pool(*groups), DEPARTING if departs else PAPER
    assert classifier.classify(random.sample(chains, len(chains)), 4) == classifier.classify(
        chains, 4
    )


def test_the_top_k_keeps_incumbents_on_a_tie_and_ranks_no_answer_last():
    parents = pool((1, "a", 0.5), (1, None, 0.99), (1, "b", 0.7))
    children = pool((1, "c", 0.5), (1, "d", 0.6), round_number=1)
    assert [chain.id for chain in keep_top_k(parents, children)] == ["0.0", "0.2", "1.1"]


@pytest.mark.parametrize("classifier", [PAPER, DEPARTING])
@pytest.mark.parametrize(
    "chains",
    [equal(20, 20), pool((20, "a", None), (20, "b", None)), pool((40, "a", 0.0))],
    ids=["a tie", "a tie with no scores", "all rejected"],
)
def test_a_vote_that_decides_nothing_is_not_easy(classifier, chains):
    triage = classifier.classify(chains, STEPS["E"])
    assert (triage.confidence_label, triage.label) == ("easy", "medium")
