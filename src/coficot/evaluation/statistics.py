"""95% intervals. The question is the unit: its score is its mean over seeds or shuffles."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

Z = 1.959964


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float
    questions: int


@dataclass(slots=True)
class Moments:
    """The running sums from which an interval is computed."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(self, score: float) -> None:
        self.count += 1
        self.total += score
        self.squares += score * score


def accuracy(scores: Iterable[float] | Moments) -> Estimate | None:
    """The mean of scores from 0 to 1, or `None` for no scores.

    For scores of 0 or 1 the interval is Agresti and Coull's (1998).
    """
    return _estimate(scores, floor=0.0, pseudo_count=Z * Z / 2)


def paired_difference(differences: Iterable[float] | Moments) -> Estimate | None:
    """The mean of one strategy's score minus another's, on each question that both finished.

    For scores of 0 or 1 the interval is Bonett and Price's (2012).
    """
    return _estimate(differences, floor=-1.0, pseudo_count=1.0)


def quantile(counts: Counter[float], share: float) -> float:
    """The least value that `share` of the counted values do not exceed; 0 for none."""
    needed = share * counts.total()
    for value in sorted(counts):
        needed -= counts[value]
        if needed <= 0:
            return value
    return 0.0


def _estimate(
    scores: Iterable[float] | Moments, floor: float, pseudo_count: float
) -> Estimate | None:
    """A normal interval, with `pseudo_count` questions added at each end of the scale.

    Without them, twenty right answers of twenty would claim 100% with no doubt at all.
    """
    seen = scores if isinstance(scores, Moments) else _moments(scores)
    if not seen.count:
        return None
    count = seen.count + 2 * pseudo_count
    centre = (seen.total + pseudo_count * (floor + 1)) / count
    variance = (seen.squares + pseudo_count * (floor * floor + 1)) / count - centre * centre
    margin = Z * math.sqrt(variance / count)
    low, high = max(centre - margin, floor), min(centre + margin, 1.0)
    return Estimate(seen.total / seen.count, low, high, seen.count)


def _moments(scores: Iterable[float]) -> Moments:
    moments = Moments()
    for score in scores:
        moments.add(score)
    return moments
