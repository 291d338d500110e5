"""Fitting `effort`, by replaying `adaptive` on the recorded chains at each of a few values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from coficot.evaluation.calibration.cross_validation import CannotFit, Fit, gain, held_out, mean
from coficot.evaluation.calibration.labelled_questions import FEWEST_QUESTIONS, CalibrationData
from coficot.evaluation.calibration.platt_scaling import Predictions
from coficot.evaluation.replay import RecordedQuestion, ReplayResult, ReplaySettings, replay
from coficot.method.stopping import EFFORTS
from coficot.solver import Settings

GRID = sorted({1.0, 2.0, 4.0, 10.0, 20.0, 30.0, 50.0, 200.0, 500.0, *EFFORTS.values()})
FEWEST_CHAINS = 8
ORDERS = 2000
"""How many sample orders each effort is replayed on, summed over the questions."""
MOST_SHUFFLES = 20


@dataclass(frozen=True, slots=True)
class ReplayMeans:
    """One question under one setting, averaged over its sample orders."""

    accuracy: float
    tokens: float
    predictions: Predictions

    @classmethod
    def of(cls, orders: Sequence[ReplayResult]) -> "ReplayMeans":
        predictions = [(t.confidence, t.correct) for t in orders if t.confidence is not None]
        return cls(fmean(t.correct for t in orders), fmean(t.tokens for t in orders), predictions)


@dataclass(frozen=True, slots=True)
class EffortCurve:
    """One question at every effort."""

    full_vote: ReplayMeans
    efforts: Mapping[float, ReplayMeans]


def shuffles_for(questions: int) -> int:
    return min(max(ORDERS // questions, 2), MOST_SHUFFLES)


async def replay_curves(data: CalibrationData, fitted: Mapping[str, Any]) -> list[EffortCurve]:
    """`fitted` are the settings found so far, which `adaptive` will run with."""
    k = data.method.k
    if data.stops_early or k < FEWEST_CHAINS:
        raise CannotFit(
            f"It needs all of at least {FEWEST_CHAINS} chains a question; sample again with "
            f"--k {FEWEST_CHAINS} or more, and in `coficot eval` include `weighted-vote` or `vote`."
        )
    questions = [
        RecordedQuestion(example.task, example.chains, example.gold_key)
        for example in data.examples
        if len(example.chains) == k
    ]
    if len(questions) < FEWEST_QUESTIONS:
        raise CannotFit(
            f"It needs {FEWEST_QUESTIONS} questions with all {k} chains, and has "
            f"{len(questions)}; resume the run, without a budget."
        )
    shuffles = shuffles_for(len(questions))
    given = {"k": k, "score_map": fitted.get("score_map")}
    # As in a live run, chains that agree are scored only if the scorer is a probe.
    by_probe = "probe" in data.outcome_scorer.values()
    given["score_agreement"] = fitted.get("score_agreement", by_probe)

    def adaptive(**changes: Any) -> ReplaySettings:
        settings = Settings.of(given | changes)
        return ReplaySettings(settings.method, settings.strategy, panel=data.panel)

    async def replayed(question: RecordedQuestion, settings: ReplaySettings) -> ReplayMeans:
        return ReplayMeans.of(await replay(question, settings, shuffles))

    full_vote = adaptive(stopping="never")
    efforts = {effort: adaptive(effort=effort) for effort in GRID}
    return [
        EffortCurve(
            await replayed(question, full_vote),
            {effort: await replayed(question, own) for effort, own in efforts.items()},
        )
        for question in questions
    ]


def fit_effort(curves: Sequence[EffortCurve], points: float) -> Fit:
    """The least effort such that it and all above it lose at most `points` to the full vote."""

    def lost(some: Sequence[EffortCurve], effort: float) -> float:
        return 100 * fmean(c.full_vote.accuracy - c.efforts[effort].accuracy for c in some)

    def least(some: Sequence[EffortCurve]) -> float:
        failing = max((effort for effort in GRID if lost(some, effort) > points), default=0)
        return next((effort for effort in GRID if effort > failing), GRID[-1])

    if (worst := lost(curves, GRID[-1])) > points:
        raise CannotFit(
            f"Even an effort of {GRID[-1]:g} loses {worst:.1f} points; allow more with --loss, "
            "or use `weighted-vote`."
        )
    unseen = [c.efforts[e] for c, e in zip(curves, held_out(curves, least), strict=True)]
    full, default = [c.full_vote for c in curves], [c.efforts[EFFORTS["medium"]] for c in curves]

    def accuracies(results: Sequence[ReplayMeans]) -> list[float]:
        return [result.accuracy for result in results]

    def shares(results: Sequence[ReplayMeans]) -> list[float]:
        pairs = zip(results, full, strict=True)
        return [result.tokens / whole.tokens if whole.tokens else 1.0 for result, whole in pairs]

    figures = {
        "accuracy over the full vote": gain(accuracies(unseen), accuracies(full)),
        "share of the full vote's tokens": mean(shares(unseen)),
        "accuracy over medium effort": gain(accuracies(unseen), accuracies(default)),
        "share of the tokens over medium effort": gain(shares(unseen), shares(default)),
    }
    return Fit({"effort": least(curves)}, f"To lose at most {points:g} points.", figures)
