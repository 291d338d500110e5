"""Cross-validation: measuring a fit on questions that it did not see."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeVar

from coficot.answers import matches
from coficot.evaluation import statistics
from coficot.evaluation.calibration.labelled_questions import LabelledQuestion
from coficot.evaluation.statistics import Estimate
from coficot.method.voting import Aggregator, weighted_vote

T = TypeVar("T")
M = TypeVar("M")

FOLDS = 5
FEWEST_OF_EACH = 20
"""A classifier needs this many questions with a right example, and as many with a wrong one."""


@dataclass(frozen=True)
class Fit:
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What goes into the config. They are fitted on every question."""
    note: str = ""
    """What they were fitted on, or why there are none."""
    held_out: Mapping[str, Estimate] = field(default_factory=dict)
    """As fractions."""


class CannotFit(Exception):
    """Its message says why, and what would help."""


def held_out(questions: Sequence[T], fit: Callable[[Sequence[T]], M]) -> list[M]:
    """For each question, what `fit` makes of the folds that the question is not in."""
    models = [
        fit([question for i, question in enumerate(questions) if i % FOLDS != fold])
        for fold in range(FOLDS)
    ]
    return [models[i % FOLDS] for i in range(len(questions))]


def check_both_kinds(marks: Iterable[Iterable[bool]], what: str) -> None:
    """`marks` says, for each question, which of its examples are right."""
    kinds = [set(own) for own in marks]
    right, wrong = (sum(kind in own for own in kinds) for kind in (True, False))
    if min(right, wrong) < FEWEST_OF_EACH:
        raise CannotFit(
            f"It needs {FEWEST_OF_EACH} questions with a right {what} and as many with a wrong "
            f"one, and has {right} and {wrong}; give more questions, or "
            f"{'easier' if right < wrong else 'harder'} ones."
        )


def mean(scores: Iterable[float]) -> Estimate:
    estimate = statistics.accuracy(scores)
    assert estimate
    return estimate


def gain(new: Iterable[float], old: Iterable[float]) -> Estimate:
    estimate = statistics.paired_difference(a - b for a, b in zip(new, old, strict=True))
    assert estimate
    return estimate


def vote_accuracy(example: LabelledQuestion, aggregate: Aggregator = weighted_vote) -> float:
    """A tie gets partial credit, since the random order of the samples would break it."""
    votes = aggregate(example.chains)
    tied = [
        v for v in votes if (v.weight, len(v.chains)) == (votes[0].weight, len(votes[0].chains))
    ]
    return fmean(matches(v.key, example.gold_key) for v in tied) if tied else 0.0


def auc(example: LabelledQuestion) -> float | None:
    """The chance that a right chain outscores a wrong one; `None` unless there are both."""
    marked = [(example.is_right(c), c.score) for c in example.voters if c.score is not None]
    right, wrong = ([score for mark, score in marked if mark == kind] for kind in (True, False))
    if not (right and wrong):
        return None
    return fmean((a > b) + (a == b) / 2 for a in right for b in wrong)
