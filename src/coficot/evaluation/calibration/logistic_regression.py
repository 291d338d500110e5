"""Logistic regression by Newton's method, with a ridge on everything but the intercept."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_MOST_STEPS = 50
_TOLERANCE = 1e-6


def sigmoid(logits: Array) -> Array:
    chances: Array = (1 + np.tanh(logits / 2)) / 2
    return chances


def fit(features: Array, right: Array, c: float) -> tuple[Array, float]:
    """The weights and intercept that minimise `c * log loss + |weights|² / 2`.

    Each step is solved by conjugate gradients, which only multiply by `features`: time and memory
    stay linear in both the chains and the width of their states.
    """

    def logits(theta: Array) -> Array:
        return np.asarray(features @ theta[:-1].astype(features.dtype) + theta[-1])

    def times_features(values: Array) -> Array:
        return np.append(values.astype(features.dtype) @ features, values.sum())

    def loss(theta: Array) -> float:
        z = logits(theta)
        return float((np.logaddexp(0, z) - right * z).sum() + ridge @ theta**2 / 2)

    ridge = np.append(np.full(features.shape[1], 1 / c), 1e-6)
    theta = np.zeros(len(ridge))
    for _ in range(_MOST_STEPS):
        chance = sigmoid(logits(theta))
        curvature = chance * (1 - chance)
        residual = times_features(right - chance) - ridge * theta
        step, direction, gradient = np.zeros_like(theta), residual, residual
        for _ in range(min(len(theta), 200)):
            if (size := residual @ residual) <= 1e-4 * (gradient @ gradient):
                break
            curved = times_features(curvature * logits(direction)) + ridge * direction
            length = size / (direction @ curved)
            step, residual = step + length * direction, residual - length * curved
            direction = residual + (residual @ residual) / size * direction
        if gradient @ step < _TOLERANCE:
            break
        before = loss(theta)
        theta += next((step / 2**n for n in range(20) if loss(theta + step / 2**n) < before), 0)
    return theta[:-1], float(theta[-1])
