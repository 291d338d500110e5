"""What is promised of a table, in figures and in words, or else what would help."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from coficot.audit import recall
from coficot.audit.acceptance import Acceptance
from coficot.audit.error_rate import RISK
from coficot.jobs.predictions import DIGITS
from coficot.plurals import counted
from coficot.tables import quote

Reference = Literal["gold", "escalate"]
HowToAdd = Callable[[int], str]
"""What gets so many more random rows."""

LIMITS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3)
"""That advice tries in place of one that cannot be promised."""

_LABEL = {"gold": "gold label", "escalate": "reference answer"}
FAULT = {"gold": "wrong", "escalate": "answered otherwise by the `escalate` model"}
ASSUMES = {
    "gold": "This assumes that the gold answers are right, and that nothing was fitted to them.",
    "escalate": "This is a promise of agreeing with that model, and not of being right.",
}
_BETTER_ANSWERS = "more teaching (--suggest) or a stronger model"


@dataclass(frozen=True, slots=True, kw_only=True)
class Promise:
    max_error: float | None
    min_recall: Mapping[str, float] = field(default_factory=dict)
    probability: float = 1 - RISK
    against: Reference = "gold"
    made: bool = False
    withdrawn: bool = False
    """A saved job has one, and it does not hold for these rows."""
    threshold: float | None = None
    """The least confidence of a row that it accepts."""
    accepted: int = 0
    graded: int = 0
    graded_accepted: int = 0
    graded_errors: int = 0
    """Among `graded_accepted`."""
    version: int = 1
    """Of the job, among those that these labels have graded."""
    more_labels: int | None = None
    higher_limit: float | None = None
    """A `max_error` that these labels would support."""
    statement: str = ""

    def accepts(self, confidence: float | None) -> bool:
        if self.threshold is None or confidence is None:
            return False
        return round(confidence, DIGITS) >= self.threshold

    def refused(self, reason: str) -> "Promise":
        return replace(self, made=False, statement=f"Nothing is promised: {reason}.")

    @property
    def limit(self) -> str:
        return percent(self.max_error or 0)


def decided(wanted: Promise, test: Acceptance, how_to_add: HowToAdd | None) -> Promise:
    """Without `how_to_add`, the user picked the rows."""
    wanted = replace(wanted, graded=len(test.sample.seen))
    if test.step < 0:
        return _advised(wanted, test, how_to_add)
    cut, claims, checks = test.cut(test.step), [], []
    if wanted.max_error:
        rows = counted(cut.rows, "covered row" if (is_part := _is_part(test)) else "row")
        which = f"with a confidence of {cut.threshold:g} or more"
        which = "that it accepts" if test.goals else which
        claims.append(f"at most {wanted.limit} of the {rows} {which} are {FAULT[wanted.against]}")
        checks.append(f"Checking {cut.graded:,} of them found {cut.errors:,}.")
        checks += ["A row is covered if it could have been picked for checking."] * is_part
    for label, goal in zip(wanted.min_recall, test.goals, strict=True):
        found = test.sample.seen[goal.has_label[test.sample.seen]]
        missed = (test.is_accepted & ~goal.is_given)[found].sum()
        claims.append(
            f"at least {percent(goal.recall)} of the rows that are truly {quote(label)} are given "
            "it or marked for review"
        )
        checks.append(f"The audit has {len(found):,} that are {quote(label)}, {missed:,} missed.")
    chance = f"With {percent(wanted.probability)} probability{' each' * (len(claims) > 1)}"
    random = [] if how_to_add else ["The gold rows must be a random sample of this table."]
    sentences = [f"{chance}, {', and '.join(claims)}.", *checks, ASSUMES[wanted.against], *random]
    return replace(
        wanted,
        made=True,
        threshold=cut.threshold,
        accepted=cut.rows,
        graded_accepted=cut.graded,
        graded_errors=cut.errors,
        statement=" ".join(sentences),
    )


def _advised(wanted: Promise, test: Acceptance, how_to_add: HowToAdd | None) -> Promise:
    labels, have = counted(wanted.graded, _LABEL[wanted.against]), len(test.sample.rows)
    if not test.cuts():
        return wanted.refused("no row has a confidence")
    if test.error_test and (not test.error_steps or min(test.recall_steps, default=0) >= 0):
        claim, total = f"an error of at most {wanted.limit}", test.error_test.labels_needed()
        total = total and math.ceil(total * max(have, 1) / max(len(test.sample.simple.rows), 1))
        higher = (limit for limit in LIMITS if limit > test.error_test.limit)
        limit = next((own for own in higher if replace(test, max_error=own).step >= 0), None)
        fault = f"even the surest rows are {FAULT[wanted.against]} too often"
    else:
        place = test.recall_steps.index(min(test.recall_steps))
        label, goal, limit = [*wanted.min_recall][place], test.goals[place], None
        claim = f"a recall of {percent(goal.recall)} for {quote(label)}"
        total = recall.more_labels(goal, test.sample, test.steps, test.risk)
        fault = "it is missed even among the rows that seem least likely to have it"
    wanted = replace(wanted, higher_limit=limit)
    instead = f" These labels would support --max-error {limit:g}." if limit else ""
    if total is None or total <= have:
        refused = wanted.refused(
            f"by {labels}, {fault} to show {claim}, and more labels are unlikely to change that; "
            f"it needs {_BETTER_ANSWERS}"
        )
    else:
        how = how_to_add(total - have) if how_to_add else "on random rows"
        refused = replace(wanted, more_labels=total - have).refused(
            f"{claim} cannot be shown with {labels}. About {total - have:,} more would do, if they "
            f"turn out as these did ({how})"
        )
    return replace(refused, statement=refused.statement + instead)


def _is_part(test: Acceptance) -> bool:
    """Whether some rows that reach the threshold are outside the draw."""
    return bool((test.confidence[~test.sample.is_covered] >= test.cut(test.step).threshold).any())


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"
