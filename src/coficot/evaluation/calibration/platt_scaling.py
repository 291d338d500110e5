"""Turning scores and confidences into probabilities of being right (Platt, 1999)."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from coficot.evaluation.calibration import logistic_regression
from coficot.evaluation.calibration.cross_validation import (
    CannotFit,
    Fit,
    check_both_kinds,
    gain,
    held_out,
    mean,
    vote_accuracy,
)
from coficot.evaluation.calibration.labelled_questions import CalibrationData, LabelledQuestion
from coficot.evaluation.statistics import Estimate
from coficot.method.confidence import recalibrated

Line = tuple[float, float]
Predictions = Sequence[tuple[float, bool]]
"""One question's scores or confidences, each with whether it was about a right answer."""

_EDGE = 1e-6
_C = 10.0
"""A ridge just strong enough to keep the slope finite when the scores make no mistake."""


def fit_score_map(data: CalibrationData) -> Fit:
    if not data.outcome_scorer:
        raise CannotFit("The run scored no chains; name an --orm.")
    if data.method.score_map:
        raise CannotFit("The run's scores were already mapped, so its own `score_map` is kept.")
    examples = [example for example in data.examples if _scores(example)]
    questions = [_scores(example) for example in examples]
    check_both_kinds(([right for _, right in own] for own in questions), "scored chain")
    lines = held_out(questions, _line)
    figures = _brier(questions, lines)
    figures["weighted vote over unmapped"] = gain(
        (vote_accuracy(_mapped(e, line)) for e, line in zip(examples, lines, strict=True)),
        (vote_accuracy(example) for example in examples),
    )
    if figures["Brier score saved"].value <= 0:
        return Fit({}, "No map improves on the scores as they are.", figures)
    line, (scorer, *_) = _line(questions), data.outcome_scorer.values()
    warning = "" if line[0] else " Its scores are no higher for right chains, so they count alike."
    return Fit({"score_map": list(line)}, f"For the scorer {scorer}.{warning}", figures)


def fit_confidence_map(questions: Sequence[Predictions]) -> Fit:
    questions = [own for own in questions if own]
    check_both_kinds(([right for _, right in own] for own in questions), "final answer")
    note = "For `adaptive`, whose confidence now means the chance of being right."
    figures = _brier(questions, held_out(questions, _line))
    return Fit({"confidence_map": list(_line(questions))}, note, figures)


def _scores(example: LabelledQuestion) -> Predictions:
    return [(c.score, example.is_right(c)) for c in example.voters if c.score is not None]


def _mapped(example: LabelledQuestion, line: Line) -> LabelledQuestion:
    chains = (
        chain if chain.score is None else replace(chain, score=recalibrated(chain.score, line))
        for chain in example.chains
    )
    return replace(example, chains=tuple(chains))


def _line(questions: Sequence[Predictions]) -> Line:
    """The slope is never negative: a map must not turn a ranking upside down."""
    chances, right = np.array([pair for own in questions for pair in own], float).T
    bounded = chances.clip(_EDGE, 1 - _EDGE)
    log_odds = np.log(bounded / (1 - bounded))[:, None]
    (slope,), intercept = logistic_regression.fit(log_odds, right, _C)
    if slope <= 0:
        (slope,), intercept = logistic_regression.fit(0 * log_odds, right, _C)
    return round(float(slope), 4), round(intercept, 4)


def _brier(questions: Sequence[Predictions], lines: Sequence[Line]) -> dict[str, Estimate]:
    def error(own: Predictions, line: Line | None) -> float:
        return fmean((recalibrated(chance, line) - right) ** 2 for chance, right in own)

    after = [error(own, line) for own, line in zip(questions, lines, strict=True)]
    before = [error(own, None) for own in questions]
    return {"Brier score": mean(after), "Brier score saved": gain(before, after)}
