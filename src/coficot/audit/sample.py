"""The audited rows, and how they came to be drawn."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

REMOVED = -1
"""In place of a drawn row that has left the table. The tests assume the worst of it."""


@dataclass(frozen=True)
class Sample:
    """Rows drawn one by one without replacement, each with a chance in proportion to its weight."""

    weights: Floats
    """For each row of the table: 1 or more, or 0 if it could not have been drawn."""
    rows: Integers
    """The labelled ones, in the order of their drawing."""
    planned: Integers | None = None
    """All the rows that were to be labelled, if that was settled before any was."""
    removed: int = 0
    """Rows that could have been drawn, and have since left the table."""
    taught: Integers = field(default_factory=lambda: np.zeros(0, int))
    """Covered rows that got an answer without being drawn. The sample was drawn from them too, so
    it would be no random one of the others alone."""
    passed_over: Integers = field(default_factory=lambda: np.zeros(0, int))
    """Those of them whose turn in the draw has come since."""
    is_ordered: bool = True
    thinned: "Sample | None" = None
    """Where weights differ: the part of it for which every row had the same chance."""

    @classmethod
    def unordered(cls, is_covered: ArrayLike, rows: ArrayLike) -> Self:
        """Of rows that somebody else picked at random."""
        return cls(np.asarray(is_covered, float), np.asarray(rows, int), is_ordered=False)

    @property
    def simple(self) -> "Sample":
        """A simple random sample."""
        return self.thinned or self

    @cached_property
    def is_covered(self) -> Flags:
        return self.weights > 0

    @cached_property
    def seen(self) -> Integers:
        return np.asarray(self.rows[self.rows != REMOVED])

    @cached_property
    def stands_for(self) -> Floats:
        """How many rows each seen one stands for: the inverse of its chance of being drawn.

        The chances are Rosén's (1972), and exact where the weights are equal.
        """
        weights, counts = np.unique(self.weights[self.is_covered], return_counts=True)
        time = 0.0
        for _ in range(50):  # Newton's method, which rises to the root of a concave function.
            left = counts * np.exp(-weights * time)
            if (short := len(self.seen) - counts.sum() + left.sum()) < 1e-9:
                break
            time += short / (left @ weights)
        return np.asarray(-1 / np.expm1(-self.weights[self.seen] * time))
