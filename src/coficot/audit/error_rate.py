"""The test of an error rate, for nested sets of rows. It stays valid however often one looks.

A set passes once the errors among its labels are under a boundary. The boundary is worked out
exactly, so that a set whose rate is the limit ever passes with at most a given chance. Most of that
chance is spent at the planned number of labels (Lan and DeMets 1983), where the test is then
nearly as strong as one that may be taken only once.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from coficot.audit.sample import REMOVED, Flags, Integers, Sample

RISK = 0.05
"""The chance that a promise is broken."""
USUAL_ERRORS = 20
"""Where no size was planned, it is taken to be so large that the limit allows this many errors."""
Spending = tuple[float, float]
"""The shares of the risk for the looks before the planned size, and for those after it."""
AS_PLANNED, SMALL_PLAN, UNPLANNED = (0.05, 0.1), (0.0, 0.5), (0.85, 0.15)
NARROW, WIDE = 0.45, 0.9
"""The shares of the rows from which the two searches start."""
MOST_LABELS = 10_000
"""That advice looks ahead to."""


@lru_cache(maxsize=4096)
def boundary(limit: float, risk: float, planned: int, spending: Spending, length: int) -> Integers:
    """The most errors that pass, or -1, after each number of labels from 1 to `length`."""
    # `chances[k]`: of k errors so far and no pass yet. Higher counts can never pass in time.
    chances, most = np.zeros(math.ceil(limit * length) + 2), np.empty(length, int)
    chances[0], spent, errors, (early, late) = 1.0, 0.0, 0, spending
    for labels in range(1, length + 1):
        moved = limit * chances[errors:]
        chances[errors:] -= moved
        chances[errors + 1 :] += moved[:-1]
        share = early * labels / planned if labels < planned else 1 - late * planned / labels
        while spent + chances[errors] <= risk * share and _is_low(errors, labels, limit):
            spent, errors = spent + chances[errors], errors + 1
        most[labels - 1] = errors - 1
    return most


@lru_cache(maxsize=4096)
def _as_good(labels: int, limit: float, risk: float) -> int:
    """The fewest that pass as many errors as `labels` would. Errors are whole numbers, so a test at
    `labels` itself could leave half of its risk unused."""
    if not (labels and limit):
        return labels
    errors = int(np.count_nonzero(special.bdtr(np.arange(labels), labels, limit) <= risk)) - 1
    fewer = np.arange(max(errors, 0) + 1, labels + 1)
    passing = fewer[special.bdtr(max(errors, 0), fewer, limit) <= risk]
    return int(passing.min(initial=labels))


def _is_low(errors: int, labels: int, limit: float) -> bool:
    """Such a count is no likelier without replacement than with it, so the boundary holds for both.

    The ratio of the two chances is Π(1 − a/N) / Π(1 − l/N), over l = 0, 1, ... and over the values
    a = i/limit and j/(1 − limit) that number the errors and the others. Sorted, the a fall short of
    the l and then exceed them. So if their sum is the larger, the ratio is at most 1 by convexity
    (Karlin and Novikoff 1963).
    """
    right = labels - errors
    total = errors * (errors - 1) / limit + right * (right - 1) / (1 - limit)
    return errors < limit * labels and total >= labels * (labels - 1)


@dataclass(frozen=True)
class ErrorTest:
    """Each array has an entry for each row. Set s holds the rows whose step is at most s."""

    sample: Sample
    """A simple random one."""
    steps: Integers
    count: int
    is_wrong: Flags
    """Read only on audited and taught rows."""
    limit: float
    risk: float

    def passed(self) -> Iterator[int]:
        """Fixed-sequence testing from two starts, where a set that passes hands on its risk.

        If any set passes wrongly, the first bad set after some start does, and those sets share
        the risk between them.
        """
        risk = 0.0
        for step in range(self.count):
            risk += self._starts.get(step, 0.0)
            if risk and self._passes(step, risk):
                yield step
            else:
                risk = 0.0

    def holds_for_the_rest(self, step: int) -> bool:
        """Few errors among the labelled rows must not excuse more among those that nobody saw."""
        errors = self._errors(step)
        rows, found = self._sizes[step] + self.sample.removed, int(errors.sum())
        taught = self.is_wrong[self.sample.taught[self._is_in(self.sample.taught, step)]]
        if not (rest := rows - len(errors) - len(taught)):
            return True
        too_many = found + int(taught.sum()) + math.floor(self.limit * rest + 1e-9) + 1
        return hypergeometric_cdf(found, rows, too_many, len(errors)) <= RISK

    def labels_needed(self) -> int | None:
        """In all, if new labels find errors as often as these did. `None` if none would do."""
        have, needed = len(self.sample.rows), []
        for step, risk in self._starts.items():
            share, errors = self._sizes[step] / self._covered, self._errors(step)
            rate = errors.mean() if len(errors) else 0.0
            if rate < self.limit and self._sizes[step]:
                most = self._boundary(step, risk, min(MOST_LABELS, self._sizes[step]))
                labels = np.arange(1, len(most) + 1)
                enough = labels[(np.ceil(rate * labels - 1e-9) <= most) & (labels > len(errors))]
                needed += [have + math.ceil((n - len(errors)) / share) for n in enough[:1]]
        return min(*needed, self._covered - len(self.sample.taught)) if needed else None

    def _passes(self, step: int, risk: float) -> bool:
        errors = self._errors(step).cumsum()
        if not len(errors) or (errors >= self.limit * np.arange(1, len(errors) + 1)).all():
            return False
        is_under = errors <= self._boundary(step, risk, len(errors))
        return bool(is_under.any() if self.sample.is_ordered else is_under[-1])

    def _boundary(self, step: int, risk: float, length: int) -> Integers:
        size = self._sizes[step]
        limit = self.limit * size / max(size + self.sample.removed, 1)  # They may all be right.
        if (planned := self._planned) is None:
            labels, spending = round(self._planned_labels * size / self._covered), UNPLANNED
        else:
            spending = SMALL_PLAN if 2 * len(planned) < usual_labels(self.limit) else AS_PLANNED
            labels = int(self._is_in(planned, step).sum())
            labels = _as_good(labels, limit, round(risk * (1 - spending[1]), 12))
        rounded_up = 1 << (length - 1).bit_length()  # For the cache.
        return boundary(limit, round(risk, 12), max(labels, 1), spending, rounded_up)[:length]

    def _errors(self, step: int) -> Flags:
        rows = self.sample.rows[self._is_in(self.sample.rows, step)]
        return np.asarray(self.is_wrong[rows] | (rows == REMOVED))

    def _is_in(self, rows: Integers, step: int) -> Flags:
        return np.asarray((self.steps[rows] <= step) | (rows == REMOVED))

    @cached_property
    def _starts(self) -> dict[int, float]:
        """The narrow start has just enough labels to outlast a few errors. The wide one is for few
        labels, and for a confidence that ranks poorly. Neither depends on which rows were drawn."""
        enough, labels = 3 * fewest_labels(self.limit), self._planned_labels
        narrow = min(NARROW, math.sqrt(NARROW * enough / labels))
        share = 0.75 if self._planned is None else 0.9 if narrow * labels >= enough / 2 else 0.3
        starts: dict[int, float] = {}
        for rows, own in ((narrow, share), (WIDE, 1 - share)):
            step = int(np.searchsorted(self._sizes, rows * self._sizes[-1]))
            starts[step] = starts.get(step, 0.0) + own * self.risk
        return starts

    @cached_property
    def _planned(self) -> Integers | None:
        """A plan too small to pass can only be a first part."""
        planned = self.sample.planned
        return None if planned is None or len(planned) < fewest_labels(self.limit) else planned

    @cached_property
    def _planned_labels(self) -> int:
        usual = min(usual_labels(self.limit), max(self._covered // 2, 1))
        return usual if self._planned is None else len(self._planned)

    @cached_property
    def _sizes(self) -> list[int]:
        counts = np.bincount(self.steps[self.sample.is_covered], minlength=self.count)
        return list(counts[: self.count].cumsum().tolist())

    @cached_property
    def _covered(self) -> int:
        return max(int(self.sample.is_covered.sum()), 1)


def fewest_labels(limit: float) -> int:
    """With fewer, no test could pass in a large table."""
    return math.ceil(math.log(RISK) / math.log1p(-limit))


def usual_labels(limit: float) -> int:
    return math.ceil(USUAL_ERRORS / limit)


def hypergeometric_cdf(found: int, population: int, marked: int, drawn: int) -> float:
    """The chance of at most `found` marked items in a draw without replacement."""
    others, whole = population - marked, _log_choose(population, drawn)
    possible = range(max(drawn - others, 0), min(found, marked, drawn) + 1)
    terms = (_log_choose(marked, i) + _log_choose(others, drawn - i) - whole for i in possible)
    return min(math.fsum(map(math.exp, terms)), 1.0)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
