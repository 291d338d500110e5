"""Which rows to ask the model about."""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from coficot.learning.learner import SAMPLE, Fit
from coficot.learning.space import Floats, Integers

TOLERANCE = 0.005
"""The accuracy that the rows with no call may lose, against asking about them."""
BLIND_SHARE, BLIND_RATE = 3.0, 7.0
"""With nothing known, the learner may differ from the model on this many times the tolerance: of
the whole table, and of the rows that it answers. Most such differences are not losses, since the
model is then often wrong itself."""
LEAST_WAVE, FULL_WAVE = 10, 100


def next_to_ask(fitted: Fit, is_open: NDArray[np.bool_], tolerance: float = TOLERANCE) -> Integers:
    """The least sure of the open rows, or none once the learner can have them all. Ask about
    these, fit again, and repeat: what the model says of them may settle others."""
    if len(wanted := fitted.evidence.random_rows[is_open[fitted.evidence.random_rows]]):
        return wanted
    rows = _surest_first(fitted, np.flatnonzero(is_open))
    lost, counts = _expected_losses(fitted, rows).cumsum(), np.arange(1, len(rows) + 1)
    # Where nearly every row has one answer, half a point could be most of the others.
    _, sizes = np.unique(fitted.final.choices[:SAMPLE], axis=0, return_counts=True)
    tolerance *= np.clip(4 * (1 - sizes.max() / sizes.sum()), 0.1, 1)
    if fitted.learner.together.size:
        allowed = tolerance * counts
    else:
        allowed = tolerance * np.minimum(BLIND_SHARE * len(is_open), BLIND_RATE * counts)
    count = int((lost >= allowed).sum())
    # Half of them, unless a refit would cost more than the calls that it could save.
    size = count if count < FULL_WAVE else max(FULL_WAVE, count // 2)
    return rows[::-1][: max(size, LEAST_WAVE) if count else 0]


def _expected_losses(fitted: Fit, rows: Integers) -> Floats:
    """From what asking changed for the rows that were asked, as a rising function of doubt."""
    form, alone, final = fitted.evidence.form, fitted.alone, fitted.final
    asked = _surest_first(fitted, np.flatnonzero(fitted.evidence.is_said))
    lost: Floats
    if fitted.learner.together.size:
        chances = final.chances[asked]
        lost = form.worth(chances, final.choices[asked]) - form.worth(chances, alone.choices[asked])
    else:
        lost = 1.0 * ~form.agree(alone.choices[asked], form.choices(fitted.evidence.said[asked]))
    # One loss of the usual size comes first, since a few rows with none prove little.
    curve = optimize.isotonic_regression(
        np.r_[lost[lost > 0].mean() if lost.any() else 0.5, lost]
    ).x
    places = np.searchsorted(-alone.confidence[asked], -alone.confidence[rows])
    return np.asarray(curve[np.minimum(places + 1, len(asked))])


def _surest_first(fitted: Fit, rows: Integers) -> Integers:
    return rows[np.argsort(-fitted.alone.confidence[rows], kind="stable")]
