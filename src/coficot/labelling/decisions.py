"""What people have decided, by row. Each change goes to the store first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from coficot.jobs.corrections import Corrections, Decision, Step
from coficot.labelling.row_index import RowIndex


class Decisions:
    def __init__(self, corrections: Corrections, rows: RowIndex) -> None:
        self._corrections, self._rows = corrections, rows
        self.answers: dict[str, Decision] = {}
        """By `content_id`, the decision that stands."""
        self.audited: dict[str, str | None] = {}
        """What an audit was told. A later change of mind does not reach it."""
        self.is_answered = np.zeros(len(rows.contents), bool)
        self.is_answered[[*rows.gold]] = True
        self.is_skipped = {step: np.zeros_like(self.is_answered) for step in ("teach", "skip")}
        histories = defaultdict[str, list[Decision]](list)
        for own in corrections.history():
            histories[own.content].append(own)
        for content, history in histories.items():
            self._note(content, history)

    def answer(self, index: int) -> str | None:
        decided = self.answers.get(self._rows.contents[index])
        return self._rows.gold.get(index) or (decided.answer if decided else None)

    def decide(self, indices: Iterable[int], answer: str | None, step: Step, action: str) -> None:
        for content in dict.fromkeys(self._rows.contents[index] for index in indices):
            self._corrections.decide(content, answer, step, action)
            self._note(content, self._corrections.history(content))

    def undo(self, action: str | None) -> tuple[int, Step] | None:
        """Without an `action`, the last one of any tab. Gives its first row."""
        undone = self._corrections.undo(action or self._corrections.last_action() or "")
        for own in undone:
            self._note(own.content, self._corrections.history(own.content))
        found = (own for own in undone if own.content in self._rows.equal)
        return next(((self._rows.equal[own.content][0], own.step) for own in found), None)

    def _note(self, content: str, history: Sequence[Decision]) -> None:
        if not (indices := self._rows.equal.get(content)):
            return
        self.answers.pop(content, None)
        self.audited.pop(content, None)
        for own in history:
            if own.step == "audit":
                self.audited[content] = own.answer
            if own.answer and (answer := self._corrections.valid(own.answer)):
                self.answers[content] = Decision(content, answer, own.at, own.step)
            elif own.settles:
                self.answers.pop(content, None)
        self.is_answered[indices] = [self.answer(index) is not None for index in indices]
        for step, flags in self.is_skipped.items():
            flags[indices] = any(own.step == step and own.answer is None for own in history)
