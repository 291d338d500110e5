"""How far a run has come, for whoever shows its progress."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

from coficot.evaluation.facts import Outcome
from coficot.evaluation.store import Spending


@dataclass
class Standing:
    dataset: str
    questions: int
    spending: Spending
    done: int = 0
    free: int = 0
    """How many of `done` this command paid nothing for, as the store had all that they need."""
    errors: int = 0
    _right: Counter[str] = field(default_factory=Counter)
    _graded: Counter[str] = field(default_factory=Counter)

    @property
    def accuracy(self) -> dict[str, float]:
        return {label: self._right[label] / count for label, count in self._graded.items()}

    def add(self, gold_key: str | None, outcomes: Iterable[Outcome]) -> None:
        self.done += 1
        for outcome in outcomes:
            self.errors += outcome.facts is None
            if (correct := outcome.is_correct(gold_key)) is not None:
                self._right[outcome.strategy] += correct
                self._graded[outcome.strategy] += 1


class Watcher(Protocol):
    def begin(self, standing: Standing) -> None:
        """Called for each data set. `standing` then changes in place."""

    def note(self, text: str) -> None: ...
