"""The widest set of rows that may be accepted, under a limit on errors and goals of recall."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coficot.audit import recall
from coficot.audit.error_rate import RISK, ErrorTest
from coficot.audit.recall import RecallGoal
from coficot.audit.sample import Flags, Floats, Integers, Sample

STEPS = 50
"""The sets grow by a fiftieth of the rows."""
FIRST_VERSION = 0.9
"""Of the risk. The rest is for later versions of the job, tried on the same labels."""


@dataclass(frozen=True, slots=True)
class Cut:
    """One of the nested sets."""

    threshold: float
    """The least confidence in it."""
    rows: int
    graded: int
    errors: int
    """Among the graded."""


def risk_of(version: int) -> float:
    """From 1. They sum to `RISK` over all versions."""
    return RISK * (FIRST_VERSION if version == 1 else (1 - FIRST_VERSION) / version / (version - 1))


@dataclass(frozen=True)
class Acceptance:
    """Each array has an entry for each row."""

    sample: Sample
    confidence: Floats
    """NaN where there is none."""
    is_wrong: Flags
    """Read only on audited and taught rows."""
    max_error: float | None = None
    goals: Sequence[RecallGoal] = ()
    risk: float = risk_of(1)

    @cached_property
    def steps(self) -> Integers:
        """The first set that each row is in, or `STEPS`. No label has a part in this."""
        sample = self.sample
        scores = [np.where(goal.is_given, np.inf, -goal.chances) for goal in self.goals]
        if self.max_error or not self.goals:
            scores.append(self.confidence)
        return np.asarray(np.max([_steps(own, sample.is_covered) for own in scores], axis=0))

    @cached_property
    def error_test(self) -> ErrorTest | None:
        if self.max_error is None:
            return None
        simple = self.sample.simple
        return ErrorTest(simple, self.steps, STEPS, self.is_wrong, self.max_error, self.risk)

    @cached_property
    def recall_steps(self) -> list[int]:
        """For each goal, the last step that keeps it, or -1."""
        sample, steps = self.sample, self.steps
        return [recall.widest_step(goal, sample, steps, STEPS, self.risk) for goal in self.goals]

    @cached_property
    def error_steps(self) -> list[int]:
        return [*self.error_test.passed()] if self.error_test else [*range(STEPS)]

    @cached_property
    def step(self) -> int:
        """The last that keeps every promise, or -1. All that pass a test are valid together."""
        last, test = min(self.recall_steps, default=STEPS), self.error_test
        passed = (step for step in reversed(self.error_steps) if step <= last)
        return next((step for step in passed if not test or test.holds_for_the_rest(step)), -1)

    @property
    def is_accepted(self) -> Flags:
        return self.steps <= self.step

    def cut(self, step: int) -> Cut:
        is_in, seen = self.steps <= step, self.sample.simple.seen
        least = np.fmin.reduce(self.confidence[is_in], initial=1.0)
        errors = int((is_in & self.is_wrong)[seen].sum())
        return Cut(float(least), int(is_in.sum()), int(is_in[seen].sum()), errors)

    def cuts(self) -> list[Cut]:
        return [cut for cut in dict.fromkeys(map(self.cut, range(STEPS))) if cut.rows]


def _steps(scores: Floats, is_covered: Flags) -> Integers:
    """The highest first. Rows that tie are never parted."""
    is_ranked = is_covered & ~np.isnan(scores)
    if not len(ranked := np.sort(-scores[is_ranked])):
        return np.full(len(scores), STEPS)
    ends = ranked[-(-np.arange(1, STEPS + 1) * len(ranked) // STEPS) - 1]
    return np.where(is_ranked, np.searchsorted(ends, -scores), STEPS)
