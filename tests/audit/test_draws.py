"""A draw's record, and the estimates that rest on it."""

from dataclasses import replace

import numpy as np
import pytest

from coficot.audit import likeness
from coficot.audit.draws import WEIGHT, Draws, Mark, checksum, weights_for_recall
from coficot.audit.estimates import proportion, totals
from coficot.audit.recall import RecallGoal, evidence
from coficot.audit.sample import REMOVED, Sample


def flags(size, rows=()):
    return np.isin(np.arange(size), rows)


def first_draw(size, count, seed=0, weights=None):
    sums = [checksum([f"row {n}"]) for n in range(size)]
    weights = np.full(size, WEIGHT) if weights is None else weights
    return *Draws({}, sums).extend(count, ~flags(size), flags(size), weights, seed), sums


def test_a_mark_is_read_back_and_its_times_never_change():
    rows, marks, _ = first_draw(10, 4)
    assert [Mark.read(str(mark)) for mark in marks.values()] == [*marks.values()]
    assert (str(marks[0]), rows.tolist()) == ("v1-e527e790-10-4-0-4-8ebdac", [4, 9, 6, 2])


def test_after_a_top_up_old_and_new_rows_are_one_simple_random_sample():
    counts, firsts = np.zeros(30), np.zeros(30)
    sums = [checksum([f"row {n}"]) for n in range(30)]
    for seed in range(600):
        old, marks, _ = first_draw(20, 4, seed)
        is_drawn, weights = flags(30, old), np.full(30, WEIGHT)
        before, _ = Draws(marks, sums).sample(is_drawn, flags(30))
        assert before.is_covered.tolist() == [True] * 20 + [False] * 10
        new, more = Draws(marks, sums).extend(11, ~is_drawn, is_drawn, weights, seed)
        sample, _ = Draws(marks | more, sums).sample(flags(30, [*old, *new]), flags(30))
        counts[sample.rows] += 1
        firsts[sample.rows[0]] += 1
    assert counts[20:].mean() == pytest.approx(300, abs=12)
    assert firsts[20:].sum() == pytest.approx(200, abs=35)


def test_a_copied_mark_covers_nothing_and_a_removed_row_is_noticed():
    rows, marks, sums = first_draw(50, 10)
    gone, copied = int(rows[3]), int(rows[0])
    marks |= {50: marks[copied], 51: marks[copied]}
    del marks[gone]
    sums += [checksum(["another text"]), sums[copied]]
    sample, _ = Draws(marks, sums).sample(flags(52, rows), flags(52))
    assert np.flatnonzero(~sample.is_covered).tolist() == [gone, 50, 51]
    assert (sample.removed, sample.rows[3], len(sample.rows)) == (1, REMOVED, 10)


def test_confirming_the_flagged_rows_after_a_draw_counts_none_twice_for_recall():
    has_label, is_given, passed = np.arange(3000) < 900, np.arange(3000) < 666, 0
    _, marks, sums = first_draw(3000, 300)
    for name in range(40):
        draws = Draws({row: replace(own, pool=f"{name:08}") for row, own in marks.items()}, sums)
        rows, _ = draws.extend(300, ~flags(3000), flags(3000), np.full(3000, WEIGHT), 0)
        is_taught = is_given & ~flags(3000, rows)
        sample, _ = draws.sample(flags(3000, rows), is_taught, is_taught)
        known = int((has_label & ~sample.is_covered).sum())
        goal = RecallGoal(0.8, is_given, np.zeros(3000), has_label, known)
        passed += evidence(goal, sample, sample.is_covered) >= 20
    assert passed <= 1  # With the drawn rows, recall is 0.77.


def test_a_weighted_draw_holds_a_simple_one():
    weights, counts = weights_for_recall([np.linspace(1, 0, 200) ** 30]), np.zeros((2, 200))
    for seed in range(150):
        rows, marks, sums = first_draw(200, 60, seed, weights)
        sample, _ = Draws(marks, sums).sample(flags(200, rows), flags(200))
        counts[0, sample.rows] += sample.stands_for
        counts[1, sample.simple.rows] += 1
    assert len(set(weights)) == 2
    for weight in set(weights):
        assert counts[:, weights == weight].mean(axis=1) == pytest.approx(counts.mean(axis=1), 0.15)


@pytest.mark.parametrize(("share", "accuracy"), [(0.4, 0.9), (0.4, 0.5), (0.02, 0.995)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_shares_are_covered_and_narrower_than_by_gold_alone(share, accuracy, is_weighted):
    rng = np.random.default_rng(0)
    true = rng.random(5000) < share
    said = true ^ (rng.random(5000) > accuracy)
    weights, covered, widths = 1.0 + said * is_weighted, 0, np.zeros(2)
    for _ in range(300):
        rows = np.argsort(rng.exponential(size=5000) / weights)[:300]
        sample, columns = Sample(weights, rows), (1.0 * own[rows, None] for own in (said, true))
        _, (low,), (high,) = totals(sample, np.array([said.sum()]), *columns)
        alone = proportion(true[rows], sample.stands_for)
        covered += low <= true.sum() <= high
        widths += (high - low) / 5000, alone.high - alone.low
    assert covered >= 0.92 * 300
    assert widths[0] < widths[1] * (1.01 if accuracy == 0.5 else 0.75)


def sentences(words, count, seed):
    rng = np.random.default_rng(seed)
    return [f"{' '.join(rng.choice(words.split(), 6))} #{rng.integers(1e9)}" for _ in range(count)]


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("my card was charged twice for the same payment", "glaciers melt as oceans warm"),
        ("我的 银行卡 被 重复 扣款 了 请 退款", "冰川 融化 海洋 变暖 气候"),
    ],
)
def test_another_topic_is_unlike_and_a_batch_with_much_of_it_has_drifted(usual, other):
    words = likeness.Vocabulary.of(sentences(usual, 400, 0))
    same, odd = (np.array([*map(words.novelty, sentences(t, 200, 1))]) for t in (usual, other))
    assert words.is_unlike(same).mean() < 0.05 and words.is_unlike(odd).all()
    batches = same, np.r_[same, odd[:4]], np.r_[same, odd[:60]], odd[:5]
    assert [*map(words.has_drifted, batches)] == [False, False, True, True]
