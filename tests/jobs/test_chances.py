"""The ranking behind a promise of recall."""

from types import SimpleNamespace

import numpy as np

from coficot.jobs.chances import _raised_near_rare

ROWS = 400


def raised(given):
    """The first rows are given the label. The last lies among them, but was ruled out."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(ROWS, 16))
    points[[*range(given), -1], 0] += 10
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    chances = np.r_[np.full(given, 0.9), rng.uniform(0.01, 0.2, ROWS - given - 1), 0]
    unknown = np.full((ROWS, 1), np.nan)
    evidence = SimpleNamespace(
        points=points, said=unknown, known=unknown, is_known=np.zeros(ROWS, bool)
    )
    return chances, _raised_near_rare(SimpleNamespace(evidence=evidence), 0, chances)


def test_a_row_among_those_of_a_rare_label_ranks_high_and_no_row_falls():
    before, after = raised(given=10)
    assert (after > after[-1]).sum() < ROWS / 10
    assert (after >= before).all()


def test_a_common_label_keeps_its_chances():
    before, after = raised(given=150)
    assert (after == before).all()
