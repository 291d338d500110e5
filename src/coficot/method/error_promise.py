"""Choosing the widest set of confident rows whose error rate is bounded. See docs/error-promise.md.

The table is a finite population, and its graded rows are a simple random sample of it. That draw
is the only chance involved, so rows may be alike, or equal, and confidence may mean anything.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

RISK = 0.05
"""The chance that a promise is broken."""
STEPS = 50
"""Thresholds are tried at every fiftieth of the rows."""
MOST_GROWTH = 100
"""More labels are suggested only up to this many times as many."""


@dataclass(frozen=True, slots=True)
class Cut:
    """The rows whose confidence is at least `threshold`."""

    threshold: float
    rows: int
    graded: int
    errors: int
    """Among the graded."""


@dataclass(frozen=True, slots=True)
class Selection:
    cuts: tuple[Cut, ...]
    """Every set that could have been chosen, narrowest first."""
    chosen: Cut | None
    more_labels: int | None = None
    """With none chosen, about how many more would do. `None` if the model errs too often."""


def select(
    confidence: ArrayLike, graded: ArrayLike, wrong: ArrayLike, max_error: float
) -> Selection:
    """Each array has an entry for each row. One whose confidence is NaN is never accepted."""
    sample = np.asarray(graded, bool)
    cuts = cuts_of(confidence, sample, wrong)
    rows, labels = len(sample), int(sample.sum())
    if chosen := widest(cuts, labels / rows, max_error):
        return Selection(cuts, chosen)
    return Selection(cuts, None, _more_labels(cuts, rows, labels, max_error))


def cuts_of(confidence: ArrayLike, graded: ArrayLike, wrong: ArrayLike) -> tuple[Cut, ...]:
    """The thresholds depend on no label. Rows that tie in confidence are never parted."""
    values, sample = np.asarray(confidence, float), np.asarray(graded, bool)
    known = np.sort(values[~np.isnan(values)])[::-1]
    if not len(known):
        return ()
    ranks = [math.ceil(step * len(known) / STEPS) - 1 for step in range(1, STEPS + 1)]
    groups = values, values[sample], values[sample & np.asarray(wrong, bool)]
    return tuple(
        Cut(threshold, *(int((group >= threshold).sum()) for group in groups))
        for threshold in dict.fromkeys(known[ranks].tolist())
    )


def p_value(cut: Cut, max_error: float) -> float:
    """The chance of so few errors in the sample, if the cut had one error too many.

    Too many for the whole cut, or for its ungraded rows alone, whichever is fewer: those are the
    rows that nobody will look at.
    """
    ungraded = cut.rows - cut.graded
    most = min(_floor(max_error * cut.rows), cut.errors + _floor(max_error * ungraded))
    return hypergeometric_cdf(cut.errors, cut.rows, most + 1, cut.graded)


def hypergeometric_cdf(found: int, population: int, marked: int, drawn: int) -> float:
    """The chance of at most `found` marked items in a draw without replacement."""
    others, whole = population - marked, _log_choose(population, drawn)
    possible = range(max(drawn - others, 0), min(found, marked, drawn) + 1)
    terms = (_log_choose(marked, i) + _log_choose(others, drawn - i) - whole for i in possible)
    return min(math.fsum(map(math.exp, terms)), 1.0)


def fewest_labels(max_error: float) -> int:
    """That can pass the test in a large table, if none of them is an error."""
    return math.ceil(math.log(RISK) / math.log1p(-max_error))


def widest(cuts: Sequence[Cut], graded_share: float, max_error: float) -> Cut | None:
    """Fixed-sequence testing from several starts (the fallback procedure).

    A cut that passes hands its share of the risk to the next, and one that fails loses it. With
    one start, a single unlucky error among the surest rows would end the search.
    """
    starts = list(_starts(cuts, graded_share, max_error))
    level, chosen = 0.0, None
    for index, cut in enumerate(cuts):
        level += RISK * starts.count(index) / len(starts)
        if level and p_value(cut, max_error) <= level:
            chosen = cut
        else:
            level = 0.0
    return chosen


def _starts(cuts: Sequence[Cut], graded_share: float, max_error: float) -> Iterator[int]:
    """Where twice the fewest labels are expected, then four times, and so on; else the widest.

    Expected, and not counted, since the plan of the tests must not depend on the sample.
    """
    expected = [cut.rows * graded_share for cut in cuts]
    wanted = 2 * fewest_labels(max_error)
    if cuts and expected[-1] < wanted:
        yield len(cuts) - 1
    while cuts and wanted <= expected[-1]:
        yield next(index for index, labels in enumerate(expected) if labels >= wanted)
        wanted *= 2


def _more_labels(cuts: Sequence[Cut], rows: int, labels: int, max_error: float) -> int | None:
    """Supposing that the new labels find errors as often as these did."""
    total = labels
    while total < min(rows, MOST_GROWTH * max(labels, fewest_labels(max_error))):
        total = min(max(math.ceil(total * 1.1), total + 10), rows)
        if widest([_grown(cut, total / rows) for cut in cuts], total / rows, max_error):
            return total - labels
    return None


def _grown(cut: Cut, graded_share: float) -> Cut:
    graded = round(cut.rows * graded_share)
    errors = math.ceil(cut.errors * graded / cut.graded) if cut.graded else 0
    return replace(cut, graded=graded, errors=errors)


def _floor(number: float) -> int:
    """0.29 * 100 is 28.999999999999996."""
    return math.floor(number + 1e-9)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
