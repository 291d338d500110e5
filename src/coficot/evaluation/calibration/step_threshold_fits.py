"""Fitting `step_cuts` (the tertiles of Eq. 8) and `step_threshold`."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from coficot.evaluation.calibration.cross_validation import (
    CannotFit,
    Fit,
    check_both_kinds,
    gain,
    held_out,
    mean,
)
from coficot.evaluation.calibration.labelled_questions import (
    FEWEST_QUESTIONS,
    CalibrationData,
    LabelledQuestion,
)
from coficot.evaluation.statistics import quantile
from coficot.solver.model_settings import BUILT_IN_SCORERS

LowestScores = Sequence[tuple[float, bool]]
"""For each chain of a question: its lowest step score, and whether its answer is right."""


def fit_step_cuts(data: CalibrationData) -> Fit:
    """The cuts are applied to predicted steps, so those are the better ones to fit them on."""
    examples = data.examples
    written = [own for e in examples if (own := [len(c.steps) for c in e.voters])]
    predicted = [[e.predicted_steps] for e in examples if e.predicted_steps]
    if len(predicted) >= FEWEST_QUESTIONS:
        counts, note = predicted, "On the steps that the model predicted."
        if written:
            note += f" Those that it wrote give {_tertiles(written)}."
    elif len(written) >= FEWEST_QUESTIONS:
        counts, note = written, "On the steps that the model wrote, as the run predicted too few."
    else:
        raise CannotFit(
            f"It needs {FEWEST_QUESTIONS} questions with a chain that reached an answer, and has "
            f"{len(written)}; give more questions, or raise --max-tokens."
        )
    levels = [
        [sum(count > cut for cut in cuts) for count in own]
        for own, cuts in zip(counts, held_out(counts, _tertiles), strict=True)
    ]
    shares = {
        f"share {name}": mean(own.count(level) / len(own) for own in levels)
        for level, name in enumerate(("Easy", "Medium", "Hard"))
    }
    return Fit({"step_cuts": _tertiles(counts)}, note, shares)


def fit_step_threshold(data: CalibrationData) -> Fit:
    """No step has a label, but a wrong chain should have a flagged step, and a right one none."""
    scorer, before = data.step_scorer, data.step_threshold
    if scorer is None:
        raise CannotFit("The run scored no steps; name a --prm, or use --strategy paper.")
    questions = [own for example in data.examples if (own := _lowest_scores(example))]
    check_both_kinds(([right for _, right in own] for own in questions), "chain with step scores")

    thresholds, figures = held_out(questions, _best_threshold), {}
    for name, kind in {"wrong": False, "right": True}.items():
        flagged = _flagged(questions, thresholds, kind)
        figures[f"{name} chains flagged"] = mean(flagged)
        old = _flagged(questions, [before] * len(questions), kind)
        figures[f"{name} chains flagged, over {before:g}'s"] = gain(flagged, old)
    if figures["wrong chains flagged"].low <= figures["right chains flagged"].high:
        reason = f"At no threshold does {scorer} clearly flag more wrong chains than right ones."
        return Fit({}, reason, figures)
    settings = {"step_threshold": _best_threshold(questions), "flagging": "threshold"}
    # `auto` finds a built-in scorer anyway, and naming it would switch on `adaptive`'s repairs.
    named = {} if scorer in BUILT_IN_SCORERS else {"prm": scorer}
    return Fit(named | settings, f"For the step scorer {scorer}.", figures)


def _tertiles(questions: Sequence[Sequence[int]]) -> list[int]:
    counts: Counter[float] = Counter(count for own in questions for count in own)
    return [int(quantile(counts, share)) for share in (1 / 3, 2 / 3)]


def _lowest_scores(example: LabelledQuestion) -> LowestScores:
    return [
        (min(scores), example.is_right(chain))
        for chain in example.voters
        if (scores := [step.score for step in chain.steps if step.score is not None])
    ]


def _best_threshold(questions: Sequence[LowestScores]) -> float:
    """It maximises Youden's J: the share of wrong chains flagged minus that of right ones."""
    pairs = [pair for own in questions for pair in own]
    edges = np.unique([0.0, *(low for low, _ in pairs), 1.0])
    candidates = (edges[:-1] + edges[1:]) / 2

    def share_flagged(kind: bool) -> np.ndarray:
        lows = sorted(low for low, right in pairs if right == kind)
        return np.asarray(np.searchsorted(lows, candidates) / max(len(lows), 1))

    return float(candidates[np.argmax(share_flagged(False) - share_flagged(True))])


def _flagged(
    questions: Sequence[LowestScores], thresholds: Sequence[float], kind: bool
) -> list[float]:
    return [
        fmean(flags)
        for own, threshold in zip(questions, thresholds, strict=True)
        if (flags := [low < threshold for low, right in own if right == kind])
    ]
