"""A table's promised error rate: whether its graded rows can support one, and its wording."""

import hashlib
import math
from array import array
from dataclasses import dataclass
from typing import Literal

import numpy as np

from coficot.jobs.predictions import DIGITS
from coficot.method import error_promise
from coficot.method.error_promise import RISK, Cut
from coficot.plurals import counted

Reference = Literal["gold", "escalate"]

IMPLAUSIBLE = 1e-4
"""A pattern among the graded rows that a random draw gives less often than this."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Promise:
    max_error: float
    probability: float = 1 - RISK
    against: Reference
    made: bool
    threshold: float | None = None
    """Rows with at least this confidence are accepted."""
    accepted: int = 0
    graded: int
    graded_accepted: int = 0
    graded_errors: int = 0
    """Among `graded_accepted`."""
    more_labels: int | None = None
    statement: str

    def accepts(self, confidence: float | None) -> bool:
        if self.threshold is None or confidence is None:
            return False
        return round(confidence, DIGITS) >= self.threshold


class RowGrades:
    """A few bytes for each row, in the table's order."""

    def __init__(self) -> None:
        self._confidence, self._questions = array("d"), array("q")
        self._graded, self._wrong = bytearray(), bytearray()

    def add(self, question: str, confidence: float | None) -> int:
        """Returns the row's index."""
        digest = hashlib.blake2b(question.encode(), digest_size=8).digest()
        self._questions.append(int.from_bytes(digest, signed=True))
        self._confidence.append(math.nan if confidence is None else round(confidence, DIGITS))
        self._graded.append(False)
        self._wrong.append(False)
        return len(self._graded) - 1

    def grade(self, index: int, right: bool) -> None:
        self._graded[index], self._wrong[index] = True, not right

    @property
    def cuts(self) -> tuple[Cut, ...]:
        return error_promise.cuts_of(self._confidence, self._graded, self._wrong)

    @property
    def look_consecutive(self) -> bool:
        """As when someone labels the top of a file. That is random only if its order is."""
        places, rows = np.flatnonzero(self._graded), len(self._graded)
        if (count := len(places)) < 2:
            return False
        share = (places[-1] - places[0] + 1) / rows
        return bool(count * share ** (count - 1) < IMPLAUSIBLE)

    def promise(self, max_error: float, against: Reference, finished: bool = True) -> Promise:
        graded = sum(self._graded)

        def none(reason: str, more_labels: int | None = None) -> Promise:
            return Promise(
                max_error=max_error,
                against=against,
                made=False,
                graded=graded,
                more_labels=more_labels,
                statement=f"Nothing is promised: {reason}.",
            )

        if not finished:
            return none("the run is not finished")
        if self._has_copied_labels():
            return none(
                "rows with equal questions were labelled together far more often than a random "
                "draw would have it, and copies of one label are no new evidence; keep the gold "
                "answers only on rows that were drawn at random"
            )
        found = error_promise.select(self._confidence, self._graded, self._wrong, max_error)
        limit, labels = _percent(max_error), counted(graded, _LABEL[against])
        if not found.cuts:
            return none("no row has a confidence")
        if found.more_labels and not graded:
            return none(
                f"no row has a gold answer yet. Fill in at least {found.more_labels:,} random "
                "rows, and run the same command again",
                found.more_labels,
            )
        if found.more_labels:
            return none(
                f"an error of at most {limit} cannot be shown with {labels}. About "
                f"{found.more_labels:,} more would do, if they find errors as often as these "
                f"({_MORE[against]} {graded + found.more_labels})",
                found.more_labels,
            )
        if (cut := found.chosen) is None:
            return none(
                f"by {labels}, even the surest rows are {_FAULT[against]} too often to show an "
                f"error of at most {limit}, and more labels are unlikely to change that"
            )
        return Promise(
            max_error=max_error,
            against=against,
            made=True,
            threshold=cut.threshold,
            accepted=cut.rows,
            graded=graded,
            graded_accepted=cut.graded,
            graded_errors=cut.errors,
            statement=(
                f"With {_percent(1 - RISK)} probability, at most {limit} of the "
                f"{counted(cut.rows, 'row')} with a confidence of {cut.threshold:g} or more are "
                f"{_FAULT[against]}. Checking {cut.graded:,} of them found {cut.errors:,}. "
                f"{_ASSUMES[against]}"
            ),
        )

    def _has_copied_labels(self) -> bool:
        """In a random draw, a row is no likelier to be graded because its first copy is."""
        graded = np.asarray(self._graded, bool)
        _, first, group = np.unique(self._questions, return_index=True, return_inverse=True)
        copies = graded[first[group]] & (first[group] != np.arange(len(graded)))
        if not (both := int(graded[copies].sum())):
            return False
        others, marked = len(graded) - 1, int(graded.sum()) - 1
        fewer = error_promise.hypergeometric_cdf(both - 1, others, marked, int(copies.sum()))
        return 1 - fewer < IMPLAUSIBLE


_LABEL = {"gold": "gold label", "escalate": "reference answer"}
_MORE = {"gold": "--draw", "escalate": "--reference-rows"}
_FAULT = {"gold": "wrong", "escalate": "answered otherwise by the `escalate` model"}
_ASSUMES = {
    "gold": "This assumes that the gold rows were drawn at random from this table, that their "
    "labels are right, and that they were not used to tune the prompt or the settings.",
    "escalate": "This is a promise of agreeing with that model, and not of being right.",
}


def _percent(share: float) -> str:
    return f"{100 * share:.6g}%"
