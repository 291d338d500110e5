"""Kernel ridge regression, which scores each row that taught it as if it had not, for nothing."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from coficot.learning.space import Floats, chunks

PENALTIES = (0.1, 0.3, 1.0, 3.0)
TRIAL_ROWS = 800
"""The penalty is chosen on this many."""


@dataclass(frozen=True)
class Ridge:
    centres: Floats
    weights: Floats

    def scores(self, points: Floats) -> Floats:
        scores = np.empty((len(points), self.weights.shape[1]), np.float32)
        for rows in chunks(len(points)):
            scores[rows] = _kernel(points[rows], self.centres) @ self.weights
        return scores


def fit_ridge(points: Floats, targets: Floats) -> tuple[Ridge, Floats]:
    """Also each point's leave-one-out scores (Rifkin and Lippert 2007)."""
    kernel = _kernel(points, points)
    kernel[np.diag_indices(len(points))] += _penalty(points[:TRIAL_ROWS], targets[:TRIAL_ROWS])
    inverse = linalg.inv(kernel, overwrite_a=True) if len(points) else kernel
    weights = inverse @ targets
    return Ridge(points, weights), targets - weights / inverse.diagonal()[:, None]


def _penalty(points: Floats, targets: Floats) -> float:
    """The one with the least leave-one-out error: noisy answers need a larger one."""
    values, vectors = np.linalg.eigh(_kernel(points, points))
    turned = vectors.T @ targets

    def error(penalty: float) -> float:
        scaled = vectors / (values + penalty)
        return float(np.square(scaled @ turned / (scaled * vectors).sum(axis=1)[:, None]).sum())

    return min(PENALTIES, key=error)


def _kernel(points: Floats, centres: Floats) -> Floats:
    """Gaussian, for vectors of length 1."""
    cosines = points @ centres.T
    cosines -= 1
    return np.exp(cosines, out=cosines)
