"""Each row's standing, by which the page lists the doubtful rows and filters any."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from coficot.audit.sample import Flags, Floats
from coficot.jobs.predictions import Prediction

PAGE = 50


class Filters(BaseModel):
    text: str = Field(default="", max_length=1000)
    label: str = ""
    """The row's answer, or one of its labels."""
    stage: str = ""
    least: float = Field(default=0, ge=0, le=100)
    most: float = Field(default=100, ge=0, le=100)
    """Of confidence, in percent."""
    gold: str = ""
    said: str = ""
    """With `gold`, one of the audit's confusions."""
    start: int = Field(default=0, ge=0)

    def allows_answer(self, answer: str | None, is_several: bool) -> bool:
        if not (self.label and answer):
            return not self.label
        return self.label in json.loads(answer) if is_several else answer == self.label

    def allows_confidence(self, share: float) -> bool:
        return (self.least, self.most) == (0, 100) or self.least <= 100 * share <= self.most


@dataclass(frozen=True)
class Standings:
    """What the job says of each row, by index, apart from people's answers."""

    answers: list[str | None]
    statuses: list[str]
    confidence: Floats
    """NaN where there is none."""
    is_doubtful: Flags

    @classmethod
    def of(cls, predictions: Iterable[Prediction]) -> Self:
        parts = ((own.answer, own.status, own.confidence, own.review) for own in predictions)
        answers, statuses, confidence, review = zip(*parts, strict=True)
        return cls([*answers], [*statuses], np.array(confidence, float), np.array(review))

    def least_sure(self, is_wanted: Flags) -> int | None:
        found = np.flatnonzero(is_wanted)
        return (
            int(found[np.nan_to_num(self.confidence[found], nan=-1).argmin()])
            if len(found)
            else None
        )
