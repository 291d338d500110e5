"""A label, several labels and a rating, each as choices among options.

An answer has parts, and each part takes one option. A label is one part with an option for each
label; several labels are a yes or no for each; a rating is one part, whose options are levels. As
a vector, an answer is each label's share, or the rating on a scale from 0 to 1.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from coficot.learning.space import Floats, Integers

LEAST_SHARE = 1e-4


@dataclass(frozen=True)
class Form:
    kind: Literal["label", "labels", "rating"]
    options: tuple[str, ...]
    """The labels, or the evenly spaced levels of a rating, as an answer's text has them."""
    within: float = 0.0
    """How far a rating may be from the truth and be right, as a share of the scale."""

    @property
    def width(self) -> int:
        return 1 if self.kind == "rating" else len(self.options)

    def vector(self, votes: Mapping[str, float]) -> Floats:
        """Of answers' texts with their weights. A person's answer is `{text: 1}`."""
        vector = np.zeros(self.width, np.float32)
        total = sum(votes.values())
        for text, weight in votes.items():
            if self.kind == "rating":
                low, high = float(self.options[0]), float(self.options[-1])
                vector += (float(text) - low) / (high - low) * weight / total
            else:
                labels = json.loads(text) if self.kind == "labels" else [text]
                vector[[self._places[label] for label in labels]] += weight / total
        return vector

    def text(self, choice: Integers) -> str:
        if self.kind != "labels":
            return self.options[choice.item()]
        return json.dumps([self.options[i] for i in np.flatnonzero(choice)], ensure_ascii=False)

    def choices(self, vectors: Floats) -> Integers:
        """By row and part."""
        if self.kind == "label":
            return np.asarray(vectors.argmax(axis=1)[:, None])
        return np.rint(vectors * (len(self._levels) - 1)).astype(int)

    def best(self, chances: Floats) -> Integers:
        """The likeliest option, or for a rating the median, whose error is least."""
        ranks = chances.cumsum(axis=2) >= 0.5 if self.kind == "rating" else chances
        return np.asarray(ranks.argmax(axis=2))

    def confidence(self, chances: Floats, choices: Integers) -> Floats:
        """The chance that every part is right."""
        is_near = abs(np.arange(chances.shape[2]) - choices[..., None]) <= self._slack
        return np.asarray((chances * is_near).sum(axis=2).prod(axis=1).clip(0, 1))

    def worth(self, chances: Floats, choices: Integers) -> Floats:
        """The expected accuracy, which for a rating is 1 less the error."""
        if self.kind != "rating":
            return self.confidence(chances, choices)
        errors = abs(self._levels - self._levels[choices][..., None])
        return np.asarray(1 - (chances * errors).sum(axis=(1, 2)))

    def agree(self, choices: Integers, others: Integers) -> NDArray[np.bool_]:
        return np.asarray((abs(choices - others) <= self._slack).all(axis=1))

    def features(self, scores: Sequence[Floats], said: Floats | None) -> list[Floats]:
        """Each by row, part and option. Those of the level alone come first, and any other speaks
        for its option. They are scaled so that a weight near 1 is usual."""
        if self.kind == "label":
            own = [8 * view for view in scores]
            if said is not None:
                is_first = np.arange(self.width) == self.choices(said)
                own += [is_first.astype(np.float32), np.log(said + LEAST_SHARE) / 4]
            return [feature[:, None] for feature in own]
        views = [*scores, *([] if said is None else [said])]
        scale = 20 if self.kind == "rating" else 2
        own = [-scale * np.square(self._levels - view[..., None]) for view in views]
        if said is not None:
            own.append(1.0 * (np.arange(len(self._levels)) == self.choices(said)[..., None]))
        level = np.broadcast_to(scale * (self._levels - 0.5), own[0].shape)
        return [level, level * (self._levels - 0.5), *own]

    @property
    def level_features(self) -> int:
        return 0 if self.kind == "label" else 2

    @cached_property
    def _levels(self) -> Floats:
        return np.linspace(0, 1, len(self.options) if self.kind == "rating" else 2, dtype="f4")

    @cached_property
    def _slack(self) -> int:
        return int(self.within * (len(self.options) - 1) + 1e-6)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {label: place for place, label in enumerate(self.options)}
