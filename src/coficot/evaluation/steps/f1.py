"""ProcessBench's F1: the harmonic mean of the accuracies on wrong and on right solutions."""

import random
from collections.abc import Sequence
from statistics import fmean, harmonic_mean, quantiles
from typing import Any, NamedTuple

from coficot.evaluation.calibration.cross_validation import held_out

THRESHOLDS = 100
RESAMPLES = 2000


class ScoredSolution(NamedTuple):
    first_error: int | None
    scores: Sequence[float | None]

    def first_under(self, threshold: float) -> int | None:
        return next((index for index, score in self.known() if score < threshold), None)

    def weakest(self) -> int | None:
        return min(self.known(), key=lambda pair: pair[1], default=(None, 0))[0]

    def known(self) -> list[tuple[int, float]]:
        return [(index, score) for index, score in enumerate(self.scores) if score is not None]


def figures(
    first_errors: Sequence[int | None], scores: Sequence[Sequence[float | None]], threshold: float
) -> dict[str, dict[str, Any]]:
    """By the rule that turns step scores into a flagged step."""
    solutions = list(map(ScoredSolution, first_errors, scores))
    fitted = held_out(solutions, _best_threshold)
    flags: dict[str, Sequence[int | None]] = {
        f"first under {threshold:g}": [s.first_under(threshold) for s in solutions],
        "first under a fitted threshold": list(map(ScoredSolution.first_under, solutions, fitted)),
        "the weakest step": [solution.weakest() for solution in solutions],
        "always the first step": [0] * len(solutions),
        "never": [None] * len(solutions),
    }
    return {rule: _figures(*_hits(solutions, flagged)) for rule, flagged in flags.items()}


def _hits(
    solutions: Sequence[ScoredSolution], flagged: Sequence[int | None]
) -> tuple[list[bool], list[bool]]:
    """For each wrong solution whether it was located, and for each right one whether it passed."""
    pairs = [(s.first_error, flag) for s, flag in zip(solutions, flagged, strict=True)]
    located = [flag == error for error, flag in pairs if error is not None]
    return located, [flag is None for error, flag in pairs if error is None]


def _f1(located: Sequence[bool], passed: Sequence[bool]) -> float:
    return float(harmonic_mean([fmean(located or [0]), fmean(passed or [0])]))


def _best_threshold(solutions: Sequence[ScoredSolution]) -> float:
    seen = [score for solution in solutions for _, score in solution.known()]
    return max(
        quantiles([0.0, *seen, 1.0], n=THRESHOLDS),
        key=lambda cut: _f1(*_hits(solutions, [s.first_under(cut) for s in solutions])),
    )


def _figures(located: list[bool], passed: list[bool]) -> dict[str, Any]:
    draw = random.Random(0).choices
    resampled = (
        _f1(draw(located, k=len(located)), draw(passed, k=len(passed))) for _ in range(RESAMPLES)
    )
    low, *_, high = quantiles(resampled, n=40)
    return {
        "located": fmean(located),
        "passed": fmean(passed),
        "f1": _f1(located, passed),
        "interval": [low, high],
    }
