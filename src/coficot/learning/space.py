"""Embeddings, reshaped by the unlabelled rows around them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

MOST_ANCHORS = 10_000
"""Neighbours are sought among this many rows, which keeps the time linear."""
NEIGHBOURS = 10
PULL = 0.5
"""The weight of the closest possible neighbour, where the row's own is 1."""
SAME = 0.999
"""The cosine from which two embeddings are of one text."""
CHUNK = 512


@dataclass(frozen=True)
class Space:
    """Moves each embedding towards its neighbours, so that one label speaks for its cluster."""

    mean: Floats
    anchors: Floats

    @classmethod
    def of(cls, embeddings: Floats) -> Self:
        sample = embeddings[:MOST_ANCHORS].astype(np.float32)
        mean = sample.mean(axis=0)
        return cls(mean, unit(sample - mean))

    def points(self, embeddings: Floats) -> Floats:
        """A row is not its own neighbour, so a new row is placed just as the table's were."""
        points = np.empty(embeddings.shape, np.float32)
        for rows in chunks(len(points)):
            own = unit(embeddings[rows] - self.mean)
            cosines = own @ self.anchors.T
            cosines[cosines > SAME] = 0
            around = _largest(cosines, min(NEIGHBOURS, len(self.anchors)))
            # Only close neighbours count: where rows are sparse, the next one is on another topic.
            pulls = PULL * np.take_along_axis(cosines, around, axis=1).clip(0) ** 4
            points[rows] = unit(own + (pulls[:, None] @ self.anchors[around])[:, 0])
        return points


def nearest(queries: Floats, points: Floats, count: int) -> Integers:
    """For each query, the indices of the nearest points, nearest first."""
    found = np.empty((len(queries), min(count, len(points))), int)
    for rows in chunks(len(queries) if found.size else 0):
        found[rows] = _largest(queries[rows] @ points.T, found.shape[1])
    return found


def unit(vectors: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-6)


def chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, count, CHUNK))


def _largest(values: Floats, count: int) -> Integers:
    top = np.argpartition(values, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(values, top, axis=1), axis=1, kind="stable")
    return np.take_along_axis(top, order, axis=1)
